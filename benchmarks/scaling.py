"""Time and peak memory from 100,000 to 1,000,000 elements, each size in a process of its own."""

from collections.abc import Iterator

from .instances import large
from .measure import Bench, isolated, peak_megabytes

HEADER = ["task", "time ratio", "small, MB", "large, MB", "memory ratio"]
HEADER += ["the same, above the loaded process"]


def _run(bench: Bench, task: str, n: int, repeats: int) -> tuple[float, float, float]:
    model = bench.model(task)
    model.solve(large(task, 100))
    loaded = peak_megabytes(bench.device)
    instance = large(task, n)
    seconds = bench.time(lambda: model.solve(instance).valid, repeats)[0]
    return seconds, peak_megabytes(bench.device), loaded


def rows(bench: Bench) -> Iterator[list[str]]:
    for task in ("convex_hull", "sorting", "knapsack", "clustering", "coloring"):
        fast, low, idle = isolated(_run, bench, task, bench.size(100_000), bench.repeats)
        slow, high, loaded = isolated(_run, bench, task, bench.size(1_000_000), 1)
        figures = slow / fast, low, high, high / low, (high - loaded) / max(low - idle, 1)
        yield [task, *(f"{x:.0f}" if x > 99 else f"{x:.3g}" for x in figures)]
