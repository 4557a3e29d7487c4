"""What the pointer sees of the stops and their links. No feature depends on the input's units."""

from typing import Any

import numpy as np

from .stops import Passage, Stops

#: The numbers of features. Those of time come last, and are 0 where an instance has no times.
STOP_FEATURES, LINK_FEATURES = 14, 17
#: A stop's scale is the mean proximity of so many candidates, within this factor of the median.
_SCALE_RANKS, _SCALE_RANGE = 6, 30
#: No feature counts a length as more than this many times the scale.
_FARTHEST = 1e4
#: A prize is seen as this many times the scale, over the prize.
_PRIZE_SCALES = 100


class StopFeatures:
    """The features of an instance.

    Attributes:
        x: `[m, STOP_FEATURES]`.
        scale: `[m]`, the length against which each stop measures.
    """

    def __init__(self, stops: Stops) -> None:
        self.stops, nearest = stops, stops.candidates[:, :_SCALE_RANKS]
        ways = (stops.ways(block, nearest[block]) for block in stops.blocks())
        scale = np.concatenate([np.minimum(a.proximity, b.proximity).mean(1) for a, b in ways])
        usual = float(np.median(scale) or scale.mean() or stops.way_out.mean() or 1)
        self.scale = scale.clip(usual / _SCALE_RANGE, usual * _SCALE_RANGE)
        largest = stops.fleet.capacity.max(0)
        self._load = (stops.demand / np.where(largest > 0, largest, 1)).max(1).clip(max=1)
        columns = self._of_loads_and_costs(usual) + (self._of_day(usual) if stops.is_timed else [])
        self.x = _stacked(columns, (len(stops), STOP_FEATURES))

    def _of_loads_and_costs(self, usual: float) -> list[Any]:
        stops, fleet, scale = self.stops, self.stops.fleet, self.scale
        per_route, rate = 1 / max(self._load.mean(), 1 / len(stops)), fleet.rate.mean() or 1
        return [
            np.log(scale / usual),
            _size(stops.way_out / scale),
            _size(stops.way_back / scale),
            self._load,
            _size(self._load * per_route),
            np.log(per_route) / 2,
            _size(fleet.fixed_cost.mean() / rate / scale),
            _size(_PRIZE_SCALES * scale / np.maximum(stops.prizes / rate, scale)),
            stops.legs.is_directed,
        ]

    def _of_day(self, usual: float) -> list[Any]:
        stops, fleet, step = self.stops, self.stops.fleet, self.stops.pace * self.scale
        begins, ends = fleet.shift[:, 0].min(), stops.closes.max()
        day = min(ends - begins, fleet.max_duration.max())
        return [
            1,
            _size((stops.closes - stops.opens) / step),
            _size((stops.closes - begins - stops.pace * stops.way_out) / step),
            _size((ends - stops.opens) / step),
            _size(day / (stops.service.mean() + stops.pace * usual)),
        ]

    def of_links(self, block: slice) -> np.ndarray:
        """Return `[s, C, LINK_FEATURES]`, for the links between some stops and their candidates."""
        stops, others, scale = self.stops, self.stops.candidates[block], self.scale[block, None]
        inward, outward = stops.ways(block, others)
        farther = stops.way_out[others] - stops.way_out[block, None]
        columns = [
            np.log1p(np.arange(others.shape[1])) / 2,
            _size(inward.length / scale),
            _size(outward.length / scale),
            _size(outward.length / self.scale[others]),
            (farther / (outward.length + scale / _FARTHEST)).clip(-2, 2),
            self._load[block, None] + self._load[others] > 1,
            stops.nearest_depot[block, None] != stops.nearest_depot[others],
        ]
        if stops.is_timed:
            columns += _of_times(inward, scale) + _of_times(outward, scale)
        return _stacked(columns, (*others.shape, LINK_FEATURES))


def _of_times(way: Passage, scale: np.ndarray) -> list[np.ndarray]:
    waiting, lateness = way.waiting / scale, way.lateness / scale
    at_mid_window = (waiting - lateness) / 2
    return [
        _size(waiting),
        _size(lateness),
        _size(-lateness),
        lateness > 0,
        np.sign(at_mid_window) * _size(abs(at_mid_window)),
    ]


def _size(ratio: Any) -> np.ndarray:
    """Return a ratio on a logarithmic scale, on which all that is not positive is 0."""
    return np.log1p(np.clip(ratio, 0, _FARTHEST).astype(np.float32))


def _stacked(columns: list[Any], shape: tuple[int, ...]) -> np.ndarray:
    found = np.zeros((shape[-1], *shape[:-1]), np.float32)
    for number, column in enumerate(columns):
        found[number] = column
    return np.moveaxis(found, 0, -1)
