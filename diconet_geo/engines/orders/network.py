"""The GNN that scores the links between fragments, and what it sees of them."""

import torch
from torch import Tensor, nn
from torch_geometric.nn import MessagePassing

from ...core.networks import squash
from ...ops.dispatch import arrays, runs_kernels
from ...ops.segments import positions_of
from .fragments import CostedEnds, Fragments, Links
from .shared import CHANNELS, LEAST_SCALE, POOLED, SUM_WEIGHT, LinkWeights

# What the network sees of links and of their ends: in a plane, or by costs and loads.


#: The number of features of a link and of an end, in a plane and by costs.
_IN_A_PLANE, _BY_COST = (9, 5), (15, 13)
#: By costs, those after so many are pooled over a fragment.
_UNPOOLED_BY_COST = 8, 5
#: No length counts as less than this share of the local scale.
_SHORTEST = 0.03
#: A saving is seen up to this many times the local scale.
_LARGEST_SAVING = 1e3
#: Sums of loads that differ by this share of the capacity count as equal in a feature.
_LOAD_TOLERANCE = 1e-7


def features_of(fragments: Fragments, links: Links) -> tuple[Tensor, Tensor]:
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
    length = x.hypot(y) + _SHORTEST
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
        "log span of the joined fragment": (span + _SHORTEST).log(),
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
    """Loads are shares of the capacity here. The tensors are `[M]`.

    A fragment is anchored once an end is at the depot. Its spare room is what is left after joining
    the heaviest other anchored one that fits. The slack is the room that the fewest routes have.
    """

    def __init__(self, fragments: Fragments, stops: CostedEnds, links: Links) -> None:
        self.fragments, self.stops, self.links, ends = fragments, stops, links, fragments.ends
        self.scale = links.scale.clamp(min=LEAST_SCALE)
        self.load = stops.load / stops.capacity
        self.unit = stops.distances.unit[stops.owner] / stops.capacity
        self.is_anchored = stops.is_open & ~stops.is_open[fragments.mate]
        self.spare = self._spare()
        is_counted = stops.is_open & (fragments.rows <= fragments.partner)
        total = ends.sum(self.load * is_counted)
        routes = (total - _LOAD_TOLERANCE).maximum(ends.sum(self.is_anchored) / 2).ceil()
        self.slack = ends.spread((routes - total).clamp(min=0))

    def _spare(self) -> Tensor:
        at = positions_of(self.is_anchored)
        base = 2.0 * self.fragments.ends.index[at]
        ranked, order = (base + self.load[at]).sort()
        best = torch.searchsorted(ranked, base + 1 + _LOAD_TOLERANCE - self.load[at]) - 1
        best = best - (best == order.argsort()).long()
        other = (ranked[best] - base).clamp(min=0) * (best >= 0)
        return torch.zeros_like(self.load).index_put_((at,), 1 - self.load[at] - other).clamp(min=0)

    def of_links(self) -> Tensor:
        stops, links, mate = self.stops, self.links, self.fragments.mate
        a, b, cost, least = links.a, links.b, links.cost, links.least
        assert cost is not None and least is not None
        local, unit = (self.scale[a] + self.scale[b]) / 2, self.unit[a]
        saving = (stops.way_home[a] + stops.way_out[b] - cost) / local
        saving = saving.where(stops.distances.has_depot[stops.owner[a]], _LARGEST_SAVING)
        costs = stops.distances.costs
        back = costs(stops.site[b], stops.site[a]) if stops.distances.any_directed else cost
        span = costs(stops.site[mate[b]], stops.site[mate[a]])
        anchors = self.is_anchored[a].long() + self.is_anchored[b]
        room, spare = (1 - self.load[a] - self.load[b]).clamp(min=0), self.spare[a] + self.spare[b]
        added = self.load[b].where(self.is_anchored[a], self.load[a])
        features = {
            "cost": 4 * (cost / local - 1),
            "cheapness": 4 * local / (local + 4 * cost) - 1,
            "regret of the tail": 3 * (cost - least[a]) / local - 1,
            "regret of the head": 3 * (cost - least[b]) / local - 1,
            "change of scale": 3 * (self.scale[a] - self.scale[b]) / local,
            "outwardness": 2 * (stops.way_out[b] - stops.way_out[a]) / (cost + _SHORTEST * local),
            "saving": saving.clamp(max=_LARGEST_SAVING) / 2,
            "way back": 2 * (back - cost) / local,
            "nearness of the joined fragment's ends": 3 * local / (local + span) * (anchors == 0),
            "completes a route": 2.0 * (anchors == 2),
            "load": 2 - 2 * room,
            "tightness": 3 * unit / (unit + room),
            "share of the slack": 3 * room / (room + self.slack[a] + _SHORTEST * unit),
            "spare room left": 2 * (spare - added + unit * _SHORTEST) / unit * (anchors == 1),
            "spare room missed": (2 * room - spare) / unit * (anchors == 2),
        }
        return _stacked(features)

    def of_ends(self) -> Tensor:
        fragments, stops, scale, unit = self.fragments, self.stops, self.scale, self.unit
        partner, has_depot = fragments.partner, stops.distances.has_depot[stops.owner]
        span = stops.distances.costs(stops.site, stops.site[partner]) * (partner != fragments.rows)
        outward = stops.way_out[partner] - stops.way_out
        features = {
            "is a lone stop": 2.0 * (fragments.rows == fragments.mate) - 1,
            "nearness of the depot": 6 * scale / (2 * scale + stops.way_home) * has_depot,
            "fewness of ends": 8 / fragments.ends.spread(fragments.ends.sum(stops.is_open) + 2),
            "has a depot": has_depot,
            "is directed": stops.is_directed,
            "is anchored": 2.0 * self.is_anchored,
            "nearness of the mate": 2 * scale / (scale + span) - 1,
            "outwardness of the mate": 2 * outward / (scale + span),
            "load": 3 * self.load,
            "tightness": 3 * unit / (unit + (1 - self.load).clamp(min=0)),
            "lightness": 3 * unit / (unit + self.load),
            "lack of spare room": 3 * unit / (unit + self.spare) * self.is_anchored,
            "lack of slack": 3 * unit / (unit + self.slack),
        }
        return _stacked(features)


