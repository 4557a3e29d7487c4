"""The pointer: a GNN that runs once, and says which stops are likely to follow each other."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.nn import MessagePassing

from .features import LINK_FEATURES, STOP_FEATURES, StopFeatures
from .stops import Stops, least

#: The links of each stop that the search may make. The hand-set rule does best with more.
_LINKS, _LINKS_BY_HAND = 24, 40
#: A link has an affinity if it is more likely than this.
_LEAST_CHANCE = 0.01
#: By hand, a link that is sure to be late counts as this many times longer.
_LATE = 1e4
#: The columns of a stop's scores that follow those of its candidates.
DEPOT, ELSEWHERE = -2, -1


class Pointers(NamedTuple):
    """What the search takes from the pointer, or from the hand-set rule.

    Attributes:
        near: int32 `[m, C]`, the stops that are cut with each, in that order.
        links: int32 `[m, K]`, the likeliest first: twice a stop that may come just before this
            one, or twice one that may come just after it, plus 1.
        affinities: float32 `[m, K]`, how much each link is favoured, from 0 to 1.
        ends: float32 `[m, 2]`, the affinities of being first in a route, and of being last.
    """

    near: np.ndarray
    links: np.ndarray
    affinities: np.ndarray
    ends: np.ndarray

    @classmethod
    def blank(cls, near: np.ndarray, links: int) -> "Pointers":
        shape = len(near), min(links, 2 * near.shape[1])
        affinities, ends = np.zeros(shape, np.float32), np.zeros((len(near), 2), np.float32)
        return cls(near, np.zeros(shape, np.int32), affinities, ends)

    def choose(self, block: slice, doubts: np.ndarray) -> np.ndarray:
        """List the links to those `near` whose `doubts` `[s, C, 2]` are least, and return these."""
        doubts = doubts.reshape(len(doubts), -1)
        chosen = least(doubts, self.links.shape[1])
        self.links[block] = 2 * np.take_along_axis(self.near[block], chosen // 2, 1) + chosen % 2
        return np.take_along_axis(doubts, chosen, 1)


def by_hand(stops: Stops) -> Pointers:
    """Return the hand-set rule's choice: the links of the least proximity that are not late."""
    found = Pointers.blank(stops.candidates, _LINKS_BY_HAND)
    for block in stops.blocks():
        ways = stops.ways(block, stops.candidates[block])
        doubts = [way.proximity * np.where(way.lateness > 0, _LATE, 1) for way in ways]
        found.choose(block, np.stack(doubts, 2))
    return found


class LinkConv(MessagePassing):
    """Adds to each stop the mean of what its links say."""

    def __init__(self, width: int) -> None:
        super().__init__(aggr="mean")
        self.said, self.heard = nn.Linear(width, width), nn.Linear(width, width)

    def forward(self, x: Tensor, edge_index: Tensor, edge_attr: Tensor) -> Tensor:
        """Return `[s, H]`. Each link's `edge_attr` `[E, H]` already holds both of its ends."""
        return x + self.heard(self.propagate(edge_index, edge_attr=edge_attr, size=(None, len(x))))

    def message(self, edge_attr: Tensor) -> Tensor:
        return self.said(edge_attr).relu_()


class StopPointer(nn.Module):
    """Points from each stop at its predecessor, and at its successor.

    Each is one of its candidates, the depot, or a stop elsewhere. Unless `pooled`, a stop's
    embedding hears nothing of its candidates. Links are made a block of stops at a time, so that
    a large instance never holds them all.
    """

    def __init__(self, width: int, pooled: bool) -> None:
        super().__init__()
        self.pooled = pooled
        self.of_stop, self.conv = nn.Linear(STOP_FEATURES, width), LinkConv(width)
        self.of_link = nn.Linear(LINK_FEATURES, width)
        self.as_own, self.as_other = (nn.Linear(STOP_FEATURES, width) for _ in range(2))
        self.query, self.key, self.along = (nn.Linear(width, width) for _ in range(3))
        self.link_scores = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 2))
        self.own_scores = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 4))

    def forward(self, features: StopFeatures) -> tuple[Tensor, Iterator[Tensor]]:
        """Return the stops' embeddings `[m, H]`, and block by block their log-probabilities.

        Those are `[s, C + 2, 2]`: for the candidates, `DEPOT` and `ELSEWHERE`, on either side.
        """
        device, blocks = self.of_stop.weight.device, list(features.stops.blocks())
        given = torch.from_numpy(features.x).to(device)
        others = torch.from_numpy(features.stops.candidates).to(device)

        @lru_cache(1)
        def links(number: int) -> Tensor:
            block = blocks[number]
            found = self.of_link(torch.from_numpy(features.of_links(block)).to(device))
            found += self.as_own(given[block]).unsqueeze(1)
            found += self.as_other(nn.functional.embedding(others[block], given))
            return found.relu_()

        def embedded(number: int) -> Tensor:
            x, sources = self.of_stop(given[blocks[number]]), others[blocks[number]].long()
            if self.pooled:
                targets = torch.arange(len(x), device=device).unsqueeze(1).expand_as(sources)
                edge_index = torch.stack([sources, targets]).flatten(1)
                x = self.conv(x, edge_index, links(number).flatten(0, 1))
            return x.relu()

        def pointed(number: int) -> Tensor:
            block = blocks[number]
            pairs = self.along(links(number)) + self.query(x[block]).unsqueeze(1)
            pairs += nn.functional.embedding(others[block], keys)
            scores = self.link_scores(pairs.relu_()), self.own_scores(x[block]).view(-1, 2, 2)
            return torch.cat(scores, 1).log_softmax(1)

        x = torch.cat([embedded(number) for number in range(len(blocks))])
        keys = self.key(x)
        return x, map(pointed, range(len(blocks)))

    @torch.no_grad()
    def pointers(self, stops: Stops) -> Pointers:
        """Return the links that it finds likeliest."""
        found, floor = Pointers.blank(stops.candidates.copy(), _LINKS), np.log(_LEAST_CHANCE)
        for block, scores in zip(stops.blocks(), self(StopFeatures(stops))[1]):
            log_chances = scores.numpy(force=True)
            of_links = log_chances[:, :DEPOT]
            found.affinities[block] = (1 + found.choose(block, -of_links) / floor).clip(0)
            found.ends[block] = (1 - log_chances[:, DEPOT] / floor).clip(0)
            order = least(-np.exp(of_links[..., 0]) - np.exp(of_links[..., 1]), of_links.shape[1])
            found.near[block] = np.take_along_axis(found.near[block], order, 1)
        return found
