"""Kernels in the places where programs run: a read-only image, a full disk, a forked child."""

import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import networkx as nx
import torch
from conftest import POSIX, shipped

from diconet_geo import cli
from diconet_geo.ops import dispatch

NEST = """
import sys
import numpy as np
{before}
from diconet_geo.ops.graph_kernels import nest
print(nest(np.array([0, 0]), np.array([2, 3]), np.array([4])).tolist())
"""
#: Numba tests a cache folder by making a file in it, which root may do anywhere.
READ_ONLY = """
import tempfile
def refuse(*args, **options):
    raise PermissionError("read-only file system")
tempfile.TemporaryFile = refuse
"""
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"


def said_by_a_kernel(cache, before=""):
    """Runs a small kernel in a new process, and returns what was said on standard error."""
    command = [sys.executable, "-c", NEST.format(before=before)]
    settings = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    done = subprocess.run(command, env=settings, text=True, capture_output=True, check=True)
    assert done.stdout.strip() == "[4, 6]"
    return done.stderr


def test_a_kernel_is_compiled_once_and_again_if_its_cache_is_damaged(tmp_path):
    assert said_by_a_kernel(tmp_path).count("compiling") == 1
    assert not said_by_a_kernel(tmp_path, READ_ONLY)
    for pattern in "*.nbc", "*.nbi":
        for each in tmp_path.rglob(pattern):
            each.write_bytes(b"")
        assert "compiling" in said_by_a_kernel(tmp_path)
    assert not said_by_a_kernel(tmp_path)


@POSIX
def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    # With a name of its own, the kernel is in none of the read-only folders.
    renamed = "import diconet_geo.ops.jit as jit; jit._digest = lambda module: 'new'"
    assert "NUMBA_CACHE_DIR" in said_by_a_kernel(tmp_path, READ_ONLY + renamed)
    assert "compiling" in said_by_a_kernel(tmp_path, FULL_DISK)
    assert not list(tmp_path.rglob("*.nbc"))


def test_without_numbas_jit_there_is_an_answer_or_advice(monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    assert not dispatch.kernels_are_on()
    command = [sys.executable, "-c", NEST.format(before="")]
    assert (
        "unset NUMBA_DISABLE_JIT" in subprocess.run(command, capture_output=True, text=True).stderr
    )


def test_the_command_compiles_a_tasks_kernels(capsys):
    from diconet_geo.engines.multilevel.annealing_kernels import anneal

    cli.main(["compile", "partition"])
    assert capsys.readouterr().out == "partition: compiled\n" and anneal.signatures


def test_the_package_finds_its_tasks_in_a_clone():
    # With -S, no installed copy can lend them.
    code = "import importlib.util; print(importlib.util.find_spec('diconet_geo.tasks').origin)"
    root = Path(__file__).parents[1]
    found = subprocess.check_output([sys.executable, "-S", "-c", code], cwd=root, text=True)
    assert Path(found.strip()).parent.samefile(root / "tasks")


def labels(_=None):
    return shipped("partition").solve(nx.grid_2d_graph(12, 20), k=3).labels.tolist()


@POSIX
def test_threads_and_a_forked_child_give_the_same_answer(monkeypatch):
    monkeypatch.setattr(dispatch, "_LEAST_SHARED_WORK", 1)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    expected = labels()
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(labels, range(3))) == [expected] * 3
    with multiprocessing.get_context("fork").Pool(1) as child:
        assert child.apply_async(labels).get(timeout=300) == expected
    # After the main thread has ended, every pool is shut.
    (closed := ThreadPoolExecutor()).shutdown()
    monkeypatch.setattr(dispatch, "_pool", lambda: closed)
    monkeypatch.setattr(threading, "main_thread", threading.Thread)
    assert labels() == expected


IMPORTS = {
    "from .constants import STEP": "STEP",
    "from . import constants": "constants.STEP",
    "from room.constants import STEP": "STEP",
    "import room.constants": "room.constants.STEP",
    "from .inner.passed_on import STEP": "STEP",
}


def test_a_kernel_is_compiled_again_when_a_module_that_it_imports_changes(tmp_path):
    (inner := tmp_path / "room" / "inner").mkdir(parents=True)
    (inner / "passed_on.py").write_text("from ..constants import STEP")
    (inner.parent / "__init__.py").touch()
    code = ""
    for number, (statement, name) in enumerate(IMPORTS.items()):
        (inner.parent / f"kernels{number}.py").write_text(
            f"from diconet_geo.ops.jit import kernel\n{statement}\n"
            f"@kernel\ndef step():\n    return {name}\n"
        )
        code += f"from room.kernels{number} import step; print(step())\n"
    for value in (1, 22):
        (inner.parent / "constants.py").write_text(f"STEP = {value}")
        printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path).split()
        assert dict(zip(IMPORTS, map(int, printed))) == dict.fromkeys(IMPORTS, value)
