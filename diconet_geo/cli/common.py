"""The options that `solve`, `train` and `eval` share."""

import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

import torch

from ..api.pretrained import recipes_of
from ..api.registry import get_task, task_names
from ..data.schema import argument_names, weight_options
from ..data.weight_names import WEIGHT_OPTIONS, WeightNames
from ..io.pins import read_pins
from ..io.previous import read_previous
from ..io.records import ReadOptions
from ..limits import Limits
from ..model import DiCoNet
from ..reading import records
from ..task import Task
from .console import doing

_ROUTE_FLAGS = ("ends", "depot", "vehicles")
_PART_FLAGS = (
    "imbalance",
    "pinned",
    "min_weight",
    "max_weight",
    "connected",
    "previous",
    "move_cost",
)
#: Per-instance arguments that have a flag of their own.
ARGUMENT_FLAGS = ("k", "capacity", "metric", "resolution", *_PART_FLAGS, *_ROUTE_FLAGS)
_READING_FLAGS = (
    "columns",
    "header",
    "decimal",
    "skip_bad_rows",
    "groups",
    "format",
    "encoding",
    "comments",
)


class Common:
    """A command's task, device, per-instance arguments and way of reading files."""

    def __init__(self, task: str, options: dict[str, Any]) -> None:
        self.task: Task = get_task(task)
        self.model, self.recipe, self.seed = options["model"], options["recipe"], options["seed"]
        self.device = pick_device(options["device"])
        self.arguments = _arguments(self.task, options)
        names = [field.name for field in fields(Limits)]
        self.limits = Limits(**assignments(options["limits"], names, "limit"))
        self.reading = ReadOptions(
            delimiter={"\\t": "\t", "tab": "\t"}.get(options["delimiter"], options["delimiter"]),
            limits=self.limits,
            arguments=self.arguments,
            weights=_weight_names(self.task, options),
            **{name: options[name] for name in _READING_FLAGS},
        )

    def trained(self, **settings: Any) -> DiCoNet:
        if self.model is None and (self.task.name not in task_names() or not self.task.weights):
            raise ValueError(f"{self.task.name} ships no weights: train it, then pass --model DIR")
        source = self.model or self.task.name
        model = DiCoNet.from_pretrained(source, self.task, recipe=self.recipe, **settings)
        return model.to(self.device)

    def read(self, path: Path | None) -> list[Any] | None:
        if path is None:
            return None
        doing(f"reading {path.name}")
        return [record.instance for _, _, record in records(self.task, [path], self.reading)]

    def timing(self, model: DiCoNet, passes: int | None, seconds: float | None) -> dict[str, Any]:
        """Return the model's options for passes, but for those that the task has as arguments."""
        recipe = recipes_of(self.task)[model.recipe]
        if recipe.resplit is None and (passes or seconds):
            flag = "--passes" if passes else "--seconds"
            message = f"the recipe {model.recipe!r} has no passes, so {flag} changes nothing"
            warnings.warn(message, stacklevel=2)
        if passes is None and seconds is None:
            passes = recipe.passes  # Ctrl-C keeps the answer only of passes that were asked for
        timing = {"passes": passes, "seconds": seconds, "progress": sys.stderr.isatty()}
        return {name: each for name, each in timing.items() if name not in self.task.arguments}


def pick_device(name: str | None) -> torch.device:
    """Return the named device if it works; by default the GPU, if there is one."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.zeros(1, device=device, dtype=torch.float64).item()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        reason = str(error).split("\n")[0][:200]
        raise ValueError(f"the device {name!r} cannot be used: {reason}") from None
    return device


def typed(text: str) -> Any:
    """Return the number or truth value that `text` spells, or else the text."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def assignments(texts: Sequence[str], names: Sequence[str] | None, kind: str) -> dict[str, Any]:
    """Return the values of `NAME=VALUE` texts; `names` lists those that a `kind` may have."""
    found = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals:
            raise ValueError(f"expected NAME=VALUE for a {kind}, found {text!r}")
        if names is not None and name not in names:
            raise ValueError(
                f"there is no {kind} {name!r} here, only: {', '.join(names) or 'none'}"
            )
        found[name] = typed(value)
    return found


def _weight_names(task: Task, options: dict[str, Any]) -> WeightNames:
    given = {name: options[name] for name in WEIGHT_OPTIONS if options[name] is not None}
    if given.keys() - {*weight_options(task)}:
        raise ValueError(f"--node-weight and --edge-weight are for graphs, not for {task.name}")
    if "," in given.get("node_weight", ""):
        given["node_weight"] = [name.strip() for name in given["node_weight"].split(",")]
    return WeightNames(**{name: str(own).lower() != "false" and own for name, own in given.items()})


def _arguments(task: Task, options: dict[str, Any]) -> dict[str, Any]:
    given = [f"{name}={options[name]}" for name in ARGUMENT_FLAGS if options[name] is not None]
    given += [f"sizes={options['shares']}"] if options.get("shares") else []
    arguments = assignments([*given, *options["args"]], argument_names(task), "argument")
    for name, read in ("pinned", read_pins), ("previous", read_previous):
        try:
            arguments |= {} if options[name] is None else {name: read(options[name])}
        except ValueError as error:
            raise ValueError(f"{options[name]}: {error}") from None
    for name in {"sizes", "min_weight", "max_weight"} & arguments.keys() & {*task.part_options}:
        if "," in str(arguments[name]):
            arguments[name] = list(map(typed, arguments[name].split(",")))
    if options["ends"] is not None:
        ends = tuple(None if x.strip() == "any" else typed(x) for x in options["ends"].split(","))
        if len(ends) != 2 or not all(end is None or type(end) is int for end in ends):
            raise ValueError(
                f"--ends takes two 0-based rows as I,J, or any, found {options['ends']!r}"
            )
        arguments["ends"] = ends
    return arguments
