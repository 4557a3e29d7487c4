"""Partitions, hypergraphs, communities, maximum cuts and QUBOs, beside the tools that people use.

The peers come from the extra `benchmarks`. Each side is timed from a SciPy matrix to the labels.
"""

import random
import shutil
import subprocess
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import networkx as nx
import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array, triu
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from torch import Tensor
from torch_geometric.data import Data

from diconet_geo import DiCoNet, Limits, Task, read
from diconet_geo.data.graphs import as_graph
from diconet_geo.data.groups import with_nets
from diconet_geo.loader import ClusterData
from diconet_geo.tasks.cuts import as_data, delaunay, netlist, uniform

from .hand_set import variant
from .harness import (
    Case,
    Column,
    Comparison,
    Lab,
    Method,
    Runs,
    Trial,
    benchmark,
    by_case,
    by_method,
    geometric,
    joined,
    over_seeds,
    solver,
    timed,
)
from .processes import isolated, peak_megabytes

IMBALANCE, CIRCUIT_IMBALANCE = 0.03, 0.04
SEEDS, METIS_SEEDS, PARTS = 5, 3, (2, 8, 64)
TRAINED, HAND_SET = "**trained**", "both hand-set"
USUAL_CONTROLS = (TRAINED, HAND_SET, "untrained")
#: Annealing makes this many sweeps even if they overrun, and fills this share of its time at least.
_FEWEST_SWEEPS, _FULL = 100, 0.95
_PENALTIES = (2, 10, 100)


def as_matrix(graph: Any) -> csr_array:
    graph = as_graph(graph)
    ends = tuple(graph.edge_index.int().numpy())
    return csr_array((graph.edge_weight.numpy(), ends), (graph.num_nodes,) * 2)


def as_networkx(graph: Data) -> nx.Graph:
    own = nx.empty_graph(graph.num_nodes)
    own.add_edges_from(graph.edge_index.T.tolist())
    return own


def cut(graph: csr_array, labels: Any) -> float:
    edges, labels = graph.tocoo(), np.asarray(labels)
    return float(edges.data[labels[edges.row] != labels[edges.col]].sum() / 2)


def metis(trial: Trial, tries: int = 1) -> Any:
    """Return METIS's labels for the arguments of our `solve`. Edge weights are left out."""
    import pymetis

    graph, given, whole = trial.instance, trial.arguments, pymetis.zero_copy_dtype()
    seed, is_connected = given.get("seed", trial.seed) + 1, int(given.get("connected", 0))
    slack = round(1000 * IMBALANCE)
    options = pymetis.Options(seed=seed, ufactor=slack, ncuts=tries, contig=is_connected)
    edges = pymetis.CSRAdjacency(graph.indptr.astype(whole), graph.indices.astype(whole))
    shares = [size / sum(given["sizes"]) for size in given.get("sizes", ())] or None
    weights: Any = {"vweights": given.get("node_weight"), "tpwgts": shares}
    found = pymetis.part_graph(given["k"], edges, options=options, recursive=False, **weights)
    return found.vertex_part


def mean_metis_cut(graph: csr_array, k: int) -> float:
    trials = [Trial(graph, {"k": k}, seed, None, np.nan) for seed in range(METIS_SEEDS)]
    return float(np.mean([cut(graph, metis(trial)) for trial in trials]))


def _gpmetis(trial: Trial) -> np.ndarray:
    """Balance several whole-numbered loads, which only METIS's own program does."""
    graph, k, loads = trial.instance, trial.arguments["k"], trial.arguments["node_weight"]
    lines = [f"{len(loads)} {graph.nnz // 2} 010 {loads.shape[1]}"]
    for own, neighbors in zip(loads.tolist(), np.split(graph.indices + 1, graph.indptr[1:-1])):
        lines.append(" ".join(map(str, [*own, *neighbors.tolist()])))
    with TemporaryDirectory() as folder:
        (path := Path(folder) / "graph").write_text("\n".join(lines) + "\n")
        options = [f"-seed={trial.seed + 1}", f"-ufactor={round(1000 * IMBALANCE)}"]
        subprocess.run(["gpmetis", *options, path, str(k)], check=True, capture_output=True)
        return np.loadtxt(f"{path}.part.{k}", np.int64)


