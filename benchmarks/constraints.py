"""Constrained problems as people model them: answers beside HiGHS and annealing, and deadlines."""

import gc
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import networkx as nx
import numpy as np
import torch
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp
from torch_geometric.data import Data

from diconet_geo import DiCoNet, Groups, Limits, Task
from diconet_geo.data.groups import GroupTerms
from diconet_geo.reproduce.hand_set import variant
from diconet_geo.reproduce.harness import (
    Case,
    Column,
    Comparison,
    Lab,
    Method,
    Trial,
    benchmark,
    by_method,
    gap,
    solver,
    timed,
)
from diconet_geo.reproduce.processes import added_megabytes, isolated
from diconet_geo.tasks import cuts, groups, qubo

# Problems with groups. Each is a `Data` that holds its own terms.


class DeclaredGroups(Task):
    parts = "k"

    def sample(self, size: int, rng: np.random.Generator) -> Data:
        return capacities(size, 2, rng)

    def node_costs(self, instance: Data) -> Any:
        return instance.price

    def group_costs(self, instance: Data) -> Any:
        return instance.terms


def declared(price: np.ndarray, *terms: Groups) -> Data:
    n, k = price.shape
    return Data(num_nodes=n, k=k, price=torch.from_numpy(1.0 * price), terms=list(terms))


def by_label(n: int, k: int, weight: Any = 1, **bounds: Any) -> Groups:
    label = np.tile(np.arange(k), n)
    return Groups(np.arange(n).repeat(k), label, label, weight, **bounds)


