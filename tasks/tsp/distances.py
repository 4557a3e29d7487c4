"""An instance's points or matrix: their metric, their checks, and the sites that they give."""

import functools
import math
import warnings
from collections.abc import Callable
from typing import Any, cast

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor
from torch_geometric.data import Data

from diconet_geo import Elements
from diconet_geo.arrays import first_rows, shifted
from diconet_geo.data.schema import LON_LAT, MINUTES
from diconet_geo.data.tables import PRECOMPUTED
from diconet_geo.engines.orders.distances import Costed, Distances, ends_of, near_sites
from diconet_geo.engines.orders.shared import (
    ABOVE,
    ARC,
    CHESSBOARD,
    DOWN,
    EXACT,
    MANHATTAN,
    MATRIX,
    NEAREST,
    STRAIGHT,
    UP,
    WHOLE_WITHIN,
    DistanceArrays,
    Sites,
)
from diconet_geo.solver.engine import Job

# The rules by which the way between two cities is measured.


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
    "EXACT_2D": euclidean,
    "FLOOR_2D": lambda a, b: (_length(a, b) + WHOLE_WITHIN).floor(),
    "DIMACS": lambda a, b: (10 * _length(a, b) + WHOLE_WITHIN).floor() / 10,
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
    "EXACT_2D": (STRAIGHT, 1.0, EXACT),
    "FLOOR_2D": (STRAIGHT, 1.0, DOWN),
    "DIMACS": (STRAIGHT, 10.0, DOWN),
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
ROUNDING = ("EUC_2D", "FLOOR_2D", "DIMACS", "CEIL_2D", "ATT", "MAN_2D", "MAX_2D", *_IN_SPACE)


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


# An instance's points or matrix: checked, measured, and as sites that are known by their costs.


#: Rounding changes no length above this.
_WHOLE = 2.0**53
#: To the network no entry of a matrix is more than this many times the usual one.
_DEAREST = 1e9
#: Rounding matters from this share of the short legs on. They are judged at so many points, and
#: among a few points only if they are shorter than 1.
_SLIGHT, _SAMPLED_POINTS, _FEW_POINTS = 0.05, 1000, 20
#: A matrix whose two triangles agree within this share is taken for symmetric.
_SYMMETRIC = 1e-12
#: After its constants are taken out, they need agree only within this share of a short leg.
_LEVELLED = 1e-5
#: Detours are measured from so many rows, and for so many at once.
_ANCHORS, _ROWS_AT_ONCE = 7, 64


def coordinates(instance: Data) -> Tensor:
    """Return float64 `[n, d]`, whose differences are the input's even for 64-bit integers.

    Places on the globe come as the metric takes them, whatever form their source gave them.
    """
    points = instance.x.numpy()
    if points.dtype.kind != "f" and instance.metric not in SPHERICAL:
        points = shifted(points)
    found = torch.from_numpy(points.astype(np.float64, copy=False))
    if "globe" not in instance or instance.metric not in SPHERICAL:
        return found
    if instance.globe == MINUTES and instance.metric != "GEO":
        found = decimal_degrees(found)
    is_latitude_first = instance.globe != LON_LAT
    return found if is_latitude_first == (instance.metric in LATITUDE_FIRST) else found.flip(1)


def lengths(instance: Data, a: Any, b: Any) -> np.ndarray:
    """Return the costs from the rows `a` to the rows `b`. Staying costs nothing."""
    a, b = np.asarray(a), np.asarray(b)
    if instance.metric == PRECOMPUTED:
        found = instance.x.numpy()[a, b].astype(np.float64)
    else:
        points = coordinates(instance).numpy()
        found = METRICS[instance.metric](*(torch.from_numpy(points[x]) for x in (a, b))).numpy()
    return np.where(a == b, 0.0, found)


def forbidden_leg(instance: Data, a: np.ndarray, b: np.ndarray) -> str | None:
    """Return what is wrong if a leg from the rows `a` to `b` costs infinity."""
    if instance.metric != PRECOMPUTED:
        return None
    for leg in np.flatnonzero(np.isinf(lengths(instance, a, b))):
        return f"the leg from row {a[leg]} to row {b[leg]} is forbidden, and no way round was found"
    return None


