"""The network that embeds subtrees, and scores the links between them."""

import torch
from torch import Tensor, nn

from ...ops.cost_graph import CostGraph
from ...ops.kernels.shared import PROBES, TINY, TRAITS, LinkWeights
from ...ops.match import relative_sizes

_SMOOTHINGS = 3
_INITIAL_SHARE = 0.3
#: The hand-set rule: a link's strength, over the root of its ends' weights, and a little noise.
_HAND_SET = {"strength": 1.0, "distance": 0.0, "noise": 0.15, "weight": -0.5, "degree": 0.0}


class LinkNetwork(nn.Module):
    """A GNN whose linear part starts as the hand-set rule for joining. `ops.match` runs it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mixing = nn.Parameter(torch.zeros(_SMOOTHINGS))
        self.traits = nn.Linear(2 + TRAITS, TRAITS)
        # Both give the hidden units and, in their last row, the linear part.
        self.link = nn.Linear(3, width + 1)
        self.end = nn.Linear(2 + TRAITS, width + 1, bias=False)
        self.readout = nn.Linear(width, 1, bias=False)
        self.hand_set(_INITIAL_SHARE)

    def weights(self) -> LinkWeights:
        layer = torch.cat([self.link.weight, self.end.weight], 1)
        return LinkWeights(layer, self.link.bias, self.readout.weight[0])

    def embed(self, graph: CostGraph, pooled: Tensor | None) -> Tensor:
        """Return the vertices' embeddings `[N, PROBES + TRAITS]`.

        `pooled` is the mean of their children's embeddings.
        """
        edges, instances = graph.edges, graph.instances
        if pooled is None:
            probes = torch.stack([graph.noise(column) for column in range(PROBES)], 1)
            traits = probes.new_zeros(graph.size, TRAITS)
        else:
            probes, traits = pooled[:, :PROBES], pooled[:, PROBES:]
        degree = edges.sum(graph.cost.new_ones(graph.size, 1), graph.cost.abs())
        inverse = (degree + TINY).reciprocal()
        for share in self.mixing.sigmoid():
            probes = probes.lerp(edges.sum(probes, graph.cost) * inverse, share)
        spread = instances.mean(probes.square()).mean(1, keepdim=True) + TINY
        probes = probes * instances.spread(spread.rsqrt())
        traits = self.traits(torch.cat([relative_sizes(graph), traits], 1)).tanh()
        return torch.cat([probes, traits], 1)

    @torch.no_grad()
    def hand_set(self, share: float = 0.0) -> None:
        """Become the hand-set rule, plus `share` of what the hidden units add."""
        rule = self.link.weight.new_tensor(list(_HAND_SET.values()))
        self.readout.weight.mul_(share)
        self.link.weight[-1] = rule[:3]
        self.end.weight[-1, :2], self.end.weight[-1, 2:] = rule[3:], 0
