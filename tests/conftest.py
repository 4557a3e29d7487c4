"""Fixtures and helpers. It loads no torch, or the workers would start only after that."""

import functools
import gc
import os
import signal
import warnings

import pytest
from hypothesis import settings

import diconet_geo
from diconet_geo.cli import main

os.environ |= {"MPLBACKEND": "Agg", "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
gc.set_threshold(50_000)
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts deaf to it
settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

TASKS = ["convex_hull", "sorting", "coloring", "knapsack", "clustering", "independent_set", "tsp"]
TASKS += ["partition", "max_cut", "communities"]
POSIX = pytest.mark.skipif(os.name != "posix", reason="needs fork or limits on files")


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks all of torch and Numba


@functools.cache
def shipped(task, recipe=None):
    return diconet_geo.DiCoNet.from_pretrained(task, recipe=recipe)


@functools.cache
def probed(task_class):
    """Returns one instance of a user's task, so that its plain cost is probed only once."""
    return task_class()


def draw(model, *sizes, seed=0):
    from numpy.random import default_rng  # NumPy counts its threads as it loads

    rng = default_rng(seed)
    return [model.task.sample_test(size, rng) for size in sizes]


def quietly(function, *args, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return function(*args, **options)


def same_weights(a, b):
    a, b = a.state_dict(), b.state_dict()
    return a.keys() == b.keys() and all(a[name].equal(b[name]) for name in a)


@pytest.fixture
def few_monitored(monkeypatch):
    """`fit` compares its first and last weights on two instances."""
    monkeypatch.setattr("diconet_geo.training.fit.MONITORED", 2)


@pytest.fixture(params=TASKS)
def task(request):
    return request.param


@pytest.fixture
def cli(capsys):
    """Runs `diconet` in this process, and returns its status, stdout and stderr."""

    def run(*argv):
        status = 0
        try:
            main([str(each) for each in argv])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def file(tmp_path):
    def write(content, name="data.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return write
