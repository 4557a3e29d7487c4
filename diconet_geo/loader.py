"""PyG's `ClusterData`, with no METIS."""

import sys
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch_geometric import loader
from torch_geometric.data import Data

from .limits import whole_number
from .model import DiCoNet

#: Around hubs, contraction joins strangers. So each bisection is of the vertices themselves.
_FOR_HUBS: dict[str, Any] = {"start_size": 200_000, "starts": 1, "rounds": 32}
#: A part then has many neighbours, and short meetings with more of them gain most.
_FOR_HUBS |= {"final_cycles": 2, "cycle_rounds": 8}


class ClusterData(loader.ClusterData):
    """A graph in `num_parts` parts with few edges between them, for PyG's `ClusterLoader`.

    It takes the arguments of PyG's class, and `seed`. As there, every edge counts alike.
    `recursive` changes only the name of the folder in `save_dir`.
    """

    def __init__(
        self,
        data: Data,
        num_parts: int,
        recursive: bool = False,
        save_dir: str | Path | None = None,
        filename: str | None = None,
        log: bool = True,
        *args: Any,
        seed: int = 0,
        **kwargs: Any,
    ) -> None:
        self._seed, self._logs = seed, log
        parts, folder = whole_number("num_parts", num_parts, 1), save_dir and str(save_dir)
        name = filename or f"diconet_{seed}.pt"
        super().__init__(data, parts, recursive, folder, name, False, *args, **kwargs)

    def _metis(self, edge_index: Tensor, num_nodes: int) -> Tensor:
        if self._logs:
            print(f"cutting {num_nodes:,} vertices into {self.num_parts:,} parts", file=sys.stderr)
        is_edge = edge_index[0] != edge_index[1]
        graph = Data(edge_index=edge_index[:, is_edge], num_nodes=num_nodes)
        model = DiCoNet.from_pretrained("partition", **_FOR_HUBS).to(edge_index.device)
        found = model.solve(graph, k=self.num_parts, seed=self._seed, edge_weight=False)
        return torch.from_numpy(found.answer).to(edge_index.device)
