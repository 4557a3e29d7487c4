"""The GNN that scores the links between fragments."""

import torch
from torch import Tensor, nn

from . import link_features
from .dispatch import arrays, runs_kernels
from .fragments import Fragments
from .kernels.shared_tours import (
    CHANNELS,
    COST_END_FEATURES,
    COST_LINK_FEATURES,
    FIRST_POOLED_END,
    FIRST_POOLED_LINK,
    PLANE_END_FEATURES,
    PLANE_LINK_FEATURES,
    POOLED,
    SUM_WEIGHT,
    LinkWeights,
)
from .links import Links


class EndNetwork(nn.Module):
    """Passes messages along the links, and from each end to the other end of its fragment.

    Every length is seen against the spacing of the open ends around it, so the network meets the
    same problem at every level, and in an instance of any size. It sees a plane, or `by_cost` only
    costs and loads. Unless `pooled`, it is blind to all that is pooled over a fragment.
    """

    def __init__(self, width: int, layers: int, by_cost: bool = False, pooled: bool = True) -> None:
        super().__init__()
        of_links = len(COST_LINK_FEATURES if by_cost else PLANE_LINK_FEATURES)
        of_ends = len(COST_END_FEATURES if by_cost else PLANE_END_FEATURES) + POOLED
        self.link_input = nn.Linear(of_links, width)
        self.end_input = nn.Linear(of_ends, width)
        self.layers = nn.ModuleList(_Layer(width) for _ in range(layers))
        self.last = _Messages(width)
        self.score = nn.Linear(width, 1)
        self.embed = nn.Linear(width, POOLED)
        unpooled = (
            (FIRST_POOLED_LINK, FIRST_POOLED_END) if by_cost else (of_links, of_ends - POOLED)
        )
        self.pooled, self._seen = pooled, (of_links, of_ends) if pooled else unpooled

    def forward(
        self, fragments: Fragments, links: Links, weights: LinkWeights | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return each link's log-odds `[L]` of being in the tour, and embeddings `[F, POOLED]`.

        Given its `weights` from `for_kernel`, the kernel does the work.
        """
        link, end = link_features.of(fragments, links)
        partner = fragments.partner
        if weights is None:
            scores, own = self._twin(link, end, links, partner)
        else:
            from .kernels import link_network

            found = link_network.score_links(weights, *arrays(link, end, links.a, links.b, partner))
            scores, own = map(torch.from_numpy, found)
        first, last = fragments.leaders, fragments.mate[fragments.leaders]
        embedding = (own[partner[last]] + own[partner[first]]).tanh()
        return scores, embedding if self.pooled else 0 * embedding

    def _twin(
        self, link: Tensor, end: Tensor, links: Links, partner: Tensor
    ) -> tuple[Tensor, Tensor]:
        link, end = (
            nn.functional.linear(x[:, :seen], layer.weight[:, :seen], layer.bias)
            for x, layer, seen in zip((link, end), (self.link_input, self.end_input), self._seen)
        )
        for layer in self.layers:
            link, end = layer(link, end, links, partner)
        return self.score(self.last(link, end, links)).view(-1), self.embed(end)

    @torch.no_grad()
    def for_kernel(self) -> LinkWeights | None:
        """Return the weights with whole blocks of channels; `None` if no kernel is to run."""
        if not runs_kernels(self.score.weight.detach()):
            return None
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

        layers: list[_Layer] = list(self.layers)  # type: ignore[arg-type]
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
        return LinkWeights(*arrays(*weights))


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
        hidden = _add_product(self.own(end), links.to_ends(messages), self.heard, SUM_WEIGHT)
        hidden = _bent(_add_product(hidden, end.index_select(0, mate), self.mate))
        link = _add_product(link, messages, self.link_change)
        return link, _add_product(end, hidden, self.end_change)


def _bent(x: Tensor) -> Tensor:
    return nn.functional.silu(x, inplace=not torch.is_grad_enabled())


def _add_product(total: Tensor, x: Tensor, layer: nn.Linear, weight: float = 1.0) -> Tensor:
    """Return `total + weight * layer(x)`, in `total`'s own memory unless gradients need it."""
    add = total.addmm if torch.is_grad_enabled() else total.addmm_
    return add(x, layer.weight.T, alpha=weight)
