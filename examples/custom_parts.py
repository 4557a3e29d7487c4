"""A model from new parts: a three-way split, and a merge that keeps one element of each cell.

A rule's `cut` divides every cell of a level at once. `walk_up` hands a merge each level's
`Candidates`, the survivors of every cell's children. An `Option` is a setting of the part.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from diconet_geo import DiCoNet, Recipe, Settings, Task, nn


class Thirds(nn.SplitRule):
    smallest = nn.Option(9, low=3)

    def divides(self, sizes: Tensor, budget: Tensor, run: nn.Run) -> Tensor:
        return sizes >= self.smallest

    def cut(self, cells: nn.Cells, run: nn.Run) -> nn.Cut:
        segments, scores = cells.segments, run.score(self.inputs(cells, run), cells)
        place = segments.descending(scores).argsort() - segments.spread(segments.ptr[:-1])
        return nn.Cut(3 * place // segments.spread(segments.sizes), [cells.budget] * 3)


class Tournament(nn.Merge):
    def __init__(self, settings: Settings, probe: nn.Cells, run: nn.Run, scorer: Any) -> None:
        super().__init__(settings, probe, run, scorer)
        self.judge = scorer(1)

    def forward(self, hierarchy: Any, run: nn.Run) -> nn.Answers:
        def keep(candidates: nn.Candidates) -> tuple[Tensor, nn.Segments]:
            x, cells = run.batch.values[candidates.elements].float(), candidates.segments
            picks = run.merge_chooser.pick(self.judge(x, cells.index), cells, candidates.instance)
            return candidates.elements[picks], nn.Segments(torch.ones_like(picks))

        return nn.walk_up(hierarchy, keep)


class Least(Task):
    def sample(self, size: int, rng: np.random.Generator) -> np.ndarray:
        return rng.random(size)

    def cost(self, instance: Data, rows: Tensor) -> Tensor:
        return instance.x[rows].sum()

    def recipes(self) -> dict[str, Recipe]:
        return {"default": Recipe(Thirds, Tournament)}


model = DiCoNet(Least(), smallest=27)
model.fit(steps=40)
print(model.evaluate(sizes=[1000]))
