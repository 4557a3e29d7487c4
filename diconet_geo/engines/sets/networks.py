"""The GNNs that pick a colour's vertices, revise claims, and choose the moves of a tabu search."""

from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ...core.networks import GAIN_RATE, HandSet, NeighborMean
from ...ops.dispatch import arrays
from ...ops.edges import Edges
from ...ops.segments import Segments
from ...ops.shared import Weights
from . import shared
from .shared import CLAIM_FEATURES, MOVE_FEATURES, OUT, PICK_COUNTED, PICK_FIXED, UNITS

#: A hand-set rule: each hidden unit's weights by feature, its bias, and its weight in each output.
#: The numbers were chosen on generated graphs.
Units = tuple[tuple[dict[str, float], float, tuple[float, ...]], ...]


class Perceptron(HandSet):
    """One hidden layer over what a vertex hears from its `neighbors`.

    It has an output for each of `gains`, times that and a learnt factor.
    """

    features: ClassVar[tuple[str, ...]]
    gains: ClassVar[tuple[float, ...]] = (1.0,)
    rule: ClassVar[Units]

    def __init__(self, width: int) -> None:
        super().__init__()
        self.neighbors, gains = NeighborMean(), self.gains
        self.hidden = nn.Linear(len(self.features), width)
        self.heads = nn.Linear(width, len(gains), bias=False)
        self.log_gain = nn.Parameter(torch.tensor(gains).log() / GAIN_RATE)

    def outputs(self, x: Tensor) -> Tensor:
        """Return `[..., O]` for features `x` `[..., F]`."""
        return self.heads(self.hidden(x).relu()) * (GAIN_RATE * self.log_gain).exp()

    @torch.no_grad()
    def hand_set(self) -> None:
        for each in self.parameters():
            each.zero_()
        for unit, (inputs, bias, outputs) in zip(range(self.hidden.out_features), self.rule):
            for name, weight in inputs.items():
                self.hidden.weight[unit, self.features.index(name)] = weight
            self.hidden.bias[unit] = bias
            self.heads.weight[:, unit] = self.log_gain.new_tensor(outputs)

    @torch.no_grad()
    def weights(self, parameters: Mapping[str, Tensor] | None = None) -> Weights:
        """Return its own `parameters`, or others, as kernels take them: in blocks of units."""
        own = parameters or dict(self.named_parameters())
        first = torch.cat([own["hidden.weight"].T, own["hidden.bias"].unsqueeze(0)])
        heads = own["heads.weight"] * (GAIN_RATE * own["log_gain"]).exp().unsqueeze(1)
        spare = (0, -first.shape[1] % UNITS)
        return Weights(*arrays(*(torch.constant_pad_nd(each, spare) for each in (first, heads))))


