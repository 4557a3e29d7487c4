"""A task of your own, learnt from a cost alone: the maximum cut of a graph."""

import argparse

import networkx as nx
import numpy as np
from torch import Tensor
from torch_geometric.data import Data

from diconet_geo import DiCoNet, Task


class MaxCut(Task):
    """Two sides, with as much edge weight between them as possible."""

    parts = 2
    maximize = True

    def sample(self, size: int, rng: np.random.Generator) -> nx.Graph:
        degree = rng.uniform(3, 12)
        return nx.fast_gnp_random_graph(size, min(degree / size, 0.5), int(rng.integers(2**31)))

    def cost(self, instance: Data, labels: Tensor) -> float:
        u, v = instance.edge_index  # each edge is listed in both directions
        return float(instance.edge_weight[labels[u] != labels[v]].sum()) / 2

    def baselines(self, tries: int) -> dict:
        return {"greedy placement": greedy}


def greedy(instance: Data) -> np.ndarray:
    """One pass: each vertex goes opposite to most of its neighbours placed so far."""
    (u, v), weight = instance.edge_index.numpy(), instance.edge_weight.numpy()
    side = np.zeros(instance.num_nodes)
    for vertex in range(instance.num_nodes):
        side[vertex] = -1 if side[v[u == vertex]] @ weight[u == vertex] > 0 else 1
    return (side > 0).astype(int)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=0.5)
    model = DiCoNet(MaxCut())  # the cost proves to be a sum over edges, so it starts trained
    model.fit(minutes=parser.parse_args().minutes)  # on graphs of 10 to 50 vertices
    print(model.evaluate([nx.gnp_random_graph(500, 0.02, seed) for seed in range(20)]))
