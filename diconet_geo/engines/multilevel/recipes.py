"""The recipes of multilevel labelling, which users' tasks share with the built-in ones."""

from dataclasses import replace

from ...recipe import Recipe
from ...settings import Settings
from ...solver.resplit import RoomPasses
from ...training import Evolution
from .coarse_to_fine import CoarseToFine, Counting
from .coarsening import Contract
from .groups import SHIPPED

#: For edges that attract, under a bound on the parts: the hierarchy does most of the work.
ATTRACTING = Recipe(
    CoarseToFine,
    Contract,
    Settings(
        width=6,
        merge_width=4,
        rounds=16,
        pooled=False,
        min_size=600,
        max_size=2000,
        batch_size=6,
        rollouts=12,
        steps=600,
        lr=3e-3,
        split_lr_factor=2,
        options={
            "band": 2,
            "slack": 1.0,
            "starts": 5,
            "final_rounds": 50,
            "final_cycles": 1,
            "cycle_rounds": 32,
            "training_rounds": 300,
            "mutation": 0.04,
        },
    ),
    objective=Evolution,
    resplit=RoomPasses,
)
#: For frustrated costs, such as a maximum cut: many rounds on the finest level do.
FRUSTRATED = Recipe(
    CoarseToFine,
    Contract,
    Settings(
        width=6,
        merge_width=4,
        rounds=10,
        pooled=False,
        min_size=400,
        max_size=1000,
        batch_size=6,
        rollouts=12,
        steps=1000,
        lr=5e-4,
        split_lr_factor=12,
        options={
            "starts": 1,
            "final_rounds": 900,
            "final_cycles": 4,
            "cycle_rounds": 10,
            "longest_pass": 16,
            "training_rounds": 1500,
            "training_levels": 0,
        },
    ),
    objective=Evolution,
    resplit=RoomPasses,
)
#: For groups. A user's task starts from the shipped weights, and `fit` adapts them.
COUNTING = Recipe(
    Counting,
    Contract,
    Settings(
        width=8,
        merge_width=4,
        pooled=False,
        min_size=300,
        max_size=600,
        batch_size=4,
        rollouts=16,
        steps=200,
        lr=5e-4,
        split_lr_factor=12,
        options={
            "final_rounds": 1000,
            "final_cycles": 4,
            "longest_pass": 64,
            "training_rounds": 1000,
        },
    ),
    objective=Evolution,
    resplit=RoomPasses,
    starts_from=SHIPPED,
    note="groups, by evolution from the shipped weights",
)
#: A user's task is tuned from shipped weights, gently, on samples of the usual sizes.
_TUNING = {"min_size": 10, "max_size": 50, "batch_size": 16, "rollouts": 8, "steps": 200}
_TUNING_RATES = {"lr": 5e-5, "split_lr_factor": 10}


def tuned(attracts: bool) -> Recipe:
    """Return the recipe for a user's own cost."""
    recipe, shipped = (ATTRACTING, "partition") if attracts else (FRUSTRATED, "max_cut")
    options = {n: value for n, value in recipe.settings.options.items() if n != "training_levels"}
    settings = recipe.settings.updated(options=options, **_TUNING, **_TUNING_RATES)
    return replace(recipe, settings=settings, starts_from=shipped)
