"""The rule with no split of its own: the hierarchy is the one that `Chain` grows."""

import numpy as np
from torch import nn

from ...core.levels import Level, hierarchy_of
from ...core.rule import GrowingRule
from ...core.run import Run
from ...data.cells import Cells
from ...data.hierarchy import Hierarchy
from ...ops.rings import places
from .chain import Chain, JoinSchedule
from .fragments import Fragments

#: The first merge is made once and nothing takes it back, so it goes more slowly than a pass.
_SCHEDULE = JoinSchedule(share=0.1, noise=0.1, sure=4.0)


class BottomUp(GrowingRule):
    """Every element starts as a fragment, and is tagged with its place in the tour."""

    def network(self) -> nn.Module:
        return nn.Identity()

    def grow(self, run: Run, merge: Chain) -> Hierarchy:
        batch, roots = run.batch, Cells.roots(run.batch)
        instances, first = batch.instances, batch.instances.ptr[:-1]
        # A path is a tour in which the link from its last element to its first is given.
        is_path = batch.joined([np.array([each.is_path for each in batch.members])])
        last = first + is_path * (instances.sizes - 1)
        mate = roots.elements.index_copy(0, first, last).index_copy_(0, last, first)
        fragments = Fragments.of(roots.values, instances, mate, batch.salt)
        levels: list[Level] = []
        partner = merge.close(fragments, _SCHEDULE, run, roots.instance, levels)
        if fragments.instances.total < instances.total:
            assert levels[0].state is not None
            leaves = levels[0].state[fragments.fragment]
            levels.insert(0, Level(instances, fragments.fragment, is_path, leaves))
        return hierarchy_of(levels, places(partner, instances))
