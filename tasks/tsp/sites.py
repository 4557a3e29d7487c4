"""The distinct places of an instance, as the network sees them and as they are measured."""

import math

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor
from torch_geometric.data import Data

from diconet_geo import Elements
from diconet_geo.arrays import first_rows, shifted
from diconet_geo.data import globe
from diconet_geo.engines.tours.ends import ends_of

from .metrics import LATITUDE_FIRST, SPHERICAL, decimal_degrees, flattened


def coordinates(instance: Data) -> Tensor:
    """Return float64 `[n, 2]`, whose differences are the input's even for 64-bit integers.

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


def sites(instance: Data) -> Elements:
    """Return one element for each distinct point, and one for each end of a path.

    The first is where the answer starts, and for a path the last is where it stops. The others
    are listed so that near ones lie near each other in memory.
    """
    given, ends = coordinates(instance), ends_of(instance)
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


def _originals(points: np.ndarray, ends: tuple[int, ...]) -> np.ndarray:
    """Return `[n]`: the first row at the same point as each row. `ends` stand for themselves."""
    original = np.arange(len(points))
    if first_rows(points) is not None:
        others = np.delete(original, list(ends))
        keys = points[others, 0] + 1j * points[others, 1]
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
        original[others] = others[first][group]
    return original
