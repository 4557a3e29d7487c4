"""A short run from scratch learns."""

import numpy as np
import pytest
from conftest import draw, quietly, same_weights
from released_tasks import OwnRecipe

from diconet_geo import DiCoNet


def test_the_hull_is_learnt_from_pairs_through_a_split():
    small = {"batch_size": 6, "rollouts": 2, "max_size": 24, "training_leaf_size": 8}
    model = DiCoNet("convex_hull", leaf_size=32, **small)
    before = model.evaluate(sizes=[200], instances=4, controls=0)[0]["exact"]
    history = model.fit(steps=120, lr=0.02, progress=False)
    after = model.evaluate(sizes=[200], controls=0)[0]
    assert before < 0.1 and after["exact"] >= 0.9 and after["depth"] >= 3
    assert np.mean([row["depth"] for row in history]) > 1
    assert not same_weights(model.engine.split, DiCoNet("convex_hull").engine.split)


def test_quicksort_is_learnt_from_a_reward():
    models = (DiCoNet("sorting", seed=seed) for seed in range(9))
    model = next(each for each in models if each.evaluate(controls=0)[0]["valid"] == 0)
    model.fit(steps=60, progress=False)
    assert model.solve(np.random.default_rng(0).normal(size=5000)).valid


@pytest.mark.parametrize(
    ("task", "settings", "steps", "gain"),
    [
        ("coloring", {"max_size": 80, "batch_size": 4, "tries": 1, "training_walks": 0}, 20, 0.05),
        (
            "independent_set",
            {"seed": 3, "min_size": 60, "max_size": 80, "rounds": 16, "training_walks": 0},
            12,
            0.05,
        ),
        ("knapsack", {"max_size": 30, "batch_size": 8}, 30, 0.05),
        ("clustering", {"max_size": 80, "batch_size": 4}, 25, 0.3),
        (OwnRecipe, {"max_size": 30}, 60, 0.2),
    ],
)
def test_a_cost_alone_teaches(task, settings, steps, gain):
    model = DiCoNet(task, **settings)
    held_out = draw(model, *[80] * 12)

    def cost():
        return sum(each.cost for each in quietly(model.solve_batch, held_out))

    before = cost()
    model.fit(steps=steps, lr=0.02, progress=False)
    assert model.task.sense * (before - cost()) > gain * before
