"""What `diconet solve`, `train` and `eval` do."""

import io
import itertools
import json
import math
import os
import shlex
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

import click
import torch

from ..api.pretrained import get_task, migrated, recipe_named, task_names
from ..base.seeding import Stream
from ..base.storage import check_writable, write_atomically
from ..data.schema import (
    WEIGHT_OPTIONS,
    WeightNames,
    argument_names,
    split_keywords,
    weight_options,
)
from ..io.labels import Saved, Starts, read_labels
from ..io.output import SUFFIXES, Solved, answer_column, check_fits, output_suffix, render
from ..io.source import ReadOptions, Record
from ..limits import Limits
from ..model import DiCoNet
from ..reading import file_records, files_in, records
from ..solver.engine import has_routes
from ..solver.solution import Solution
from ..task import Task
from ..training import loop as ranks
from ..training.checkpoint import Checkpoint
from .console import Status, complain, doing, say

#: Between them, instances of these sizes and numbers of parts need the kernels of a plain solve.
_COMPILED_SIZES, _COMPILED_PARTS = (8, 30, 100, 300, 1000), (2, 5)
_ROUTE_FLAGS = ("ends", "depot", "vehicles", "fleet", "speed", "durations", "service")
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
        if self.model is None and self.task.arrangement:  # it is useful before any training
            return DiCoNet(self.task, self.recipe, **settings).to(self.device)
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
        _, recipe = recipe_named(self.task, model.recipe)
        if recipe.resplit is None and (passes or seconds):
            flag = "--passes" if passes else "--seconds"
            message = f"the recipe {model.recipe!r} has no passes, so {flag} changes nothing"
            warnings.warn(message, stacklevel=2)
        if passes is None and seconds is None:
            passes = recipe.passes  # Ctrl-C keeps the answer only of passes that were asked for
        timing = {"passes": passes, "seconds": seconds, "progress": sys.stderr.isatty()}
        return split_keywords(self.task, timing)[0]


def pick_device(name: str | None) -> torch.device:
    """Return the named device if it works; by default the CPU."""
    try:
        device = torch.device(name or "cpu")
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
    arguments |= {x: read_labels(options[x]) for x in ("pinned", "previous") if options[x]}
    arguments |= {x: options[x] for x in ("fleet", "durations") if options[x]}
    lists = {"sizes", "min_weight", "max_weight"} & {*task.part_options}
    for name in arguments.keys() & ({"capacity", "depot"} if has_routes(task) else lists):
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


#: Instances drawn by --plot, at most.
PLOTTED = 16
#: Entries of an answer that a summary shows.
SHOWN = 12
_PICTURES = (".png", ".svg", ".pdf")
_BAD_INPUT = (ValueError, TypeError, OSError, MemoryError)


def solve(
    task: str,
    paths: Sequence[Path],
    as_json: bool,
    output: Path | None,
    plot: Path | None,
    plot_schedule: Path | None,
    start: Path | None,
    **options: Any,
) -> Status:
    common, files = Common(task, options), files_in(paths)
    inputs = [*files, *filter(None, map(options.get, ("pinned", "fleet", "durations")))]
    _check_destination(output, SUFFIXES, inputs)
    pictures = {plot: Solution.plot, plot_schedule: Solution.plot_schedule}
    for path in pictures:
        _check_destination(path, _PICTURES, inputs)
    if plot_schedule and not has_routes(common.task):
        raise ValueError(f"--plot-schedule is for routes, not for {common.task.name}")
    if plot and plot_schedule and plot.resolve() == plot_schedule.resolve():
        raise ValueError("--plot and --plot-schedule must name different files")
    run = _Run(common, options, as_json)
    instances = run.read(files)
    if output:
        check_fits(output, run.column, len(instances))
    if start and instances:
        run.starts = Starts(start, run.column, instances)
        if output and len(instances) > 1 and output.exists() and output.samefile(start):
            raise ValueError(
                f"{start} holds several starts, and a run that ends early would lose some; "
                "choose another --output"
            )
    try:
        for instance in instances:
            is_heard = run.solve(*instance)
            if run.status == Status.INTERRUPTED or not (is_heard or output or any(pictures)):
                break
    except KeyboardInterrupt:
        say(f"interrupted after {len(run.results)} of {len(instances)} instances", err=True)
        run.status = Status.INTERRUPTED
    finally:
        if output and run.results:
            run.write(output, several=len(instances) > 1 or len(files) > 1)
    for path, draw in pictures.items():
        if path and run.results:
            doing(f"drawing {path.name}")
            write_atomically(path, _picture(run.results[:PLOTTED], draw, path.suffix[1:].lower()))
    return run.status