def check_ways(instance: Data) -> None:
    """Raise an error unless the instance's metric can measure between its rows."""
    metric, (size, width) = instance.metric, instance.x.shape
    if not isinstance(metric, str) or metric not in (*METRICS, PRECOMPUTED):
        known = ", ".join([*METRICS, PRECOMPUTED])
        raise ValueError(f"metric must be one of {known}, found {metric!r}")
    if metric == PRECOMPUTED:
        return _check_matrix(instance.x.numpy())
    if width < 2 or (width > 2 and metric in SPHERICAL):
        expected = "[n, 2]" if metric in SPHERICAL else "[n, 2], or more coordinates"
        raise ValueError(f"points must have shape {expected}, found {[size, width]}")
    _check_not_a_matrix(instance.x.numpy())
    points = coordinates(instance)
    if metric in ("haversine", "GEOM"):
        _check_degrees(points.numpy(), metric)
    corners = METRICS[metric](points.amin(0), points.amax(0))
    if not math.isfinite(2 * float(corners.numpy()) * size):
        raise ValueError("the points are too far apart to add up a tour's length; scale them")
    if metric in ROUNDING and (error := rounding_error(points.numpy(), metric)):
        warnings.warn(
            f"{metric} rounds short legs by {error:.0%} in all; "
            '--metric euclidean, or metric="euclidean", measures them exactly',
            stacklevel=2,
        )


def _check_matrix(matrix: np.ndarray) -> None:
    if matrix.shape[0] != matrix.shape[1]:
        found = list(matrix.shape)
        raise ValueError(f'metric="precomputed" takes an [n, n] matrix of costs, found {found}')
    is_negative = matrix < 0
    np.fill_diagonal(is_negative, False)
    if is_negative.any():
        a, b = np.argwhere(is_negative)[0]
        raise ValueError(
            f"costs must not be negative, found {matrix[a, b]:g} from row {a} to row {b}; "
            "inf forbids a leg"
        )
    if len(matrix) > 2 and not (matrix[0, 1] and matrix[1, 0]):
        below, above = np.tril(matrix, -1), np.triu(matrix, 1)
        if below.any() != above.any():
            raise ValueError(
                "one triangle of the matrix is all zeros. If the other stands for both ways, leave "
                "these cells empty, or pass matrix + matrix.T; if those legs are free, add 1 to all"
            )


def _check_not_a_matrix(points: np.ndarray) -> None:
    size, width = points.shape
    if size == width > 2 and not points.diagonal().any() and (points >= 0).all():
        advice = 'it looks like a matrix of costs, which needs metric="precomputed"'
        if size > 3:
            raise ValueError(f"points is square, with zeros on its diagonal; {advice}")
        warnings.warn(f"each row is taken for a point, but {advice}", stacklevel=2)
    elif width > 3 and width >= size:
        warnings.warn(
            f"the input is taken for {size} points of {width} coordinates each; points go in "
            'rows, and a matrix of costs needs metric="precomputed"',
            stacklevel=2,
        )


def _check_degrees(points: np.ndarray, metric: str) -> None:
    axes = [("longitude", 360), ("latitude", 90)][:: -1 if metric in LATITUDE_FIRST else 1]
    for (name, most), degrees in zip(axes, points.T):
        if (outside := np.flatnonzero(np.abs(degrees) > most)).size:
            raise ValueError(
                f"{metric} takes ({axes[0][0]}, {axes[1][0]}) in degrees, "
                f"found the {name} {degrees[outside[0]]:g} in row {outside[0]}"
            )


