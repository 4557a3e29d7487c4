"""From the arguments of `DiCoNet.fit` to a finished run."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import storage
from ..instances import as_instance, as_instances, as_sequence, per_instance
from ..limits import Limits, whole_number
from ..seeding import Stream
from . import ranks
from .checkpoint import CHECKPOINT, Checkpoint, Plan
from .data import from_dataset, from_sampler
from .loop import Trainer

if TYPE_CHECKING:
    from ..model import DiCoNet

#: Trained weights are fine-tuned at this share of the recipe's learning rate.
FINE_TUNING = 0.3
#: Samples behind the validation figure of a run that was given no validation set.
MONITORED = 32


def fit(
    model: "DiCoNet",
    data: Any,
    validation: Any,
    asked: dict[str, Any],
    out: Path | None,
    resume: bool,
    progress: bool,
    arguments: Mapping[str, Any],
) -> list[dict[str, float]]:
    """Train `model` and return the history. `asked` holds the fields of `Plan` but for `data`."""
    engine, task = model.engine, model.task
    data = None if data is None else as_sequence(data, "the training data")
    asked = {**asked, "data": 0 if data is None else len(data)}
    if resume and out is None:
        raise ValueError("resume=True needs out=, the folder of the run")
    checkpoint = Checkpoint.read(out) if resume and out else None
    plan = _resumed_plan(model, checkpoint, asked) if checkpoint else _new_plan(model, asked)

    sample = model.task.recipes()[model.recipe].sample or task.sample
    if data is None:
        source = from_sampler(engine, sample, per_instance(task, arguments, 1)[0])
    else:
        source = from_dataset(engine, data, arguments)
    held = []
    if validation is not None:
        if not (held := list(as_instances(task, validation, arguments, Limits()))):
            raise ValueError("validation must hold at least one instance, found none")
    elif out is not None and data is None:
        rng, size = Stream.VALIDATION.rng(), engine.settings.max_size
        samples = [task.sample_test(size, rng) for _ in range(MONITORED)]
        held = [as_instance(task, each, arguments, Limits()) for each in samples]

    trainer = Trainer(engine, model.config, plan, source, held, validation is not None, out)
    if checkpoint and out:
        trainer.resume(checkpoint, out)
        model.runs = checkpoint.config["training"]
    elif trainer.out:
        _claim(trainer.out)
    state = trainer.run(progress)
    record = {"command": plan.command, "seed": plan.seed, "steps": state.step, "lr": plan.lr}
    model.runs = [*model.runs, {**record, "seconds": round(state.seconds, 1)}]
    if out and ranks.rank() == 0:
        model.save_pretrained(out)
    return state.history


def _new_plan(model: "DiCoNet", asked: dict[str, Any]) -> Plan:
    settings, plan = model.settings, dict(asked)
    if plan["steps"] is None and plan["minutes"] is None:
        plan["steps"] = settings.steps
    if plan["lr"] is None:
        plan["lr"] = settings.lr * (FINE_TUNING if model.runs else 1)
    if plan["steps"] is not None:
        plan["steps"] = whole_number("steps", plan["steps"], 1)
    plan["seed"] = whole_number("seed", plan["seed"] or 0, 0, 2**63 - 1)
    for name in ("minutes", "lr"):
        if (value := plan[name]) is not None:
            if not (isinstance(value, Real) and 0 < float(value) < math.inf):
                raise ValueError(f"{name} must be a positive number, found {value!r}")
            plan[name] = float(value)
    return Plan(**plan)


def _resumed_plan(model: "DiCoNet", checkpoint: Checkpoint, asked: dict[str, Any]) -> Plan:
    """Return the interrupted run's plan, unless the model or the arguments contradict it."""
    config = checkpoint.config
    for saved, now in (
        (config, {"task": model.task.name, "recipe": model.recipe}),
        (config["settings"], asdict(model.settings)),
        (asdict(checkpoint.plan), asked | {"command": None}),
    ):
        for name, value in saved.items():
            if now.get(name) not in (None, value):
                raise ValueError(
                    f"cannot resume: the run was started with {name}={value!r}, found {now[name]!r}"
                )
    return checkpoint.plan


def _claim(folder: Path) -> None:
    for name in (CHECKPOINT, storage.CONFIG, storage.WEIGHTS, "metrics.csv"):
        if (folder / name).exists():
            raise ValueError(
                f"{folder} already holds a run ({name}); go on with it by --resume or resume=True, "
                "or choose another folder"
            )
    folder.mkdir(parents=True, exist_ok=True)
