"""Elements in parts, perhaps in order, under any cost of a part.

Within this room an answer gives each element its part plus `k` times its place there, or -1 if it
is left out. A task that asks for one order hands that over as a list of rows instead.

This module holds what such a task declares, and its recipe. `attributes` reads an instance, and
`search` steers the kernels. `pointer` defines the network, and `ranking_kernels` runs it.
`log_kernels`, `annealer` and `passes` are the search whatever the cost; `fleets` is built on them.
"""

import math
import warnings
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch
from torch import nn
from torch_geometric.data import Data

from ....core.networks import Builder
from ....core.parts import Answers, GrowingRule, Level, Merge, Option, hierarchy_of
from ....core.run import Run, share_of
from ....data.cells import Cells, Elements
from ....data.hierarchy import Hierarchy
from ....data.row_names import names_of
from ....limits import whole_number
from ....ops.dispatch import each_of
from ....ops.segments import Segments
from ....recipe import Recipe
from ....settings import Settings
from ....solver.resplit import Resplit, RoomPasses
from ....solver.solution import Solution, parts_in
from ....training.loop import fingerprint
from .attributes import Attributes, Layout, Survey, arrays_of
from .passes import Annealing, work_of
from .pointer import BestSlots, SlotPointer, recurring

if TYPE_CHECKING:
    from .cost_kernels import PartCost
    from .search import Search

#: The sizes of the samples that show which axes of an attribute run over the elements.
_LAYOUT_SIZES = (23, 37, 64)
#: Elements that a problem names, at most.
_NAMED = 12
#: Parts that a task may have, beyond one for each element.
_MOST_SPARE_PARTS = 2**16
#: With one of these hooks, a `part_cost` is a method of the task's own.
_OTHER_DEFINITIONS = ("cost", "batch_cost", "target", "edge_costs", "node_costs", "group_costs")
#: With one of these, a task that has a `cost` says itself how its order is found.
_OWN_METHOD = ("target", "recipes")


def declared_by(task: Any) -> "Declaration | None":
    """Return the declaration of a task that this room solves, and `None` for any other."""
    if task.has("part_cost") and not any(map(task.has, _OTHER_DEFINITIONS)):
        return Declaration(task, is_whole=False)
    if task.ordered is not True or not task.has("cost") or any(map(task.has, _OWN_METHOD)):
        return None
    if task.parts in (None, 1):
        return Declaration(task, is_whole=True)
    warnings.warn(
        f"{task.name} has parts and a cost of their labels, so ordered = True changes nothing; "
        "parts in order need part_cost(instance, rows, part) in place of cost",
        stacklevel=1,
    )
    return None


@dataclass(frozen=True)
class Arranged(Elements):
    """All rows of an `instance`, for `budget` parts. `arrays` are its checked attributes."""

    declaration: "Declaration" = field(kw_only=True)
    instance: Data = field(kw_only=True)
    arrays: dict[str, Any] = field(kw_only=True)

    @cached_property
    def views(self) -> list[Attributes]:
        layout = self.declaration.layout
        return [Attributes(layout, self.arrays, self.budget, each) for each in layout.offsets]

    @cached_property
    def survey(self) -> Survey:
        """It is made when a search first needs it, as it compiles and calls the cost."""
        own, instance = self.declaration, self.instance
        kind = own.is_ordered, own.is_whole, own.is_max
        return Survey(own.part_cost(instance), self.views, self.budget, *kind, own.skips(instance))


