"""The rules by which the way between two cities is measured."""

import functools
import math
from collections.abc import Callable

import torch
from torch import Tensor

from diconet_geo.ops.kernels.shared_tours import (
    ABOVE,
    ARC,
    CHESSBOARD,
    EXACT,
    MANHATTAN,
    NEAREST,
    STRAIGHT,
    UP,
)

#: Two sets of points `[..., d]` in float64 -> the distances `[...]` between them.
Metric = Callable[[Tensor, Tensor], Tensor]

#: The mean radius of the Earth, in kilometres.
EARTH_RADIUS = 6371.0088
#: TSPLIB's published optima depend on its own values for these two.
_TSPLIB_RADIUS, _TSPLIB_PI = 6378.388, 3.141592


def euclidean(a: Tensor, b: Tensor) -> Tensor:
    return functools.reduce(torch.hypot, (a - b).unbind(-1))


def haversine(a: Tensor, b: Tensor) -> Tensor:
    """Return kilometres along the Earth between (longitude, latitude) in degrees."""
    a, b = a.deg2rad(), b.deg2rad()
    east, north = ((a - b) / 2).sin().square().unbind(-1)
    half_chord = (north + a[..., 1].cos() * b[..., 1].cos() * east).clamp(0, 1).sqrt()
    return 2 * EARTH_RADIUS * half_chord.asin()


def _geo(a: Tensor, b: Tensor) -> Tensor:
    (lat_a, lon_a), (lat_b, lon_b) = _geo_radians(a).unbind(-1), _geo_radians(b).unbind(-1)
    east, north, both = (lon_a - lon_b).cos(), (lat_a - lat_b).cos(), (lat_a + lat_b).cos()
    cosine = ((1 + east) * north - (1 - east) * both) / 2
    return (_TSPLIB_RADIUS * cosine.clamp(-1, 1).acos() + 1).floor()


def _geo_radians(points: Tensor) -> Tensor:
    return _TSPLIB_PI * decimal_degrees(points) / 180


def decimal_degrees(points: Tensor) -> Tensor:
    """TSPLIB's GEO writes degrees with the minutes after the point."""
    return points.trunc() + 5 * points.frac() / 3


def _geom(a: Tensor, b: Tensor) -> Tensor:
    """Return Concorde's whole metres between (latitude, longitude) in decimal degrees."""
    (lat_a, lon_a), (lat_b, lon_b) = a.deg2rad().unbind(-1), b.deg2rad().unbind(-1)
    east, north, both = lon_a - lon_b, lat_a - lat_b, lat_a + lat_b
    far, near = (east / 2).sin().square(), (east / 2).cos().square()
    sine = torch.hypot(lat_b.cos() * east.sin(), both.sin() * far - north.sin() * near)
    angle = torch.atan2(sine, north.cos() * near - both.cos() * far)
    return (1000 * _TSPLIB_RADIUS * angle + 1).floor()


def _length(a: Tensor, b: Tensor, divisor: int = 1) -> Tensor:
    """Return the length as TSPLIB computes it: a whole one is exact, so it rounds up to itself."""
    return ((a - b).square().sum(-1) / divisor).sqrt()


def _rounded(x: Tensor) -> Tensor:
    return (x + 0.5).floor()


METRICS: dict[str, Metric] = {
    "euclidean": euclidean,
    "haversine": haversine,
    "EUC_2D": lambda a, b: _rounded(_length(a, b)),
    "CEIL_2D": lambda a, b: _length(a, b).ceil(),
    "ATT": lambda a, b: _length(a, b, 10).ceil(),
    "MAN_2D": lambda a, b: _rounded((a - b).abs().sum(-1)),
    "MAX_2D": lambda a, b: _rounded((a - b).abs().amax(-1)),
    "GEO": _geo,
    "GEOM": _geom,
}
#: The same for the kernels: a norm, its factor, and the rounding.
RULES = {
    "euclidean": (STRAIGHT, 1.0, EXACT),
    "haversine": (ARC, EARTH_RADIUS, EXACT),
    "EUC_2D": (STRAIGHT, 1.0, NEAREST),
    "CEIL_2D": (STRAIGHT, 1.0, UP),
    "ATT": (STRAIGHT, 10**-0.5, UP),
    "MAN_2D": (MANHATTAN, 1.0, NEAREST),
    "MAX_2D": (CHESSBOARD, 1.0, NEAREST),
    "GEO": (ARC, _TSPLIB_RADIUS, ABOVE),
    "GEOM": (ARC, 1000 * _TSPLIB_RADIUS, ABOVE),
}
_IN_SPACE = {f"{name}_3D": f"{name}_2D" for name in ("EUC", "MAN", "MAX")}
METRICS |= {name: METRICS[flat] for name, flat in _IN_SPACE.items()}
RULES |= {name: RULES[flat] for name, flat in _IN_SPACE.items()}
LATITUDE_FIRST = ("GEO", "GEOM")
SPHERICAL = ("haversine", *LATITUDE_FIRST)
#: The metrics that round lengths in the points' own unit.
ROUNDING = ("EUC_2D", "CEIL_2D", "ATT", "MAN_2D", "MAX_2D", *_IN_SPACE)


def on_the_globe(points: Tensor, metric: str) -> Tensor:
    """Return `[n, 3]` vectors of length 1, for places as a spherical `metric` takes them."""
    radians = _geo_radians(points) if metric == "GEO" else points.deg2rad()
    lon, lat = (radians.flip(1) if metric in LATITUDE_FIRST else radians).T
    return torch.stack([lat.cos() * lon.cos(), lat.cos() * lon.sin(), lat.sin()], 1)


def flattened(points: Tensor, metric: str) -> Tensor:
    """Return `[n, 2]` points in a plane, where small shapes are as they are under `metric`.

    A sphere is projected stereographically. That keeps angles and has no seam, and the network
    sees only lengths against their neighbours', so the change of scale does not matter.
    """
    if metric not in SPHERICAL:
        return points
    unit = on_the_globe(points, metric)
    pole = _emptiest_direction(unit)
    across = torch.linalg.svd(pole.unsqueeze(0)).Vh[1:]
    return unit @ across.T / (unit - pole).square().sum(1, keepdim=True)


_DIRECTIONS = 64
_GOLDEN_ANGLE = math.pi * (3 - 5**0.5)


def _emptiest_direction(unit: Tensor) -> Tensor:
    """Return the one of some evenly spread directions that is farthest from all of `unit`."""
    turn = torch.arange(_DIRECTIONS, dtype=unit.dtype, device=unit.device)
    height, angle = 1 - (2 * turn + 1) / _DIRECTIONS, _GOLDEN_ANGLE * turn
    radius = (1 - height.square()).sqrt()
    directions = torch.stack([radius * angle.cos(), radius * angle.sin(), height], 1)
    nearness = torch.stack([(unit @ direction).max() for direction in directions])
    return directions[nearness.argmin()]
