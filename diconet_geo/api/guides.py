"""Deciding whether a model has a guide, and of what shape, from its samples or a user's data."""

import copy
import warnings
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data

from ..base.seeding import Seeded, Stream
from ..core.networks import Builder
from ..data.instances import as_instance, as_sequence, per_instance
from ..engines.guide.features import given_widths, labels_of
from ..engines.guide.network import MOST_LABELS, Guide, GuideSettings
from ..engines.guide.terms import Terms
from ..engines.guide.training import TRAINING
from ..limits import Infeasible, Limits
from ..solver.engine import Engine, Job
from ..solver.solving import solve_all
from ..task import PROBE_SIZE, Task

#: A guide takes its shape and the scale of its columns from so many instances of the data, or
#: else from so many of the task's samples.
_SURVEYED, _SAMPLED = 64, 8
#: Without examples, the number of colours or communities is taken from so many blind answers.
_SOLVED = 4


@dataclass(frozen=True)
class Guides:
    """Gives an engine of `task` the guide that a user's arguments and data call for.

    Attributes:
        request: the argument `guide=`: `None` to follow the data, `False`, or settings by name.
        builder: the argument `split=`.
        asked: the names of the settings that the user gave. They hold against a guide's own.
    """

    task: Task
    request: Mapping[str, Any] | bool | None
    builder: Builder | None
    seed: int
    asked: Set[str]

    def __post_init__(self) -> None:
        if not (self.request is None or isinstance(self.request, bool | Mapping)):
            found = repr(self.request)
            raise TypeError(
                f'guide must be False or a dict such as {{"features": 8}}, found {found}'
            )

    def restore(self, engine: Engine, saved: Mapping[str, Any]) -> None:
        """Add a guide of the `saved` shape, to be given its weights."""
        self._add(engine, GuideSettings().updated(saved))

    def by_samples(self, engine: Engine) -> None:
        """Add a guide if the user asked for one, or if the task's samples have features."""
        is_asked_for = self.request not in (None, False)
        if not engine.rule.takes_guide:
            if is_asked_for:
                raise ValueError(f"this recipe of {self.task.name} takes no guide")
            return
        if self.request is False:
            if self.builder is not None:
                raise ValueError("split= is this recipe's guide, so guide=False leaves it no place")
            return
        widths = self._widths([self.task.sample(PROBE_SIZE, np.random.default_rng(0))])
        if any(widths.values()) or is_asked_for or self.builder is not None:
            probe = _reading_features(self.task).probe
            wanted = self._wanted(widths, _fixed_count(engine, self.task.part_count(probe)))
            self._add_fresh(engine, wanted)
            if (wanted.features, wanted.edge_features) == tuple(widths.values()):
                _adapt_scales(engine, [probe])

    def by_data(self, engine: Engine, data: Any, arguments: Mapping[str, Any]) -> None:
        """Before `fit`, add a guide for the data's features, or shape one that is still fresh."""
        guide = engine.guide
        if not self._may_add(engine) or (guide is None and data is None):
            return
        if data is None:
            rng, size = Stream.VALIDATION.rng(1), engine.settings.max_size
            inputs = [self.task.sample(size, rng) for _ in range(_SAMPLED)]
            given = per_instance(self.task, arguments, 1) * _SAMPLED
        else:
            data = as_sequence(data, "the training data")
            inputs, given = (
                _surveyed(data),
                _surveyed(per_instance(self.task, arguments, len(data))),
            )
        widths = self._widths(inputs)
        is_wanted = (
            any(widths.values()) if guide is None else guide.is_fresh or _misses(guide, widths)
        )
        if not is_wanted:
            return
        task, instances = _reading_features(self.task), []
        for value, own in zip(inputs, given):
            with suppress(Infeasible):
                instances.append(as_instance(task, value, own, Limits()))
        engine.guide = None  # the count of labels may need blind answers
        wanted = self._wanted(widths, _label_count(engine, instances))
        if guide is None or guide.settings != wanted:
            self._add_fresh(engine, wanted)
        else:
            engine.guide, guide.is_tentative = guide, False
        _adapt_scales(engine, instances)

    def by_batch(self, engine: Engine, batch: Any, arguments: Mapping[str, Any]) -> None:
        """Add a guide for a batch's features, as a lazy module would, unless one reads them."""
        guide = engine.guide
        if not self._may_add(engine) or (guide is not None and not guide.is_fresh):
            return
        widths = self._widths([batch] if isinstance(batch, Data) else _surveyed(batch))
        if guide is not None and not _misses(guide, widths):
            return
        parts = self.task.parts
        count = arguments.get(parts) if isinstance(parts, str) else parts
        wanted = self._wanted(widths, _fixed_count(engine, count if isinstance(count, int) else 0))
        if guide is None or guide.settings != wanted:
            self._add_fresh(engine, wanted)
            engine.guide.is_tentative = True
            if torch.is_grad_enabled():
                asked = {name: width for name, width in widths.items() if width}
                warnings.warn(
                    "this call added a guide, whose weights no earlier optimiser holds; "
                    f"build the model with guide={asked} to have them from the start",
                    stacklevel=3,
                )

    @contextmanager
    def undone_on_bad_input(self, engine: Engine) -> Iterator[None]:
        """Take back a guide that was added for data which then turns out to be bad."""
        before = engine.guide, engine.task, engine.settings
        try:
            yield
        except (ValueError, TypeError):
            if engine.guide is None or engine.guide.is_fresh:
                engine.guide, engine.task, engine.settings = before
            raise

    def _may_add(self, engine: Engine) -> bool:
        return engine.rule.takes_guide and self.request is not False

    def _widths(self, inputs: Sequence[Any]) -> dict[str, int]:
        """Return the columns of the first of the `inputs` to have any, as settings of a guide."""
        found = [given_widths(self.task, each) for each in inputs]
        widths = (next(filter(None, column), 0) for column in zip((0, 0), *found))
        return dict(zip(("features", "edge_features"), widths))

    def _wanted(self, widths: Mapping[str, int], labels: int) -> GuideSettings:
        """What the user asked for by name holds. With 0 `labels`, their number is not known."""
        found = {**widths, "labels": min(max(labels, 2), MOST_LABELS)} if labels else widths
        asked = self.request if isinstance(self.request, Mapping) else {}
        return GuideSettings().updated({**found, **asked})

    def _add(self, engine: Engine, settings: GuideSettings) -> None:
        task = engine.task = _reading_features(self.task)
        host = engine.on_host()
        with Seeded(self.seed), torch.device("cpu"), torch.inference_mode(False):
            run = host.begin([task.elements(task.probe)], torch.zeros(1, dtype=torch.long))
            guide = Guide(settings, self.builder, Terms(host.rule.labelling(run, settings.labels)))
            engine.guide = guide.float().to(engine.device).train(engine.training)

    def _add_fresh(self, engine: Engine, settings: GuideSettings) -> None:
        """Add a guide, and the settings under which one trains."""
        self._add(engine, settings)
        usual = {name: value for name, value in TRAINING.items() if name not in self.asked}
        if "min_size" in usual and "max_size" not in usual:
            usual["min_size"] = min(usual["min_size"], engine.settings.max_size)
        elif "max_size" in usual and "min_size" not in usual:
            usual["max_size"] = max(usual["max_size"], engine.settings.min_size)
        engine.settings = engine.settings.updated(**usual)