def _kahip(trial: Trial) -> Any:
    from kahip import kaffpa

    graph, k, strong = trial.instance, trial.arguments["k"], 2
    starts, neighbors = graph.indptr.tolist(), graph.indices.tolist()
    ones = [1] * graph.shape[0], [1] * len(neighbors)
    return kaffpa(ones[0], starts, ones[1], neighbors, k, IMBALANCE, True, trial.seed, strong)[1]


def mt_kahypar(name: str) -> Method:
    """Return Mt-KaHyPar's default preset, in two parts. Listing the nets is not its time."""

    def listed(trial: Trial) -> Any:
        nets = with_nets(trial.instance, Limits()).nets
        pins = np.split(nets.pin, np.flatnonzero(np.diff(nets.net)) + 1)
        return nets, [each.tolist() for each in pins]

    def run(trial: Trial) -> float:
        (module, library), (nets, pins) = _mt_kahypar(), trial.ready
        context = library.context_from_preset(module.PresetType.DEFAULT)
        context.set_partitioning_parameters(2, CIRCUIT_IMBALANCE, module.Objective.CUT)
        module.set_seed(trial.seed)
        circuit = library.create_hypergraph(context, trial.instance.num_nodes, len(pins), pins)
        return nets.cost(np.array(circuit.partition(context).get_partition()), "cut")

    return Method(name, run, listed)


@cache
def _mt_kahypar() -> Any:
    import mtkahypar

    return mtkahypar, mtkahypar.initialize(1, False)


def leiden(trial: Trial) -> float:
    """Return the modularity that igraph reaches, when it iterates until nothing changes."""
    import igraph

    random.seed(trial.seed)
    graph = igraph.Graph(trial.instance.shape[0], np.stack(triu(trial.instance).nonzero(), 1))
    return float(graph.community_leiden("modularity", n_iterations=-1).modularity)


def _annealed(graph: csr_array, sweeps: int, seed: int = 0) -> np.ndarray:
    """Return the spins that `dwave-samplers` finds for a maximum cut."""
    import dimod
    from dwave.samplers import SimulatedAnnealingSampler

    upper = triu(graph, format="coo")
    couplings = upper.row, upper.col, upper.data
    model = dimod.BQM.from_numpy_vectors(np.zeros(graph.shape[0]), couplings, 0, dimod.SPIN)
    found = SimulatedAnnealingSampler().sample(model, num_sweeps=sweeps, num_reads=1, seed=seed)
    return found.record.sample[0][np.argsort(list(found.variables))]


def annealing(name: str) -> Method:
    """Return annealing with the sweeps that fill its time, which are found by trial."""
    known: dict[tuple[int, float], int] = {}

    def sweeps(trial: Trial) -> int:
        key, count = (id(trial.instance), trial.seconds), _FEWEST_SWEEPS
        while key not in known:
            took = timed(partial(_annealed, trial.instance, count))[0]
            if took >= _FULL * trial.seconds:
                known[key] = count
            count = round(count * trial.seconds / took)
        return known[key]

    return Method(name, lambda trial: _annealed(trial.instance, trial.ready, trial.seed), sweeps)


def controls(lab: Lab, task: str, names: Sequence[str], **fields: Any) -> list[Method]:
    """Return the named ones of a model and its controls, with any time limit in their names."""
    model = lab.default(task)
    changes: dict[str, dict[str, Any]] = {
        TRAINED: {},
        "hand-set matching": {"joins": False},
        "hand-set dynamics": {"revises": False},
        "hand-set": {"revises": False},
        HAND_SET: {"joins": False, "revises": False},
        "no hierarchy": {"levels": 0},
    }
    models = [variant(model, **changes[n]) if n in changes else lab.untrained(task) for n in names]
    limit = f", `seconds={fields['seconds']}`" if "seconds" in fields else ""
    return [solver(name + limit, own, **fields) for name, own in zip(names, models)]


