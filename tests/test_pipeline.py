"""Kernels mean what their Python means, though they take a shorter way through Numba."""

import itertools
import math
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core.runtime import _nrt_python as runtime

from diconet_geo.ops import jit
from diconet_geo.ops.jit import inlined, kernel, step


@kernel
def indexed(table, row, column):
    table[row, column] += table[row][np.uint64(1)]
    return table[row, column], table[row], table[row:column], table[1][column:], table[::2, column]


@kernel
def counted(start, stop):
    total = last = 0
    for number in range(start, stop):
        for other in range(number):
            total, last = total + other, number
    for number in range(stop, start, -2):
        total -= number**2
    return total, last, max(start, stop, 0.5), min(np.int32(start), stop), max(1.5, math.nan)


@kernel
def made(rows, columns):
    sevens, flags = np.full((rows, columns), 7, np.int32), np.full(rows, True)
    squares = np.array([number * number for number in range(rows)])
    return sevens, flags, np.zeros((columns, rows)), np.empty(rows, sevens.dtype)[:0], squares


def assert_as_in_python(compiled, *arguments):
    copies = [np.copy(each) if np.ndim(each) else each for each in arguments]
    for ours, theirs in zip(compiled(*arguments), compiled.py_func(*copies), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=np.size(theirs) > 1)


def test_the_pinned_release_of_numba_takes_the_shorter_way():
    is_ours = indexed._compiler.pipeline_class.__module__.startswith("diconet_geo")
    assert is_ours == (numba.version_info.short in jit.PIPELINE_RELEASES)
    pins = (Path(__file__).parents[1] / "constraints.txt").read_text()
    assert any(f"numba=={major}.{minor}." in pins for major, minor in jit.PIPELINE_RELEASES)


@pytest.mark.parametrize("order", "CF")
def test_indices_and_slices(order):
    for row, column in itertools.product(range(-3, 3), range(-6, 6)):
        assert_as_in_python(indexed, np.arange(18.0).reshape(3, 6).copy(order), row, column)


def test_ranges_and_arithmetic():
    for ends in itertools.product(range(-3, 6), repeat=2):
        assert_as_in_python(counted, *ends)


def test_new_arrays():
    for shape in (3, 2), (0, 4), (2, 0):
        assert_as_in_python(made, *shape)
    for shape in (-1, 2), (2, -1), (2**40, 2**40):
        with pytest.raises(ValueError, match=r"negative|too"):
            made(*shape)


@kernel
def from_records(records, chosen):
    records[1].weight += 1
    return records["weight"], records["weight"][chosen], records[0].weight


def test_records_and_arrays_of_indices():
    records = np.rec.fromarrays([[1, 2, 3], [0.5, 1.5, 2.5]], names="count,weight")
    weights, chosen, first = from_records(records, np.array([2, 1]))
    assert (weights.tolist(), chosen.tolist(), first) == ([0.5, 2.5, 2.5], [2.5, 2.5], 0.5)


@step
def _tail(pair):
    first, _ = pair
    return first[1:]


@kernel
def held(given, turns):
    """Mixes arrays that it borrows with its own, and keeps views after their arrays' last use."""
    current, kept = given, given[:2]
    for turn in range(turns):
        fresh = np.full((2, 4), float(turn))
        kept, current = _tail((current, fresh)), fresh[1]
    return kept, current, given[1:]


def test_every_array_is_freed_once_and_not_before_its_last_view(monkeypatch):
    held(np.arange(4.0), 0)
    monkeypatch.setitem(globals(), "_tail", _tail.py_func)  # Python cannot call a step
    runtime.memsys_enable_stats()
    try:
        before = runtime.memsys_get_stats_alloc(), runtime.memsys_get_stats_free()
        for turns in range(4):
            given = np.arange(4.0)
            references = sys.getrefcount(given)
            assert_as_in_python(held, given, turns)
            assert sys.getrefcount(given) == references
        allocated = runtime.memsys_get_stats_alloc() - before[0]
        assert allocated == runtime.memsys_get_stats_free() - before[1] > 0
    finally:
        runtime.memsys_disable_stats()


@inlined
def _leaks():
    return np.zeros(3)[0]


def test_a_step_that_counts_no_references_cannot_make_an_array():
    with pytest.raises(Exception, match="NRT"):
        kernel(lambda: _leaks())()