def _surveyed(inputs: Any) -> list[Any]:
    """Return some of the `inputs`, evenly spread."""
    return [inputs[row] for row in range(0, len(inputs), len(inputs) // _SURVEYED + 1)]


def _misses(guide: Guide, widths: Mapping[str, int]) -> bool:
    """Return whether the inputs have an `x` or an `edge_attr` that the guide does not read."""
    return any(width and not getattr(guide.settings, name) for name, width in widths.items())


def _reading_features(task: Task) -> Task:
    """Return the task, or a copy that keeps a graph's `x` and `edge_attr` where it drops them."""
    if task.attributes:
        return task
    task = copy.copy(task)
    task.attributes = True
    vars(task).pop("probe", None)
    return task


def _fixed_count(engine: Engine, parts: int) -> int:
    """Return the number of labels: `parts`, or two for a set."""
    return parts if engine.merge.answer == "labels" else 2


def _label_count(engine: Engine, instances: Sequence[Data]) -> int:
    """Return the most labels that the `instances` ask for, show in `y`, or need when blind."""
    counts = [_fixed_count(engine, engine.task.part_count(each)) for each in instances]
    if not any(counts):
        examples = [labels_of(each, None, False) for each in instances if each.y is not None]
        examples = examples or [each.answer for each in solve_all(engine, instances[:_SOLVED])]
        counts = [len(np.unique(each)) for each in examples]
    return max(counts, default=0)


def _adapt_scales(engine: Engine, instances: Sequence[Data]) -> None:
    """Have the engine's guide take the scale and the offset of each column from `instances`."""
    guide: Guide = engine.guide
    if jobs := [Job(each, seen) for each in instances if len(seen := engine.task.elements(each))]:
        _, features = guide.seen(engine, jobs)
        guide.columns.adapt(features.x)
        guide.edge_columns.adapt(features.edge_attr)