class Declaration:
    """A `task` of this room. It `is_whole` if its `cost` takes an order of all the elements.

    Attributes:
        lessons: those that training has made, by their instance's fingerprint.
    """

    def __init__(self, task: Any, is_whole: bool) -> None:
        self.task, self.is_whole, self.lessons = task, is_whole, OrderedDict[str, Any]()
        self.is_ordered, self.is_max = task.ordered is True, task.combine == "max"
        self.is_one_order = self.is_ordered and task.parts in (None, 1)
        if task.combine not in ("sum", "max"):
            raise TypeError(f"{task.name}.combine must be 'sum' or 'max', found {task.combine!r}")
        if not isinstance(task.ordered, bool):
            raise TypeError(f"{task.name}.ordered must be True or False, found {task.ordered!r}")
        if task.parts is None and not self.is_ordered:
            raise TypeError(f"{task.name} has a part_cost, so it must set parts, such as 'k'")
        if self.is_max and task.maximize:
            raise TypeError(f"{task.name} sets maximize and combine = 'max'; negate its part_cost")
        if is_whole and task.has("skip_costs"):
            raise TypeError(f"{task.name} has skip_costs, so it needs part_cost in place of cost")
        if task.balanced is True or task.conflicts is True or isinstance(task.imbalance, Real):
            raise TypeError(
                f"balanced, imbalance and conflicts do not apply to {task.name}; "
                "let its cost return inf for what is not allowed"
            )

    def part_count(self, instance: Data) -> int:
        return self.task.part_count(instance) or 1

    @cached_property
    def layout(self) -> Layout:
        samples = [self.task.example(size) for size in _LAYOUT_SIZES]
        return Layout([(arrays_of(e), self.part_count(e)) for e in samples], self.task.parts)

    def recipe(self) -> Recipe:
        settings = Settings(min_size=48, max_size=95, batch_size=2, steps=2000, lr=0.02)
        merge = PointIntoOrder if self.is_one_order else PointIntoSlots
        sample = partial(recurring, self.task.sample)
        parts = CutStrings, merge, settings, sample, BestSlots, RoomPasses
        return Recipe(*parts, passes=25, hand_set={"unranked": False})

    def arrays(self, instance: Data) -> dict[str, Any]:
        return self.layout.checked(arrays_of(instance), self.part_count(instance))

    def elements(self, instance: Data) -> Arranged:
        n, parts, arrays = instance.num_nodes, self.part_count(instance), self.arrays(instance)
        whole_number("the number of parts", parts, 1, n + _MOST_SPARE_PARTS)
        columns = [
            x for name, x in arrays.items() if name in self.layout.axes and np.shape(x) == (n,)
        ]
        values = np.nan_to_num(np.column_stack([np.zeros(n), *columns]).astype(np.float64))
        return Arranged(values, budget=parts, declaration=self, instance=instance, arrays=arrays)

    # Costs.

    def part_cost(self, instance: Data) -> "PartCost":
        from .cost_kernels import PartCost

        task, n, sense = self.task, instance.num_nodes, self.task.sense
        name = f"{task.name}.{'cost' if self.is_whole else 'part_cost'}"
        if not self.is_whole:
            return PartCost.of_hook(name, task.part_cost, self.arrays(instance), sense)
        cost = PartCost(name, lambda rows, _: task.checked_cost(instance, rows), n, sense)
        order, before = torch.arange(n - 1, -1, -1, device="cpu"), fingerprint([instance])
        task.cost(instance, given := order.clone())
        if not given.equal(order) or fingerprint([instance]) != before:
            raise cost.changed_arguments()
        return cost

    def skips(self, instance: Data) -> np.ndarray:
        """Return `[n]`: what leaving each element out costs."""
        n, name = instance.num_nodes, f"{self.task.name}.skip_costs"
        if not self.task.has("skip_costs"):
            return np.full(n, np.inf)
        from .cost_kernels import read_only

        found = np.array(self.task.skip_costs(read_only(self.arrays(instance))), np.float64)
        if found.shape != (n,):
            raise ValueError(f"{name} must give {n} numbers, found shape {list(found.shape)}")
        if not (found > -np.inf).all():
            raise ValueError(f"{name} must give numbers or inf, found {found.min()}")
        return found

    def cost(self, instance: Data, answer: np.ndarray) -> float:
        """Return the parts' costs, combined, and those of the elements that are left out."""
        lists, sense = self.parts_of(instance, answer), self.task.sense
        costs = self.part_cost(instance).of(lists, range(len(lists)))
        skipped = self.skips(instance)[self.encoded(answer, instance.num_nodes) < 0].sum()
        return sense * float((costs.max() if self.is_max else costs.sum()) + skipped)

    def check(self, instance: Data, answer: np.ndarray) -> str | None:
        """Return what is wrong with an answer: its form, elements left over, forbidden parts."""
        n, parts = instance.num_nodes, self.part_count(instance)
        if self.is_one_order:
            if len(np.unique(answer)) < len(answer) or ((answer < 0) | (answer >= n)).any():
                return f"the indices must be distinct rows from 0 to {n - 1}"
        elif len(answer) != n or (answer < -1).any():
            return f"there must be {n} labels from 0 to {parts - 1}, or -1 to leave a row out"
        left = np.flatnonzero((self.encoded(answer, n) < 0) & np.isinf(self.skips(instance)))
        if len(left):
            names = next(iter(names_of(instance)), np.arange(n))[left]
            return f"no place was found for {len(left)} of {n} elements: {_listed(names)}"
        if self.is_whole:
            is_forbidden = math.isinf(self.task.checked_cost(instance, answer))
            return "its cost is infinite" if is_forbidden else None
        costs = self.part_cost(instance).of(self.parts_of(instance, answer), range(parts))
        forbidden = np.flatnonzero(np.isinf(costs))
        return f"part_cost forbids these parts: {_listed(forbidden)}" if len(forbidden) else None

    # The forms of an answer.

    def parts_of(self, instance: Data, answer: np.ndarray) -> list[np.ndarray]:
        return [answer] if self.is_one_order else parts_in(answer, self.part_count(instance))

    def encoded(self, answer: np.ndarray, size: int) -> np.ndarray:
        """Return each element's part plus `k` times its place, or -1."""
        if not self.is_one_order:
            return answer
        places = np.full(size, -1)
        places[answer] = np.arange(len(answer))
        return places

    def handed_over(self, encoded: np.ndarray) -> np.ndarray:
        return parts_in(encoded, 1)[0] if self.is_one_order else encoded.copy()

    def start_from(self, instance: Data, start: Any) -> Any:
        """Return a solution, or a list of the parts' rows, as an answer; and all else as it is."""
        n, parts = instance.num_nodes, self.part_count(instance)
        if isinstance(start, Solution):
            names, theirs = (list(next(iter(names_of(e)), ())) for e in (instance, start.instance))
            if start.tree.size != n:
                raise ValueError(f"start is a solution for {start.tree.size} elements, not {n}")
            start = start.parts
            if len(set(names)) == n and set(names) == set(theirs):
                row_of = {name: row for row, name in enumerate(names)}
                start = [[row_of[theirs[row]] for row in rows] for rows in start]
        if not (isinstance(start, list | tuple) and start and all(map(np.ndim, start))):
            labels = np.array(list(start.values()) if isinstance(start, Mapping) else start)
            if not self.is_one_order and labels.dtype.kind in "iuf" and (labels >= parts).any():
                raise ValueError(f"start must hold labels below {parts}, found {labels.max()}")
            return start
        rows, sizes = np.concatenate([np.asarray(each) for each in start]), list(map(len, start))
        if len(start) > parts or len(set(rows.tolist()) & set(range(n))) < len(rows):
            raise ValueError(
                f"start must list at most {parts} parts, of distinct rows from 0 to {n - 1}"
            )
        encoded, places = np.full(n, -1), np.concatenate(list(map(np.arange, sizes)))
        labels = np.arange(len(sizes)).repeat(sizes)
        encoded[rows.astype(np.int64)] = labels + parts * places * self.is_ordered
        return self.handed_over(encoded)


