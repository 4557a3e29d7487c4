"""Users' hypergraphs, as PyG's `HyperGraphData`, and what their cuts cost."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data
from torch_geometric.data.hypergraph_data import HyperGraphData

from ..arrays import as_matrix
from ..limits import Limits

METRICS = ("cut", "km1")
_EDGE_NAMES = ("edge_index", "edge_weight", "edge_attr")


@dataclass(frozen=True)
class NetList:
    """`P` distinct pins, by ascending net: each one's `net` and vertex `pin`; `weight` is `[H]`."""

    net: np.ndarray
    pin: np.ndarray
    weight: np.ndarray

    def cost(self, labels: np.ndarray, metric: str) -> float:
        bound = int(labels.max(initial=0)) + 1
        touched = np.unique(self.net * bound + labels[self.pin]) // bound
        others = (np.bincount(touched, minlength=len(self.weight)) - 1).clip(0)
        return float(self.weight @ (others if metric == "km1" else others > 0))


def is_hypergraph(value: Any) -> bool:
    return isinstance(value, HyperGraphData)


def nets_of(instance: Data) -> NetList | None:
    """Return the nets that `with_nets` gave the instance, if it did."""
    nets = instance.get("nets")
    return nets if isinstance(nets, NetList) else None


def with_nets(hypergraph: HyperGraphData, limits: Limits) -> Data:
    """Return a `Data` with no edges, the hypergraph's other attributes, and its `nets`."""
    index = torch.as_tensor(hypergraph.get("edge_index", [[], []]), device="cpu").numpy()
    if index.ndim != 2 or len(index) != 2 or (index.size and index.dtype.kind not in "iu"):
        raise ValueError(
            "a hypergraph's edge_index must be integers of shape [2, P], vertices above "
            f"hyperedges, found {index.dtype} {list(index.shape)}"
        )
    limits.enforce("edges", index.shape[1])
    pin, net = index.astype(np.int64)
    n = _vertex_count(hypergraph, pin)
    limits.enforce("elements", n)
    limits.enforce("edges", count := int(net.max(initial=-1)) + 1)
    if index.size and (index.min() < 0 or pin.max() >= n):
        raise ValueError(
            f"edge_index must name vertices 0 to {n - 1} and hyperedges from 0, found vertices "
            f"{pin.min()} to {pin.max()} and hyperedges from {net.min()}"
        )
    keys = np.unique(net * n + pin)
    nets = NetList(keys // max(n, 1), keys % max(n, 1), _net_weights(hypergraph, count))
    others = {name: own for name, own in hypergraph.items() if name not in _EDGE_NAMES}
    none = torch.zeros(2, 0, dtype=torch.long, device="cpu")
    return Data(**others | {"edge_index": none, "num_nodes": n, "nets": nets})


def _vertex_count(hypergraph: HyperGraphData, pin: np.ndarray) -> int:
    stated = hypergraph.to_dict()
    rows = [len(stated[name]) for name in ("x", "pos", "node_weight") if name in stated]
    return int(stated.get("num_nodes", rows[0] if rows else pin.max(initial=-1) + 1))


def _net_weights(hypergraph: HyperGraphData, count: int) -> np.ndarray:
    """`edge_weight`, or a one-column `edge_attr`. Hyperedges at the end may have no pins."""
    given = hypergraph.get("edge_weight")
    if given is None and (attr := hypergraph.get("edge_attr")) is not None:
        given = attr if as_matrix(attr, "edge_attr").shape[1] == 1 else None
    if given is None:
        return np.ones(count)
    weight = as_matrix(given, "edge_weight", 1)[:, 0].astype(np.float64)
    is_by_pin = count < len(weight) == hypergraph.edge_index.shape[1]
    if len(weight) < count or is_by_pin or weight.min(initial=0) < 0:
        raise ValueError(
            f"edge_weight must hold a number, 0 or more, for each of the {count} hyperedges, "
            f"found {len(weight)} with a least of {weight.min(initial=np.inf):g}"
        )
    return weight