class _Run:
    """The `results` so far, and the exit `status` that they have earned."""

    def __init__(self, common: Common, options: dict[str, Any], as_json: bool) -> None:
        self.common, self.model, self.as_json = common, common.trained(), as_json
        self.merge = self.model.engine.merge
        self.column = answer_column(self.merge.answer, self.merge.ordered, common.task)
        self.effort = {
            "samples": options["samples"],
            "refine": options["refine"],
            "seed": common.seed or 0,
            "limits": common.limits,
            **common.timing(self.model, options["passes"], options["seconds"]),
        }
        self.starts: Starts | None = None
        self.results: list[Solved] = []
        self.status = Status.DONE

    def read(self, files: Sequence[Path]) -> list[tuple[Path, int, Record]]:
        """Return the instances of the files that can be read, and report the others."""
        instances = []
        for file in files:
            doing(f"reading {file.name}")
            try:
                found = file_records(self.common.task, file, self.common.reading)
                instances += [(file, number, record) for number, record in enumerate(found)]
            except _BAD_INPUT as error:
                self.status = complain(error)
        return instances

    def solve(self, file: Path, number: int, record: Record) -> bool:
        """Solve an instance and print its answer. Returns whether anyone still reads those."""
        name, effort = f"{file}[{number}]" if number else str(file), self.effort
        try:
            if self.starts and (start := self.starts.answer(file, number, record)) is not None:
                effort = effort | {"start": start}
            elif self.starts:
                warnings.warn(f"{name}: {self.starts.path} holds no start for it", stacklevel=2)
            doing(f"solving {file.name}")
            began = time.perf_counter()
            solution = self.model.solve(record.instance, **effort)
        except _BAD_INPUT as error:
            self.status = complain(error, f"{name}: ")
            return True
        seconds = time.perf_counter() - began
        result = Solved(file, number, record, solution, seconds, self.merge.ordered)
        self.results.append(result)
        if solution.interrupted:
            self.status = Status.INTERRUPTED
        elif not solution.valid:
            self.status = max(self.status, Status.NOT_VALID)
        return say(json.dumps(result.to_json()) if self.as_json else _summary(name, result))

    def write(self, output: Path, several: bool) -> None:
        """Write the answers. If one is not valid, a file that is already there stays as it is."""
        if output.exists() and not all(result.solution.valid for result in self.results):
            kept, names = output, (f"invalid{i or ''}-{output.name}" for i in itertools.count())
            output = next(path for path in map(kept.with_name, names) if not path.exists())
            say(f"an answer is not valid, so {kept} is kept, and {output} is written", err=True)
        doing(f"writing {output.name}")
        try:
            write_atomically(output, render(output, self.results, several))
        except OSError as error:
            for result in [] if self.as_json else self.results:
                say(json.dumps(result.to_json()))
            raise OSError(
                f"cannot write {output}: {error.strerror or error}; "
                "the answers are on standard output, as JSON"
            ) from error


def _check_destination(path: Path | None, suffixes: Sequence[str], inputs: Sequence[Path]) -> None:
    if path is None:
        return
    if path.exists() and any(file.exists() and path.samefile(file) for file in inputs):
        raise ValueError(f"{path} is an input, and is never overwritten; choose another name")
    if output_suffix(path) not in suffixes:
        raise ValueError(f"{path} must end in one of {', '.join(suffixes)}")
    check_writable(path)


def _summary(name: str, result: Solved) -> str:
    solution, answer = result.solution, result.answer()
    shown = " ".join(map(str, answer[:SHOWN])) + (" ..." if len(answer) > SHOWN else "")
    verdict = "valid" if solution.valid else f"NOT VALID ({solution.problem})"
    passes, weights = len(solution.history) - 1, solution.weight_range
    weights = weights and f", {weights}"
    history = (
        f", {passes} pass{'es' * (passes > 1)} from {solution.history[0]:.10g}"
        if passes > 0
        else ""
    )
    counted = f"{len(answer)} {'indices' if solution.lists_rows else 'labels'}"
    if has_routes(solution.task):
        counted = f"{len(solution.routes)} routes, each after the depot"
    if result.has_schedule:
        first = next(iter(result.routes()), [])
        counted = solution.trips.summary + "; the first" * bool(first)
        shown = " ".join(map(str, first[:SHOWN])) + " ..." * (len(first) > SHOWN) or "none"
    return (
        f"{name}: n = {solution.tree.size}, cost {solution.cost:.10g}, {verdict}"
        f"{weights}{history}{', refined' * solution.refined}, {result.seconds:.2f} s\n"
        f"  {counted}: {shown}"
    )


def _picture(results: Sequence[Solved], draw: Callable[..., Any], kind: str) -> bytes:
    from matplotlib.figure import Figure

    across = math.ceil(len(results) ** 0.5)
    down = math.ceil(len(results) / across)
    figure = Figure(figsize=(1 + 5 * across, 1 + 4 * down), layout="constrained")
    for place, result in enumerate(results, 1):
        ax = draw(result.solution, figure.add_subplot(down, across, place))
        ax.set_title(f"{result.file.name}: cost {result.solution.cost:.6g}", parse_math=False)
    content = io.BytesIO()
    figure.savefig(content, format=kind, dpi=120)
    return content.getvalue()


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

    def is_taken(argument: Any) -> bool:
        """Labels from a file, and all about routes, are now in the instances that were read."""
        return isinstance(argument, Saved) or has_routes(common.task)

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
        **{name: x for name, x in common.arguments.items() if not (data and is_taken(x))},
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


def compile_kernels(names: Sequence[str]) -> None:
    """Solve generated instances, as a kernel is compiled and cached when it is first needed."""
    for task in [get_task(name) for name in names or task_names()]:
        doing(f"compiling {task.name}")
        model = DiCoNet.from_pretrained(task.name) if task.weights else DiCoNet(task)
        rng = Stream.VALIDATION.rng(0)
        counts: list[dict[str, Any]] = [{}]
        if isinstance(task.parts, str):
            counts = [{task.parts: k} for k in _COMPILED_PARTS]
        for size, arguments in itertools.product(_COMPILED_SIZES, counts):
            model.solve_batch([task.sample(size, rng)], passes=2, progress=False, **arguments)
        say(f"{task.name}: compiled")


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
