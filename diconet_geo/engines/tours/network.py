"""The GNN that scores the links between fragments."""

import torch
from torch import Tensor, nn

from ...core.features import squash
from .fragments import Fragments
from .links import Links

#: The width of a fragment's embedding.
POOLED = 8
_LINK_FEATURES, _END_FEATURES = 9, 5
#: No length counts as less than this share of the local scale.
_SHORTEST = 0.03
_LEAST_SCALE = 1e-30
#: Brings a sum over one side of an end near the size of its terms.
_SUM_WEIGHT = 0.5


class EndNetwork(nn.Module):
    """Passes messages along the links, and from each end to the other end of its fragment.

    Every length is seen against the spacing of the open ends around it, so the network meets the
    same problem at every level, and in an instance of any size.
    """

    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.link_input = nn.Linear(_LINK_FEATURES, width)
        self.end_input = nn.Linear(_END_FEATURES + POOLED, width)
        self.layers = nn.ModuleList(_Layer(width) for _ in range(layers))
        self.last = _Messages(width)
        self.score = nn.Linear(width, 1)
        self.embed = nn.Linear(width, POOLED)

    def forward(self, fragments: Fragments, links: Links) -> tuple[Tensor, Tensor]:
        """Return each link's log-odds `[L]` of being in the tour, and embeddings `[F, POOLED]`."""
        scale = links.scale.float().clamp(min=_LEAST_SCALE)
        link = self.link_input(_link_features(fragments, links, scale))
        end = self.end_input(_end_features(fragments, scale))
        for layer in self.layers:
            link, end = layer(link, end, links, fragments.mate)
        scores = self.score(self.last(link, end, links)).view(-1)
        own, first = self.embed(end), fragments.leaders
        return scores, (own[first] + own[fragments.mate[first]]).tanh()


class _Messages(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.link, self.ends = nn.Linear(width, width, bias=False), nn.Linear(width, 2 * width)

    def forward(self, link: Tensor, end: Tensor, links: Links) -> Tensor:
        return _bent(_add_product(links.from_ends(self.ends(end)), link, self.link))


class _Layer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.messages = _Messages(width)
        self.own = nn.Linear(width, width)
        self.heard = nn.Linear(2 * width, width, bias=False)
        self.mate = nn.Linear(width, width, bias=False)
        self.link_change = nn.Linear(width, width, bias=False)
        self.end_change = nn.Linear(width, width, bias=False)

    def forward(
        self, link: Tensor, end: Tensor, links: Links, mate: Tensor
    ) -> tuple[Tensor, Tensor]:
        messages = self.messages(link, end, links)
        hidden = _add_product(self.own(end), links.to_ends(messages), self.heard, _SUM_WEIGHT)
        hidden = _bent(_add_product(hidden, end.index_select(0, mate), self.mate))
        link = _add_product(link, messages, self.link_change)
        return link, _add_product(end, hidden, self.end_change)


def _bent(x: Tensor) -> Tensor:
    return nn.functional.silu(x, inplace=not torch.is_grad_enabled())


def _add_product(total: Tensor, x: Tensor, layer: nn.Linear, weight: float = 1.0) -> Tensor:
    """Return `total + weight * layer(x)`, in `total`'s own memory unless gradients need it."""
    add = total.addmm if torch.is_grad_enabled() else total.addmm_
    return add(x, layer.weight.T, alpha=weight)


def _link_features(fragments: Fragments, links: Links, scale: Tensor) -> Tensor:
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


def _end_features(fragments: Fragments, scale: Tensor) -> Tensor:
    x, y = _offsets(fragments.points, fragments.rows, fragments.mate, scale)
    reach = 1 + x.hypot(y)
    features = {
        "x of the mate": 2 * x / reach,
        "y of the mate": 2 * y / reach,
        "nearness of the mate": 2 / reach - 1,
        "is a lone city": 2.0 * (fragments.rows == fragments.mate) - 1,
        "fewness of fragments": 4 / fragments.ends.spread(fragments.instances.sizes),
    }
    pooled = x.new_zeros(len(x), POOLED)
    if fragments.pooled is not None:
        pooled = fragments.pooled.index_select(0, fragments.fragment)
    return torch.cat([torch.stack([each.float() for each in features.values()], 1), pooled], 1)


def _offsets(points: Tensor, start: Tensor, end: Tensor, unit: Tensor) -> tuple[Tensor, Tensor]:
    x, y = (
        (axis.index_select(0, end) - axis.index_select(0, start)).float() / unit
        for axis in points.T.contiguous()
    )
    return x, y