class PickNetwork(Perceptron):
    """Scores the candidates for the colour that is being grown."""

    #: The first gains of the two heads. Scores compete with noise of up to 1.
    gains, features = (32.0, 8.0), (*PICK_FIXED, *PICK_COUNTED)
    #: First the vertex of highest degree, then one with many excluded neighbours and few rivals.
    rule = (
        ({"degree over the greatest": 1}, 0, (0, 8)),
        ({"excluded": 1}, 0, (40, 0)),
        ({"rivals": 1}, 0, (-5, 0)),
    )

    def forward(self, edges: Edges, graphs: Segments, is_free: Tensor) -> Tensor:
        """Return scores `[M]`, given the uncoloured graphs and which vertices may still join.

        Those on the rim, beside an excluded vertex, score above all others.
        """
        fixed, degree = self.fixed_features(edges, graphs), edges.degree.float().unsqueeze(1)
        rivals = self.neighbors.total(is_free.float().unsqueeze(1), edges).round()
        counts, mean = torch.cat([rivals, degree - rivals], 1), graphs.spread(graphs.mean(degree))
        counted = torch.stack([counts / (counts + 1 + mean), (counts + 1).rsqrt()], 2).flatten(1)
        on_rim = self.outputs(torch.cat([fixed, counted], 1))[:, shared.ON_RIM]
        opening = self.outputs(torch.cat([fixed, 0 * counted], 1))[:, shared.OPENING]
        opening = opening.clamp(max=shared.LARGEST_SCORE) - shared.OFF_RIM
        return on_rim.clamp(min=-shared.LARGEST_SCORE).where(counts[:, 1] > 0, opening)

    def embed(self, edges: Edges, graphs: Segments) -> Tensor:
        """Return the hidden units `[M, H]` before any vertex is picked."""
        fixed = self.fixed_features(edges, graphs)
        return self.hidden(torch.constant_pad_nd(fixed, (0, len(PICK_COUNTED)))).relu()

    def _masses(self, edges: Edges, graphs: Segments) -> Tensor:
        """Return `[M, 3]`, each over its graph's greatest: mass that drifts to where mass is.

        The columns are a wide dense region, nearly one clique, and the mass around each vertex.
        """
        mass, found = edges.degree.float().unsqueeze(1) + 1, []
        for _ in range(shared.MASS_ROUNDS):
            # Counting half of a vertex's own mass keeps it from swinging between two sides.
            near = self.neighbors.total(mass, edges) + mass / 2
            near = near / graphs.spread(graphs.max(near))
            mass = mass * near * near
            mass = (mass / graphs.spread(graphs.max(mass))).clamp_(min=shared.LEAST_MASS)
            found.append(mass)
        return torch.cat([found[shared.MASS_ROUNDS // 2 - 1], mass, near], 1)

    def fixed_features(self, edges: Edges, graphs: Segments) -> Tensor:
        """Return `[M, F]`: `PICK_FIXED`."""
        degree = edges.degree.float().unsqueeze(1)
        mean = graphs.spread(graphs.mean(degree))
        spread = graphs.spread(2 * (graphs.mean((degree - mean).abs()) + shared.SMOOTHING))
        features = [
            degree / graphs.spread(graphs.max(degree) + 1),
            degree / (degree + mean + 1),
            (degree - mean) / ((degree - mean).abs() + spread),
            self._masses(edges, graphs),
            mean / graphs.spread(graphs.divisor),
            (mean + 1).rsqrt(),
        ]
        return torch.cat(features, 1)


class ClaimNetwork(Perceptron):
    """Raises or lowers each candidate's claim to a place in the set."""

    gains, features = (4.0, 2.0), CLAIM_FEATURES
    #: A claim's growth is linear in the features, as in mean-field annealing.
    rule = (
        ({"rivals' bids": -0.9, "small claim": -0.4, "claim": -0.8, "time": -0.1}, 19.8, (1, 0)),
        ({}, 20, (-1, 0)),
    )

    def forward(
        self, edges: Edges, state: "Claimants", best: Tensor, progress: float
    ) -> tuple[Tensor, Tensor]:
        """Return the next claims and memories `[M]`. `best` is the greatest bid of a rival."""
        own, memory, bid, weight, fixed = state
        rivals = self.neighbors.total(bid.unsqueeze(1), edges)[:, 0]
        features = [
            2 * own - 1,
            2 * own / (own + shared.SMALL_CLAIM) - 1,
            4 * rivals / (rivals + weight) - 2,
            4 * best / (best + weight) - 1,
            memory,
            *fixed.T,
            torch.full_like(own, 2 * progress - 1),
        ]
        said = self.outputs(torch.stack(features, 1)).nan_to_num(-1).clamp(-1, 1)
        return claimed(own + own * (1 - own) * said[:, shared.GROWTH]), said[:, shared.MEMORY]

    def fixed_features(self, edges: Edges, weight: Tensor) -> Tensor:
        """Return `[N, 2]`: "few neighbours" and "share of the weight around"."""
        share = weight / (weight + self.neighbors.total(weight.unsqueeze(1), edges)[:, 0])
        return torch.stack([(edges.degree + 1).float().rsqrt(), share], 1)


class Claimants(NamedTuple):
    """The `M` candidates for a set. A `bid` is the `claim` times the `weight`."""

    claim: Tensor
    memory: Tensor
    bid: Tensor
    weight: Tensor
    fixed: Tensor


def claimed(value: Tensor) -> Tensor:
    return value.clamp(shared.LEAST_CLAIM, 1 - shared.LEAST_CLAIM)


class TabuState(NamedTuple):
    """One graph's `S` independent sets, during a search.

    Attributes:
        labels: `[n]`, each vertex's set, or `OUT`.
        burden: `[n]`; it starts with the degree, and grows whenever the vertex is evicted.
        age: `[n, S]`, the moves since a vertex left a set.
        behind: by how much the weight that is out exceeds the least so far.
    """

    labels: Tensor
    weight: Tensor
    burden: Tensor
    age: Tensor
    behind: float


class MoveNetwork(Perceptron):
    """Scores a move, which puts a vertex into a set and evicts its neighbours there."""

    features = MOVE_FEATURES
    #: The least loss, with random ties, but not back into a set for a while.
    rule = (
        ({"weight lost": 1, "noise": -1}, 8, (-1,)),
        ({"lately left this set": 1, "few are out": -0.3, "noise": 0.5}, -1.3, (-50,)),
    )

    def forward(self, edges: Edges, state: TabuState, noise: Tensor) -> Tensor:
        """Return the scores `[n, S]` of all moves, given `noise` `[n, S]` in [-1, 1)."""
        weight, burden, age = state.weight.unsqueeze(1), state.burden.unsqueeze(1), state.age
        is_in = state.labels.unsqueeze(1) == torch.arange(age.shape[1], device=age.device)
        loss = self.neighbors.total(is_in * weight, edges) - weight
        pressure = self.neighbors.total(is_in * burden, edges)
        usual = burden.square().sum() / burden.sum()
        features = torch.broadcast_tensors(
            2 * loss.clamp(min=-shared.LARGEST_GAIN) - 1,
            2 * (shared.JUST + 1) / (shared.JUST + age),
            2 * shared.LATELY / (shared.LATELY + age),
            burden / (burden + usual),
            pressure / (pressure + usual),
            shared.NOISE * noise,
            usual.new_tensor(state.behind / (state.behind + shared.BEHIND)),
            2 * shared.FEW / (shared.FEW + (state.labels == OUT).sum()),
        )
        return self.outputs(torch.stack(features, 2))[..., 0]


def for_kernel(instances: Segments, first_edge: Tensor) -> tuple[list[int], np.ndarray]:
    """Return where the instances start, and the running total of their sizes."""
    starts, edges = arrays(instances.ptr, first_edge)
    return starts.tolist(), starts + edges[starts]
