"""Paths that grow by one link at a time, for the classical greedy rules."""

import numpy as np

from diconet_geo.ops.kernels.shared_tours import Sites

_NONE = -1
#: Pairs that are turned into Python's numbers at once.
_PAIRS = 1 << 16


class Paths:
    """Every site starts as a path. A path's `mate` and its load are known at its two ends."""

    def __init__(self, sites: Sites) -> None:
        size, self.is_directed = len(sites.demand), sites.legs.is_directed
        self.mate, self._load, self._capacity = (
            list(range(size)),
            sites.demand.tolist(),
            sites.capacity,
        )
        self._next, self._last = [_NONE] * size, [_NONE] * size

    def join_all(self, pairs: np.ndarray) -> None:
        """Link each of the `pairs` `[P, 2]` in turn, if both are ends and their paths fit."""
        mate, load, ahead, behind = self.mate, self._load, self._next, self._last
        for block in np.array_split(pairs, len(pairs) // _PAIRS + 1):
            for a, b in block.tolist():
                if mate[a] in (b, _NONE) or mate[b] == _NONE or load[a] + load[b] > self._capacity:
                    continue
                if a == b or (self.is_directed and (ahead[a], behind[b]) != (_NONE, _NONE)):
                    continue
                (ahead if ahead[a] == _NONE else behind)[a] = b
                (behind if behind[b] == _NONE else ahead)[b] = a
                first, last, total = mate[a], mate[b], load[a] + load[b]
                mate[a] = mate[b] = _NONE
                mate[first], mate[last], load[first], load[last] = last, first, total, total

    def listed(self) -> list[list[int]]:
        """Return the sites of each path in order."""
        found = []
        for start, mate in enumerate(self.mate):
            if mate != _NONE and (
                self._last[start] == _NONE if self.is_directed else start <= mate
            ):
                path = [_NONE, start]
                while path[-1] != mate:
                    path.append(self._next[path[-1]] + self._last[path[-1]] - path[-2])
                found.append(path[1:])
        return found
