"""The one forward path: pack, split level by level, merge level by level."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .batch import Elements, Packed
from .nn import Cells
from .nn.forest import Forest
from .nn.layers import Scorer
from .nn.merge import Answers, Builder
from .nn.run import Run
from .nn.split import SplitNetwork
from .settings import Recipe, Settings
from .task import Task


class Engine(nn.Module):
    """A task's split rule, split network and merge."""

    def __init__(
        self,
        task: Task,
        recipe: Recipe,
        settings: Settings,
        split: Builder | None = None,
        merge: Builder | None = None,
    ) -> None:
        super().__init__()
        self.task, self.settings, self.rule = task, settings, recipe.rule(settings)
        self.register_buffer("_anchor", torch.zeros(0), persistent=False)
        self.split: nn.Module | None = None
        run = self.begin([task.elements(task.probe)], torch.zeros(1, dtype=torch.long))
        probe = Cells.roots(run.batch)
        if self.rule.outputs:
            x = self.rule.inputs(probe, run)
            if x.dim() != 2 or len(x) != probe.segments.total or x.dtype != torch.float32:
                raise ValueError(
                    f"{task.name}.features must return float32 of shape [elements, F], "
                    f"found {x.dtype} of shape {list(x.shape)} for {probe.segments.total} elements"
                )
            edges = probe.edges
            attrs = None if edges is None else 0 if edges.attr is None else edges.attr.shape[1]
            sizes = (settings.width, settings.layers, attrs, self.rule.outputs)
            self.split = _built(split, x.shape[1]) if split else SplitNetwork(x.shape[1], *sizes)
        elif split is not None:
            raise ValueError("split= was given, but this recipe has no split network")

        scorers: list[nn.Module] = []

        def scorer(channels: int) -> nn.Module:
            scorers.append(
                _built(merge, channels) if merge else Scorer(channels, settings.merge_width)
            )
            return scorers[-1]

        self.merge = recipe.merge(settings, probe, run, scorer)
        if merge is not None and not scorers:
            raise ValueError("merge= was given, but this recipe's merge has no scoring network")

    @property
    def device(self) -> torch.device:
        return self.get_buffer("_anchor").device

    def begin(self, instances: Sequence[Elements], salt: Tensor, **options: Any) -> Run:
        """Return a run over non-empty `instances`; `options` are fields of `Run`."""
        return Run(self.task, Packed(instances, salt, self.device), self.split, **options)

    def forward(self, run: Run) -> tuple[Forest, Answers]:
        forest = Forest(self.rule, run)
        return forest, self.merge(forest, run)

    def unpack(self, answers: Answers, instances: Sequence[Elements]) -> list[np.ndarray]:
        """Return each instance's answer in terms of its input's rows."""
        values, ptr = answers.values.cpu().numpy(), answers.segments.ptr.tolist()
        unpacked, first = [], 0
        for instance, start, end in zip(instances, ptr, ptr[1:]):
            answer = values[start:end]
            if self.merge.answer == "indices":
                answer = answer - first
                answer = answer if instance.rows is None else instance.rows[answer]
                answer = answer if self.merge.ordered else np.sort(answer)
            unpacked.append(answer)
            first += len(instance)
        return unpacked


def _built(builder: Builder, channels: int) -> nn.Module:
    module = None if isinstance(builder, nn.Module) else builder(channels)
    if not isinstance(module, nn.Module):
        raise TypeError(
            "split= and merge= take a class or function that builds a torch.nn.Module from the "
            f"number of input channels, found {type(builder).__name__}"
        )
    return module
