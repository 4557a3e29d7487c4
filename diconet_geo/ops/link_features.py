"""What the network sees of links and of their ends: in a plane, or by costs and loads."""

import torch
from torch import Tensor

from .fragments import Fragments, Stops
from .kernels.shared_tours import (
    COST_END_FEATURES,
    COST_LINK_FEATURES,
    LARGEST_SAVING,
    LEAST_SCALE,
    LOAD_TOLERANCE,
    POOLED,
    SHORTEST,
)
from .links import Links
from .segments import positions_of
from .squash import squash


def of(fragments: Fragments, links: Links) -> tuple[Tensor, Tensor]:
    """Return the features of the links `[L, F]` and of the ends `[M, G + POOLED]`."""
    if fragments.stops is None:
        scale = links.scale.float().clamp(min=LEAST_SCALE)
        link, end = _plane_links(fragments, links, scale), _plane_ends(fragments, scale)
    else:
        by_cost = _ByCost(fragments, fragments.stops, links)
        link, end = by_cost.of_links(), by_cost.of_ends()
    pooled = end.new_zeros(len(end), POOLED)
    if fragments.pooled is not None:
        pooled = fragments.pooled.index_select(0, fragments.fragment)
    return link, torch.cat([end, pooled], 1)


def _plane_links(fragments: Fragments, links: Links, scale: Tensor) -> Tensor:
    a, b = links.a, links.b
    left, right = scale.index_select(0, a), scale.index_select(0, b)
    local = left.sqrt() * right.sqrt()
    x, y = _offsets(fragments.points, a, b, local)
    length = x.hypot(y) + SHORTEST
    mate = fragments.mate
    span = torch.hypot(*_offsets(fragments.points, mate[a], mate[b], local))
    features = {
        "length": 4 * (length - 1),
        "log length": 2 * length.log(),
        "x": 2 * x - 1,
        "y": 2 * y,
        "cosine": x / length,
        "sine": y / length,
        "change of scale": 3 * (left.log() - right.log()),
        "log span of the joined fragment": (span + SHORTEST).log(),
        "nearness of its ends": 2 / (1 + span * span),
    }
    return squash(torch.stack(list(features.values()))).T


def _plane_ends(fragments: Fragments, scale: Tensor) -> Tensor:
    x, y = _offsets(fragments.points, fragments.rows, fragments.mate, scale)
    reach = 1 + x.hypot(y)
    features = {
        "x of the mate": 2 * x / reach,
        "y of the mate": 2 * y / reach,
        "nearness of the mate": 2 / reach - 1,
        "is a lone city": 2.0 * (fragments.rows == fragments.mate) - 1,
        "fewness of fragments": 4 / fragments.ends.spread(fragments.instances.sizes),
    }
    return torch.stack([each.float() for each in features.values()], 1)


def _offsets(points: Tensor, start: Tensor, end: Tensor, unit: Tensor) -> tuple[Tensor, Tensor]:
    x, y = (
        (axis.index_select(0, end) - axis.index_select(0, start)).float() / unit
        for axis in points.T.contiguous()
    )
    return x, y


