"""Quadratic unconstrained binary optimisation: minimise x'Qx over zeros and ones."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch_geometric.data import Data

from diconet_geo import Elements, Limits, Recipe, Task
from diconet_geo.engines import defaults
from diconet_geo.engines.multilevel.recipes import FRUSTRATED
from diconet_geo.io import ReadOptions, Record

from .formats import read_qubo
from .models import as_model, from_matrix

_MOST_PRODUCTS_PER_VARIABLE, _CONFLICTING_SHARE = 60, 0.35


class QUBO(Task):
    """Zeros and ones that minimise x'Qx, for a matrix, a dict of terms or a dimod model."""

    name = "qubo"
    parts = 2
    graph = True
    weights = Path(__file__).parent / "weights"

    @property
    def optional_arguments(self) -> Mapping[str, Any]:
        return {"pinned": None}

    def recipes(self) -> dict[str, Recipe]:
        training = {"min_size": 50, "max_size": 250, "steps": 250, "lr": 8e-4}
        options = FRUSTRATED.settings.options | {"training_rounds": 900}
        settings = FRUSTRATED.settings.updated(options=options, **training)
        return {"default": replace(FRUSTRATED, settings=settings, starts_from="max_cut")}

    def sample(self, size: int, rng: np.random.Generator) -> Data:
        is_conflicting = rng.random() < _CONFLICTING_SHARE  # every product costs: few ones are best
        density = rng.uniform(0.03, 1) * min(_MOST_PRODUCTS_PER_VARIABLE / size, 1)
        ends = rng.integers(size, size=(2, int(density * size * size)))
        ends = ends[:, ends[0] != ends[1]]
        products = rng.uniform(-1 + is_conflicting, 1, ends.shape[1])
        diagonal = rng.uniform(-1, 1 - is_conflicting, size) * rng.uniform(0.2, 2)
        q = sparse.coo_array((products, tuple(ends)), (size, size)) + sparse.diags(diagonal)
        return from_matrix(q, Limits())

    def instance_from(self, value: Any, limits: Limits) -> Data:
        return as_model(value, limits)

    def read(self, path: Path, options: ReadOptions) -> list[Record]:
        return [read_qubo(path, options)]

    def validate(self, instance: Data) -> None:
        self.constraints(instance).require_possible()

    def elements(self, instance: Data) -> Elements:
        return defaults.partitioned(self, instance)

    def edge_costs(self, instance: Data) -> Tensor:
        """For zeros and ones, a product u v is (u + v) / 2, less a half where they differ."""
        return -instance.edge_weight / 2

    def node_costs(self, instance: Data) -> Tensor:
        of_one = (
            instance.x[:, 0].double().index_add(0, instance.edge_index[0], instance.edge_weight / 2)
        )
        return torch.stack([torch.zeros_like(of_one), of_one], 1)

    def cost(self, instance: Data, answer: Tensor) -> float:
        is_one, (u, v) = answer.numpy() == 1, instance.edge_index.numpy()
        products = instance.edge_weight.numpy()[is_one[u] & is_one[v]].sum() / 2
        return float(instance.x.numpy()[is_one].sum() + products + float(instance.get("offset", 0)))
