"""The task's cost of a batch's answers in training."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

from ..core.merge import Answers
from ..data.collation import collated
from ..data.packed import Packed
from ..solver.engine import Engine
from ..solver.problem import as_answer


def training_costs(
    engine: Engine, instances: Sequence[Data], batch: Packed, answers: Sequence[Answers]
) -> Tensor:
    """Return float64 `[B, len(answers)]` on the device, by `batch_cost` if the task has one."""
    is_plain = all(each.nets is None and each.previous is None for each in batch.members)
    data = collated(instances, engine.device) if engine.task.costs_batches and is_plain else None
    return torch.stack([_costs(engine, instances, data, batch, each) for each in answers], 1)


def _costs(
    engine: Engine, instances: Sequence[Data], data: Batch | None, batch: Packed, answers: Answers
) -> Tensor:
    task = engine.task
    hook = "training_costs" if data is None else "batch_cost"
    if data is not None:
        values = answers.values
        if engine.merge.answer == "indices":
            values = batch.rows[values] + answers.segments.spread(data.ptr[:-1])
            values = values if engine.merge.ordered else values.sort().values
        costs = task.batch_training_costs(data, values)
    else:
        unpacked = [as_answer(answer) for answer in engine.unpack(answers, batch.members)]
        costs = task.training_costs(instances, unpacked)
    if not isinstance(costs, Tensor):
        costs = torch.from_numpy(np.array(costs, np.float64))
    costs = costs.detach().to(engine.device, torch.float64)
    if costs.shape != (len(instances),):
        raise ValueError(
            f"{task.name}.{hook} must return {len(instances)} numbers, "
            f"found shape {list(costs.shape)}"
        )
    if not bool(costs.isfinite().all()):
        raise ValueError(
            f"the cost of {task.name} returned {costs[~costs.isfinite()][0]} in training; "
            "return a large finite penalty instead"
        )
    return costs
