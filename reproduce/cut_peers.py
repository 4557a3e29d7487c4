"""METIS, KaHIP, Mt-KaHyPar and simulated annealing, from the `benchmarks` extra."""

import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy.sparse import csr_array, triu
from torch_geometric.data import Data

from diconet_geo.data.graphs import as_graph

IMBALANCE = 0.03
METIS_SEEDS = 3


def as_matrix(graph: Data) -> csr_array:
    graph = as_graph(graph)
    ends = tuple(graph.edge_index.int().numpy())
    return csr_array((graph.edge_weight.numpy(), ends), (graph.num_nodes,) * 2)


def cut(graph: csr_array, labels: Any) -> float:
    edges, labels = graph.tocoo(), np.asarray(labels)
    return float(edges.data[labels[edges.row] != labels[edges.col]].sum() / 2)


def metis(
    graph: csr_array,
    k: int,
    seed: int = 0,
    tries: int = 1,
    recursive: bool = False,
    imbalance: float = IMBALANCE,
    connected: bool = False,
    **weights: Any,
) -> Any:
    """Edge weights are left out, as they are for KaHIP. `weights` are `vweights` and `tpwgts`."""
    import pymetis

    thousandths = max(round(1000 * imbalance), 1)
    options = pymetis.Options(
        seed=seed + 1, ufactor=thousandths, ncuts=tries, contig=int(connected)
    )
    own = pymetis.zero_copy_dtype()
    edges = pymetis.CSRAdjacency(graph.indptr.astype(own), graph.indices.astype(own))
    return pymetis.part_graph(k, edges, options=options, recursive=recursive, **weights).vertex_part


def mean_metis_cut(graph: csr_array, k: int, imbalance: float = IMBALANCE) -> float:
    found = [metis(graph, k, seed, imbalance=imbalance) for seed in range(METIS_SEEDS)]
    return float(np.mean([cut(graph, labels) for labels in found]))


def kahip(graph: csr_array, k: int, strong: bool) -> Any:
    from kahip import kaffpa

    starts, neighbors, eco_mode, strong_mode = graph.indptr.tolist(), graph.indices.tolist(), 1, 2
    ones = [1] * graph.shape[0], [1] * len(neighbors)
    mode = strong_mode if strong else eco_mode
    return kaffpa(ones[0], starts, ones[1], neighbors, k, IMBALANCE, True, 0, mode)[1]


def annealed(graph: csr_array, sweeps: int, seed: int = 0) -> np.ndarray:
    """Return the spins that `dwave-samplers` finds for a maximum cut."""
    import dimod
    from dwave.samplers import SimulatedAnnealingSampler

    upper = triu(graph, format="coo")
    couplings = upper.row, upper.col, upper.data
    model = dimod.BQM.from_numpy_vectors(np.zeros(graph.shape[0]), couplings, 0, dimod.SPIN)
    found = SimulatedAnnealingSampler().sample(model, num_sweeps=sweeps, num_reads=1, seed=seed)
    return found.record.sample[0][np.argsort(list(found.variables))]


@cache
def _mtkahypar() -> Any:
    import mtkahypar

    return mtkahypar.initialize(1, False)


def mt_kahypar(nets: list[list[int]], n: int, k: int, imbalance: float, seed: int = 0) -> Any:
    """Return the labels of Mt-KaHyPar's default preset, for the fewest cut nets."""
    import mtkahypar

    context = _mtkahypar().context_from_preset(mtkahypar.PresetType.DEFAULT)
    context.set_partitioning_parameters(k, imbalance, mtkahypar.Objective.CUT)
    mtkahypar.set_seed(seed)
    return (
        _mtkahypar()
        .create_hypergraph(context, n, len(nets), nets)
        .partition(context)
        .get_partition()
    )


def gpmetis(graph: csr_array, k: int, loads: np.ndarray, seed: int = 0) -> np.ndarray:
    """Balance whole-numbered `loads` `[n, c]`, which only METIS's own program does."""
    lines = [f"{len(loads)} {graph.nnz // 2} 010 {loads.shape[1]}"]
    for own, neighbors in zip(loads.tolist(), np.split(graph.indices + 1, graph.indptr[1:-1])):
        lines.append(" ".join(map(str, [*own, *neighbors.tolist()])))
    with TemporaryDirectory() as folder:
        (path := Path(folder) / "graph").write_text("\n".join(lines) + "\n")
        options = [f"-seed={seed + 1}", f"-ufactor={round(1000 * IMBALANCE)}"]
        subprocess.run(["gpmetis", *options, path, str(k)], check=True, capture_output=True)
        return np.loadtxt(f"{path}.part.{k}", np.int64)
