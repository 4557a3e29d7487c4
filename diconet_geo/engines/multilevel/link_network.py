"""The network that embeds subtrees, and scores the links between them."""

import torch
from torch import Tensor, nn

from ...ops.noise import hashed
from ...ops.segments import BLOCK, Segments
from .graph import CostGraph

#: An embedding's first columns are probes: seeded noise that mean aggregation has smoothed, so
#: that well-connected subtrees lie close. They change sign with the subtree's label.
PROBES = 4
#: Its other columns describe the subtree's shape.
TRAITS = 4
_SMOOTHINGS = 3
_TINY = 1e-12
_LEAST_RATIO = 1e-3
_INITIAL_SHARE = 0.3
#: The hand-set rule: a link's strength, over the root of its ends' weights, and a little noise.
_HAND_SET = {"strength": 1.0, "distance": 0.0, "noise": 0.15, "weight": -0.5, "degree": 0.0}


class LinkNetwork(nn.Module):
    """A GNN whose linear part starts as the hand-set rule for joining."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mixing = nn.Parameter(torch.zeros(_SMOOTHINGS))
        self.traits = nn.Linear(2 + TRAITS, TRAITS)
        # Both give the hidden units and, in their last row, the linear part.
        self.link = nn.Linear(3, width + 1)
        self.end = nn.Linear(2 + TRAITS, width + 1, bias=False)
        self.readout = nn.Linear(width, 1, bias=False)
        self.hand_set(_INITIAL_SHARE)

    def embed(self, graph: CostGraph, pooled: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return the vertices' embeddings `[N, PROBES + TRAITS]`, and their sizes `[N, 2]`.

        `pooled` is the mean of their children's embeddings.
        """
        edges, instances = graph.edges, graph.instances
        degree = edges.sum(graph.cost.new_ones(graph.size, 1), graph.cost.abs())
        sizes = _relative(torch.cat([graph.weight.float()[:, None], degree], 1), instances)
        if pooled is None:
            probes = torch.stack([graph.noise(column) for column in range(PROBES)], 1)
            traits = probes.new_zeros(graph.size, TRAITS)
        else:
            probes, traits = pooled[:, :PROBES], pooled[:, PROBES:]
        inverse = (degree + _TINY).reciprocal()
        for share in self.mixing.sigmoid():
            probes = probes.lerp(edges.sum(probes, graph.cost) * inverse, share)
        spread = instances.mean(probes.square()).mean(1, keepdim=True) + _TINY
        probes = probes * instances.spread(spread.rsqrt())
        return torch.cat([probes, self.traits(torch.cat([sizes, traits], 1)).tanh()], 1), sizes

    def forward(
        self, graph: CostGraph, sizes: Tensor, a: Tensor, b: Tensor, cost: Tensor, links: Segments
    ) -> Tensor:
        """Return the scores `[L]` of the links from `a` to `b`, grouped by instance in `links`."""
        assert graph.state is not None
        probes, traits = graph.state[:, :PROBES].contiguous(), graph.state[:, PROBES:]
        ends, keys = self.end(torch.cat([sizes, traits], 1)), graph.keys(PROBES)
        blocks = [slice(None)]
        if a.device.type == "cpu":
            blocks = [slice(first, first + BLOCK) for first in range(0, max(len(a), 1), BLOCK)]

        def distance(at: slice) -> Tensor:
            apart = probes.index_select(0, b[at]).mul(cost[at].sign()[:, None])
            return (apart - probes.index_select(0, a[at])).square() @ cost.new_ones(PROBES)

        measures = torch.stack([cost.abs(), torch.cat([distance(at) for at in blocks])], 1)
        measures = _relative(measures, links)

        def score(at: slice) -> Tensor:
            noise = hashed(keys.index_select(0, a[at]) + ((b[at] - a[at]) << 32))
            x = self.link(torch.cat([measures[at], noise[:, None]], 1))
            x = x.add_(ends.index_select(0, a[at])).add_(ends.index_select(0, b[at]))
            return x[:, -1] + x[:, :-1].relu() @ self.readout.weight[0]

        return torch.cat([score(at) for at in blocks])

    @torch.no_grad()
    def hand_set(self, share: float = 0.0) -> None:
        """Become the hand-set rule, plus `share` of what the hidden units add."""
        rule = self.link.weight.new_tensor(list(_HAND_SET.values()))
        self.readout.weight.mul_(share)
        self.link.weight[-1], self.end.weight[-1, :2], self.end.weight[-1, 2:] = (
            rule[:3],
            rule[3:],
            0,
        )


def _relative(x: Tensor, groups: Segments) -> Tensor:
    """Return the log of `x` `[M, F]` over its group's mean, kept finite at zero."""
    return (x / groups.spread(groups.mean(x) + _TINY)).add_(_LEAST_RATIO).log_()
