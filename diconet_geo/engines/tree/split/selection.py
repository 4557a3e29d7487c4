"""The split rules that select elements, for a cost that says nothing of its form."""

import torch
from torch import Tensor

from ....core.features import squash
from ....core.run import Run
from ....data.cells import Cells
from ....data.scaling import mean_scaled
from ....ops.segments import positions_of
from .cut import LEAF, Cut
from .independent import Growing, MaximalSet
from .parts import Parts


class Selection(Parts):
    """One cut, after `rounds` scorings: the selected elements (tag 1), and the others."""

    def divides(self, sizes: Tensor, budget: Tensor, run: Run) -> Tensor:
        return sizes > 0

    def cut(self, cells: Cells, run: Run) -> Cut:
        scores = self._final_scores(cells, run)
        return _selected(run.split_chooser.sides(scores, cells.segments, cells.instance), cells)

    def _features(self, cells: Cells, run: Run) -> Tensor:
        return _features(cells, run)


class IndependentSelection(MaximalSet):
    """Grows an independent set among the vertices that the network's second score admits.

    So the set need not be maximal, and the cost may count a vertex against it.
    """

    outputs = 2

    def cut(self, cells: Cells, run: Run) -> Cut:
        everyone = Growing.of(cells, self.fixed_features(cells, run))
        welcome = run.score(self.step_features(everyone), cells, self.outputs)[:, 1]
        taken = run.split_chooser.sides(welcome, cells.segments, cells.instance)
        admitted = positions_of(taken)
        return _selected(
            taken.index_put((admitted,), self.grown(everyone.among(admitted, 1), run)), cells
        )

    def fixed_features(self, cells: Cells, run: Run) -> Tensor:
        return _features(cells, run)

    def scores(self, growing: Growing, run: Run) -> Tensor:
        return run.score(self.step_features(growing), growing.candidates, self.outputs)[:, 0]


def _features(cells: Cells, run: Run) -> Tensor:
    """The task's features, and the values and weights uncentred, since their signs may matter."""
    mass = cells.batch.mass
    weight = torch.ones_like(cells.elements) if mass is None else mass[cells.elements]
    values = torch.cat([cells.values, weight.unsqueeze(1)], 1)
    sizes = torch.cat([mean_scaled(values, cells.segments), values.asinh()], 1)
    return torch.cat([run.task.features(cells), squash(sizes)], 1)


def _selected(taken: Tensor, cells: Cells) -> Cut:
    leaf = torch.full_like(cells.budget, LEAF)
    return Cut(~taken, [leaf, leaf], [1, 0])
