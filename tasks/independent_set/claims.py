"""The split rule that grows a heavy independent set in one operation, and its passes."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from diconet_geo import nn
from diconet_geo.engines.tree.exchanging import Exchanging, peeled, walked
from diconet_geo.ops import claim
from diconet_geo.ops.kernels.shared_sets import CLAIM_FEATURES, OUT
from diconet_geo.ops.perceptron import Perceptron

from .resplit import WeighedRegions

#: The first gains of the two heads.
_GAINS = (4.0, 2.0)
#: A pass makes at least this many moves, and in a large graph one for this many vertices.
_MOVES, _VERTICES_PER_MOVE = 10_000, 4


class Claims(Exchanging):
    """One cut: the set, tagged 1, and the rest. The first of the task's features is the weight.

    The rounds resemble mean-field annealing, with a network for the update and its schedule.
    """

    rounds = nn.Option[int]()

    def grower(self) -> Perceptron:
        return Perceptron(len(CLAIM_FEATURES), self.settings.width, _GAINS)

    def build_hierarchy(self, run: nn.Run, merge: Any) -> nn.Hierarchy:
        batch, weights = run.batch, self.part(run, "grow")()
        assert batch.edges is not None
        graphs, rounds = (batch.edges, batch.instances), max(self.rounds, 1)
        taken, computed = claim.claim(*graphs, weights, _weight(run), rounds, batch.salt)
        run.split_scores += computed
        return peeled(run, (~taken).long(), tag=taken.long())

    def embed_elements(self, roots: nn.Cells, run: nn.Run, merge: Any) -> Tensor:
        assert roots.edges is not None
        return claim.fixed_features(roots.edges, _weight(run))

    def weight(self, run: nn.Run, labels: Tensor) -> Tensor:
        """In units of the mean over the set, or over the graph if the set is empty."""
        graphs, weight, is_in = run.batch.instances, _weight(run), labels != OUT
        count = graphs.sum(is_in)
        unit = (graphs.sum(weight * is_in) / count).where(count > 0, graphs.mean(weight))
        return weight / graphs.spread(unit)

    def unfinished(self, run: nn.Run, moves: int) -> tuple[Tensor, Tensor]:
        """Empty sets: from a first answer, too few walks would gain anything."""
        graphs = run.batch.instances
        return torch.full_like(graphs.index, OUT), torch.ones_like(graphs.sizes)


def _weight(run: nn.Run) -> Tensor:
    return run.task.features(nn.Cells.roots(run.batch))[:, 0]


class SetExchanges(WeighedRegions):
    """A walk of the network's moves goes on from pass to pass, and its best set is proposed.

    Any other rule than `Claims` gets `WeighedRegions`.
    """

    _lasts: list[np.ndarray] | None = None

    @cached_property
    def whole(self) -> nn.Run:
        return self.begin([job.seen for job in self.jobs], range(len(self.jobs)))

    def propose(self, answers: Sequence[np.ndarray], number: int) -> list[np.ndarray]:
        rule = self.engine.rule
        if not isinstance(rule, Claims):
            return super().propose(answers, number)
        if self._lasts is None:
            chosen = (cutter.mask(answer) for cutter, answer in zip(self.cutters, answers))
            self._lasts = [np.where(each, 0, OUT) for each in chosen]
        moves = max(_MOVES, max(map(len, self._lasts)) // _VERTICES_PER_MOVE)
        self._lasts, bests = walked(self, self.whole, self._lasts, [1] * len(answers), moves)
        proposals = []
        for job, answer, best in zip(self.jobs, answers, bests):
            rows, weights = job.seen.input_rows[best != OUT], job.instance.node_weight.numpy()
            # A proposal is checked, which takes a good part of a pass.
            proposals.append(rows if weights[rows].sum() > weights[answer].sum() else answer)
        return proposals
