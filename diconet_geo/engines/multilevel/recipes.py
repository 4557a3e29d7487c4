"""The two recipes of multilevel labelling, which users' tasks share with the built-in ones."""

from dataclasses import replace

from ...recipe import Recipe
from ...settings import Settings
from ...training import Evolution
from .coarse_to_fine import CoarseToFine
from .contract import Contract
from .v_cycle import VCycle

#: For edges that attract, under a bound on the parts: the hierarchy does most of the work.
ATTRACTING = Recipe(
    CoarseToFine,
    Contract,
    Settings(
        width=6,
        merge_width=4,
        rounds=12,
        min_size=600,
        max_size=1000,
        batch_size=12,
        rollouts=4,
        steps=400,
        lr=1e-3,
        split_lr_factor=6,
        options={"mutation": 0.04},
    ),
    objective=Evolution,
    resplit=VCycle,
)
#: For frustrated costs, such as a maximum cut: many rounds on the finest level do.
FRUSTRATED = Recipe(
    CoarseToFine,
    Contract,
    Settings(
        width=6,
        merge_width=4,
        rounds=10,
        min_size=500,
        max_size=1000,
        batch_size=8,
        rollouts=8,
        steps=800,
        lr=5e-4,
        split_lr_factor=12,
        options={
            "starts": 1,
            "final_rounds": 400,
            "final_cycles": 4,
            "longest_pass": 16,
            "training_rounds": 150,
            "training_levels": 0,
        },
    ),
    objective=Evolution,
    resplit=VCycle,
)
#: A user's task is tuned from shipped weights, gently, on samples of the usual sizes.
_TUNING = {"min_size": 10, "max_size": 50, "batch_size": 16, "steps": 200, "lr": 5e-5}


def tuned(attracts: bool) -> Recipe:
    """Return the recipe for a user's own cost."""
    recipe, shipped = (ATTRACTING, "partition") if attracts else (FRUSTRATED, "max_cut")
    options = {n: value for n, value in recipe.settings.options.items() if n != "training_levels"}
    settings = recipe.settings.updated(options=options, **_TUNING)
    return replace(recipe, settings=settings, starts_from=shipped)
