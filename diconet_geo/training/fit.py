"""From the arguments of `DiCoNet.fit` to a finished run."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from numbers import Real
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from torch.utils.data import DataLoader
from torch_geometric.data import Data

from ..base.config import CONFIG, WEIGHTS
from ..base.seeding import Stream
from ..data.instances import as_instance, as_instances, as_sequence, per_instance
from ..limits import MAX_SEED, Limits, whole_number
from ..solver.engine import Engine
from . import ranks
from .checkpoint import CHECKPOINT, Checkpoint, Plan
from .data import fingerprint, from_dataset, from_sampler
from .loop import Trainer
from .metrics import METRICS
from .objective import Objective

#: Trained weights are fine-tuned at this share of the recipe's learning rate.
FINE_TUNING = 0.3
#: Samples behind the validation figure of a run that was given no validation set.
MONITORED = 32
_LOCK = ".lock"


@dataclass(frozen=True)
class Learner:
    """What is trained: the engine, how it learns, from which sampler, and its saved config."""

    engine: Engine
    objective: type[Objective]
    sample: Callable[[int, Any], Any]
    config: dict[str, Any]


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
    inputs = {"training data": fingerprint(data), "validation set": fingerprint(validation)}
    if data is None:
        own = per_instance(task, arguments, 1)[0]
        source, inputs["arguments"] = from_sampler(engine, learner.sample, own), fingerprint([own])
    else:
        given = request.data.batch_size if isinstance(request.data, DataLoader) else None
        source = from_dataset(engine, data, given or engine.settings.batch_size)
        inputs["batch size"] = str(given or engine.settings.batch_size)

    asked = request.asked | {"data": len(data or ()), "inputs": inputs}
    plan = _resumed_plan(learner, checkpoint, asked) if checkpoint else _new_plan(learner, asked)
    watched = validation or []
    if validation is None and request.out is not None and data is None:
        rng, size = Stream.VALIDATION.rng(), engine.settings.max_size
        samples = [task.sample_test(size, rng) for _ in range(MONITORED)]
        watched = [as_instance(task, each, arguments, Limits()) for each in samples]

    earlier = (checkpoint or learner).config["training"]
    config, keep_best = learner.config | {"training": earlier}, validation is not None
    trainer = Trainer(
        engine, learner.objective, config, plan, source, watched, keep_best, request.out
    )
    if checkpoint and request.out:
        trainer.resume(checkpoint, request.out)
    state = trainer.run(request.progress)
    record = {"command": plan.command, "seed": plan.seed, "steps": state.step, "lr": plan.lr}
    return state.history, [*earlier, {**record, "seconds": round(state.seconds, 1)}]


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
        plan["lr"] = settings.lr * (FINE_TUNING if learner.config["training"] else 1)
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
