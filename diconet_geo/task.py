"""`Task`: the one class a user extends."""

import inspect
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

from .arrays import as_matrix
from .core.networks import Step, generic_pair_features
from .data.cells import Cells, Elements
from .data.constraints import PART_OPTIONS, Constraints, moves_of
from .data.graphs import is_graph
from .data.groups import Groups
from .data.instances import as_graph_instance, as_instance, collated
from .engines import defaults
from .engines.multilevel.sums import (
    CostSum,
    declared_costs,
    declared_groups,
    declares,
    total,
    with_broken_groups,
)
from .engines.orders.parts import Declaration, declared_by
from .engines.orders.parts.attributes import as_attributes, from_columns, table_columns
from .io import ReadOptions, Record, read_graph, read_rows
from .limits import Limits, whole_number
from .recipe import Recipe
from .solver.engine import Baseline, as_answer
from .solver.solution import Solution, parts_in

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

#: The size of the sample from which a task's form is read.
PROBE_SIZE = 20
_BATCH_COST_HOOKS = {"batch_cost", "batch_training_costs"}
_OTHER_DEFINITIONS = ("cost", "batch_cost", "target", "edge_costs", "node_costs")
_SINGLE_COST_HOOKS = {"cost", "training_costs", "edge_costs", "node_costs"}


