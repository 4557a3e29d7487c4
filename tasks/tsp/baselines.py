"""Classical ways to build a tour."""

import numpy as np
import torch
from scipy.spatial import KDTree
from torch_geometric.data import Data

from diconet_geo.engines.tours.fragments import Fragments
from diconet_geo.engines.tours.links import Links
from diconet_geo.nn import Segments
from diconet_geo.ops.noise import hashed
from diconet_geo.ops.rings import places

from .local_search import improved
from .metrics import METRICS
from .sites import coordinates, sites

_NEIGHBOURS = 10
#: Lengths are shaken by this share, so that equal ones along a row are not joined one at a time.
_SHAKE = 1e-5


def nearest_neighbour(instance: Data) -> np.ndarray:
    """Go on to the nearest city not yet visited; on a sphere, the nearest in its projection."""
    seen = sites(instance)
    points, size = seen.values, len(seen)
    near = KDTree(points).query(points, list(range(1, min(_NEIGHBOURS, size) + 1)))[1].tolist()
    is_waiting, tour = np.ones(size, bool), [0]
    is_waiting[[0, -1 * seen.is_path]] = False
    for _ in range(is_waiting.sum()):
        city = next((other for other in near[tour[-1]] if is_waiting[other]), None)
        if city is None:
            waiting = np.flatnonzero(is_waiting)
            city = waiting[np.hypot(*(points[waiting] - points[tour[-1]]).T).argmin()]
        is_waiting[city] = False
        tour.append(city)
    return seen.rows_of(np.array(tour + [size - 1] * seen.is_path))


def greedy_edge(instance: Data) -> np.ndarray:
    """Take the edges to near open ends from the shortest up, unless one would close a cycle."""
    seen, measure = sites(instance), METRICS[instance.metric]
    with torch.device("cpu"):
        points, tour = coordinates(instance)[seen.input_rows], Segments(torch.tensor([len(seen)]))
        mate = torch.arange(len(seen))
        if seen.is_path:
            mate[[0, -1]] = mate[[-1, 0]]
        fragments = Fragments.of(torch.from_numpy(seen.values), tour, mate, torch.tensor([0]))
        partner = fragments.given_partners()
        while not fragments.is_finished:
            links = Links.of(fragments, _NEIGHBOURS)
            length = measure(points[fragments.city[links.a]], points[fragments.city[links.b]])
            shaken = length * (1 + _SHAKE * hashed(torch.arange(len(length))))
            rank = shaken.argsort().argsort()
            none = torch.zeros(fragments.instances.total, 0)
            fragments, _, ports = fragments.joined(links.a, links.b, -rank, len(seen), none)
            partner[ports] = ports.flip(1)
        ports = fragments.closing_ports()
        partner[ports] = ports.flip(1)
        return seen.rows_of(places(partner, tour).argsort().numpy())


def local_search(instance: Data) -> np.ndarray:
    return improved(instance, greedy_edge(instance))
