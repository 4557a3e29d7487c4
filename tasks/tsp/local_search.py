"""The classical finish: 2-opt and Or-opt moves on neighbour lists, many at a time.

Cities are numbered along the current tour. A move is six ports: it takes away the edge at each,
and links them in twos. A 2-opt move has only four, so it names its last two again.
"""

from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from diconet_geo.engines.tours.ends import FEWEST
from diconet_geo.engines.tours.switches import Lengths, old_neighbours, partners, shorter
from diconet_geo.nn import Segments, positions_of
from diconet_geo.ops.kernels.shared_tours import Sites
from diconet_geo.ops.legs import Atlas, near_sites
from diconet_geo.ops.rings import places

from .sites import costed

_NEIGHBOURS = 8
#: Or-opt moves a run of up to this many cities.
_LONGEST_RUN = 3
#: A gain below this share of the edges taken away may be rounding.
_LEAST_GAIN = 1e-12
#: Cities whose moves are weighed at once.
_BLOCK = 1024


def improved(instance: Data, answer: np.ndarray) -> np.ndarray:
    """Return `answer` after moves that shorten it, until none is left."""
    seen = costed(instance)
    return seen.answer_of(improved_order(seen.sites, seen.sites_of(answer)))


def improved_order(sites: Sites, order: np.ndarray) -> np.ndarray:
    """Likewise for sites from site 0. With directed legs, no stretch is reversed."""
    if len(order) < FEWEST:
        return order
    with torch.device("cpu"):
        atlas, tour = Atlas([sites], torch.device("cpu")), torch.from_numpy(order)
        near = torch.from_numpy(near_sites(sites, _NEIGHBOURS + 1)).long()
        if len(order) > len(sites.legs.table):  # any site may become a free end
            near = torch.constant_pad_nd(near, (0, 1), len(order) - 1)

        def lengths(tour: Tensor, a: Tensor, b: Tensor) -> Tensor:
            return atlas.costs(tour[a], tour[b])

        active = torch.ones(len(tour), dtype=torch.bool)
        while True:
            place = tour.argsort()
            fixed = place[[0, -1]] if sites.is_path else place[:0]
            search = _Round(
                partial(lengths, tour), place[near[tour]], fixed, sites.legs.is_directed
            )
            was_full = bool(active.all())
            moved, wanted = search.moved(positions_of(active[tour]))
            if not len(wanted) and was_full:
                is_backward = sites.is_path and tour[-1] != len(tour) - 1
                return (tour.flip(0).roll(1) if is_backward else tour).numpy()
            active.fill_(not len(wanted)).index_fill_(0, tour[wanted], True)
            tour = tour[moved]


class _Round:
    """The moves on one tour. `near` is `[n, K]`; the edge between the two `fixed` cities stays."""

    def __init__(self, lengths: Lengths, near: Tensor, fixed: Tensor, is_directed: bool) -> None:
        self.is_directed = is_directed
        self.lengths, self.near, self.size = lengths, near, len(near)
        self.tour = Segments(torch.tensor([self.size]))
        self.neighbours = old_neighbours(self.tour)
        onward = lengths(torch.arange(self.size), self.neighbours[:, 1])
        self.edge = torch.stack([onward.roll(1), onward], 1)
        is_fixed = self.neighbours[fixed] == fixed.flip(0).unsqueeze(1)
        self.edge[fixed] = self.edge[fixed].masked_fill(is_fixed, -torch.inf)

    def moved(self, cities: Tensor) -> tuple[Tensor, Tensor]:
        """Make the best moves of `cities` that share no city.

        Returns the new order, and the cities of every gainful move, made or not.
        """
        found = [self._best(block) for block in cities.split(_BLOCK)]
        gain, moves = (torch.cat(each) for each in zip(*found))
        moves = moves[gain.argsort(descending=True, stable=True)]
        wanted, rank = moves // 2, torch.arange(len(moves)).unsqueeze(1).expand_as(moves)
        owner = torch.full((self.size,), len(moves))
        owner.scatter_reduce_(0, wanted.reshape(-1), rank.reshape(-1), "amin")
        apart = moves[(owner[wanted] == rank).all(1)]
        if self.is_directed:  # runs that share no city can all be moved
            return places(
                partners(self._after(apart).flip(1)), self.tour
            ).argsort(), wanted.reshape(-1)
        new = shorter(self.tour, self._after(apart), owner, self.lengths)
        if torch.equal(new, self.neighbours):  # the moves were in each other's way
            new = self._after(apart[:1])
        return places(partners(new), self.tour).argsort(), wanted.reshape(-1)

    def _after(self, moves: Tensor) -> Tensor:
        pairs, neighbours = moves.reshape(-1, 2), self.neighbours.clone()
        neighbours.view(-1)[pairs] = pairs.flip(1) // 2
        return neighbours

    def _best(self, cities: Tensor) -> tuple[Tensor, Tensor]:
        """Return the gain `[A]` and the ports `[A, 6]` of each city's best move, if it gains."""
        city, other = cities.view(-1, 1, 1), self.near[cities].unsqueeze(2)
        way = torch.tensor([-1, 1])
        leaving, left = self._port(city, way), self._port(city + way, -way)
        first = self.lengths(city, other)
        best = torch.zeros(*other.shape[:2], 2, dtype=torch.float64)
        moves = torch.zeros(*best.shape, 6, dtype=torch.long)

        def offer(is_valid: Tensor, taken: Tensor, made: Tensor, ports: list[Tensor]) -> None:
            gain = taken * (1 - _LEAST_GAIN) - made
            at = (is_valid & (gain > best)).nonzero(as_tuple=True)
            best[at] = gain[at]
            moves[at] = torch.stack([port.expand_as(best)[at] for port in ports], 1)

        entry, after = self._port(other, way), self._port(other + way, -way)
        taken = self.edge.take(leaving) + self.edge.take(entry)
        made = first + self.lengths(after // 2, left // 2)
        is_allowed = (way > 0) | (not self.is_directed)
        if not self.is_directed:
            offer(other != city, taken, made, [leaving, entry, after, left, after, left])
        for side in (way, -way)[self.is_directed :]:
            entry, after = self._port(other, side), self._port(other + side, -side)
            # How far along the run that starts at `city` the nearer end of the other edge lies.
            along = torch.minimum(*((city - p // 2) * way % self.size for p in (entry, after)))
            for run in range(min(_LONGEST_RUN, self.size - 3)):
                last = self._port(city - run * way, -way)
                beyond = self._port(city - (run + 1) * way, way)
                taken = self.edge.take(leaving) + self.edge.take(last) + self.edge.take(entry)
                made = self.lengths(after // 2, last // 2) + self.lengths(beyond // 2, left // 2)
                offer(
                    is_allowed & (along > run),
                    taken,
                    first + made,
                    [leaving, entry, after, last, beyond, left],
                )
        gain, choice = best.flatten(1).max(1)
        gainful = positions_of(gain > 0)
        return gain[gainful], moves.flatten(1, 2)[gainful, choice[gainful]]

    def _port(self, city: Tensor, way: Tensor) -> Tensor:
        """Return the port of `city` that leads forwards (`way` 1) or backwards (-1)."""
        return 2 * (city % self.size) + (way > 0)