def capacities(n: int, k: int, rng: np.random.Generator) -> Data:
    """Each label has room for its share of the elements. With `k == n`, that is an assignment."""
    return declared(rng.integers(1, 100, (n, k)), by_label(n, k, most=-(-n // k)))


def generalised_assignment(n: int, k: int, rng: np.random.Generator) -> Data:
    """A job is cheap where it takes long, and the agents have little time."""
    hours = np.floor(1 - 10 * np.log(rng.random((n, k))))
    price = np.floor(1000 / hours - 10 * rng.random((n, k))).clip(1)
    return declared(price, by_label(n, k, hours.ravel(), most=np.floor(0.8 * hours.sum(0) / k)))


def facilities(sites: int, customers: int, rng: np.random.Generator) -> Data:
    """A variable for each site, and for each link. A customer has one link, to an open site."""
    way = rng.random((customers, 1, 2)) - rng.random((sites, 2))
    price = np.append(rng.integers(100, 200, sites), (100 * np.linalg.norm(way, axis=2)).round())
    link = np.arange(customers * sites)
    one_each = Groups(sites + link, link // sites, least=1, most=1)
    member, label = np.append(sites + link, link % sites), np.repeat([0, 1], len(link))
    if_open = Groups(member, np.tile(link, 2), label, least=1)
    return declared(np.outer(price, [0, 1]), one_each, if_open)


def roster(people: int, days: int, rng: np.random.Generator) -> Data:
    """Each person's day is free, early, late or a night, at a price that is their dislike of it."""
    cell, free, early, night = np.arange(people * days), 0, 1, 3
    (person, day), working = np.divmod(cell, days), cell.repeat(3)
    shift, needed = np.tile([1, 2, 3], len(cell)), np.tile(np.array([8, 7, 4]) * people // 30, days)
    eves, weeks = cell[day < days - 1], cell[day < days - 5]
    rest = np.append(eves, eves + 1), np.tile(eves, 2), np.repeat([night, early], len(eves))
    six_days = (weeks[:, None] + np.arange(6)).ravel(), np.arange(len(weeks)).repeat(6)
    return declared(
        np.column_stack([0 * cell, rng.integers(1, 10, (len(cell), 3))]),
        Groups(working, 3 * day[working] + shift - 1, shift, least=needed, most=needed),
        Groups(working, person[working], shift, least=days * 4 // 7, most=days * 19 // 28),
        Groups(cell, person, night, most=days // 5),
        Groups(*rest, most=1),
        Groups(*six_days, free, least=1),
    )


# Cases that are known to have a valid answer, as they were built around one.


def _shape(rng: np.random.Generator, size: int) -> nx.Graph:
    if (kind := rng.integers(4)) == 0:
        side = int(size**0.5)
        return nx.convert_node_labels_to_integers(nx.grid_2d_graph(side, size // side))
    if kind == 1:
        reach = rng.choice([3, 20, size])
        return nx.Graph((v, int(rng.integers(max(v - reach, 0), v))) for v in range(1, size))
    graph = nx.Graph(cuts.delaunay(rng.random((size, 2))).T.tolist())
    return graph if kind == 2 else nx.disjoint_union(graph, _shape(rng, max(size // 3, 9)))


def _regions(graph: nx.Graph, k: int, rng: np.random.Generator) -> tuple[np.ndarray, list[int]]:
    """Return connected parts that grew in turns from seeds, which may be close; and the seeds."""
    seeds = [int(rng.choice(sorted(each))) for each in nx.connected_components(graph)]
    others = list(nx.bfs_tree(graph, seeds[0]))[: 4 * k] if rng.random() < 0.5 else list(graph)
    others = rng.permutation(np.setdiff1d(others, seeds)).tolist()
    seeds += others[: max(k - len(seeds), 0)]
    labels = np.full(len(graph), -1)
    labels[seeds] = np.arange(len(seeds))
    fronts = [list(graph[seed]) for seed in seeds]
    while any(fronts):
        for part, front in enumerate(fronts):
            while front and labels[front[0]] >= 0:
                front.pop(0)
            if front:
                labels[front[0]] = part
                front += graph[front[0]]
    return labels, seeds


def planted_partition(rng: np.random.Generator) -> tuple[nx.Graph, dict[str, Any]]:
    """Return a graph, and arguments of `partition` whose bounds are within 3% of a known answer."""
    found = _shape(rng, int(rng.integers(60, 900)))
    graph = nx.empty_graph(len(found))
    graph.add_edges_from(found.edges)
    labels, seeds = _regions(graph, int(rng.integers(2, 9)), rng)
    asked: dict[str, Any] = {"k": len(seeds), "connected": bool(rng.random() < 0.75)}
    loads = rng.choice([0, 0, 1, 2])
    weight = rng.integers(1, 10, (len(graph), loads)) if loads else np.ones((len(graph), 1))
    held = np.stack([np.bincount(labels, own) for own in weight.T], 1)
    asked |= {"node_weight": weight} if loads else {}
    if loads < 2 and rng.random() < 0.6:
        asked["sizes"] = held[:, 0]
    else:
        asked["max_weight"] = np.floor(1.03 * held)
        asked |= {"min_weight": np.ceil(0.9 * held)} if rng.random() < 0.4 else {}
    if rng.random() < 0.5:
        pins = seeds + rng.integers(len(graph), size=rng.choice([0, 0, 3])).tolist()
        asked["pinned"] = {pin: int(labels[pin]) for pin in pins}
    return graph, asked


def planted_groups(rng: np.random.Generator) -> Data:
    """Return equalities of counts, and tight weighted capacities, which one labelling meets."""
    n, k = int(rng.integers(20, 200)), int(rng.choice([2, 2, 3, 5, 8]))
    labels, terms = rng.integers(k, size=n), []
    for is_equality in rng.random(rng.integers(1, 4)) < 0.5:
        count = int(rng.integers(1, n // 6))
        member, label = np.arange(n).repeat(k - 1), np.tile(np.arange(1, k), n)
        group = rng.integers(count, size=n)[member] * (k - 1) + label - 1
        weight = np.ones(len(member)) if is_equality else rng.integers(1, 20, len(member))
        held = np.bincount(group, weight * (labels[member] == label), count * (k - 1))
        terms.append(Groups(member, group, label, weight, held if is_equality else None, held))
    return declared(rng.integers(-50, 50, (n, k)), *terms)


def meets(graph: nx.Graph, asked: dict[str, Any], labels: np.ndarray) -> bool:
    """Check a partition without the library's own check."""
    weight, k = asked.get("node_weight", np.ones((len(graph), 1))), asked["k"]
    held = np.stack([np.bincount(labels, own, k) for own in weight.T], 1)
    most = asked["max_weight"] if "sizes" not in asked else 1.03 * asked["sizes"][:, None] + 1e-9
    parts = [graph.subgraph(np.flatnonzero(labels == part).tolist()) for part in range(k)]
    return (
        bool(((asked.get("min_weight", 0) <= held) & (held <= most)).all())
        and all(labels[pin] == label for pin, label in asked.get("pinned", {}).items())
        and all(len(part) and (not asked["connected"] or nx.is_connected(part)) for part in parts)
    )


def meets_groups(instance: Data, labels: np.ndarray) -> bool:
    for each in instance.terms:
        counted = each.weight * (labels[each.member] == each.label)
        count = np.bincount(each.group, counted, len(each.most))
        if (count > each.most).any() or (each.least is not None and (count < each.least).any()):
            return False
    return True


# The tables.


def by_highs(instance: Data, seconds: float) -> float:
    price, (n, k) = instance.price.numpy(), instance.price.shape
    terms = GroupTerms.of(instance.terms, n, k)
    where, shape = (terms.group, terms.member * k + terms.label), (len(terms.least), n * k)
    rules = [
        LinearConstraint(sparse.csr_array((terms.weight, where), shape), terms.least, terms.most),
        LinearConstraint(sparse.kron(sparse.eye(n), np.ones((1, k))), 1, 1),
    ]
    limit = {"time_limit": seconds}
    found = milp(
        price.ravel(), constraints=rules, integrality=1, bounds=Bounds(0, 1), options=limit
    )
    return np.nan if found.fun is None else found.fun


@benchmark()
def modelled_by_groups(lab: Lab) -> Iterator[Comparison]:
    """Problems with equalities and capacities, as % above HiGHS's cost"""
    sites, customers = lab.size(1000) // 10, lab.size(1000)
    makers: dict[str, Callable[..., Data]] = {
        "assignment of 50": partial(capacities, 50, 50),
        "20 sites, 60 customers": partial(facilities, 20, 60),
        "roster, 30 people, 28 days": partial(roster, 30, 28),
        "100 jobs, 10 agents with capacities": partial(generalised_assignment, 100, 10),
        f"{sites} sites, {customers:,} customers": partial(facilities, sites, customers),
    }
    model, peer = DiCoNet(DeclaredGroups()), "HiGHS"
    cases = [Case(name, lab.draw(name, 1, make), peer) for name, make in makers.items()]
    ours = [
        solver("`seconds=5`", model, seconds=5),
        solver("default", model),
        solver("hand-set", variant(model, revises=False), only=list(makers)[:-1]),
    ]
    highs = Method(peer, lambda trial: by_highs(trial.instance, trial.seconds), seconds=20)
    columns = [
        *by_method(ours, lambda runs: gap(runs.ratio), ".2f"),
        Column("seconds by default", lambda runs: runs.seconds, ".1f", method="default"),
        Column("seconds of HiGHS, up to 20", lambda runs: runs.seconds, ".1f", method=peer),
    ]
    yield Comparison(cases, [*ours, highs], columns, "cases", ["problem"])


def knapsack_with_slack(n: int, rng: np.random.Generator) -> Any:
    import dimod

    (value, weight), model = rng.integers(10, 100, (2, n)).tolist(), dimod.CQM()
    model.set_objective(dimod.BQM(np.diag(value) * -1.0, "BINARY"))
    model.add_constraint(enumerate(weight), "<=", sum(weight) // 3)
    return dimod.cqm_to_bqm(model)[0]


def sparse_qubo(n: int, rng: np.random.Generator) -> Any:
    """A tenth of the entries of a symmetric Q are whole numbers from -100 to 100."""
    import dimod

    upper = np.triu(rng.integers(-100, 101, (n, n)) * (rng.random((n, n)) < 0.1))
    return dimod.BQM(upper + np.triu(upper, 1), "BINARY")


def _by_annealing(trial: Trial) -> float:
    from dwave.samplers import SimulatedAnnealingSampler

    end = time.monotonic() + trial.seconds
    options: dict[str, Any] = {
        "num_reads": 20_000,
        "interrupt_function": lambda: time.monotonic() > end,
    }
    return (
        SimulatedAnnealingSampler().sample(trial.instance, seed=trial.seed, **options).first.energy
    )


@benchmark(needs=["dwave"])
def hard_qubos(lab: Lab) -> Iterator[Comparison]:
    """QUBOs after 1 s, beside annealing: how often ours is no worse, and the mean energies"""
    model, peer = lab.default("qubo"), "annealing"
    kinds = [
        ("knapsacks of 30 items with slack", 3, knapsack_with_slack, 30, 1),
        ("knapsacks of 100 items with slack", 3, knapsack_with_slack, 100, 1),
        ("500 variables, density 0.1", 20, sparse_qubo, 500, 10),
    ]
    for name, count, make, size, seconds in kinds:
        case = Case(name, lab.draw(name, count, make, size), peer, seconds=1)
        methods = [solver("shipped", model), Method(peer, _by_annealing, seconds=seconds)]
        columns = [
            Column(
                "no worse", lambda r: f"{(r['cost'] <= r['reference']).sum()} of {r['cost'].size}"
            ),
            *by_method(methods, lambda runs: runs["cost"].mean(), ",.1f"),
            Column("its seconds", lambda runs: runs["seconds"].mean(), ".0f", method=peer),
        ]
        yield Comparison([case], methods, columns, "cases", ["problem"])


@benchmark()
def planted_answers(lab: Lab) -> Iterator[dict[str, str]]:
    """Cases that have a valid answer, solved by default and checked independently"""
    partition, by_groups = lab.default("partition"), DiCoNet(DeclaredGroups())
    verdicts: dict[str, list[tuple[bool, bool]]] = {}
    with warnings.catch_warnings(action="ignore"):
        for graph, asked in lab.draw("planted partitions", 150, planted_partition):
            found = partition.solve(graph, **asked)
            name = "connected parts" if asked["connected"] else "other parts"
            verdicts.setdefault(name, []).append((found.valid, meets(graph, asked, found.answer)))
        for instance in lab.draw("planted groups", 50, planted_groups):
            found = by_groups.solve(instance)
            verdicts.setdefault("groups", []).append(
                (found.valid, meets_groups(instance, found.answer))
            )
    for name, own in sorted(verdicts.items()):
        said, true = np.array(own).T
        counts = {"cases": len(own), "valid": true.sum(), "wrongly marked": (said != true).sum()}
        yield {"kind": name} | {header: str(count) for header, count in counts.items()}


def _sparse_terms(n: int, rng: np.random.Generator) -> Data:
    ends = cuts.uniform(n, 10, rng)
    q = sparse.coo_array((rng.uniform(-1, 1, ends.shape[1]), tuple(ends)), (n, n))
    return qubo.from_matrix(q + sparse.diags(rng.uniform(-1, 1, n)), Limits())


def _timed_inputs(
    lab: Lab, n: int, rng: np.random.Generator
) -> Iterator[tuple[str, Any, Any, Any]]:
    """Yield a row's name, a model, an instance and its arguments; graph tasks come first."""
    mesh, tangle = cuts.as_data(cuts.mesh(n, rng), n), cuts.as_data(cuts.uniform(n, 10, rng), n)
    yield "partition, k = 16", lab.default("partition"), mesh, {"k": 16}
    yield "the same, connected", lab.default("partition"), mesh, {"k": 16, "connected": True}
    for task in ("max_cut", "communities", "coloring", "independent_set"):
        yield task, lab.default(task), tangle, {}
    yield "qubo", lab.default("qubo"), _sparse_terms(n, rng), {}
    yield "groups: set cover", DiCoNet(groups.Stated()), groups.set_cover(n, rng), {}
    yield "groups: 3-SAT", DiCoNet(groups.Stated()), groups.satisfiability(n, rng, 4.3), {}
    for k in (4, 20):
        yield (
            f"groups: {k} labels with capacities",
            DiCoNet(DeclaredGroups()),
            capacities(n, k, rng),
            {},
        )
    if n <= _ALL_TASKS:
        for task in ("tsp", "cvrp", "knapsack", "clustering", "convex_hull", "sorting"):
            yield task, (model := lab.default(task)), model.task.sample_test(n, rng), {}


_ALL_TASKS, _GRAPH_TASKS = 20_000, 100_000


@benchmark()
def one_second(lab: Lab) -> Iterator[dict[str, str]]:
    """The seconds that `seconds=1` takes, by the number of elements"""
    rows: dict[str, dict[str, str]] = {}
    sizes = {f"{lab.size(n):,}": lab.size(n) for n in (_ALL_TASKS, _GRAPH_TASKS)}
    with warnings.catch_warnings(action="ignore"):
        for _, model, instance, arguments in _timed_inputs(lab, 300, np.random.default_rng(0)):
            model.solve(instance, passes=1, **arguments)
        for header, n in sizes.items():
            (inputs,) = lab.draw("deadlines", 1, _timed_inputs, lab, n)
            for name, model, instance, arguments in inputs:
                if lab.wants(name):
                    gc.collect()
                    took, found = timed(partial(model.solve, instance, seconds=1, **arguments))
                    row = rows.setdefault(name, {"task": name} | dict.fromkeys(sizes, ""))
                    row[header] = f"{took:.2f}" + ("" if found.valid else " (invalid)")
    yield from rows.values()


def _in_parts_of_four(n: int) -> tuple[float, float]:
    model, side = DiCoNet.from_pretrained("partition"), round(n**0.5)
    grid = cuts.as_data(
        np.array(nx.to_scipy_sparse_array(nx.grid_2d_graph(side, side)).nonzero()).astype(np.int64),
        side**2,
    )
    model.solve(nx.grid_2d_graph(20, 20), k=100)
    added, (took, _) = added_megabytes(lambda: timed(partial(model.solve, grid, k=side**2 // 4)))
    return added, took


@benchmark()
def tenfold(lab: Lab) -> Iterator[dict[str, str]]:
    """The time of a default solve for ten times the elements, and the memory for many parts"""
    stated, small = DiCoNet(groups.Stated()), lab.size(10_000)
    problems = {
        "set cover": (stated, groups.set_cover),
        "3-SAT": (stated, partial(groups.satisfiability, clauses=4.3)),
        "QUBO": (lab.default("qubo"), _sparse_terms),
    }
    for name, (model, make) in problems.items():
        if lab.wants(name):
            few, many = (lab.draw(name, 1, make, n)[0] for n in (small, 10 * small))
            short, long = (
                lab.time(partial(model.solve, few))[0],
                timed(partial(model.solve, many))[0],
            )
            case = f"{name}, from {small:,} to {10 * small:,} variables"
            yield {"case": case, "seconds": f"{long:.1f}", "growth": f"{long / short:.1f} times"}
    if lab.wants(case := f"a grid of about {lab.size(50_000):,} vertices, in parts of four"):
        added, took = isolated(_in_parts_of_four, lab.size(50_000))
        yield {"case": case, "seconds": f"{took:.1f}", "growth": f"{added:.0f} MB more"}
