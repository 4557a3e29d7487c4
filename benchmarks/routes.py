"""Routes: CVRPLIB's X and Belgian files, long routes, and a million customers.

Times are for one thread. PyVRP is not charged for its matrix, and stops by the clock.
"""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data

from diconet_geo import DiCoNet, Solution, read
from diconet_geo.base.seeding import Stream
from diconet_geo.tasks import cvrp as baselines
from diconet_geo.tasks import cvrp as generators
from diconet_geo.tasks.tsp import classical as labels

from .measure import Bench, isolated, one_thread, peak_megabytes

#: PyVRP runs on every so many of the X files in the long race, and on Belgian files of this size.
_PEER_EVERY, _PEER_MOST = 6, 4000
#: The nearest customers among which our first merge looks for links.
_CANDIDATES = 18


def files(bench: Bench, folder: str, task: str, pattern: str) -> Iterator[tuple[str, Data, float]]:
    """Yield the name, the instance and the best known cost of each of a folder's files."""
    for path, row in sorted(bench.known(folder).items()):
        if path.match(pattern):
            yield path.stem, read(task, path)[0], float(row["value"])


def gap(costs: Any, references: Any) -> str:
    """Return the mean % above the references; nothing for a method that was not run."""
    above = 100 * (np.mean(np.divide(costs, references)) - 1)
    return "" if np.isnan(above) else f"{above:.2f}"


def warm(model: DiCoNet) -> DiCoNet:
    """Return the model with its kernels loaded."""
    torch.set_num_threads(1)
    points = np.random.default_rng(0).random((30, 3))
    loads: Any = {"demand": [0] + [1] * 29, "capacity": 5} if model.task.name == "cvrp" else {}
    for width in (2, 3):
        model.solve(points[:, :width], passes=1, **loads)
    return model


def timed(model: DiCoNet, instance: Any, **options: Any) -> tuple[Solution, float]:
    seconds, found = Bench.once(lambda: model.solve(instance, **options))
    assert found.valid, found.problem
    return found, seconds


def by_pyvrp(found: Solution, seconds: float) -> float:
    """Return PyVRP's cost for a solution's instance; NaN if it has no answer."""
    seen: Any = found.task.elements(found.instance)
    order = None if labels.pyvrp is None else labels.by_pyvrp(seen.sites, seconds)
    return (
        np.nan if order is None else found.task.checked_cost(found.instance, seen.answer_of(order))
    )


def _by_savings(found: Solution, **options: Any) -> float:
    return found.task.checked_cost(
        found.instance, baselines.clarke_wright(found.instance, **options)
    )


@one_thread
def x_files(bench: Bench) -> Iterator[list[str]]:
    """The default solve; every other method gets its time on each file."""
    if not (cases := list(files(bench, "routing", "cvrp", "X-*"))):
        return
    model, known = warm(bench.model("cvrp")), [best for _, _, best in cases]
    plans, times = zip(*(timed(model, instance) for _, instance, _ in cases))
    yield ["DiCoNet", gap([plan.cost for plan in plans], known), f"{np.mean(times):.2f}"]
    yield ["its first answer", gap([plan.history[0] for plan in plans], known), ""]
    controls = {
        "savings in place of the network": bench.model("cvrp", by_length=True),
        "pooled embeddings zeroed": bench.model("cvrp", pooled=False),
        "no recursion": bench.model("cvrp", rescore=False),
        "untrained": DiCoNet("cvrp").to(bench.device),
    }
    for name, control in controls.items():
        found = [timed(control, plan.instance, seconds=time) for plan, time in zip(plans, times)]
        costs, own_times = zip(*((plan.cost, time) for plan, time in found))
        yield [name, gap(costs, known), f"{np.mean(own_times):.2f}"]
    yield ["PyVRP", gap(list(map(by_pyvrp, plans, times)), known), f"{np.mean(times):.2f}"]
    seconds, costs = bench.once(lambda: list(map(_by_savings, plans)))
    yield ["Clarke and Wright", gap(costs, known), f"{seconds / len(plans):.2f}"]


@one_thread
def x_files_long(bench: Bench) -> Iterator[list[str]]:
    """Half a minute a file, beside PyVRP on some of them."""
    model, seconds, rows = warm(bench.model("cvrp")), 30 * bench.scale, []
    for number, (_, instance, best) in enumerate(files(bench, "routing", "cvrp", "X-*")):
        plan, _ = timed(model, instance, seconds=seconds)
        peer = np.nan if number % _PEER_EVERY else by_pyvrp(plan, seconds)
        rows.append(np.array([plan.cost, peer]) / best)
    if rows:
        ours, theirs = np.transpose(rows)
        for name, ratios in (
            ("DiCoNet, with more time", ours),
            ("the same, on every sixth file", ours[::_PEER_EVERY]),
            ("PyVRP, on those", theirs[::_PEER_EVERY]),
        ):
            yield [name, gap(ratios, 1), f"{seconds:.2f}"]


def _large(bench: Bench, instance: Data, best: float | None, has_peer: bool) -> list[str]:
    """With no `best`, gaps are to Clarke and Wright."""
    seconds = 120 * bench.scale
    plan, took = timed(warm(bench.model("cvrp")), instance, seconds=seconds)
    memory, savings = peak_megabytes(bench.device), _by_savings(plan)
    costs = plan.cost, savings, by_pyvrp(plan, seconds) if has_peer else np.nan
    return [*(gap(cost, best or savings) for cost in costs), f"{took:.0f}", f"{memory:.0f}"]


def belgian_files(bench: Bench) -> Iterator[list[str]]:
    for name, instance, best in files(bench, "routing", "cvrp", "[A-W]*1.vrp"):
        yield [name, *isolated(_large, bench, instance, best, len(instance.x) <= _PEER_MOST)]


def long_routes(bench: Bench) -> Iterator[list[str]]:
    size = bench.size(5000)
    instance = generators.uniform(size + 1, Stream.EVALUATION.rng(0, size), stops=100)
    yield [
        f"{size:,} generated, routes of 100 stops",
        *isolated(_large, bench, instance, None, True),
    ]


def _scaled(bench: Bench, size: int) -> list[str]:
    instance = generators.uniform(size + 1, Stream.EVALUATION.rng(0, size), stops=20)
    plan, seconds = timed(warm(bench.model("cvrp")), instance)
    memory = peak_megabytes(bench.device)
    peer_seconds, savings = bench.once(partial(_by_savings, plan, neighbours=_CANDIDATES))
    return [
        f"{size:,}",
        gap(plan.cost, savings),
        f"{seconds:.1f}",
        f"{memory:.0f}",
        f"{peer_seconds:.1f}",
    ]


def scaling(bench: Bench) -> Iterator[list[str]]:
    for size in (100_000, 1_000_000):
        yield isolated(_scaled, bench, bench.size(size))


_LARGE = ["DiCoNet, %", "Clarke and Wright, %", "PyVRP, %", "seconds", "peak MB"]
TABLES = {
    "routes_x": (
        ["method", "% above the best known", "seconds a file"],
        lambda bench: chain(x_files(bench), x_files_long(bench)),
    ),
    "routes_large": (
        ["instance", *_LARGE],
        lambda bench: chain(belgian_files(bench), long_routes(bench)),
    ),
    "routes_scaling": (
        ["customers", "% above Clarke and Wright", "seconds", "peak MB", "its seconds"],
        scaling,
    ),
}
