"""From the arguments of `DiCoNet.fit` to a finished run, and what it gained."""

import math
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock, Timeout
from torch import Tensor
from torch.utils.data import DataLoader
from torch_geometric.data import Data

from ..base.seeding import Stream
from ..base.storage import CONFIG, WEIGHTS
from ..data.instances import as_instances, as_sequence, per_instance
from ..limits import MAX_SEED, Limits, whole_number
from ..solver.engine import Engine
from ..solver.solving import solve_all
from . import loop as ranks
from .checkpoint import CHECKPOINT, METRICS, Checkpoint, Plan
from .loop import Sampler, Source, Trainer, fingerprint, from_dataset
from .objectives import Objective

# What a finished run gained, in the task's own units.


class Figures(NamedTuple):
    """The share of valid answers, and their mean cost."""

    valid: float
    cost: float

    @classmethod
    def of(cls, engine: Engine, instances: Sequence[Data]) -> "Figures":
        found = solve_all(engine, instances)
        valid, cost = zip(*((each.valid, float(each.cost)) for each in found))
        return cls(float(np.mean(valid)), float(np.mean(cost)))

    def __str__(self) -> str:
        return f"{self.cost:.6g}" + f" ({self.valid:.0%} valid)" * (self.valid < 1)


@dataclass(frozen=True)
class Outcome:
    """The figures of the first weights, if they are known, and of the last, on `where`."""

    where: str
    before: Figures | None
    after: Figures
    sense: int

    @classmethod
    def of(
        cls, engine: Engine, first: dict[str, Tensor], instances: Sequence[Data], where: str
    ) -> "Outcome":
        after, before = Figures.of(engine, instances), None
        if first:
            last = {name: x.clone() for name, x in engine.state_dict().items()}
            try:
                engine.load_state_dict(first)
                before = Figures.of(engine, instances)
            finally:
                engine.load_state_dict(last)
        return cls(where, before, after, engine.task.sense)

    @property
    def is_worse(self) -> bool:
        if self.before is None:
            return False
        before, after = (
            (-each.valid, self.sense * each.cost) for each in (self.before, self.after)
        )
        return after > before

    def __str__(self) -> str:
        change = (
            f"{self.after}" if self.before is None else f"{self.before} before, {self.after} after"
        )
        return f"mean cost on {self.where}: {change}"


# From the arguments of `DiCoNet.fit` to a finished run.


#: Trained weights are fine-tuned at this share of the recipe's learning rate.
FINE_TUNING = 0.3
#: Samples behind the validation figure of a run that was given no validation set.
MONITORED = 32
_LOCK = ".lock"


@dataclass(frozen=True)
class Learner:
    """What is trained: the engine, how it learns, from which sampler, and its saved config.

    It `is_trained` if it has weights worth going back to: its own, or shipped ones. It
    `goes_on` if the networks that the objective updates were trained before.
    """

    engine: Engine
    objective: type[Objective]
    sample: Callable[[int, Any], Any]
    config: dict[str, Any]
    is_trained: bool
    goes_on: bool


@dataclass(frozen=True)
class Request:
    """The arguments of `DiCoNet.fit`. `asked` holds those that are fields of `Plan`."""

    data: Any
    validation: Any
    asked: dict[str, Any]
    out: Path | None
    progress: bool
    arguments: Mapping[str, Any]


@contextmanager
def claimed(folder: Path | None, resume: bool) -> Iterator[Checkpoint | None]:
    """Hold a run's folder against other runs, and yield the checkpoint to go on from."""
    if folder is None:
        if resume:
            raise ValueError("resume=True needs out=, the folder of the run")
        yield None
    elif ranks.rank() > 0:
        yield Checkpoint.read(folder) if resume else None
    else:
        if resume and not folder.is_dir():
            raise ValueError(f"there is no run to resume in {folder}: it is not a folder")
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(folder / _LOCK).acquire(timeout=0)
        except Timeout:
            raise ValueError(f"{folder} is in use by a run that is still going on") from None
        with lock:
            if not resume:
                _refuse_used(folder)
            yield Checkpoint.read(folder) if resume else None


