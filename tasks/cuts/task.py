"""A task whose cost is the weight of the cut edges."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import Tensor
from torch_geometric.data import Batch, Data

from diconet_geo import Elements, Task
from diconet_geo.data.hypergraphs import nets_of
from diconet_geo.engines import defaults

from ..totals import totals
from .moves import single_moves


class CutTask(Task):
    """Labels from 0 to `k - 1` for a graph's vertices, with any `imbalance` and `pinned`."""

    parts = "k"
    graph = True
    reads_part_options = True

    @property
    def optional_arguments(self) -> Mapping[str, Any]:
        return {"k": 2, "imbalance": self.imbalance, "pinned": None}

    def validate(self, instance: Data) -> None:
        super().validate(instance)
        weight = instance.edge_weight.numpy()
        if len(weight) and weight.max() <= 0 > weight.min():
            warnings.warn(
                "every edge weight is negative, as in a Laplacian. To cut its pattern, write "
                "`pattern` for `real` in a .mtx file's first line, or pass `matrix != 0`",
                stacklevel=2,
            )

    def edge_costs(self, instance: Data) -> Tensor:
        return instance.edge_weight

    def cost(self, instance: Data, answer: Tensor) -> float:
        if (nets := nets_of(instance)) is None:
            return super().cost(instance, answer)
        return nets.cost(np.asarray(answer), instance.get("metric", "cut"))

    def batch_cost(self, batch: Batch, answers: Tensor) -> Tensor:
        u, v = batch.edge_index
        return totals(batch, batch.edge_weight * (answers[u] != answers[v]), u) / 2

    def elements(self, instance: Data) -> Elements:
        return defaults.partitioned(self, instance)

    def refine(self, instance: Data, answer: Tensor) -> np.ndarray:
        return single_moves(self.elements(instance), np.asarray(answer))
