"""What kernels cost before the first answer, and how fast evolution runs on them."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial

from diconet_geo import DiCoNet

from .measure import Bench, one_thread

HEADER = ["the first `partition` of a process", "extra seconds", "over `import torch_geometric`"]
EVOLUTION_HEADER = ["task", "solves in a generation", "generations a minute"]
#: Prints the seconds of the import, and how much longer the first solve takes than the second.
_FIRST_CALL = """
import time
began = time.perf_counter()
import torch_geometric
imported = time.perf_counter() - began
import networkx as nx
from diconet_geo import DiCoNet
model, graph, took = DiCoNet.from_pretrained("partition"), nx.grid_2d_graph(70, 70), []
for _ in range(2):
    began = time.perf_counter()
    model.solve(graph, k=4)
    took.append(time.perf_counter() - began)
print(imported, took[0] - took[1])
"""
_GENERATIONS = 5


def rows(bench: Bench) -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as cache:
        for case in ("compiling", "loading from the cache"):
            settings = os.environ | {"NUMBA_CACHE_DIR": cache}
            printed = subprocess.check_output([sys.executable, "-c", _FIRST_CALL], env=settings)
            imported, extra = map(float, printed.split())
            yield [case, f"{extra:.2f}", f"{extra / imported:.2f}"]


@one_thread
def evolution(bench: Bench) -> Iterator[list[str]]:
    for task in ("partition", "max_cut"):
        model = DiCoNet(task).to(bench.device)
        model.fit(steps=1, progress=False)
        seconds, _ = bench.once(partial(model.fit, steps=_GENERATIONS, progress=False))
        solves = model.settings.batch_size * model.settings.rollouts
        yield [task, str(solves), f"{60 * _GENERATIONS / seconds:.0f}"]