def public(lab: Lab, task: str, folder: str, **fields: Any) -> Case:
    """Return a folder's graphs, as matrices."""
    files = joined(folder, lab.files(task, folder), **fields)
    return replace(files, instances=[as_matrix(graph) for graph in files.instances])


def large_graph(kind: str, n: int) -> csr_array:
    rng = np.random.default_rng(0)
    if kind == "mesh":
        return _mesh(n, rng)[0]
    if kind == "geometric graph":
        mean_degree = 10
        radius = (mean_degree / np.pi / n) ** 0.5
        edges = KDTree(rng.random((n, 2))).query_pairs(radius, output_type="ndarray").T
    else:
        edges = np.array(nx.barabasi_albert_graph(n, 5, seed=0).edges).T
    return as_matrix(as_data(edges, n))


def _mesh(n: int, rng: np.random.Generator) -> tuple[csr_array, np.ndarray]:
    points = rng.random((n, 2))
    return as_matrix(as_data(delaunay(points), n)), points


def _cuts(
    cases: Sequence[Case],
    methods: Sequence[Method],
    quality: Column,
    seconds: Callable[[Runs], Any] = lambda runs: runs.seconds,
    **fields: Any,
) -> Comparison:
    """Return a row for each case and method, with its time beside the first method's."""
    first = methods[0].name
    columns = [
        quality,
        Column("seconds", seconds, ".3g"),
        Column("time over the first row's", lambda r: seconds(r) / seconds(r.beside(first)), ".2f"),
    ]
    small = Case("", [as_matrix(nx.grid_2d_graph(9, 9))], arguments={"k": 3})
    return Comparison(cases, methods, columns, "both", ("case", "method"), warm_up=small, **fields)


def _walshaw(lab: Lab, peer: str) -> list[Case]:
    graphs = public(lab, "partition", "partition", cost=cut, references=peer)
    return [replace(graphs, name=f"k = {k}", arguments={"k": k}) for k in PARTS]


@benchmark("partition", needs=["pymetis"])
def partition(lab: Lab) -> Iterator[Comparison]:
    """Graph partitioning

    Cut over METIS's on the Walshaw graphs, at 3% imbalance, as geometric means.
    """
    peers = [Method("METIS", metis), Method("METIS, 6 tries", partial(metis, tries=6))]
    halves = TRAINED, "untrained", "hand-set matching", "hand-set dynamics", HAND_SET
    for case, names in zip(
        _walshaw(lab, "METIS"), [(*halves, "no hierarchy"), *[USUAL_CONTROLS] * 2]
    ):
        methods = [*peers, *controls(lab, "partition", names)]
        yield _cuts([case], methods, Column("quality", over_seeds(geometric)), seeds=SEEDS)


@benchmark(needs=["kahip"])
def partition_passes(lab: Lab) -> Iterator[Comparison]:
    """Partitions in the time that KaHIP's strong preset took on each graph"""
    peer = Method("KaHIP, strong", _kahip)
    methods = [peer, *controls(lab, "partition", (TRAINED, HAND_SET), as_long_as=peer.name)]
    yield _cuts(_walshaw(lab, peer.name), methods, Column("quality", over_seeds(geometric)))


def _megabytes(lab: Lab, graph: csr_array, k: int) -> float:
    lab.default("partition").solve(graph, k=k)
    return peak_megabytes(lab.device)


