"""PyG's `ClusterData`, with no METIS."""

import hashlib
import sys
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch_geometric import loader
from torch_geometric.data import Data
from torch_geometric.utils import remove_self_loops, to_undirected

from .limits import whole_number
from .model import DiCoNet

#: Around hubs a part has many neighbours, and annealing gains more than starts or long meetings.
_FOR_HUBS: dict[str, Any] = {"starts": 1, "cycle_rounds": 8}


class ClusterData(loader.ClusterData):
    """A graph in `num_parts` parts with few edges between them, for PyG's `ClusterLoader`.

    It takes the arguments of PyG's class, and `seed`. As there, every edge counts alike.
    `recursive` changes only the name of the folder in `save_dir`. A partition that was saved there
    is used only if it is of the same graph and arguments, and is otherwise replaced.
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
        parts, name = whole_number("num_parts", num_parts, 1), filename or f"diconet_{seed}.pt"
        if save_dir is None:
            super().__init__(data, parts, recursive, None, name, False, *args, **kwargs)
            return
        cache = Path(save_dir, f"part_{parts}{'_recursive' * recursive}", name)
        stamp, edges = cache.with_name(f"{cache.name}.sha256"), data.edge_index.numpy(force=True)
        request = repr((data.num_nodes, seed, args, sorted(kwargs.items()))).encode()
        digest = hashlib.sha256(request + edges.tobytes()).hexdigest()

        def stamp_of_cache() -> str:
            return f"{digest} {hashlib.sha256(cache.read_bytes()).hexdigest()}"

        is_current = cache.exists() and stamp.exists() and stamp.read_text() == stamp_of_cache()
        if not is_current:
            cache.unlink(missing_ok=True)
        super().__init__(data, parts, recursive, str(save_dir), name, False, *args, **kwargs)
        if not is_current:
            stamp.write_text(stamp_of_cache())

    def _metis(self, edge_index: Tensor, num_nodes: int) -> Tensor:
        if self._logs:
            print(f"cutting {num_nodes:,} vertices into {self.num_parts:,} parts", file=sys.stderr)
        edges = to_undirected(remove_self_loops(edge_index)[0], num_nodes=num_nodes)
        graph = Data(edge_index=edges, num_nodes=num_nodes)
        model = DiCoNet.from_pretrained("partition", **_FOR_HUBS).to(edge_index.device)
        found = model.solve(graph, k=self.num_parts, seed=self._seed, edge_weight=False)
        return torch.from_numpy(found.answer).to(edge_index.device)