def rounding_error(points: np.ndarray, metric: str) -> float:
    """Return the share by which `metric` rounds the legs to near points; 0 if it is slight."""
    usual_leg = math.hypot(*np.ptp(points, 0)) / math.sqrt(len(points))
    if not 0 < usual_leg < 1 / _SLIGHT or not (usual_leg < 1 or len(points) > _FEW_POINTS):
        return 0.0
    some = points[:: len(points) // _SAMPLED_POINTS + 1]
    near = points[KDTree(points).query(some, [2, min(3, len(points))])[1]]
    offsets = torch.from_numpy(near - some[:, None])
    rounded, magnified = (METRICS[metric](x * offsets, 0 * offsets).sum() for x in (1, _WHOLE))
    error = abs(float(rounded / magnified * _WHOLE) - 1)
    return error if error > _SLIGHT else 0.0


def by_costs(
    instance: Data, first: int, last: int | None = None, fixed: int | None = None
) -> tuple[np.ndarray, np.ndarray, DistanceArrays]:
    """Return the rows from `first` to any `last`, points for them in the unit ball, and the legs.

    Near rows are listed near each other. The legs are in a unit of their own. If all but the
    first `fixed` rows are entered and left once, a matrix may lose what each of them always costs.
    """
    given = [first] if last in (None, first) else [first, last]
    between = np.delete(np.arange(len(instance.x)), given)
    if instance.metric == PRECOMPUTED:
        rows = np.concatenate([given[:1], between, given[1:]]).astype(np.int64)
        matrix = instance.x.numpy()[np.ix_(rows, rows)].astype(np.float64, copy=False)
        matrix = matrix if fixed is None else _without_offsets(matrix, fixed)
        return rows, np.zeros((len(rows), 1)), _matrix_legs(matrix)
    norm, factor, rounding = RULES[instance.metric]
    places = coordinates(instance)
    points = (on_the_globe(places, instance.metric) if norm == ARC else places).numpy()
    offsets = points - points[first]
    exponent = math.frexp(span := np.abs(offsets).max())[1] + math.ceil(math.log2(points.shape[1]))
    values = np.ldexp(offsets, -exponent)
    legs = DistanceArrays(
        points, norm, factor, rounding, grain=1 / factor if rounding == DOWN else 1.0
    )
    if norm != ARC and (rounding == EXACT or span > _WHOLE):
        legs = DistanceArrays(values, norm, unit=float(np.ldexp(factor * legs.grain, exponent)))
    between = between[KDTree(values[between]).indices]
    rows = np.concatenate([given[:1], between, given[1:]]).astype(np.int64)
    return rows, values[rows], legs._replace(table=legs.table[rows])


#: Streets alone can make the least detours through the stops this share of their shortest legs.
_USUAL_DETOUR = 0.7


def _without_offsets(matrix: np.ndarray, fixed: int) -> np.ndarray:
    """Return `matrix` less any constants in its rows and columns, such as the times of service.

    They change no route's rank, but hide which stops are near. A row's two constants add up to the
    least detour through it, and differ as the ways to it and back usually do.
    """
    if len(matrix) < _FEW_POINTS:
        return matrix
    np.fill_diagonal(matrix, np.inf)
    anchors = np.linspace(0, len(matrix) - 1, _ANCHORS).astype(np.int64)
    detour, nearest = np.full(len(matrix), np.inf), matrix.min(1)
    for start in matrix[anchors]:
        direct = np.where(np.isinf(start), -np.inf, start)
        for first in range(0, len(matrix), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            detour[rows] = np.minimum(detour[rows], start[rows] + (matrix[rows] - direct).min(1))
    detour = np.where(np.isinf(detour), 0, detour).clip(0)
    detour[:fixed] = 0
    if detour.sum() <= _USUAL_DETOUR * nearest[np.isfinite(nearest)].sum():
        return matrix
    np.fill_diagonal(matrix, 0)
    out, back = (np.ma.masked_invalid(each) for each in (matrix[:, anchors], matrix[anchors].T))
    slopes = out - back
    slopes -= np.ma.median(slopes - slopes[:, :1], 0)  # so that any anchor can stand in for another
    slope = np.ma.median(slopes, 1).filled(0)
    matrix -= (detour + slope)[:, None] / 2
    matrix -= (detour - slope) / 2
    np.fill_diagonal(matrix, np.inf)
    if (least := matrix.min()) < 0:  # lift every row's legs alike, where that changes no rank
        lift = np.where(np.arange(len(matrix)) < fixed, 0, -least)
        matrix += lift[:, None]
        matrix += lift
    is_symmetric = np.allclose(matrix, matrix.T, 0, _LEVELLED * np.median(nearest))
    return np.minimum(matrix, matrix.T) if is_symmetric else matrix


def _matrix_legs(matrix: np.ndarray) -> DistanceArrays:
    """A forbidden leg costs more than any answer without one."""
    np.fill_diagonal(matrix, 0)
    is_forbidden, some = np.isinf(matrix), matrix[:: len(matrix) // 64 + 1]
    some = some[np.isfinite(some) & (some > 0)]
    usual = np.quantile(some, 0.1, method="lower") if len(some) else 1.0
    matrix[is_forbidden] = 0
    with np.errstate(over="ignore"):
        np.ldexp(matrix, -math.frexp(usual)[1], out=matrix).clip(max=_DEAREST, out=matrix)
    matrix[is_forbidden] = forbidden = float(2 * len(matrix) * max(matrix.max(), 1))
    is_directed = bool((matrix > (1 + _SYMMETRIC) * matrix.T).any())
    legs = DistanceArrays(
        matrix, MATRIX, is_directed=is_directed, unit=float(np.ldexp(1.0, math.frexp(usual)[1]))
    )
    return legs._replace(forbidden=forbidden) if is_forbidden.any() else legs


# The distinct places of an instance, as the network sees them.


#: The free end of a path is as far from every city as this nearest one usually is. Any constant
#: gives the same best path; with this one the network weighs it like another city.
_USUAL_NEIGHBOUR = 3


def sites(instance: Data) -> Elements:
    """Return the cities in a plane if they lie in one and have no free end, or else by costs."""
    is_flat = instance.metric != PRECOMPUTED and instance.x.shape[1] == 2
    return (
        _in_a_plane(instance)
        if is_flat and None not in (ends_of(instance) or ())
        else costed(instance)
    )


def costed(instance: Data) -> Costed:
    """Return one element for each row, known by its costs."""
    ends = ends_of(instance)
    first, last = ends or (0, None)
    free_ends = (first is None, last is None) if ends else (False, False)
    if first is None:
        first, last = last or 0, None
    rows, values, legs = by_costs(instance, first, last, None if any(free_ends) else 0)
    is_path = last not in (None, first)
    found = Sites(legs, np.zeros(len(rows)), is_path=is_path)
    if any(free_ends):
        near = torch.from_numpy(near_sites(found, _USUAL_NEIGHBOUR + 1)).long()
        usual = Distances([found], near.device).costs(near[:, 0], near[:, -1]).median()
        if free_ends == (True, False) and legs.is_directed:
            legs = legs._replace(table=legs.table.T.copy())
        legs = legs._replace(to_anywhere=float(usual.numpy()))
        found = Sites(legs, np.zeros(len(rows) + 1), is_path=not all(free_ends))
    return Costed(values, rows, is_path=is_path, sites=found, free_ends=free_ends)


def _in_a_plane(instance: Data) -> Elements:
    """Return one element for each distinct point, and one for each end of a path.

    The first is where the answer starts, and for a path the last is where it stops. The others
    are listed so that near ones lie near each other in memory.
    """
    given, ends = coordinates(instance), cast(tuple[int, int] | None, ends_of(instance))
    plane = flattened(given, instance.metric).numpy()
    plane = np.ldexp(plane, -math.frexp(np.abs(plane).max())[1])
    original = _originals(given.numpy(), ends or ())
    is_path = ends is not None and ends[0] != ends[1]
    first, last = ([ends[0]], [ends[1]] * is_path) if ends else ([0], [])
    is_between = original == np.arange(len(plane))
    is_between[first + last] = False
    between = np.flatnonzero(is_between)
    between = between[KDTree(plane[between]).indices]
    rows = np.concatenate([first, between, last]).astype(np.int64)
    if len(rows) == len(plane):
        return Elements(plane[rows], rows, is_path=is_path)
    element = np.empty_like(original)
    element[rows] = np.arange(len(rows))
    return Elements(plane[rows], rows, element_of=element[original], is_path=is_path)


def sites_in_a_plane(job: Job) -> Sites:
    """Return the elements of `_in_a_plane` as sites, with the costs of the instance's metric."""
    rows, _, legs = by_costs(job.instance, 0)
    legs = legs._replace(table=legs.table[rows.argsort()[job.seen.input_rows]])
    return Sites(legs, np.zeros(len(job.seen)), is_path=job.seen.is_path)


def _originals(points: np.ndarray, ends: tuple[int, ...]) -> np.ndarray:
    """Return `[n]`: the first row at the same point as each row. `ends` stand for themselves."""
    original = np.arange(len(points))
    if first_rows(points) is not None:
        others = np.delete(original, list(ends))
        keys = points[others, 0] + 1j * points[others, 1]
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
        original[others] = others[first][group]
    return original