@benchmark(needs=["pymetis"])
def partition_large(lab: Lab) -> Iterator[Comparison]:
    """Partitions of large generated graphs, with the median time"""
    methods = [Method("METIS", metis), *controls(lab, "partition", (TRAINED, HAND_SET))]
    quality = Column("quality", lambda runs: runs.ratio.mean())
    for kind, size, counts in (
        ("mesh", 1_000_000, (2, 64)),
        ("Barabási-Albert graph", 100_000, (16,)),
        ("geometric graph", 100_000, (max(lab.size(100_000) // 200, 2),)),
    ):
        graph = large_graph(kind, lab.size(size))
        for k in counts:
            name = f"{kind}, {graph.shape[0]:,} vertices, k = {k}"
            if kind == "mesh":
                name += f"; {isolated(_megabytes, lab, graph, k):,.0f} MB"
            cases = [Case(name, [graph], "METIS", {"k": k}, cost=cut)]
            yield _cuts(
                cases, methods, quality, lambda r: np.median(r["seconds"]), seeds=lab.repeats
            )


def valid_of(runs: Runs) -> str:
    return f"{runs['valid'].sum():.0f} of {runs['valid'].size}"


def _requested(lab: Lab, name: str, graphs: Any, requests: Any, peer: Any = metis) -> Comparison:
    """Return the row of requests that METIS gets too. Its program's time is that of its files."""

    def slower(runs: Runs) -> float:
        return runs.seconds / runs.beside("METIS").seconds if peer is metis else np.nan

    columns = [
        Column("ours", over_seeds(geometric), method=TRAINED, text="**{}**"),
        Column("at worst", lambda runs: runs.ratio.max(), method=TRAINED),
        Column("valid", valid_of, method=TRAINED),
        Column("time over METIS's", slower, ".1f", method=TRAINED),
        Column("hand-set", over_seeds(geometric), method=HAND_SET),
        Column("untrained", over_seeds(geometric), method="untrained"),
    ]
    methods = [Method("METIS", peer), *controls(lab, "partition", USUAL_CONTROLS)]
    case = Case(name, graphs, "METIS", requests, cost=cut)
    return Comparison([case], methods, columns, "cases", ["case"])


def _lognormal(n: int, seed: int) -> dict[str, Any]:
    weight = np.random.default_rng(seed).lognormal(6, 1, n).round().astype(np.int64)
    return {"k": 16, "seed": seed, "node_weight": weight.clip(1, weight.sum() // 20)}


def _repartition(lab: Lab, rng: np.random.Generator) -> Comparison:
    graph, points = _mesh(lab.size(100_000), rng)
    solve, k = lab.default("partition").solve, 16
    previous, weight = solve(graph, k=k).answer, 1 + (np.hypot(*(points - 0.3).T) < 0.2)
    request, shared = {"k": k, "previous": previous, "node_weight": weight}, np.zeros((k, k))
    np.add.at(shared, (previous, np.asarray(metis(Trial(graph, request, 0, None, np.nan)))), weight)
    theirs = weight.sum() - shared[linear_sum_assignment(-shared)].sum()
    least = (np.bincount(previous, weight) - (1 + IMBALANCE) * weight.sum() / k).clip(0).sum()
    moved = weight[solve(graph, **request).answer != previous].sum()
    name = (
        f"`previous`, after a region's weights double; moves {moved / least:.2f} of the least "
        f"weight, and {moved / theirs:.2f} of what METIS does"
    )
    return _requested(lab, name, [graph], request)


def _cluster_data(lab: Lab) -> Comparison:
    """The cost of this row is the edges that the parts keep."""
    n, k = lab.size(100_000), max(lab.size(100_000) // 200, 2)
    graph = large_graph("Barabási-Albert graph", n)
    data = Data(edge_index=torch.from_numpy(np.stack(graph.nonzero())).long(), num_nodes=n)

    def kept(graph: csr_array, found: Any) -> float:
        is_ours = isinstance(found, ClusterData)
        return (
            sum(part.num_edges for part in found) if is_ours else graph.nnz - 2 * cut(graph, found)
        )

    name = f"`ClusterData`, {k} parts of {n:,} vertices with hubs: edges *kept*"
    row = _requested(lab, name, [graph], {"k": k})
    methods = Method("METIS", metis), Method(TRAINED, lambda _: ClusterData(data, k, log=False))
    unused = [replace(column, figure=lambda runs: np.nan) for column in row.columns[1:3]]
    columns = [row.columns[0], *unused, *row.columns[3:]]
    return replace(row, cases=[replace(row.cases[0], cost=kept)], methods=methods, columns=columns)


@benchmark(needs=["pymetis"])
def bounds(lab: Lab) -> Iterator[Comparison]:
    """Partitions with uneven weights, connected parts, unequal sizes, several loads or a past"""
    rng, seeds, sizes = np.random.default_rng(0), range(20)[: lab.most], [8, 4, 2, 1, 1]
    grid = nx.adjacency_matrix(nx.grid_2d_graph(20, 20))
    for name, graph in ("a grid of 400", grid), ("a mesh of 5,000", _mesh(5000, rng)[0]):
        requests = [_lognormal(graph.shape[0], seed) for seed in seeds]
        yield _requested(
            lab, f"lognormal weights on {name}, k = 16", [graph] * len(seeds), requests
        )
    walshaw = public(lab, "partition", "partition").instances
    walshaw = [graph for graph in walshaw if connected_components(graph)[0] == 1]
    for k in 8, 64:
        name = f"`connected`, Walshaw graphs, k = {k}"
        yield _requested(lab, name, walshaw, {"k": k, "connected": True})
    mesh, points = _mesh(lab.size(50_000), rng)
    requests = [{"k": len(sizes), "sizes": sizes, "seed": seed} for seed in range(3)]
    yield _requested(lab, f"`sizes={sizes}`, a mesh of {len(points):,}", [mesh] * 3, requests)
    seconds = 1 + 9 * (np.hypot(*(points - 0.3).T) < 0.25), rng.integers(1, 10, len(points))
    if shutil.which("gpmetis"):
        loads = [np.stack([np.ones_like(second), second], 1) for second in seconds]
        requests = [{"k": k, "node_weight": each} for each in loads for k in (4, 16)]
        name = "two loads, the second regional or random, k = 4 and 16"
        yield _requested(lab, name, [mesh] * len(requests), requests, _gpmetis)
    yield _repartition(lab, rng)
    yield _cluster_data(lab)


@benchmark()
def districts(lab: Lab) -> Iterator[Comparison]:
    """Connected districts of nearly equal population; the figures are of the valid maps"""
    known = lab.known("districts")
    maps = [read("partition", path, node_weight="TOTPOP")[0] for path in known]
    names = {"k": "k", "min_weight": "least", "max_weight": "most"}
    requests: list[dict[str, Any]] = [
        {"connected": True} | {name: int(row[column]) for name, column in names.items()}
        for row in known.values()
    ]
    cases = [Case("districts", maps, [float(row["value"]) for row in known.values()], requests)]
    methods = controls(lab, "partition", [TRAINED])
    methods += controls(lab, "partition", (TRAINED, HAND_SET), seconds=10)

    def of_valid(summary: Callable[[np.ndarray], Any]) -> Callable[[Runs], Any]:
        return lambda r: summary(r.ratio[r["valid"] > 0]) if r["valid"].any() else np.nan

    columns = [
        Column("valid", valid_of),
        Column("cut over the best known", of_valid(np.mean)),
        Column("at worst", of_valid(np.max)),
        Column("reaching it", of_valid(lambda ratios: np.sum(ratios <= 1)), ".0f"),
    ]
    yield Comparison(cases, methods, columns, corner=["method"], marks_invalid=False)


def circuits(lab: Lab) -> Case:
    files = lab.files("partition", "hypergraphs")
    return joined("circuits", files, arguments={"imbalance": CIRCUIT_IMBALANCE})


@benchmark(needs=["mtkahypar"])
def hypergraphs(lab: Lab) -> Iterator[Comparison]:
    """The ISPD98 circuits in two parts, beside Mt-KaHyPar"""
    peer = mt_kahypar("Mt-KaHyPar, default")
    methods = [peer, *controls(lab, "partition", USUAL_CONTROLS)]
    methods += controls(lab, "partition", (TRAINED, HAND_SET), seconds=30, seeds=1)
    columns = [
        Column("cut over the best known", lambda runs: geometric(runs.ratio)),
        Column("seconds", lambda runs: runs.seconds, ".1f"),
        Column(
            "time over the first row's", lambda r: r.seconds / r.beside(peer.name).seconds, ".1f"
        ),
    ]
    small = Case("", [netlist(300, np.random.default_rng(0))])
    yield Comparison([circuits(lab)], methods, columns, corner=["method"], seeds=3, warm_up=small)


@benchmark(needs=["igraph"])
def communities(lab: Lab) -> Iterator[Comparison]:
    """Communities, beside igraph's Leiden"""
    cases = [public(lab, "communities", "communities", references="Leiden")]
    methods = [Method("Leiden", leiden)]
    methods += controls(lab, "communities", (TRAINED, "hand-set"))
    methods.append(solver("untrained", lab.untrained("communities")(0)))
    methods += controls(lab, "communities", (TRAINED, "hand-set"), seconds=5, seeds=1)
    columns = [
        Column("modularity over Leiden's", lambda runs: runs.ratio.mean(), ".4f"),
        Column("at worst", lambda runs: runs.ratio.mean(0).min(), ".4f"),
        Column("time over Leiden's", lambda r: r.seconds / r.beside("Leiden").seconds, ".1f"),
    ]
    yield Comparison(cases, methods, columns, corner=["method"], seeds=SEEDS)


@benchmark("max-cut", needs=["dwave"])
def max_cut(lab: Lab) -> Iterator[Comparison]:
    """Maximum cut

    Mean cut over the best known, on the Gset graphs.
    """
    cases = [replace(public(lab, "max_cut", "maxcut", cost=cut), name="default")]
    peer = Method("annealing, 1,000 sweeps", lambda t: _annealed(t.instance, 1000, t.seed))
    methods = [peer, *controls(lab, "max_cut", (*USUAL_CONTROLS, "no hierarchy"))]
    yield _cuts(cases, methods, Column("quality", over_seeds(np.mean), ".4f"), seeds=SEEDS)


@benchmark(needs=["dwave"])
def max_cut_passes(lab: Lab) -> Iterator[Comparison]:
    """Maximum cuts of the Gset graphs, in equal time"""
    graphs = public(lab, "max_cut", "maxcut", cost=cut)
    cases = [replace(graphs, name=f"`seconds={each}`", seconds=each) for each in (1, 10)]
    methods = [annealing("annealing, as long"), *controls(lab, "max_cut", (TRAINED, HAND_SET))]
    yield _cuts(cases, methods, Column("quality", over_seeds(np.mean), ".4f"))


def _sampled(q: np.ndarray, reads: int, seed: int = 0) -> np.ndarray:
    """Return the best of the annealer's reads, each of the usual 1,000 sweeps."""
    import dimod
    from dwave.samplers import SimulatedAnnealingSampler

    found = SimulatedAnnealingSampler().sample(dimod.BQM(q, "BINARY"), num_reads=reads, seed=seed)
    return np.array([found.first.sample[variable] for variable in range(len(q))])


def _reads(trial: Trial) -> int:
    """Return how many reads fit in the time."""
    one, five = (timed(partial(_sampled, trial.instance, reads))[0] for reads in (1, 5))
    return max(round(1 + 4 * (trial.seconds - one) / max(five - one, one / 10)), 1)


def _with_penalties(name: str, objective: np.ndarray, members: np.ndarray, wanted: int) -> Case:
    """Each row of `members` is a group, which wants so many. An infeasible answer costs NaN."""
    squares = members.T @ members - 2 * wanted * np.diag(members.sum(0))
    return Case(
        f"{name}, penalties {_PENALTIES}",
        [objective + penalty * squares for penalty in _PENALTIES],
        seconds=0.3,
        cost=lambda q, x: x @ objective @ x if (members @ x == wanted).all() else np.nan,
    )


@benchmark(needs=["dwave"])
def qubo(lab: Lab) -> Iterator[Comparison]:
    """QUBOs with penalties, and the Biq Mac files, beside annealing"""
    rng, model = np.random.default_rng(0), lab.default("qubo")
    pairs = np.triu(rng.normal(0, 0.1, (200, 200)), 1) + np.diag(rng.random(200))
    clashes = np.kron(triu(as_matrix(as_data(uniform(50, 9, rng), 50))).toarray(), np.eye(4))
    lines = np.vstack([np.kron(np.eye(12), np.ones(12)), np.kron(np.ones(12), np.eye(12))])
    cases = [
        _with_penalties("choose 20 of 200", pairs, np.ones((1, 200)), 20),
        _with_penalties("4 colours, one-hot", clashes, np.kron(np.eye(50), np.ones(4)), 1),
        _with_penalties("assignment of 12", np.diag(rng.random(144)), lines, 1),
    ]
    methods = [
        solver("shipped", model),
        solver("hand-set", variant(model, joins=False, revises=False)),
        Method("annealing, as long", lambda t: _sampled(t.instance, t.ready, t.seed), _reads),
    ]
    each = by_method(methods, lambda runs: ", ".join(f"{x:.2f}" for x in runs["cost"].mean(0)), "")
    yield Comparison(cases, methods[::2], each, "cases", ["problem"], marks_invalid=False)

    files = joined("best known reached, of {} Biq Mac files", lab.files("qubo", "qubo"), seconds=1)
    matrices = [np.diag(terms.x[:, 0].numpy()) for terms in files.instances]
    for q, terms in zip(matrices, files.instances):
        q[tuple(terms.edge_index.numpy())] = terms.edge_weight.numpy() / 2
    case = replace(files, instances=matrices, cost=lambda q, x: x @ q @ x)
    reached = by_method(methods, lambda r: (r["cost"] <= r["reference"]).sum(1).mean(), ".0f")
    yield Comparison([case], methods, reached, "cases", ["problem"])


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


def stages(lab: Lab, task: Task) -> list[Method]:
    """Return a user's model after and before `fit`; nothing, if this run trains none."""
    before, after = DiCoNet(task).to(lab.device), lab.model(task, minutes=1.5)
    models = {"**after 90 s of `fit`**": after, "before `fit`": before}
    models[HAND_SET] = variant(before, joins=False, revises=False)
    return [solver(name, model, is_batch=True) for name, model in models.items() if after]


@benchmark("own-costs", needs=["pymetis"])
def own_districts(lab: Lab) -> Iterator[Comparison]:
    """The guide's `Districts`

    Cut over METIS's, on a 100x100 grid and a Delaunay mesh of 10,000 vertices without its
    coordinates. Ours are of exactly equal size, and METIS may use 3% of imbalance.
    """
    n = lab.size(10_000)
    (points,), side = lab.draw("districts", 1, lambda rng: rng.random((n, 2))), round(n**0.5)
    graphs = {"grid": nx.grid_2d_graph(side, side), "mesh": as_data(delaunay(points), n)}
    cases = [
        Case(f"{name}, k = {k}", [as_graph(graph)], mean_metis_cut(as_matrix(graph), k), {"k": k})
        for (name, graph), k in product(graphs.items(), (2, 8))
    ]
    columns = by_case(cases, over_seeds(np.mean), ".2f")
    yield Comparison(cases, stages(lab, Districts()), columns, warm_up=False)
