"""PyG transforms."""

from typing import Any

import torch
from torch_geometric.data import Batch, Data
from torch_geometric.transforms import BaseTransform

from .model import DiCoNet


class Solve(BaseTransform):
    """Solves a `Data` or a `Batch`, and stores the answer on it, with its `cost` and `valid`.

    The answer has one entry per row, so it collates like `x`: the row's label or, for a task
    that lists rows, its place in the list and -1 if it is not listed. `ToDense`'s padding gets -1.

    Args:
        attr_name: where the answer goes; by default `labels` or `position`.
        **arguments: those of `DiCoNet.solve`.
    """

    def __init__(self, model: DiCoNet, attr_name: str | None = None, **arguments: Any) -> None:
        self.model, self.arguments = model, arguments
        labels = model.engine.merge.answer == "labels"
        self.attr_name = attr_name or ("labels" if labels else "position")

    def forward(self, data: Data) -> Data:
        if isinstance(data, Batch):
            solutions = self.model.solve_batch(data, **self.arguments)
        else:
            solutions = [self.model.solve(data, **self.arguments)]
        if any(each.interrupted for each in solutions):  # or a dataset would go on to its next item
            raise KeyboardInterrupt
        tensors = (value for _, value in data.items() if isinstance(value, torch.Tensor))
        device = next((tensor.device for tensor in tensors), "cpu")
        answer = torch.cat([torch.from_numpy(s.by_row()) for s in solutions]).to(device)
        if "adj" in data and "mask" in data and len(answer) == data.mask.sum() < len(data.mask):
            answer = answer.new_full(data.mask.shape, -1).masked_scatter(data.mask, answer)
        data[self.attr_name] = answer
        data.cost = torch.tensor([s.cost for s in solutions], dtype=torch.float64, device=device)
        data.valid = torch.tensor([s.valid for s in solutions], device=device)
        return data

    def __repr__(self) -> str:
        arguments = "".join(f", {name}={value!r}" for name, value in self.arguments.items())
        return f"Solve({self.model.task.name}{arguments})"
