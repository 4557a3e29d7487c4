"""The distinct places of an instance, as the network sees them."""

import math
from typing import cast

import numpy as np
import torch
from scipy.spatial import KDTree
from torch_geometric.data import Data

from diconet_geo import Elements
from diconet_geo.arrays import first_rows
from diconet_geo.data.instances import PRECOMPUTED
from diconet_geo.engines.tours.costed import Costed
from diconet_geo.engines.tours.ends import ends_of
from diconet_geo.ops.kernels.shared_tours import Sites
from diconet_geo.ops.legs import Atlas, near_sites

from .metrics import flattened
from .ways import by_costs, coordinates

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
    rows, values, legs = by_costs(instance, first, last)
    is_path = last not in (None, first)
    found = Sites(legs, np.zeros(len(rows)), is_path=is_path)
    if any(free_ends):
        near = torch.from_numpy(near_sites(found, _USUAL_NEIGHBOUR + 1)).long()
        usual = Atlas([found], near.device).costs(near[:, 0], near[:, -1]).median()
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


def _originals(points: np.ndarray, ends: tuple[int, ...]) -> np.ndarray:
    """Return `[n]`: the first row at the same point as each row. `ends` stand for themselves."""
    original = np.arange(len(points))
    if first_rows(points) is not None:
        others = np.delete(original, list(ends))
        keys = points[others, 0] + 1j * points[others, 1]
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
        original[others] = others[first][group]
    return original