def _listed(names: Any) -> str:
    return ", ".join(map(str, names[:_NAMED])) + ", ..." * (len(names) > _NAMED)


# The rule, the merge and the passes.


#: The share of the time for first answers.
_FIRST_SHARE = 0.2


class PointIntoSlots(Merge):
    """Holds the pointer, and hands over each element's part and place."""

    answer: Literal["indices", "labels"] = "labels"
    pooled = Option[bool]()
    #: Off for the controls: steps that take slots at random, and steps that rank them by hand.
    unranked, by_hand = Option(True), Option(True)

    def __init__(self, settings: Settings, probe: Cells, run: Run, scorer: Builder) -> None:
        super().__init__(settings, probe, run, scorer)
        seen: Any = run.batch.members[0]
        widths = SlotPointer.widths_of(seen.views[0], seen.declaration.is_ordered)
        self.pointer = SlotPointer(widths, self.pooled)
        if not seen.declaration.is_whole:
            with suppress(Exception):  # compile now, not within `seconds`; a solve reports faults
                seen.declaration.part_cost(seen.instance)

    def search(self, seen: Arranged, seed: int, by_pointer: bool = True) -> "Search":
        """Return a search on an instance, with the pointer if it is trained and fits."""
        from .ranking_kernels import HAND_SET, POINTER, UNRANKED
        from .search import Search

        survey, net = seen.survey, None
        rankings = [UNRANKED] * self.unranked + [HAND_SET] * self.by_hand
        if by_pointer and self.pointer.is_trained and self.fits(seen):
            net, rankings = self.pointer.on_host(survey), [*rankings, POINTER]
        return Search(survey, net, rankings, seed)

    def fits(self, seen: Arranged) -> bool:
        found = SlotPointer.widths_of(seen.survey.attributes, seen.declaration.is_ordered)
        if found != self.pointer.widths:
            warnings.warn(
                "this instance's attributes have other widths than those of the task's samples, "
                "so the pointer cannot read them, and its slots are ranked by hand",
                stacklevel=1,
            )
        return found == self.pointer.widths

    def forward(self, hierarchy: Hierarchy, run: Run) -> Answers:
        tags = torch.empty_like(hierarchy.tag).scatter_(0, hierarchy.order, hierarchy.tag)
        return Answers(tags, run.batch.instances)


