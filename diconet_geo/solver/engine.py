"""The one forward path: pack, split level by level, merge level by level."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..core.layers import Builder, Scorer, built
from ..core.merge import Answers, Merge
from ..core.rule import Rule
from ..core.run import Run
from ..data.cells import Cells
from ..data.elements import Elements
from ..data.hierarchy import Hierarchy
from ..data.packed import Packed
from ..settings import Settings
from .problem import Problem


class Engine(nn.Module):
    """A task's split rule, split network and merge.

    `split` and `scorer` build a user's networks, in place of the split's and the merge's own.
    """

    def __init__(
        self,
        task: Problem,
        parts: tuple[type[Rule], type[Merge]],
        settings: Settings,
        split: Builder | None = None,
        scorer: Builder | None = None,
    ) -> None:
        super().__init__()
        rule, merge = parts
        self.task, self.settings, self.rule = task, settings, rule(settings)
        self.has_own_networks = split is not None or scorer is not None
        self._collects = merge.collects
        self.register_buffer("_anchor", torch.zeros(0, dtype=torch.float32), persistent=False)
        self.split: nn.Module | None = None
        run = self._plain_run([task.elements(task.probe)])
        probe = Cells.roots(run.batch)
        self.split = self.rule.build_network(split, probe, run)

        scorers: list[nn.Module] = []

        def build_scorer(channels: int) -> nn.Module:
            width = settings.merge_width
            scorers.append(built(scorer, channels) if scorer else Scorer(channels, width))
            return scorers[-1]

        self.merge = merge(settings, probe, run, build_scorer)
        if scorer is not None and not scorers:
            raise ValueError("merge= was given, but this recipe's merge has no scoring network")

    @property
    def device(self) -> torch.device:
        return self.get_buffer("_anchor").device

    def begin(self, instances: Sequence[Elements], salt: Tensor, **options: Any) -> Run:
        """Return a run over non-empty `instances`; `options` are fields of `Run`."""
        if (dtype := self.get_buffer("_anchor").dtype) != torch.float32:
            raise TypeError(
                f"the networks run in float32, found {dtype}; call model.float(). Inputs keep "
                "their precision in any case"
            )
        batch = Packed(instances, salt, self.device)
        return Run(self.task, batch, self.split, collects=self._collects, **options)

    def forward(self, run: Run) -> tuple[Hierarchy, Answers]:
        # Scores must tell near-ties apart, which half precision cannot.
        with torch.autocast(self.device.type, enabled=False):
            hierarchy = self.rule.build_hierarchy(run, self.merge)
            return hierarchy, self.merge(hierarchy, run)

    @torch.no_grad()
    def embed(self, instances: Sequence[Elements]) -> Tensor:
        """Return `[N, H]`: the networks' view of each element within its whole instance."""
        run = self._plain_run(instances)
        with torch.autocast(self.device.type, enabled=False):
            return self.rule.embed_elements(Cells.roots(run.batch), run, self.merge)

    def check_weights(self) -> None:
        """Raise if a weight is not finite: such scores would still give well-formed answers."""
        weights = [parameter.detach().reshape(-1) for parameter in self.parameters()]
        if weights and not bool(torch.cat(weights).isfinite().all()):
            name = next(n for n, each in self.named_parameters() if not each.isfinite().all())
            raise ValueError(f"the model's weights must be finite, found NaN or infinity in {name}")

    def unpack(self, answers: Answers, instances: Sequence[Elements]) -> list[np.ndarray]:
        """Return each instance's answer in terms of its input's rows."""
        values, ptr = answers.values.cpu().numpy(), answers.segments.ptr.tolist()
        unpacked, first = [], 0
        for instance, start, end in zip(instances, ptr, ptr[1:]):
            answer = values[start:end]
            if self.merge.answer == "indices":
                answer = instance.rows_of(answer - first)
                answer = answer if self.merge.ordered else np.sort(answer)
            unpacked.append(answer.astype(np.int64, copy=False))
            first += len(instance)
        return unpacked

    def _plain_run(self, instances: Sequence[Elements]) -> Run:
        return self.begin(instances, torch.zeros(len(instances), dtype=torch.long, device="cpu"))