def _stacked(features: dict[str, Tensor]) -> Tensor:
    bound = 1 / LEAST_SCALE
    return squash(
        torch.stack([each.float() for each in features.values()], 1).clamp_(-bound, bound)
    )


# The GNN that scores the links between fragments.


class EndNetwork(nn.Module):
    """Passes messages along the links, and from each end to the other end of its fragment.

    Every length is seen against the spacing of the open ends around it, so the network meets the
    same problem at every level, and in an instance of any size. It sees a plane, or `by_cost` only
    costs and loads. Unless `pooled`, it is blind to all that is pooled over a fragment.
    """

    def __init__(self, width: int, layers: int, by_cost: bool = False, pooled: bool = True) -> None:
        super().__init__()
        of_links, of_ends = _BY_COST if by_cost else _IN_A_PLANE
        self.link_input = nn.Linear(of_links, width)
        self.end_input = nn.Linear(of_ends + POOLED, width)
        self.layers = nn.ModuleList(EndConv(width) for _ in range(layers))
        self.last = LinkMessages(width)
        self.score = nn.Linear(width, 1)
        self.embed = nn.Linear(width, POOLED)
        unpooled = _UNPOOLED_BY_COST if by_cost else (of_links, of_ends)
        self.pooled, self._seen = pooled, (of_links, of_ends + POOLED) if pooled else unpooled

    def forward(
        self, x: Tensor, edge_index: Tensor, edge_attr: Tensor, partner: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return each link's log-odds `[L]` of being in the tour, and embeddings `[M, POOLED]`.

        The ends are the vertices, with features `x`. Each link is one edge, from left to right.
        `partner` `[M]` is the other end of each end's fragment.
        """
        edge_attr, x = (
            nn.functional.linear(given[:, :seen], layer.weight[:, :seen], layer.bias)
            for given, layer, seen in zip(
                (edge_attr, x), (self.link_input, self.end_input), self._seen
            )
        )
        for layer in self.layers:
            x, edge_attr = layer(x, edge_index, edge_attr, partner)
        return self.score(self.last(x, edge_index, edge_attr)).view(-1), self.embed(x)

    def score_links(
        self, fragments: Fragments, links: Links, weights: LinkWeights | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the scores `[L]` of a level's links, and its fragments' embeddings `[F, POOLED]`.

        Given its `weights` from `for_kernel`, the kernel does the work of `forward`.
        """
        (link, end), partner = features_of(fragments, links), fragments.partner
        if weights is None:
            scores, own = self(end, torch.stack([links.a, links.b]), link, partner)
        else:
            from .network_kernels import score_links

            found = score_links(weights, *arrays(link, end, links.a, links.b, partner))
            scores, own = map(torch.from_numpy, found)
        first, last = fragments.leaders, fragments.mate[fragments.leaders]
        embedding = (own[partner[last]] + own[partner[first]]).tanh()
        return scores, embedding if self.pooled else 0 * embedding

    def for_kernel(self) -> LinkWeights | None:
        """Return `on_host()`; `None` where the module itself is to run."""
        return self.on_host() if runs_kernels(self.score.weight.detach()) else None

    @torch.no_grad()
    def on_host(self) -> LinkWeights:
        """Return the weights as kernels read them, with whole blocks of channels."""
        width = self.score.in_features
        spare = -width % CHANNELS

        def padded(weight: Tensor) -> Tensor:
            """Return the transpose, with zeros after each `width` rows and columns."""
            blocks = weight.T.unflatten(1, (-1, width)).unflatten(0, (-1, width))
            return (
                torch.constant_pad_nd(blocks, (0, spare, 0, 0, 0, spare)).flatten(2).flatten(0, 1)
            )

        def biased(layer: nn.Linear) -> Tensor:
            bias: Tensor = layer.weight.new_zeros(width) if layer.bias is None else layer.bias
            bias = torch.constant_pad_nd(bias.view(-1, width), (0, spare)).view(1, -1)
            return torch.cat([padded(layer.weight), bias])

        def reading(layer: nn.Linear, seen: int) -> Tensor:
            rows = torch.cat([layer.weight.T, layer.bias.unsqueeze(0)])
            rows[seen:-1] = 0
            return torch.constant_pad_nd(rows, (0, spare))

        layers: list[EndConv] = list(self.layers)  # type: ignore[arg-type]
        senders = [*(each.messages for each in layers), self.last]
        embed = torch.constant_pad_nd(self.embed.weight.T, (0, 0, 0, spare))
        embed = torch.cat([embed, self.embed.bias.unsqueeze(0)])
        embed = torch.constant_pad_nd(embed, (0, CHANNELS - POOLED))
        of_end = [[*map(biased, (each.messages.ends, each.own, each.mate))] for each in layers]
        weights = LinkWeights(
            link_input=reading(self.link_input, self._seen[0]),
            end_input=reading(self.end_input, self._seen[1]),
            of_end=torch.stack([torch.cat(each, 1) for each in of_end]),
            of_link=torch.stack([padded(each.link.weight) for each in senders]),
            heard=torch.stack([SUM_WEIGHT * padded(each.heard.weight) for each in layers]),
            link_change=torch.stack([padded(each.link_change.weight) for each in layers]),
            end_change=torch.stack([padded(each.end_change.weight) for each in layers]),
            of_last_end=torch.cat([biased(self.last.ends), embed], 1),
            score=torch.cat([self.score.weight[0], embed.new_zeros(spare), self.score.bias]),
        )
        return LinkWeights(*arrays(*(each.cpu() for each in weights)))


class LinkMessages(nn.Module):
    """What each link makes of itself and of its two ends, `[L, H]`."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.link, self.ends = nn.Linear(width, width, bias=False), nn.Linear(width, 2 * width)

    def forward(self, x: Tensor, edge_index: Tensor, edge_attr: Tensor) -> Tensor:
        as_left, as_right = self.ends(x).chunk(2, 1)
        ends = as_left.index_select(0, edge_index[0]) + as_right.index_select(0, edge_index[1])
        return nn.functional.silu(ends + self.link(edge_attr))


class EndConv(MessagePassing):
    """An end hears the mean message of its links on either side, and its fragment's other end.

    Each mean is scaled by its number of links, as an end with few links has little choice.
    """

    def __init__(self, width: int) -> None:
        super().__init__(aggr="mean")
        self.messages = LinkMessages(width)
        self.own = nn.Linear(width, width)
        self.heard = nn.Linear(2 * width, width, bias=False)
        self.mate = nn.Linear(width, width, bias=False)
        self.link_change = nn.Linear(width, width, bias=False)
        self.end_change = nn.Linear(width, width, bias=False)

    def forward(
        self, x: Tensor, edge_index: Tensor, edge_attr: Tensor, partner: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the new states of the ends `[M, H]` and of the links `[L, H]`."""
        messages, ends, sides = self.messages(x, edge_index, edge_attr), len(x), []
        for edges in (edge_index.flip(0), edge_index):
            mean = self.propagate(edges, size=(ends, ends), edge_attr=messages)
            sides.append(mean * (SUM_WEIGHT * edges[1].bincount(minlength=ends).unsqueeze(1)))
        hidden = self.own(x) + self.heard(torch.cat(sides, 1)) + self.mate(x[partner])
        x = x + self.end_change(nn.functional.silu(hidden))
        return x, edge_attr + self.link_change(messages)

    def message(self, edge_attr: Tensor) -> Tensor:
        return edge_attr
