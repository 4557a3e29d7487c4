"""The split rule that takes out one colour after another, in one operation."""

from typing import Any

import torch
from torch import Tensor

from diconet_geo import nn
from diconet_geo.engines.tree.exchanging import Exchanging, peeled, set_counts
from diconet_geo.ops import peel
from diconet_geo.ops.kernels.shared_sets import (
    BY_CLIQUE,
    BY_EDGES,
    BY_REGION,
    OUT,
    PEEL_COUNTED,
    PEEL_FIXED,
)
from diconet_geo.ops.perceptron import Perceptron, activations

#: A large graph gets fewer tries: as many as have this many vertices, and edge ends, in all.
_MOST_VERTICES, _MOST_ENDS = 1 << 15, 1 << 23
MEASURES = (BY_EDGES, BY_REGION, BY_CLIQUE)
#: The first gains of the two heads. Scores compete with noise of up to 1.
_GAINS = (32.0, 8.0)
#: In training, up to this many colours are done away with before the walks that count.
_WARM_UPS = 2
#: Fewer colours than this are as few as can be, if the graph has an edge.
FEWEST_TO_IMPROVE = 3


class Peel(Exchanging):
    """The recursion of Leighton's RLF: a maximal independent set is a leaf, and the rest goes on.

    The network scores each pick. Each colour is the best of several tries by one of `MEASURES`,
    and the answer is the best of the colourings that these give.
    """

    tries = nn.Option(32, low=1, high=4096)
    training_tries = nn.Option(4, low=1, high=4096)

    def grower(self) -> Perceptron:
        return Perceptron(len(PEEL_FIXED) + len(PEEL_COUNTED), self.settings.width, _GAINS)

    def colors(self, run: nn.Run, measure: int, old: Tensor | None = None) -> Tensor:
        """Return colours `[N]`, afresh or grown from pieces of `old` ones."""
        batch, weights, tries = run.batch, self.part(run, "grow")(), self._tries(run)
        assert batch.edges is not None
        graphs = batch.edges, batch.instances
        colors, computed = peel.peel(*graphs, weights, tries, measure, batch.salt, old)
        run.split_scores += computed
        return colors

    def _tries(self, run: nn.Run) -> Tensor:
        graphs, edges = run.batch.instances, run.batch.edges
        assert edges is not None
        ends = edges.by_source.ptr[graphs.ptr].diff().clamp(min=1)
        tries = torch.minimum(_MOST_VERTICES // graphs.sizes, _MOST_ENDS // ends)
        return tries.clamp(1, self.training_tries if run.training else self.tries)

    def _fewest_colors(self, run: nn.Run) -> Tensor:
        if run.training:
            return self.colors(run, BY_REGION)
        best, graphs = self.colors(run, MEASURES[0]), run.batch.instances
        has_choice = (self._tries(run) > 1) & (set_counts(best, graphs) >= FEWEST_TO_IMPROVE)
        for measure in MEASURES[1:] if bool(has_choice.any()) else ():
            other = self.colors(run, measure)
            best = other.where(
                graphs.spread(set_counts(other, graphs) < set_counts(best, graphs)), best
            )
        return best

    def build_hierarchy(self, run: nn.Run, merge: Any) -> nn.Hierarchy:
        colors = self._fewest_colors(run)
        return peeled(run, colors, tag=colors)

    def embed_elements(self, roots: nn.Cells, run: nn.Run, merge: Any) -> Tensor:
        assert roots.edges is not None
        graph = roots.edges, roots.segments
        x = peel.fixed_features(*graph, peel.masses(*graph))
        return activations(self.part(run, "grow")(), x).relu_()

    def unfinished(self, run: nn.Run, moves: int) -> tuple[Tensor, Tensor]:
        graphs = run.batch.instances
        labels, sets = without_last(self._fewest_colors(run), graphs)
        is_open = sets > 0
        for _ in range(_WARM_UPS):
            walk = self.walk(run, labels, sets * is_open, moves)
            is_open &= graphs.sum(walk.best == OUT) == 0
            fewer, fewer_sets = without_last(walk.best, graphs)
            labels, sets = (
                fewer.where(graphs.spread(is_open), labels),
                fewer_sets.where(is_open, sets),
            )
        # Where no walk gains anything, as in a clique, the cost would teach a walk to stand still.
        gains = graphs.sum(self.walk(run, labels, sets, moves).best == OUT) < graphs.sum(
            labels == OUT
        )
        return labels, sets * (gains | ~gains.any())


def without_last(colors: Tensor, graphs: nn.Segments) -> tuple[Tensor, Tensor]:
    """Return labels `[N]` with the last colour out, and the sets `[B]` left; 0 if none can go."""
    sets = set_counts(colors, graphs) - 1
    return colors.masked_fill(colors == graphs.spread(sets), OUT), sets * (
        sets >= FEWEST_TO_IMPROVE - 1
    )
