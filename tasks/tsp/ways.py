"""An instance's points or matrix: checked, measured, and as sites that are known by their costs."""

import math
import warnings
from typing import Any

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor
from torch_geometric.data import Data

from diconet_geo.arrays import shifted
from diconet_geo.data import globe
from diconet_geo.data.instances import PRECOMPUTED
from diconet_geo.ops.kernels.shared_tours import ARC, EXACT, MATRIX, Legs

from .metrics import (
    LATITUDE_FIRST,
    METRICS,
    ROUNDING,
    RULES,
    SPHERICAL,
    decimal_degrees,
    on_the_globe,
)

#: Rounding changes no length above this.
_WHOLE = 2.0**53
#: To the network no entry of a matrix is more than this many times the usual one.
_DEAREST = 1e9
#: A matrix whose two triangles agree within this share is taken for symmetric.
_SYMMETRIC = 1e-12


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
    if instance.globe == globe.MINUTES and instance.metric != "GEO":
        found = decimal_degrees(found)
    is_latitude_first = instance.globe != globe.LON_LAT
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
    if metric in ROUNDING:
        _warn_of_rounding(points.numpy(), metric)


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


def _warn_of_rounding(points: np.ndarray, metric: str) -> None:
    usual_leg = math.hypot(*np.ptp(points, 0)) / math.sqrt(len(points))
    if 0 < usual_leg < 1 and (points % 1).any():
        warnings.warn(
            f"most legs are shorter than 1, and {metric} rounds them to 0 or 1; "
            '--metric euclidean, or metric="euclidean", measures them exactly',
            stacklevel=2,
        )


def by_costs(
    instance: Data, first: int, last: int | None = None
) -> tuple[np.ndarray, np.ndarray, Legs]:
    """Return the rows from `first` to any `last`, points for them in the unit ball, and the legs.

    Near rows are listed near each other. The legs are in a unit of their own.
    """
    given = [first] if last in (None, first) else [first, last]
    between = np.delete(np.arange(len(instance.x)), given)
    if instance.metric == PRECOMPUTED:
        rows = np.concatenate([given[:1], between, given[1:]]).astype(np.int64)
        return rows, np.zeros((len(rows), 1)), _matrix_legs(instance.x.numpy()[np.ix_(rows, rows)])
    norm, factor, rounding = RULES[instance.metric]
    places = coordinates(instance)
    points = (on_the_globe(places, instance.metric) if norm == ARC else places).numpy()
    offsets = points - points[first]
    exponent = math.frexp(span := np.abs(offsets).max())[1] + math.ceil(math.log2(points.shape[1]))
    values = np.ldexp(offsets, -exponent)
    if norm != ARC and (rounding == EXACT or span > _WHOLE):
        points, factor, rounding = values, 1.0, EXACT
    between = between[KDTree(values[between]).indices]
    rows = np.concatenate([given[:1], between, given[1:]]).astype(np.int64)
    return rows, values[rows], Legs(points[rows], norm, factor, rounding)


def _matrix_legs(matrix: np.ndarray) -> Legs:
    """A forbidden leg costs more than any answer without one."""
    matrix = matrix.astype(np.float64, copy=False)
    np.fill_diagonal(matrix, 0)
    is_forbidden, some = np.isinf(matrix), matrix[:: len(matrix) // 64 + 1]
    some = some[np.isfinite(some) & (some > 0)]
    usual = np.quantile(some, 0.1, method="lower") if len(some) else 1.0
    matrix[is_forbidden] = 0
    with np.errstate(over="ignore"):
        np.ldexp(matrix, -math.frexp(usual)[1], out=matrix).clip(max=_DEAREST, out=matrix)
    matrix[is_forbidden] = 2 * len(matrix) * max(matrix.max(), 1)
    is_directed = bool((matrix > (1 + _SYMMETRIC) * matrix.T).any())
    return Legs(matrix, MATRIX, is_directed=is_directed)