def fit(
    learner: Learner, request: Request, checkpoint: Checkpoint | None
) -> tuple[list[dict[str, float]], list[dict[str, Any]]]:
    """Train the engine. Returns the history, and the records of all runs behind the weights."""
    engine, task, arguments = learner.engine, learner.engine.task, request.arguments
    data = _checked(engine, request.data, arguments, "the training data")
    validation = _checked(engine, request.validation, arguments, "validation")
    for number, instance in enumerate(data or ()):
        try:
            learner.objective.check(engine, instance)
        except ValueError as error:
            raise ValueError(f"instance {number}: {error}") from None
    inputs = {"training data": fingerprint(data), "validation set": fingerprint(validation)}
    source: Source
    if data is None:
        own = per_instance(task, arguments, 1)[0]
        source, inputs["arguments"] = Sampler(engine, learner.sample, own), fingerprint([own])
    else:
        given = request.data.batch_size if isinstance(request.data, DataLoader) else None
        source = from_dataset(engine, data, given or engine.settings.batch_size)
        inputs["batch size"] = str(given or engine.settings.batch_size)

    asked = request.asked | {"data": len(data or ()), "inputs": inputs}
    plan = _resumed_plan(learner, checkpoint, asked) if checkpoint else _new_plan(learner, asked)
    watched = validation or []
    if validation is None and request.out is not None and data is None:
        watched = _unseen(engine, arguments)

    earlier = (checkpoint or learner).config["training"]
    config, keep_best = learner.config | {"training": earlier}, validation is not None
    trainer = Trainer(
        engine, learner.objective, config, plan, source, watched, keep_best, request.out
    )
    if checkpoint and request.out:
        trainer.resume(checkpoint, request.out)
    first = {} if checkpoint else {n: x.clone() for n, x in engine.state_dict().items()}
    if not (checkpoint or keep_best):
        trainer.state.best = first  # the checkpoint keeps them, for the comparison at the end
    state = trainer.run(request.progress)
    notes = []
    if isinstance(source, Sampler) and source.skipped:
        notes.append(f"left out {source.skipped:,} samples that had no feasible answer")
    can_go_back = learner.is_trained and not keep_best
    if request.progress or can_go_back:
        first = first if keep_best else state.best
        outcome = Outcome.of(engine, first, *_compared_on(engine, data, validation, arguments))
        notes += [str(outcome)] * request.progress
        if can_go_back and outcome.is_worse:
            engine.load_state_dict(first)
            notes.append("training made the answers worse, so the old weights are kept")
    _tell(notes, request.progress)
    record = {"command": plan.command, "seed": plan.seed, "steps": state.step, "lr": plan.lr}
    return state.history, [*earlier, {**record, "seconds": round(state.seconds, 1)}]


def _unseen(engine: Engine, arguments: Mapping[str, Any]) -> list[Data]:
    """Return generated instances that no run trains on."""
    sampler, rng = Sampler(engine, engine.task.sample_test, arguments), Stream.VALIDATION.rng()
    return [sampler.feasible(engine.settings.max_size, rng) for _ in range(MONITORED)]


def _compared_on(
    engine: Engine,
    data: list[Data] | None,
    validation: list[Data] | None,
    arguments: Mapping[str, Any],
) -> tuple[list[Data], str]:
    """Return the instances on which a run is judged, and what to call them."""
    if validation is not None:
        return validation, "the validation set"
    if data is not None:  # generated ones need not be like the user's
        return data[:MONITORED], "training data (pass validation= for unseen instances)"
    return _unseen(engine, arguments), f"{MONITORED} unseen samples"


def _tell(notes: list[str], progress: bool) -> None:
    for note in notes * (ranks.rank() == 0):
        if progress:
            print(note, file=sys.stderr)
        else:
            warnings.warn(note, stacklevel=4)


def _checked(
    engine: Engine, inputs: Any, arguments: Mapping[str, Any], name: str
) -> list[Data] | None:
    if inputs is None:
        return None
    instances = list(as_instances(engine.task, as_sequence(inputs, name), arguments, Limits()))
    if not instances:
        raise ValueError(f"{name} must hold at least one instance, found none")
    return instances


def _new_plan(learner: Learner, asked: dict[str, Any]) -> Plan:
    settings, plan = learner.engine.settings, dict(asked)
    if plan["steps"] is None and plan["minutes"] is None:
        plan["steps"] = settings.steps
    if plan["lr"] is None:
        plan["lr"] = settings.lr * (FINE_TUNING if learner.goes_on else 1)
    if plan["steps"] is not None:
        plan["steps"] = whole_number("steps", plan["steps"], 1)
    plan["seed"] = whole_number("seed", plan["seed"] or 0, 0, MAX_SEED)
    for name in ("minutes", "lr"):
        if (value := plan[name]) is not None:
            if not (isinstance(value, Real) and 0 < float(value) < math.inf):
                raise ValueError(f"{name} must be a positive number, found {value!r}")
            plan[name] = float(value)
    return Plan(**plan)


def _resumed_plan(learner: Learner, checkpoint: Checkpoint, asked: dict[str, Any]) -> Plan:
    """Return the interrupted run's plan, unless the model or the arguments contradict it."""
    config, plan = checkpoint.config, checkpoint.plan
    for saved, now in (
        (config, {"task": learner.config["task"], "recipe": learner.config["recipe"]}),
        (config["settings"], learner.config["settings"]),
        (asdict(plan), asked | {"command": None, "inputs": None}),
    ):
        for name, value in saved.items():
            if now.get(name) not in (None, value):
                raise ValueError(
                    f"cannot resume: the run was started with {name}={value!r}, found {now[name]!r}"
                )
    validated = checkpoint.state.best_score is not None
    if validated != (asked["inputs"]["validation set"] != fingerprint(None)):
        started = "with a validation set; pass it again" if validated else "with no validation set"
        raise ValueError(f"cannot resume: the run was started {started}")
    for name, digest in (plan.inputs or {}).items():
        if asked["inputs"].get(name) != digest:
            raise ValueError(f"cannot resume: pass the same {name} as the run was started with")
    return plan


def _refuse_used(folder: Path) -> None:
    for name in (CHECKPOINT, CONFIG, WEIGHTS, METRICS):
        if (folder / name).exists():
            raise ValueError(
                f"{folder} already holds a run ({name}); go on with it by --resume or resume=True, "
                "or choose another folder"
            )