class Task:
    """A problem, declared by `sample` and either `target` or `cost`, and for a partition `parts`.

    Hooks get an instance as a CPU `Data` in the user's units: `x` `[n, d]` for a set, and
    `edge_index` (both directions), `edge_weight` and `edge_attr` for a graph. They get an answer as
    an int64 CPU tensor of labels or indices. docs/adding-a-task.md is the guide.

    A set's `x` is also its `pos`. If a `Data` has both, `x` stays itself where the samples have
    both too, and is otherwise kept as `features`.

    A graph's `cost` is probed for a sum over edges and vertices, unless the task has its own
    `features`, `feedback`, `elements`, `training_costs` or `recipes`. The inferred terms are
    checked on every instance. If they fail, a warning says so, and they are measured again where
    that takes at most 30,000 calls.
    """

    #: The number of parts of a partition, or the name of the per-instance argument that gives it.
    parts: int | str | None = None
    #: Whether the order within a part matters to `part_cost`; with `cost`, the answer is an order.
    ordered = False
    #: How the values of `part_cost` make the cost: "sum", or "max" for the greatest.
    combine = "sum"
    #: Whether the parts' sizes must be within one of each other.
    balanced = False
    #: The default of `imbalance=`: no part may weigh more than 1 + this times an even share.
    imbalance: float | None = None
    #: Whether a selection from a graph, learnt from its `cost`, may not hold two neighbours.
    conflicts = False
    #: Whether a larger `cost` is better.
    maximize = False
    #: What error messages call the input.
    noun = "input"
    #: Whether a graph's `x`, `edge_attr` and weights matter.
    attributes = True
    #: The leading columns of `x` that state the problem, and are no features for a guide.
    own_columns = 0
    #: Whether the cost is just the weight of the cut edges, under a partition's usual bounds.
    is_plain_cut = False
    #: Whether a graph's self-loops count. Their weights are then in `loop_weight`.
    loops = False
    #: Names by which to find the columns of a table: the spellings of each column, in order.
    column_names: ClassVar[Sequence[Sequence[str]]] = ()
    #: The arguments of which one value is itself a sequence or a mapping.
    compound_arguments: ClassVar[Sequence[str]] = ("pinned",)
    #: Whether `sizes` and the other `part_options` are also read from attributes of a `Data`.
    reads_part_options = False
    #: The folder of shipped weights, with one subfolder per recipe.
    weights: ClassVar[Path | None] = None

    def sample(self, size: int, rng: np.random.Generator) -> Any:
        """Return a random training instance of about `size` elements: anything `solve` takes."""
        raise TypeError(f"{self.name} must define sample(size, rng), to return a random instance")

    def sample_test(self, size: int, rng: np.random.Generator) -> Any:
        """Return a random instance for `evaluate`."""
        return self.sample(size, rng)

    def target(self, instance: Data) -> Any:
        """Return the right answer as rows of the input; ascending if their order is free.

        It is taken as an ordering if it lists every row, as a selection if the rows ascend, and
        otherwise as a sequence.
        """
        raise TypeError(f"{self.name} has no target(instance), so every Data needs y")

    def cost(self, instance: Data, answer: Tensor) -> Any:
        """Return one number for an answer. By default from the other hooks, or its length."""
        if self.arrangement:
            return self.arrangement.cost(instance, np.asarray(answer))
        if declares(self):
            labels = np.asarray(answer)
            paid = declared_groups(self, instance).paid(labels) if self.has_groups else 0
            return total(instance, declared_costs(self, instance), labels) + self.sense * paid
        if self.has("batch_cost"):
            return self.batch_cost(collated([instance], torch.device("cpu")), answer)[0]
        return len(answer)

    @staticmethod
    def part_cost(instance: Any, rows: np.ndarray, part: int) -> float:
        """Return the cost of the part that holds `rows`, perhaps none; `inf` forbids it.

        `instance` has the attributes as NumPy arrays and numbers. Numba compiles the function,
        unless it uses `self` or Python objects. It may call your own `numba.njit` functions, whose
        indices are not checked. It may not return NaN or change its arguments. An exception in
        it, or an index out of range, reaches the caller of `solve`.
        """
        raise TypeError("the task defines no part_cost(instance, rows, part)")

    def skip_costs(self, instance: Any) -> Any:
        """Return `[n]`: the cost of leaving each element out of every part; `inf` requires it."""
        raise TypeError(f"{self.name} defines no skip_costs(instance)")

    def edge_costs(self, instance: Data) -> Any:
        """Return `[E]`: what `cost` gains, once, when the ends of an edge get different labels."""
        raise TypeError(f"{self.name} defines no edge_costs(instance)")

    def node_costs(self, instance: Data) -> Any:
        """Return `[n, parts]`: what `cost` gains when a vertex gets a label."""
        raise TypeError(f"{self.name} defines no node_costs(instance)")

    def group_costs(self, instance: Data) -> Any:
        """Return `Groups`, or a list of them: bounds on how many members may have a label."""
        raise TypeError(f"{self.name} defines no group_costs(instance)")

    def batch_cost(self, batch: Batch, answers: Tensor) -> Tensor:
        """Return the costs `[B]` of a whole batch, on its device. Training then uses this.

        It does not in a subclass that changes only `cost` or `training_costs`.
        `answers` holds a label for each node of `batch`, or the numbers of the selected nodes.
        """
        raise TypeError(f"{self.name} defines no batch_cost(batch, answers)")

    def batch_training_costs(self, batch: Batch, answers: Tensor) -> Tensor:
        """Return what training takes for `batch_cost`: that, or something smoother."""
        return self.batch_cost(batch, answers)

    def training_costs(self, instances: Sequence[Data], answers: Sequence[Tensor]) -> Any:
        """Return the cost of each answer of a training batch: a faster or a smoother `cost`."""
        costs = [self.checked_cost(*pair) for pair in zip(instances, answers)]
        if self.has_groups:
            return [with_broken_groups(self, *each) for each in zip(instances, answers, costs)]
        return costs

    def check(self, instance: Data, answer: Tensor) -> str | None:
        """Return what is wrong with an answer, or `None`. By default only its form is checked."""
        return self.check_form(instance, np.asarray(answer), self._answer_kind)

    def refine(self, instance: Data, answer: Tensor) -> Any:
        """Return an answer finished by a classical method. By default the target, if any."""
        return self.target(instance) if self.has("target") else answer

    def baselines(self, tries: int) -> dict[str, Baseline]:
        """Return classical methods by name; a randomised one keeps its best of `tries`."""
        if self.parts is None or self.arrangement:
            return {"target": self.target} if self.has("target") else {}

        def random_parts(instance: Data) -> np.ndarray:
            rng, parts = np.random.default_rng(0), self.part_count(instance)
            drawn = [rng.permutation(instance.num_nodes) % parts for _ in range(tries)]
            return min(drawn, key=lambda labels: self.sense * self.checked_cost(instance, labels))

        return {"random": random_parts}

    def recipes(self) -> dict[str, Recipe]:
        """Return the ways to solve this task by name, the default first."""
        if self.arrangement:
            return {"default": self.arrangement.recipe()}
        return defaults.recipes(self)

    def instance_from(self, value: Any, limits: Limits) -> Any:
        """Return what a user passed in a form that `solve` knows: an array, or a graph."""
        return value

    def validate(self, instance: Data) -> None:
        """Raise `ValueError` or `TypeError` if the instance makes no sense for this task."""
        if self.parts is not None:
            name = self.parts if isinstance(self.parts, str) else "parts"
            whole_number(name, instance[name] if isinstance(self.parts, str) else self.parts, 1)
            if "imbalance" in self.optional_arguments:
                constraints = self.constraints(instance)
                constraints.require_possible()
                if not instance.get("part_options", {}).keys() & {"min_weight", "max_weight"}:
                    constraints.warn_if_loose(instance.get("imbalance"))
            if moves_of(instance) and not declares(self):
                raise TypeError(f"previous needs {self.name} to declare edge_costs or node_costs")
            if self.has_groups:
                declared_groups(self, instance).require_possible()

    def elements(self, instance: Data) -> Elements:
        """Return what the networks see of an instance."""
        if self.arrangement:
            return self.arrangement.elements(instance)
        return defaults.elements(self, instance)

    def features(self, cells: Cells) -> Tensor:
        """Return the split network's input, float32 `[M, F]`."""
        return defaults.features(cells, sizes_matter=self.parts is not None)

    def feedback(self, cells: Cells, side: Tensor | None) -> Tensor:
        """Return more input `[M, F]` from the last round's sides `[M]`, which lie in (-1, 1)."""
        return defaults.feedback(cells, side)

    def pair_features(self, step: Step) -> Tensor:
        """Return the pointer's view of each candidate from its last pick, float32 `[M, F]`."""
        return generic_pair_features(step)

    def read(self, path: Path, options: ReadOptions) -> list[Record]:
        """Return the instances in a file."""
        if self.graph:
            return [read_graph(path, options, self.attributes)]
        if not self._columns:
            return [read_rows(self, path, options)]
        record = read_rows(self, path, replace(options, columns=options.columns or self._columns))
        return [
            replace(record, instance=from_columns(record.instance.x.numpy(), self._first_sample))
        ]

    def plot(self, solution: Solution, ax: "Axes") -> None:
        """Draw a solution."""
        from .plots import draw  # matplotlib is slow to load

        draw(solution, ax)

    def plot_levels(self, solution: Solution, figure: "Figure", levels: list[int] | None) -> None:
        """Draw the recursion behind a solution."""
        from .plots import draw_levels

        draw_levels(solution, figure, levels)

    def plot_history(self, solution: Solution, ax: "Axes") -> None:
        """Draw a solution's cost by pass."""
        from .plots import draw_history

        draw_history(solution, ax)

    @cached_property
    def name(self) -> str:
        return type(self).__name__

    @cached_property
    def arguments(self) -> tuple[str, ...]:
        """The names of the per-instance arguments."""
        return (self.parts,) if isinstance(self.parts, str) else ()

    @property
    def optional_arguments(self) -> Mapping[str, Any]:
        """The per-instance arguments that may be left out, with their defaults.

        One that is `None` is absent from the instance.
        """
        if self.parts is None or self.has("elements") or self.arrangement:
            return {}
        return {
            "imbalance": self.imbalance if isinstance(self.imbalance, Real) else None,
            "pinned": None,
        }

    @cached_property
    def part_options(self) -> tuple[str, ...]:
        """What a caller may ask of the parts. A name that the task uses itself stays its own."""
        if self.parts is None or "imbalance" not in self.optional_arguments:
            return ()
        taken = {*self.arguments, *self.optional_arguments}
        return tuple(name for name in PART_OPTIONS if name not in taken)

    @cached_property
    def cost_sum(self) -> CostSum:
        """A partition's cost as terms for edges and vertices, or why it has none."""
        return CostSum(self, self.parts if isinstance(self.parts, str) else None)

    @cached_property
    def arrangement(self) -> Declaration | None:
        """What a task with a `part_cost`, or with the cost of an order, is solved by."""
        return declared_by(self)

    def own_instance(self, value: Any, limits: Limits) -> Data | None:
        """Return an input that is known by its attributes alone, and `None` for any other."""
        sample = self._first_sample
        if self.graph or not self.arrangement:
            return None
        is_named = isinstance(sample, Data) and (
            isinstance(value, Data) or not {"x", "pos"} & set(sample.keys())
        )
        if not (is_named or self._columns):
            return None
        instance = as_attributes(value, sample)
        limits.enforce("elements", instance.num_nodes)
        return instance

    @cached_property
    def _columns(self) -> list[str]:
        """The columns of a table that give the attributes which `part_cost` reads."""
        found = table_columns(self._first_sample) if self.arrangement else {}
        return [name for each in found.values() for name in each]

    def parts_of(self, instance: Data, answer: Tensor) -> list[np.ndarray]:
        """Return the rows of each part, in order, from the `answer` that a hook gets."""
        if self.arrangement:
            return self.arrangement.parts_of(instance, np.asarray(answer))
        return parts_in(np.asarray(answer), self.part_count(instance))

    def __getstate__(self) -> dict[str, Any]:
        """Fitted terms cannot be pickled, and fitting them again repeats exactly."""
        return {
            name: value
            for name, value in vars(self).items()
            if name not in ("cost_sum", "arrangement")
        }

    def part_count(self, instance: Data) -> int:
        """Return the number of parts that an instance is to have; 0 unless this is a partition."""
        return instance[self.parts] if isinstance(self.parts, str) else self.parts or 0

    def constraints(self, instance: Data) -> Constraints:
        """Return the bounds and pins of a partition."""
        return Constraints.of(instance, self.part_count(instance), self.balanced)

    @cached_property
    def graph(self) -> bool:
        """Whether instances are graphs."""
        return is_graph(self._first_sample) or self.has_groups

    @cached_property
    def has_groups(self) -> bool:
        """Whether `group_costs` is the hook, and not a method of the task's own with that name."""
        if not self.has("group_costs") or not any(map(self.has, _OTHER_DEFINITIONS)):
            return self.has("group_costs")
        hook = self.group_costs
        if not callable(hook) or len(inspect.signature(hook).parameters) != 1:
            return False
        try:
            given = hook(as_graph_instance(self._first_sample, self.attributes, Limits(), False))
        except (AttributeError, KeyError, TypeError, ValueError):  # it may need its arguments
            return not self.has("cost") and not self.has("target")
        listed = given if isinstance(given, list | tuple) else [given]
        return all(isinstance(each, Groups) for each in listed)

    @cached_property
    def width(self) -> int | None:
        """The number of columns of a set instance; `None` for any."""
        if self._columns:
            return len(self._columns)
        sample = self._first_sample
        if isinstance(sample, Data):
            sample = sample.x if sample.pos is None else sample.pos
        return int(as_matrix(sample, f"what {self.name}.sample returns").shape[1])

    @cached_property
    def has_features(self) -> bool:
        """Whether a set's samples hold features in `x`, beside the points in `pos`."""
        sample = self._first_sample
        return isinstance(sample, Data) and "x" in sample and "pos" in sample

    @cached_property
    def _first_sample(self) -> Any:
        return self.sample(PROBE_SIZE, np.random.default_rng(0))

    @cached_property
    def _answer_kind(self) -> str:
        return next(iter(self.recipes().values())).merge.answer

    @cached_property
    def probe(self) -> Data:
        """A fixed sample, from which the networks' input sizes are read."""
        return self.example(PROBE_SIZE)

    def example(self, size: int, **arguments: Any) -> Data:
        """Return a fixed sample of `size` elements, as hooks get it."""
        sample = self.sample(size, np.random.default_rng(size))
        given = sample.to_dict() if isinstance(sample, Data) else getattr(sample, "graph", {})
        required = set(self.arguments) - self.optional_arguments.keys()
        missing = {name: 2 for name in required if name not in given}
        return as_instance(self, sample, missing | arguments, Limits())

    @property
    def sense(self) -> int:
        """The factor that turns `cost` into something to minimise; 0 if the task defines none."""
        if not (self.has("cost") or self.has("batch_cost") or declares(self) or self.arrangement):
            return 0
        return -1 if self.maximize else 1

    @property
    def costs_batches(self) -> bool:
        """Whether training uses `batch_cost`: not if a subclass has since changed the cost."""
        for kind in type(self).__mro__:
            if kind is not Task and vars(kind).keys() & _BATCH_COST_HOOKS:
                return True
            if vars(kind).keys() & _SINGLE_COST_HOOKS:
                break
        return False

    @property
    def refines(self) -> bool:
        """Whether the task has a classical finish."""
        return self.has("refine") or self.has("target")

    def check_form(self, instance: Data, answer: np.ndarray, kind: str) -> str | None:
        """Return what is wrong with the form of an answer of `kind` labels or indices."""
        if self.arrangement:
            return self.arrangement.check(instance, answer)
        return defaults.check(self, instance, answer, kind)

    def has(self, hook: str) -> bool:
        """Return whether this task defines `hook` itself."""
        return getattr(type(self), hook) is not getattr(Task, hook)

    def checked_cost(self, instance: Data, answer: Any) -> float:
        """Return `cost` as a Python number, or say what to change."""
        cost = self.cost(instance, as_answer(answer))
        try:
            number = cost.item() if hasattr(cost, "item") else cost
            number = int(number) if isinstance(number, int) else float(number)
        except (TypeError, ValueError, RuntimeError):
            found = f"shape {list(cost.shape)}" if hasattr(cost, "shape") else repr(cost)
            raise TypeError(f"{self.name}.cost must return one number, found {found}") from None
        if math.isnan(number):
            raise ValueError(
                f"{self.name}.cost returned NaN; return a finite number for every answer, "
                "also for one with an empty part"
            )
        if (moves := moves_of(instance)) is not None:
            previous, move_cost = moves
            number += self.sense * float(move_cost @ (np.asarray(answer) != previous))
        return number

    def checked_target(self, instance: Data) -> np.ndarray:
        """Return the instance's `y`, or else `target`, as distinct rows; or say what to change."""
        given = instance.y is not None
        source = "Data.y" if given else f"{self.name}.target"
        target = instance.y if given else self.target(instance)
        rows = target.numpy() if isinstance(target, Tensor) else np.asarray(target)
        if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iu"):
            hint = "; np.flatnonzero turns a mask into indices" if rows.dtype == bool else ""
            raise ValueError(
                f"{source} must give a 1-D array of integer indices, "
                f"found {rows.dtype} of shape {list(rows.shape)}{hint}"
            )
        n = instance.num_nodes
        if rows.size and (rows.min() < 0 or rows.max() >= n or len(set(rows.tolist())) < len(rows)):
            raise ValueError(f"{source} must give distinct indices from 0 to {n - 1}, found {rows}")
        return rows.astype(np.int64)
