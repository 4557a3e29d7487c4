"""Kernels in the places where programs run: a terminal, a read-only install, a forked child."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import pytest
import torch
from conftest import shipped

from diconet_geo.ops import dispatch

POSIX = pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal and fork")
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


def on_a_terminal(cache, before=""):
    """Returns what a small kernel printed, and what was said on standard error."""
    ours, theirs = os.openpty()
    command = [sys.executable, "-c", NEST.format(before=before)]
    settings = {"env": os.environ | {"NUMBA_CACHE_DIR": str(cache)}, "text": True}
    printed = subprocess.check_output(command, stderr=theirs, **settings)
    os.write(theirs, b".")
    said = os.read(ours, 4096).decode()
    for end in (ours, theirs):
        os.close(end)
    return printed.strip(), said


@POSIX
def test_only_the_first_call_says_that_it_compiles(tmp_path):
    (first, notice), (second, silence) = on_a_terminal(tmp_path), on_a_terminal(tmp_path)
    assert first == second == "[4, 6]"
    assert "compiling" in notice and "compiling" not in silence


@POSIX
def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    printed, said = on_a_terminal(tmp_path, READ_ONLY)
    assert printed == "[4, 6]" and "NUMBA_CACHE_DIR" in said
    assert not list(tmp_path.rglob("*.nbi"))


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


IMPORTS = {
    "from .constants import STEP": "STEP",
    "from . import constants": "constants.STEP",
    "from room.constants import STEP": "STEP",
    "import room.constants": "room.constants.STEP",
    "from .inner.passed_on import STEP": "STEP",
}


@pytest.mark.parametrize("statement", IMPORTS)
def test_a_kernel_is_compiled_again_when_a_module_that_it_imports_changes(statement, tmp_path):
    (inner := tmp_path / "room" / "inner").mkdir(parents=True)
    (inner / "passed_on.py").write_text("from ..constants import STEP")
    (inner.parent / "__init__.py").touch()
    (inner.parent / "kernels.py").write_text(
        f"from diconet_geo.ops.jit import kernel\n{statement}\n"
        f"@kernel\ndef step():\n    return {IMPORTS[statement]}\n"
    )
    for value in (1, 22):
        (inner.parent / "constants.py").write_text(f"STEP = {value}")
        command = [sys.executable, "-c", "from room.kernels import step; print(step())"]
        assert int(subprocess.check_output(command, cwd=tmp_path)) == value
