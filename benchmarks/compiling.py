"""What compiling the kernels costs before a first answer."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from diconet_geo.reproduce.harness import (
    Lab,
    benchmark,
)

#: Prints the seconds of a process's first solve, and of the quickest of five more.
_SOLVES = """
from timeit import repeat
import networkx as nx, numpy as np
from diconet_geo import DiCoNet
model = DiCoNet.from_pretrained({task!r})
instance = {instance}
solve = lambda: model.solve(instance, **{arguments})
first, *later = repeat(solve, "gc.enable()", repeat=6, number=1)
print(first, min(later))
"""
_FIRST_SOLVES = {
    "partition": ("nx.grid_2d_graph(70, 70)", {"k": 4}),
    "coloring": ("nx.gnp_random_graph(200, 0.1, seed=0)", {}),
    "cvrp": ("model.task.sample(200, np.random.default_rng(0))", {}),
}


@benchmark()
def compiling(lab: Lab) -> Iterator[dict[str, str]]:
    """The seconds of a process's first solve, and of later ones

    `--beside` adds the same for another installation, such as an earlier release.
    """
    pythons = {"": Path(sys.executable)}
    if lab.beside:
        pythons[", the other installation"] = lab.beside.absolute()
    for task, (instance, arguments) in _FIRST_SOLVES.items():
        code = _SOLVES.format(task=task, instance=instance, arguments=arguments)
        for whose, python in pythons.items() if lab.wants(task) else ():
            with tempfile.TemporaryDirectory() as folder:
                command, settings = [python, "-c", code], os.environ | {"NUMBA_CACHE_DIR": folder}
                run = partial(subprocess.check_output, command, env=settings, cwd=folder)
                (empty, _), (full, later) = (map(float, run().split()) for _ in range(2))
            yield {
                "task": f"`{task}`{whose}",
                "first solve with an empty cache, s": f"{empty:.1f}",
                "with a full cache, s": f"{full:.2f}",
                "a later solve, s": f"{later:.3f}",
            }
