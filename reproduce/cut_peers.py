"""METIS, KaHIP and simulated annealing, from the `benchmarks` extra."""

from typing import Any

import numpy as np
from torch_geometric.data import Data

IMBALANCE = 0.03
METIS_SEEDS = 3


def cut(graph: Data, labels: Any) -> float:
    (u, v), labels = graph.edge_index.numpy(), np.asarray(labels)
    return float(graph.edge_weight.numpy()[labels[u] != labels[v]].sum() / 2)


def adjacency(graph: Data) -> tuple[np.ndarray, np.ndarray]:
    """Return where each vertex's neighbours start, and the neighbours. Weights are left out."""
    source, target = graph.edge_index.numpy()
    return np.searchsorted(source, np.arange(graph.num_nodes + 1)), target


def metis(
    graph: Data,
    k: int,
    seed: int = 0,
    tries: int = 1,
    recursive: bool = False,
    imbalance: float = IMBALANCE,
) -> Any:
    import pymetis

    thousandths = max(round(1000 * imbalance), 1)
    options = pymetis.Options(seed=seed + 1, ufactor=thousandths, ncuts=tries)
    edges = pymetis.CSRAdjacency(*adjacency(graph))
    return pymetis.part_graph(k, edges, options=options, recursive=recursive).vertex_part


def mean_metis_cut(graph: Data, k: int, imbalance: float = IMBALANCE) -> float:
    found = [metis(graph, k, seed, imbalance=imbalance) for seed in range(METIS_SEEDS)]
    return float(np.mean([cut(graph, labels) for labels in found]))


def kahip(graph: Data, k: int, strong: bool) -> Any:
    from kahip import kaffpa

    (starts, neighbors), eco_mode, strong_mode = (each.tolist() for each in adjacency(graph)), 1, 2
    ones = [1] * graph.num_nodes, [1] * len(neighbors)
    mode = strong_mode if strong else eco_mode
    return kaffpa(ones[0], starts, ones[1], neighbors, k, IMBALANCE, True, 0, mode)[1]


class Annealer:
    """`dwave-samplers` on a maximum cut. The model is built once, outside any timing."""

    def __init__(self, graph: Data) -> None:
        import dimod
        from dwave.samplers import SimulatedAnnealingSampler

        (u, v), weight = graph.edge_index.numpy(), graph.edge_weight.numpy()
        couplings = u[u < v], v[u < v], weight[u < v]
        self.model = dimod.BQM.from_numpy_vectors(
            np.zeros(graph.num_nodes), couplings, 0, dimod.SPIN
        )
        self.sampler = SimulatedAnnealingSampler()

    def __call__(self, sweeps: int, seed: int = 0) -> np.ndarray:
        found = self.sampler.sample(self.model, num_sweeps=sweeps, num_reads=1, seed=seed)
        return found.record.sample[0][np.argsort(list(found.variables))]
