"""A task of your own, declared as a sum: minimise x'Qx over vectors x of zeros and ones."""

import argparse

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch_geometric.data import Data

from diconet_geo import DiCoNet, Task


def as_graph(q: sparse.sparray) -> Data:
    """Return a vertex per variable, with Q's diagonal in `x`, and an edge per pair in a product."""
    pairs = sparse.triu(q + q.T, 1).tocoo()
    edges = torch.from_numpy(np.stack([pairs.row, pairs.col]).astype(np.int64))
    diagonal = torch.from_numpy(q.diagonal())[:, None]
    return Data(x=diagonal, edge_index=edges, edge_weight=torch.from_numpy(pairs.data))


def random_q(size: int, rng: np.random.Generator) -> sparse.sparray:
    entries = 4 * size
    q = sparse.coo_array(
        (rng.normal(size=entries), rng.integers(size, size=(2, entries))), (size, size)
    )
    return (q + sparse.diags(rng.normal(size=size))).tocsr()


class QUBO(Task):
    """For zeros and ones, a product u v is (u + v) / 2, less a half where they differ."""

    parts = 2

    def sample(self, size: int, rng: np.random.Generator) -> Data:
        return as_graph(random_q(size, rng))

    def edge_costs(self, instance: Data) -> Tensor:
        return -instance.edge_weight / 2

    def node_costs(self, instance: Data) -> Tensor:
        of_one = instance.x[:, 0].index_add(0, instance.edge_index[0], instance.edge_weight / 2)
        return torch.stack([torch.zeros_like(of_one), of_one], 1)


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    q = random_q(2000, np.random.default_rng(0))
    model = DiCoNet(QUBO())  # it starts from the shipped weights; fit would tune them
    solution = model.solve(as_graph(q))
    x = solution.answer
    print(f"cost {solution.cost:.2f}, and x'Qx = {x @ q @ x:.2f}")
    print(model.evaluate([as_graph(q)], controls=3))
