"""The rule with no split of its own: the hierarchy is the one that `Chain` grows."""

import numpy as np
from torch import nn

from ...data.cells import Cells
from ...data.hierarchy import Hierarchy
from ...data.rings import places
from ..chaining.fragments import Fragments
from ..labelling.levels import Rung, hierarchy_of
from ..merge.chain import Chain, Pace
from ..run import Run
from .rule import GrowingRule

#: The first merge is made once and nothing takes it back, so it goes more slowly than a pass.
_PACE = Pace(share=0.1, noise=0.1, sure=4.0)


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
        ladder: list[Rung] = []
        partner = merge.close(fragments, _PACE, run, roots.instance, ladder)
        if fragments.instances.total < instances.total:
            leaves = ladder[0].state[fragments.fragment]
            ladder.insert(0, Rung(instances, fragments.fragment, is_path, leaves))
        return hierarchy_of(ladder, places(partner, instances))
