"""Passes over a packing: the items near its break are packed again."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from diconet_geo import Elements
from diconet_geo.solver.resplit import Resplit

#: The most cores in a pass over one instance.
_TRIES = 32
#: A core has from 2 to this many packed items, and as many others.
_HALF_CORE = 24
#: The spread of the logarithm of the factor by which an item's place is blurred.
_BLUR = 1.5
#: Items are drawn from this many times as many as are needed.
_REACH = 32


class NearBreak(Resplit):
    """Unpacks a core, and has the network fill the room from it again. The best core is kept.

    The break is where the densest items fill the knapsack. A core holds items whose value is
    near what the break's density pays for their weight, and those on the wrong side of it.
    """

    @cached_property
    def profits(self) -> list[np.ndarray]:
        return [_profits(job.seen) for job in self.jobs]

    def propose(self, answers: Sequence[np.ndarray], number: int) -> list[np.ndarray]:
        packed = [cutter.mask(answer) for cutter, answer in zip(self.cutters, answers)]
        cores = [(job, core) for job, own in enumerate(packed) for core in self._cores(job, own)]
        found = self.solve([core for _, core in cores], [job for job, _ in cores], number % 2 == 1)
        offers: list[list[tuple[float, np.ndarray, np.ndarray]]] = [[] for _ in answers]
        for (job, core), taken in zip(cores, found):
            values, unpacked = self.jobs[job].seen.values[:, 0], core.input_rows
            unpacked = unpacked[packed[job][unpacked]]
            if not np.array_equal(taken, unpacked):
                offers[job].append((values[taken].sum() - values[unpacked].sum(), unpacked, taken))
        for own, offered in zip(packed, offers):
            if offered:
                _, unpacked, taken = max(offered, key=lambda offer: offer[0])
                own[unpacked], own[taken] = False, True
        return [job.seen.input_rows[own] for job, own in zip(self.jobs, packed)]

    def _cores(self, job: int, packed: np.ndarray) -> list[Elements]:
        """Return cores, each with the room that the packed items outside it leave."""
        cutter, rng, profits = self.cutters[job], self.rngs[job], self.profits[job]
        loads = cutter.seen.load
        assert loads is not None
        inside, outside = np.flatnonzero(packed), np.flatnonzero(~packed)
        inside, outside = inside[profits[inside].argsort()], outside[(-profits[outside]).argsort()]
        slack, cores = cutter.seen.budget - int(loads[inside].sum()), []
        for _ in range(_TRIES if len(outside) else 0):
            half = int(rng.integers(2, _HALF_CORE + 1))
            unpacked = _leading(inside, half, rng)
            room = slack + int(loads[unpacked].sum())
            core = np.union1d(unpacked, _leading(outside, half, rng))
            if len(core := core[loads[core] <= room]):
                cores.append(cutter.part(core, room))
        return cores


def _profits(items: Elements) -> np.ndarray:
    """Return each item's value, less what the density at the break pays for its load."""
    assert items.load is not None
    values = items.values[:, 0] / items.values.max()
    order = (items.load / values).argsort()
    pivot = order[
        min(np.searchsorted(items.load[order].cumsum(), items.budget, "right"), len(order) - 1)
    ]
    return values - values[pivot] * items.load / max(items.load[pivot], 1)


def _leading(ranked: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return `count` of the `ranked` positions, mostly from the first few times as many."""
    places = np.arange(1, min(len(ranked), _REACH * count) + 1)
    return ranked[(places * rng.lognormal(sigma=_BLUR, size=len(places))).argsort()[:count]]
