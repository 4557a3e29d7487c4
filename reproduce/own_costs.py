"""Users' plain Python costs on graphs, far beyond their training size."""

from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import networkx as nx
import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_flow
from torch import Tensor
from torch_geometric.data import Data

from diconet_geo import DiCoNet, Task
from diconet_geo.data.graphs import as_graph
from diconet_geo.tasks import cuts as graphs

from . import cut_peers as peers
from .hand_set import variant
from .lab import Lab, costs
from .table import Table, mean, plain

MINUTES = 1.5
#: Flows are whole numbers, in this many steps to the unit.
_FLOW_STEPS = 10**5


class Districts(Task):
    """As in the guide to adding a task."""

    parts = "k"
    balanced = True

    def sample(self, size: int, rng: np.random.Generator) -> nx.Graph:
        graph = nx.random_geometric_graph(size, 0.35, seed=int(rng.integers(2**31)))
        nx.set_edge_attributes(graph, {edge: rng.random() for edge in graph.edges}, "weight")
        graph.graph["k"] = int(rng.integers(2, 5))
        return graph

    def cost(self, instance: Data, labels: Tensor) -> Tensor:
        u, v = instance.edge_index
        return instance.edge_weight[labels[u] != labels[v]].sum() / 2


class Denoise(Task):
    """A black and white picture near a noisy one, with short borders."""

    parts = 2

    def sample(self, size: int, rng: np.random.Generator) -> Data:
        side = round(size**0.5)
        graph = as_graph(nx.grid_2d_graph(side, side))
        picture = gaussian_filter(rng.normal(size=(side, side)), 2) > 0
        x = torch.from_numpy(picture + 0.6 * rng.normal(size=(side, side))).view(-1, 1)
        return Data(x=x, edge_index=graph.edge_index)

    def cost(self, instance: Data, labels: Tensor) -> Tensor:
        u, v = instance.edge_index
        return ((instance.x[:, 0] - labels) ** 2).sum() + (labels[u] != labels[v]).sum() / 4


def least_cost(picture: Data) -> float:
    """Return the optimum of `Denoise`: a minimum cut between black and white."""
    (u, v), x, n = picture.edge_index.numpy(), picture.x[:, 0].numpy(), picture.num_nodes
    pixels, black, white = np.arange(n), np.full(n, n), np.full(n, n + 1)
    capacity = np.hstack([np.full(len(u), 0.5), (x - 1) ** 2, x**2]) * _FLOW_STEPS
    ends = np.hstack([u, black, pixels]), np.hstack([v, pixels, white])
    network = csr_array((capacity.round().astype(np.int32), ends), (n + 2, n + 2))
    return maximum_flow(network, n, n + 1).flow_value / _FLOW_STEPS


def tables(lab: Lab) -> Iterator[Table]:
    if lab.pretrained:
        return
    if find_spec("pymetis"):
        yield _districts(lab)
    pictures = lab.draw("denoise", 5, Denoise().sample, 5000)
    optima = [least_cost(each) for each in pictures]
    table = Table(
        "A user's cost with terms for vertices and edges",
        f"% above the optimum, which a minimum cut gives exactly, on {len(pictures)} noisy "
        "pictures of 5,041 pixels. The cost is plain Python, and training has at most 49 pixels.",
        ["% above the optimum"],
        2,
    )
    for label, model in _stages(lab, Denoise()).items():
        table.add(label, [mean(100 * (costs(model, pictures) / optima - 1))])
    yield table


def _districts(lab: Lab) -> Table:
    (points,) = lab.draw("districts", 1, lambda rng: rng.random((10_000, 2)))
    grid, mesh = nx.grid_2d_graph(100, 100), graphs.as_data(graphs.delaunay(points), len(points))
    cases = [(as_graph(graph), k) for graph in (grid, mesh) for k in (2, 8)]
    metis = np.array([peers.mean_metis_cut(peers.as_matrix(graph), k) for graph, k in cases])
    table = Table(
        "The guide's `Districts`",
        "Cut over METIS's, on a 100x100 grid and a Delaunay mesh of 10,000 vertices without its "
        "coordinates. Ours are of exactly equal size, and METIS may use 3% of imbalance.",
        ["grid, k = 2", "grid, k = 8", "mesh, k = 2", "mesh, k = 8"],
        2,
    )
    instances, parts = zip(*cases)
    for label, model in _stages(lab, Districts()).items():
        table.add(label, [plain(each) for each in costs(model, instances, k=parts) / metis])
    return table


def _stages(lab: Lab, task: Task) -> dict[str, Any]:
    lent = DiCoNet(task).to(lab.device)
    return {
        f"**after {60 * MINUTES:.0f} s of `fit`**": lab.model(task, minutes=MINUTES),
        "before `fit`": lent,
        "both hand-set": variant(lent, joins=False, revises=False),
    }
