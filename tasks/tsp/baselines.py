"""Classical ways to build a tour."""

import numpy as np
import torch
from torch_geometric.data import Data

from diconet_geo.ops.kernels.shared_tours import Sites
from diconet_geo.ops.legs import Atlas, among, near_sites

from .local_search import improved
from .paths import Paths
from .sites import costed

_NEIGHBOURS = 10


def _cheapest_first(atlas: Atlas, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return atlas.costs(torch.from_numpy(a), torch.from_numpy(b)).numpy().argsort(kind="stable")


def nearest_neighbour(instance: Data) -> np.ndarray:
    """Go on to the nearest city not yet visited."""
    seen = costed(instance)
    sites, atlas = seen.sites, Atlas([seen.sites], torch.device("cpu"))
    size, near = len(sites.demand), near_sites(sites, _NEIGHBOURS).astype(np.int64)
    near = np.take_along_axis(near, _cheapest_first(atlas, near[:, :1], near), 1).tolist()
    is_waiting, tour = np.ones(size, bool), [0]
    has_last = sites.is_path or size > len(seen)
    is_waiting[[0, -1 * has_last]] = False
    for _ in range(is_waiting.sum()):
        city = next((other for other in near[tour[-1]] if is_waiting[other]), None)
        if city is None:
            waiting = np.flatnonzero(is_waiting)
            city = waiting[_cheapest_first(atlas, np.array(tour[-1:]), waiting)[0]]
        is_waiting[city] = False
        tour.append(city)
    return seen.answer_of(np.array(tour + [size - 1] * has_last))


def greedy_edge(instance: Data) -> np.ndarray:
    """Take the edges to near open ends from the shortest up, unless one would close a cycle."""
    seen = costed(instance)
    sites, size = seen.sites, len(seen.sites.demand)
    paths, neighbours, before = Paths(sites), _NEIGHBOURS, 0
    paths.join_all(np.array([[size - 1, 0]])[: sites.is_path])
    while (
        len(ends := np.flatnonzero(np.array(paths.mate) >= 0)) > 2
        or paths.mate[ends[0]] != ends[-1]
    ):
        neighbours, before = 2 * neighbours if len(ends) == before else _NEIGHBOURS, len(ends)
        paths.join_all(_near_pairs(sites, ends, neighbours))
    (path,) = paths.listed()
    order = np.roll(path, -path.index(0))
    is_backward = sites.is_path and order[-1] != size - 1
    return seen.answer_of(np.roll(order[::-1], 1) if is_backward else order)


def _near_pairs(sites: Sites, ends: np.ndarray, neighbours: int) -> np.ndarray:
    """Return `[P, 2]`: the edges between near `ends`, from the shortest up."""
    if len(ends) <= neighbours + 1:
        near = np.tile(ends, (len(ends), 1))
    else:
        ends = ends[ends < len(sites.legs.table)]
        near = ends[near_sites(among(sites, ends), neighbours + 1)]
    pairs = np.stack([ends.repeat(near.shape[1]), near.reshape(-1)], 1)
    if sites.legs.is_directed:
        pairs = np.vstack([pairs, pairs[:, ::-1]])
    return pairs[_cheapest_first(Atlas([sites], torch.device("cpu")), *pairs.T)]


def local_search(instance: Data) -> np.ndarray:
    return improved(instance, greedy_edge(instance))
