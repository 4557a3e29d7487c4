"""Our model of the hull, the paper's, and the ablations of both."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from diconet_geo import Recipe, Settings, nn
from diconet_geo.training import Pairs
from diconet_geo.training.muon import Muon

from .cell_pairs import CellPairs
from .splice import Splice

Sampler = Callable[[int, np.random.Generator], np.ndarray]

_SHIPPED_PAPER = Path(__file__).parent / "weights" / "paper"
_OURS = Settings(
    layers=1,
    leaf_size=256,
    training_leaf_size=16,
    min_size=3,
    rollouts=4,
    steps=1200,
    lr=1e-2,
    balance=5.0,
    work=1.0,
)
_PAPER_SMALL = Settings(
    width=15,
    layers=5,
    merge_width=48,
    leaf_size=12,
    training_leaf_size=12,
    min_size=5,
    batch_size=24,
    rollouts=2,
    steps=10000,
    lr=6e-3,
    rmsprop=True,
    split_lr_factor=0.3,
    balance=10.0,
    warmup=0.1,
)
_PAPER = _PAPER_SMALL.updated(merge_width=96, steps=4000, lr=1e-2, split_lr_factor=0.18, quantize=0)
_PAPER_CELLS = _PAPER.updated(
    min_size=25, batch_size=40, rollouts=1, steps=12000, lr=4e-3, warmup=0
)
#: Only the root's merge learns, so this share of the instances is as small as a leaf.
_LEAF_SHARE = 0.25
#: The range of the beta distribution's shape: 1 is uniform, and less crowds the border.
_BORDER_SHAPES, _CELL_SHAPES = (0.3, 1.1), (0.55, 1.05)


class _PairsByMuon(Pairs):
    merge_optimizer = Muon


def all_recipes(uniform: Sampler) -> dict[str, Recipe]:
    walk = Recipe(nn.Binary, nn.Cycle, _OURS)
    small = Recipe(nn.Set2Set, nn.Product, _PAPER_SMALL, uniform)
    return {
        "default": Recipe(nn.Binary, Splice, _OURS),
        "walk": replace(walk, formerly="default"),
        **_ablations(walk, ""),
        "paper": Recipe(nn.Set2Set, nn.Product, _PAPER, _near_the_border, _PairsByMuon),
        "paper_cells": Recipe(
            nn.Set2Set, nn.Product, _PAPER_CELLS, _for_cells, CellPairs, starts_from=_SHIPPED_PAPER
        ),
        "paper_small": replace(small, formerly="paper"),
        **_ablations(small, "paper_"),
    }


def _ablations(whole: Recipe, prefix: str) -> dict[str, Recipe]:
    settings = whole.settings
    # With no split to learn, the rollouts of one instance give way to more instances.
    single = settings.updated(batch_size=settings.batch_size * settings.rollouts, rollouts=1)
    return {
        f"{prefix}no_regularizer": replace(whole, settings=settings.updated(balance=0)),
        f"{prefix}random_split": replace(whole, rule=nn.RandomSplit, settings=single),
        f"{prefix}flat": replace(whole, rule=nn.NoSplit, settings=single),
    }


def _near_the_border(size: int, rng: np.random.Generator) -> np.ndarray:
    """Return few points that pose the close calls of many."""
    if rng.random() < _LEAF_SHARE:
        size = int(rng.integers(4, _PAPER.leaf_size + 1))
    shape = rng.uniform(*_BORDER_SHAPES)
    return rng.beta(shape, shape, (size, 2))


def _for_cells(size: int, rng: np.random.Generator) -> np.ndarray:
    shape = rng.uniform(*_CELL_SHAPES)
    return rng.beta(shape, shape, (size, 2))