class _ByCost:
    """Loads are shares of the capacity here. The tensors are `[M]`."""

    def __init__(self, fragments: Fragments, stops: Stops, links: Links) -> None:
        self.fragments, self.stops, self.links, ends = fragments, stops, links, fragments.ends
        self.scale = links.scale.clamp(min=LEAST_SCALE)
        self.load = stops.load / stops.capacity
        self.unit = stops.atlas.unit[stops.owner] / stops.capacity
        self.is_anchored = stops.is_open & ~stops.is_open[fragments.mate]
        self.spare = self._spare()
        is_counted = stops.is_open & (fragments.rows <= fragments.partner)
        total = ends.sum(self.load * is_counted)
        routes = (total - LOAD_TOLERANCE).maximum(ends.sum(self.is_anchored) / 2).ceil()
        self.slack = ends.spread((routes - total).clamp(min=0))

    def _spare(self) -> Tensor:
        at = positions_of(self.is_anchored)
        base = 2.0 * self.fragments.ends.index[at]
        ranked, order = (base + self.load[at]).sort()
        best = torch.searchsorted(ranked, base + 1 + LOAD_TOLERANCE - self.load[at]) - 1
        best = best - (best == order.argsort()).long()
        other = (ranked[best] - base).clamp(min=0) * (best >= 0)
        return torch.zeros_like(self.load).index_put_((at,), 1 - self.load[at] - other).clamp(min=0)

    def of_links(self) -> Tensor:
        stops, links, mate = self.stops, self.links, self.fragments.mate
        a, b, cost, least = links.a, links.b, links.cost, links.least
        assert cost is not None and least is not None
        local, unit = (self.scale[a] + self.scale[b]) / 2, self.unit[a]
        saving = (stops.way_home[a] + stops.way_out[b] - cost) / local
        saving = saving.where(stops.atlas.has_depot[stops.owner[a]], LARGEST_SAVING)
        back = stops.atlas.costs(stops.site[b], stops.site[a]) if stops.atlas.any_directed else cost
        span = stops.atlas.costs(stops.site[mate[b]], stops.site[mate[a]])
        anchors = self.is_anchored[a].long() + self.is_anchored[b]
        room, spare = (1 - self.load[a] - self.load[b]).clamp(min=0), self.spare[a] + self.spare[b]
        added = self.load[b].where(self.is_anchored[a], self.load[a])
        features = {
            "cost": 4 * (cost / local - 1),
            "cheapness": 4 * local / (local + 4 * cost) - 1,
            "regret of the tail": 3 * (cost - least[a]) / local - 1,
            "regret of the head": 3 * (cost - least[b]) / local - 1,
            "change of scale": 3 * (self.scale[a] - self.scale[b]) / local,
            "outwardness": 2 * (stops.way_out[b] - stops.way_out[a]) / (cost + SHORTEST * local),
            "saving": saving.clamp(max=LARGEST_SAVING) / 2,
            "way back": 2 * (back - cost) / local,
            "nearness of the joined fragment's ends": 3 * local / (local + span) * (anchors == 0),
            "completes a route": 2.0 * (anchors == 2),
            "load": 2 - 2 * room,
            "tightness": 3 * unit / (unit + room),
            "share of the slack": 3 * room / (room + self.slack[a] + SHORTEST * unit),
            "spare room left": 2 * (spare - added + unit * SHORTEST) / unit * (anchors == 1),
            "spare room missed": (2 * room - spare) / unit * (anchors == 2),
        }
        return _stacked(features, COST_LINK_FEATURES)

    def of_ends(self) -> Tensor:
        fragments, stops, scale, unit = self.fragments, self.stops, self.scale, self.unit
        partner, has_depot = fragments.partner, stops.atlas.has_depot[stops.owner]
        span = stops.atlas.costs(stops.site, stops.site[partner]) * (partner != fragments.rows)
        features = {
            "is a lone stop": 2.0 * (fragments.rows == fragments.mate) - 1,
            "nearness of the depot": 6 * scale / (2 * scale + stops.way_home) * has_depot,
            "fewness of ends": 8 / fragments.ends.spread(fragments.ends.sum(stops.is_open) + 2),
            "has a depot": has_depot,
            "is directed": stops.is_directed,
            "is anchored": 2.0 * self.is_anchored,
            "nearness of the mate": 2 * scale / (scale + span) - 1,
            "outwardness of the mate": 2
            * (stops.way_out[partner] - stops.way_out)
            / (scale + span),
            "load": 3 * self.load,
            "tightness": 3 * unit / (unit + (1 - self.load).clamp(min=0)),
            "lightness": 3 * unit / (unit + self.load),
            "lack of spare room": 3 * unit / (unit + self.spare) * self.is_anchored,
            "lack of slack": 3 * unit / (unit + self.slack),
        }
        return _stacked(features, COST_END_FEATURES)


def _stacked(features: dict[str, Tensor], names: tuple[str, ...]) -> Tensor:
    bound = 1 / LEAST_SCALE
    return squash(torch.stack([features[name].float() for name in names], 1).clamp_(-bound, bound))
