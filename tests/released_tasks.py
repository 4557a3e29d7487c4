"""Users' tasks as written against release 0.1.0. Their saved models are fixtures: do not edit."""

import networkx as nx
import numpy as np
import torch
from torch_geometric.data import Data
from torch_geometric.nn import GraphConv

from diconet_geo import Recipe, Settings, Task, nn


class Districts(Task):
    parts = "k"
    balanced = True

    def sample(self, size, rng):
        points = rng.random((size, 2))
        graph = nx.empty_graph(size)
        near = np.triu(np.linalg.norm(points[:, None] - points, axis=2) < 0.35, 1)
        graph.add_weighted_edges_from((u, v, rng.random()) for u, v in np.argwhere(near).tolist())
        graph.graph["k"] = int(rng.integers(2, 5))
        return graph

    def cost(self, instance, labels):
        u, v = instance.edge_index
        return instance.edge_weight[labels[u] != labels[v]].sum() / 2


class Split(torch.nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.conv = GraphConv(channels, 4, aggr="mean")
        self.out = torch.nn.Linear(4, 1)

    def forward(self, x, cell, edge_index, edge_attr):
        return self.out(self.conv(x, edge_index, edge_attr[:, 0]).relu())


class TopThree(Task):
    def sample(self, size, rng):
        return rng.normal(size=size)

    def target(self, instance):
        return instance.x[:, 0].argsort(descending=True)[:3]


class OwnRecipe(Districts):
    def recipes(self):
        settings = Settings(width=6, layers=1, rounds=3, temperature=0.5, batch_size=4)
        return {"default": Recipe(nn.Parts, nn.Label, settings)}


class DerivedRecipe(Districts):
    def recipes(self):
        usual = super().recipes()["default"]
        return {"default": Recipe(usual.rule, usual.merge, usual.settings.updated(width=6))}


#: The task and the split network of each saved model.
OWN = {
    "partition": (Districts, None),
    "own_split": (Districts, Split),
    "selection": (TopThree, None),
    "own_recipe": (OwnRecipe, None),
    "derived_recipe": (DerivedRecipe, None),
}


def as_input(stored):
    """Return the instance that a fixture stores as JSON."""
    if "edges" not in stored:
        return stored["rows"]
    weight = stored["weights"] and torch.tensor(stored["weights"], dtype=torch.float64)
    edges = torch.tensor(stored["edges"]).T
    return Data(edge_index=edges, edge_weight=weight, num_nodes=stored["n"])
