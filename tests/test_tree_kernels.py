"""The kernels of the hull and of sorting give the answers and the trees that torch gives."""

import numpy as np
import pytest
from conftest import quietly, shipped

from diconet_geo import DiCoNet
from diconet_geo.tasks.convex_hull import exact_hull
from diconet_geo.tasks.convex_hull.kernels import is_clearly_hull


@pytest.mark.parametrize("name", ["convex_hull", "sorting"])
@pytest.mark.parametrize("is_trained", [False, True])
def test_kernels_and_torch_agree(monkeypatch, name, is_trained):
    options = {"leaf_size": 20} if name == "convex_hull" else {}
    model = (DiCoNet.from_pretrained if is_trained else DiCoNet)(name, **options)
    rng, found = np.random.default_rng(0), []
    batch = [model.task.sample(size, rng) for size in (1, 2, 3, 15, 40, 90, 90, 90, 200)]
    for setting in "10":
        monkeypatch.setenv("DICONET_KERNELS", setting)
        solutions = quietly(model.solve_batch, batch)
        found.append([(s.answer.tolist(), s.tree.order.tolist(), s.stats) for s in solutions])
    assert found[0] == found[1]


def test_near_collinear_points_get_their_exact_hull():
    along = np.random.default_rng(0).random((300, 1))
    points = np.vstack([along * [0.1, 0.3] + [0.7, 0.2], [[0, 1]]])
    assert shipped("convex_hull").solve(points).answer.tolist() == exact_hull(points).tolist()


def test_the_short_cut_accepts_the_hull_and_nothing_else():
    points = np.random.default_rng(0).normal(size=(200, 2))
    rows = exact_hull(points)
    inner = np.setdiff1d(np.arange(200), rows)[0]
    wrong = [rows[::-1], np.roll(rows, 1), np.tile(rows, 2), np.append(rows, 200)]
    wrong += [np.delete(rows, at) for at in range(len(rows))]
    wrong += [np.insert(rows, at, inner) for at in range(len(rows))]
    assert is_clearly_hull(points, rows)
    assert not any(is_clearly_hull(points, np.ascontiguousarray(each)) for each in wrong)
