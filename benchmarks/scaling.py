"""Time and peak memory for ten times the elements, each size in a process of its own."""

from collections.abc import Iterator

from diconet_geo import DiCoNet
from diconet_geo.api.pretrained import task_names
from diconet_geo.tasks.groups import Stated

from .instances import large
from .measure import Bench, isolated, peak_megabytes

HEADER = ["task", "elements, at most", "time ratio", "MB, at most", "memory ratio"]
_SIZES = dict.fromkeys(("convex_hull", "sorting", "knapsack", "clustering", "coloring"), 1_000_000)
_SIZES |= {"communities": 1_000_000}
_SIZES |= dict.fromkeys(("hypergraph", "qubo", "dominating set", "set cover", "3-SAT"), 200_000)


def _run(bench: Bench, name: str, n: int, repeats: int) -> tuple[float, float]:
    task = {"hypergraph": "partition"}.get(name, name)
    model = bench.model(task) if task in task_names() else DiCoNet(Stated).to(bench.device)
    model.solve(large(name, 100))
    instance = large(name, n)
    seconds = bench.time(lambda: model.solve(instance).valid, repeats)[0]
    return seconds, peak_megabytes(bench.device)


def rows(bench: Bench) -> Iterator[list[str]]:
    for name, size in _SIZES.items():
        fast, low = isolated(_run, bench, name, bench.size(size // 10), bench.repeats)
        slow, high = isolated(_run, bench, name, n := bench.size(size), 1)
        yield [name, f"{n:,}", f"{slow / fast:.1f}", f"{high:,.0f}", f"{high / low:.1f}"]
