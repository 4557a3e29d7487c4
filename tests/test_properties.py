"""Whatever the input and the weights, the recursion ends, and the answer is right or flagged."""

import functools
from fractions import Fraction

import networkx as nx
import numpy as np
from conftest import quietly, shipped
from hypothesis import given
from hypothesis import strategies as st

from diconet_geo import DiCoNet

seeds = st.sampled_from([None, 0, 1])
floats = st.floats(allow_nan=False, allow_infinity=False)
kinds = st.sampled_from([floats, st.integers(-3, 3), st.integers(-(2**63), 2**63 - 1)])
points = kinds.flatmap(lambda kind: st.lists(st.tuples(kind, kind), min_size=1, max_size=25))


@functools.cache
def model(task, seed):
    small = {"leaf_size": 4} if task == "convex_hull" else {}
    return shipped(task) if seed is None else DiCoNet(task, seed=seed, **small)


@given(points, seeds)
def test_hull(rows, seed):
    hull = quietly(model("convex_hull", seed).solve, rows)
    exact = model("convex_hull", seed).solve(rows, refine=True)
    assert exact.valid and hull.valid == (hull.indices.tolist() == exact.indices.tolist())


@given(kinds.flatmap(lambda kind: st.lists(kind, max_size=30)), seeds)
def test_sorting(numbers, seed):
    order = quietly(model("sorting", seed).solve, numbers)
    expected = sorted(range(len(numbers)), key=numbers.__getitem__)
    assert sorted(order.indices) == sorted(expected)
    assert order.valid == (order.indices.tolist() == expected)


@given(points, st.floats(0, 1), seeds)
def test_knapsack(rows, share, seed):
    items = [(value, abs(weight + 1)) for value, weight in rows if weight < 2**63 - 1]
    capacity = share * max([weight for _, weight in items], default=0)
    packing = model("knapsack", seed).solve(items, capacity=capacity, samples=2)
    assert packing.valid and sum(Fraction(items[i][1]) for i in packing.indices) <= capacity


@given(points, st.integers(1, 25), seeds)
def test_clustering(rows, k, seed):
    k = min(k, len(rows))
    found = quietly(model("clustering", seed).solve, rows, k=k)
    assert found.valid == (len(np.unique(found.labels)) == min(k, len(set(rows))))
    if max(abs(x) for row in rows for x in row) <= 3 and isinstance(rows[0][0], int):
        assert found.valid  # no digit is lost to rounding, so nothing excuses a missing cluster


@given(st.integers(0, 99), st.integers(1, 20), seeds)
def test_clustering_of_ordinary_points_is_valid(draw, k, seed):
    found = model("clustering", seed).solve(np.random.default_rng(draw).random((20, 3)), k=k)
    assert found.valid and sorted(set(found.labels)) == list(range(k))


@given(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 12)), max_size=60), seeds)
def test_coloring(edges, seed):
    colors = quietly(model("coloring", seed).solve, nx.Graph(edges), samples=2).to_dict()
    assert all(colors[u] != colors[v] for u, v in edges if u != v)
    assert set(colors.values()) == set(range(len(set(colors.values()))))
