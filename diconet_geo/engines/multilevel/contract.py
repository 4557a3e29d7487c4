"""The merge that grows a hierarchy from a graph: subtrees point at neighbours, all at once."""

from dataclasses import replace

import torch
from torch import Tensor

from ...core.layers import Builder
from ...core.levels import Level
from ...core.merge import Answers, Merge, labelled
from ...core.options import Option
from ...core.run import Run
from ...data.cells import Cells
from ...data.hierarchy import Hierarchy
from ...ops.contract import contract
from ...ops.cost_graph import CostGraph
from ...ops.kernels.shared import PROBES
from ...ops.match import match
from ...settings import Settings
from .levels import Coarsening
from .link_network import LinkNetwork

#: An instance is finished once a level leaves more than this share of its vertices.
_STALLED = 0.9
#: Added to an instance's salt on each level: odd, with well-mixed bits.
_LEVEL_STRIDE = 0x1B873593CC9E2D51


class Contract(Merge):
    """Joins the subtrees of a level along the links that a GNN scores from their embeddings.

    Where there are two parts of any weight, the ends of a repelling edge are joined as opposites.
    The answer is the leaves' tags.
    """

    answer = "labels"
    pooled = Option[bool]()
    #: The most steps that one coarsening takes; 0 gives the control with no hierarchy.
    levels = Option(64)
    training_levels = Option(64)

    def __init__(self, settings: Settings, probe: Cells, run: Run, scorer: Builder) -> None:
        super().__init__(settings, probe, run, scorer)
        self.network = LinkNetwork(settings.merge_width)

    def forward(self, hierarchy: Hierarchy, run: Run) -> Answers:
        return labelled(hierarchy, run, hierarchy.tag)

    def embed(self, graph: CostGraph) -> Tensor:
        """Return the embeddings `[N, H]` of the finest level's vertices."""
        return self.network.embed(graph, None)

    @torch.no_grad()
    def coarsen(
        self, graph: CostGraph, size: Tensor, run: Run, owner: Tensor, kept: Tensor | None = None
    ) -> Coarsening:
        """Contract each instance until it has at most `size` `[B]` vertices, or stalls.

        `owner` `[B]` names the run's instances. Each column of `kept` `[N, J]` is a labelling
        that every level must still be able to express.
        """
        graph = replace(graph, state=self.embed(graph)) if self.pooled else graph
        levels: list[Level] = []
        graphs, network = [graph], self.network.weights()
        active, scored = graph.instances.sizes > size, torch.zeros_like(size)
        most = min(self.levels, self.training_levels) if run.training else self.levels
        while len(levels) < most and bool(active.any()):
            leader, flipped, links = match(graph, network, active, kept)
            coarse, parent, leaders = contract(graph, leader, flipped)
            levels.append(Level(graph.instances, parent, active, graph.state, flipped))
            coarse = replace(coarse, salt=graph.salt + active * _LEVEL_STRIDE)
            if self.pooled:
                coarse = replace(coarse, state=self._embedded(coarse, levels[-1], leaders))
            after, before = coarse.instances.sizes, graph.instances.sizes
            active = active & (after > size) & (after <= _STALLED * before)
            graph, kept = coarse, None if kept is None else kept.index_select(0, leaders)
            graphs.append(graph)
            scored += links
        run.note_work(owner, scored, int(scored.sum()))
        return Coarsening(graphs, levels, kept)

    def _embedded(self, coarse: CostGraph, level: Level, leaders: Tensor) -> Tensor:
        """Return the embeddings of the vertices that `level` made, from their children's mean."""
        assert level.state is not None
        state = level.state
        if level.flipped is not None:
            sign = 1 - 2 * level.flipped.unsqueeze(1)
            state = torch.cat([state[:, :PROBES] * sign, state[:, PROBES:]], 1)
        total = state.new_zeros(coarse.size, state.shape[1]).index_add_(0, level.parent, state)
        pooled = total / level.parent.bincount(minlength=coarse.size).unsqueeze(1)
        is_joined = coarse.instances.spread(level.active).unsqueeze(1)
        return self.network.embed(coarse, pooled).where(is_joined, level.state[leaders])
