"""What `diconet train` and `eval` do."""

import json
import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from ..api.pretrained import migrated
from ..model import DiCoNet
from ..training import ranks
from ..training.checkpoint import Checkpoint
from .common import Common, assignments, typed
from .console import doing, say


def train(
    task: str,
    out: Path,
    steps: int | None,
    minutes: float | None,
    data: Path | None,
    validation: Path | None,
    lr: float | None,
    settings: Sequence[str],
    resume: bool,
    **options: Any,
) -> None:
    if steps is not None and minutes is not None:
        raise ValueError("give --steps or --minutes, not both")
    common, changes = Common(task, options), assignments(settings, None, "setting")
    device = ranks.join(common.device)
    if resume:
        config = migrated(Checkpoint.read(out).config, common.task)
        recipe = common.recipe or config["recipe"]
        model = DiCoNet(common.task, recipe, **config["settings"] | changes)
    elif common.model:
        model = common.trained(**changes)
    else:
        model = DiCoNet(common.task, common.recipe, seed=common.seed or 0, **changes)
    instances, held_out = common.read(data), common.read(validation)
    doing("training")
    history = model.to(device).fit(
        instances,
        validation=held_out,
        steps=steps,
        minutes=minutes,
        lr=lr,
        seed=common.seed,
        out=out,
        resume=resume,
        command=shlex.join(["diconet", *click.get_current_context().obj]),
        **common.arguments,
    )
    if ranks.rank() == 0:
        say(f"{out}: {len(history)} steps in {history[-1]['seconds']:.0f} s")


def evaluate(
    task: str, sizes: str | None, data: Path | None, as_json: bool, **options: Any
) -> None:
    common = Common(task, options)
    model = common.trained()
    timing = common.timing(model, options["passes"], options["seconds"])
    instances = common.read(data)
    doing("solving with the model and its controls")
    with _native_output_to_stderr():
        report = model.evaluate(
            instances,
            sizes=None if sizes is None else [typed(size) for size in sizes.split(",")],
            seed=common.seed or 0,
            limits=common.limits,
            **{name: options[name] for name in ("instances", "samples", "refine", "controls")},
            **timing,
            **(common.arguments if data is None else {}),  # those that are read have theirs
        )
    say("\n".join(map(json.dumps, report)) if as_json else str(report))


@contextmanager
def _native_output_to_stderr() -> Iterator[None]:
    """Keep standard output for results: a baseline's C library may print, and HiGHS does."""
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
