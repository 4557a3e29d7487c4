"""A labelling problem as the guide's layers see it: forces on beliefs, and their expected cost."""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import softplus

from ...core.networks import MASKED, squash
from ...ops.shared import FREE, hashed
from ..multilevel.batch import unbounded
from ..multilevel.coarsening import relative_sizes
from ..multilevel.cost_graph import Labelling
from ..multilevel.shared import HARD_MARKUP, TINY

#: The number of structural features of a vertex.
STRUCTURAL = 4
#: Crowding a bounded part costs this many times what it saves on edges that fall by chance.
_CROWDING = 1.25
#: A group's count is taken to be logistic, with this scale for each of its standard deviations,
#: and with at least this variance.
_LOGISTIC_SCALE, _LEAST_VARIANCE = 0.6, 0.01


class Terms:
    """The cost of `B` instances of `N` vertices, which have up to `K` labels.

    Beliefs are `[N, K]`: for each vertex, the chance of each label.
    """

    def __init__(self, labelling: Labelling) -> None:
        self.graph, self.first_exclusive, self._squares_weights = labelling
        self.count = self.graph.parts.segments.sizes
        self.width = max(int(self.count.max()), 2)
        self._labels = torch.arange(self.width, device=self.count.device)

    @cached_property
    def is_allowed(self) -> Tensor:
        """`[N, K]`: the labels of a vertex's instance, or the one that it is pinned to."""
        allowed = self.graph.instances.spread(self._labels < self.count[:, None])
        if (pinned := self.graph.pinned) is None:
            return allowed
        return allowed & ((pinned[:, None] == FREE) | (pinned[:, None] == self._labels))

    @cached_property
    def mask(self) -> Tensor:
        """`[N, K]`, to be added to logits."""
        return (~self.is_allowed).float() * MASKED

    @cached_property
    def even_chances(self) -> Tensor:
        """`[N, K]`: beliefs that favour no label."""
        return self.graph.instances.spread(
            (self._labels < self.count[:, None]) / self.count[:, None]
        ).float()

    def with_two_labels(self) -> "Terms":
        """Return the same graphs with two labels and no constraints, where beliefs go unused."""
        graph = self.graph
        free = unbounded(graph.instances, graph.edges, graph.cost, 2 + 0 * self.count, graph.seed)
        narrow = Terms(Labelling(free))
        narrow.structure = self.structure
        return narrow

    @cached_property
    def bounds(self) -> tuple[Tensor, Tensor]:
        """`[B, K]` each: the least and the most that a part may weigh."""
        parts, is_part = self.graph.parts, self._labels < self.count[:, None]
        rows = (parts.segments.ptr[:-1, None] + self._labels) * is_part
        return parts.low[rows, 0] * is_part, parts.high[rows, 0].where(is_part, 0)

    @cached_property
    def scale(self) -> Tensor:
        """`[N, 1]`: the factor under which neighbours with random labels pull with strength 1."""
        graph = self.graph
        squares = graph.edges.by_source.sum(graph.cost.square())
        usual = graph.instances.spread(graph.instances.mean(squares))
        return (1 + (squares + usual) / 2).rsqrt().unsqueeze(1)

    @cached_property
    def attraction(self) -> Tensor:
        """`[N, 1]`: the sum of each vertex's edge costs."""
        return self.graph.edges.by_source.sum(self.graph.cost).unsqueeze(1)

    @cached_property
    def is_interchangeable(self) -> Tensor:
        """`[B]`: whether an instance's labels could be renamed at no cost."""
        graph, (low, high) = self.graph, self.bounds
        is_part = self._labels < self.count[:, None]
        is_alike = (((low == low[:, :1]) & (high == high[:, :1])) | ~is_part).all(1)
        is_special = graph.instances.spread(~is_alike | (graph.groups is not None))
        if graph.pinned is not None:
            is_special = is_special | (graph.pinned != FREE)
        if self._node_cost is not None and self.first_exclusive != 0:
            is_special = is_special | (self._node_cost != 0).any(1)
        return graph.instances.sum(is_special) == 0

    @cached_property
    def structure(self) -> Tensor:
        """`[N, STRUCTURAL]`: a vertex's weight, its degree, and what is at stake."""
        at_stake = torch.zeros_like(self.scale)
        if self._node_cost is not None:
            at_stake = self._node_cost.abs().amax(1, keepdim=True) * self.scale
        signs = self.attraction * self.scale.square()
        return squash(torch.cat([relative_sizes(self.graph), signs, at_stake], 1))

    def noise(self) -> Tensor:
        """Return seeded `[N, K]` in [-1, 1)."""
        return hashed(self.graph.keys(0)[:, None] + (self._labels << 32))

    def far_force(self, beliefs: Tensor, mean: Tensor) -> Tensor:
        """Return `[N, K]`: what a label would save, apart from the neighbours' departures.

        The neighbours are taken to hold their instance's `mean` `[N, K]` beliefs.
        """
        force = self.attraction * mean
        if self._node_cost is not None:
            force = force - self._node_cost
        if self._crowding is not None:
            push = self.graph.instances.spread(self._crowding * self._held(beliefs))
            force = force - push * self._weight
        if (groups := self.graph.groups) is not None:
            over, under, _, price = self._groups(beliefs)
            told = (price * (under.sigmoid() - over.sigmoid()))[
                groups.group
            ] * groups.weight.float()
            force = force.reshape(-1).index_add(0, self._slot, told).view_as(force)
        return force

    def expected_cost(self, beliefs: Tensor) -> Tensor:
        """Return `[B]`: the mean cost of a vertex, if each draws its label by itself."""
        graph = self.graph
        each = (self.attraction - (beliefs * graph.edges.sum(beliefs, graph.cost)).sum(1, True)) / 2
        if self._node_cost is not None:
            each = each + (beliefs * self._node_cost).sum(1, True)
        total = graph.instances.sum(each)[:, 0]
        if self._crowding is not None:
            total = total + (self._crowding * self._held(beliefs).square()).sum(1) / 2
        if graph.groups is not None:
            over, under, spread, price = self._groups(beliefs)
            missed = spread * (softplus(over) + softplus(under))
            total = total + graph.groups.instances.sum(price * missed)
        return total / graph.instances.sizes

    @cached_property
    def _node_cost(self) -> Tensor | None:
        return None if self.graph.node_cost is None else self.graph.node_cost[:, : self.width]

    @cached_property
    def _weight(self) -> Tensor:
        return self.graph.weight.float().unsqueeze(1)

    def _held(self, beliefs: Tensor) -> Tensor:
        return self.graph.instances.sum(beliefs * self._weight)

    @cached_property
    def _crowding(self) -> Tensor | None:
        """`[B, K]`: the price of half a part's squared weight. It stands in for the bounds."""
        graph = self.graph
        if self._squares_weights:
            return self.scale.new_ones(graph.instances.count, self.width)
        if graph.groups is not None or not bool(graph.parts.is_bounded.any()):
            return None
        is_bounded, most = graph.parts.is_bounded[:, None], self.bounds[1]
        share = most.where(is_bounded, 1)
        share = share / (share.sum(1, keepdim=True) + TINY) * self.count[:, None]
        stake = graph.instances.sum(self.attraction.clamp(min=0) + 1 / self.scale)
        whole = graph.instances.sum(graph.weight)[:, None] + TINY
        return (
            (_CROWDING * stake / (whole.square() * share)).where(is_bounded & (most > 0), 0).float()
        )

    @cached_property
    def _slot(self) -> Tensor:
        assert self.graph.groups is not None
        return self.graph.groups.by_vertex.index * self.width + self.graph.groups.label

    def _groups(self, beliefs: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return how far each count is over and under its bounds, its spread, and its price."""
        groups = self.graph.groups
        assert groups is not None
        chance, weight = beliefs.reshape(-1)[self._slot], groups.weight.float()
        each = torch.stack([weight * chance, weight.square() * chance * (1 - chance)], 1)
        count, variance = each.new_zeros(len(groups.least), 2).index_add(0, groups.group, each).T
        spread = _LOGISTIC_SCALE * (variance + _LEAST_VARIANCE).sqrt()
        # An infinite bound would give no number for a gradient.
        least, most = (own.float().clamp(MASKED, -MASKED) for own in (groups.least, groups.most))
        price = groups.price * (1 + (HARD_MARKUP - 1) * groups.is_hard)
        return (count - most) / spread, (least - count) / spread, spread, price