class PointIntoOrder(PointIntoSlots):
    """`PointIntoSlots` for one order, which is handed over as a list of rows."""

    answer = "indices"

    def forward(self, hierarchy: Hierarchy, run: Run) -> Answers:
        places, instances = super().forward(hierarchy, run).values, run.batch.instances
        listed, placed = (
            Segments(instances.sum((places >= 0).long())),
            (places >= 0).nonzero()[:, 0],
        )
        at = (places + instances.spread(listed.ptr[:-1]))[placed]
        return Answers(torch.empty_like(placed).scatter_(0, at, placed), listed)


def _are_compiled(members: Sequence[Arranged]) -> bool:
    return all(each.survey.cost.is_compiled for each in members)


class CutStrings(GrowingRule):
    """Cuts strings out of the parts, for the merge to put back. The parts are the tree's cells."""

    def network(self) -> nn.Module:
        return nn.Identity()

    def improver(self, merge: PointIntoSlots) -> Callable[..., Resplit]:
        return partial(PartPasses, merge)

    def grow(self, run: Run, merge: PointIntoSlots) -> Hierarchy:
        batch, seeds = run.batch, run.batch.seed.tolist()
        members: Any = batch.members
        searches = [merge.search(seen, seed) for seen, seed in zip(members, seeds)]
        deadline = share_of(run.deadline, _FIRST_SHARE)
        work = work_of(len(members), _are_compiled(members))
        answers = each_of(lambda n: searches[n].first_answer(deadline), work)
        run.pointer_scores += batch.joined([np.array([each.state.scores for each in searches])])
        labels = (
            np.where(each < 0, -1, each % seen.budget) for each, seen in zip(answers, members)
        )
        cells = [np.unique(each, return_inverse=True)[1] for each in labels]
        parts = Segments(batch.joined([np.array([each.max() + 1 for each in cells])]))
        parent = batch.joined(cells) + batch.instances.spread(parts.ptr[:-1])
        levels = [
            Level(batch.instances, parent, batch.instances.sizes > parts.sizes),
            Level(parts, parts.index, parts.sizes > 1),
        ]
        return hierarchy_of(levels, batch.joined(answers))


class PartPasses(Annealing):
    """Anneals under the user's cost."""

    def __init__(self, merge: PointIntoSlots, *given: Any) -> None:
        super().__init__(*given)
        self._members: Any = [job.seen for job in self.jobs]
        self._made = [merge.search(seen, self.seed) for seen in self._members]
        self.is_compiled = _are_compiled(self._members)

    def begun(self, answers: Sequence[np.ndarray]) -> list[Any]:
        for search, seen, answer in zip(self._made, self._members, answers):
            search.place(seen.declaration.encoded(answer, len(seen)))
        return self._made

    def answer_of(self, owner: int, search: Any) -> np.ndarray:
        return self._members[owner].declaration.handed_over(search.plan.best)
