"""What `diconet solve`, `train` and `eval` do."""

import io
import json
import math
import os
import shlex
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

import click
import torch

from ..data.schema import argument_names
from ..files import write_atomically
from ..io.output import Solved, output_suffix, to_csv, to_part
from ..io.pins import read_pins
from ..io.records import ReadOptions
from ..limits import Limits
from ..model import DiCoNet
from ..pretrained import migrated
from ..reading import files_in, records
from ..registry import get_task, task_names
from ..task import Task
from ..training import ranks
from ..training.checkpoint import Checkpoint

#: Instances drawn by --plot, at most.
PLOTTED = 16
#: Per-instance arguments that have a flag of their own.
ARGUMENT_FLAGS = ("k", "capacity", "imbalance", "pinned")


class _Common:
    """The options that the three commands share."""

    def __init__(self, task: str, options: dict[str, Any]) -> None:
        self.task: Task = get_task(task)
        self.model, self.recipe, self.seed = options["model"], options["recipe"], options["seed"]
        self.device = pick_device(options["device"])
        given = [f"{name}={options[name]}" for name in ARGUMENT_FLAGS if options[name] is not None]
        self.arguments = _assignments(
            [*given, *options["args"]], argument_names(self.task), "argument"
        )
        if options["imbalance"] is not None:
            self.arguments["imbalance"] = options["imbalance"]
        if options["pinned"] is not None:
            try:
                self.arguments["pinned"] = read_pins(options["pinned"])
            except ValueError as error:
                raise ValueError(f"{options['pinned']}: {error}") from None
        names = [field.name for field in fields(Limits)]
        self.limits = Limits(**_assignments(options["limits"], names, "limit"))
        delimiter = {"\\t": "\t", "tab": "\t"}.get(options["delimiter"], options["delimiter"])
        layout = (options["columns"], options["header"], delimiter, options["decimal"])
        self.reading = ReadOptions(
            *layout, options["skip_bad_rows"], self.limits, self.arguments, options["groups"]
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
        return [record.instance for _, _, record in records(self.task, [path], self.reading)]


def pick_device(name: str | None) -> torch.device:
    """Return the named device if it works; by default the GPU, if there is one."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.zeros(1, device=device, dtype=torch.float64).item()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        reason = str(error).split("\n")[0][:200]
        raise ValueError(f"the device {name!r} cannot be used: {reason}") from None
    return device


def solve(
    task: str,
    paths: Sequence[Path],
    samples: int,
    refine: bool,
    as_json: bool,
    output: Path | None,
    plot: Path | None,
    **options: Any,
) -> bool:
    """Return whether every answer passed its check."""
    common = _Common(task, options)
    _check_destination(output, (".csv", ".tsv", ".json", ".jsonl", ".part"), paths)
    _check_destination(plot, (".png", ".svg", ".pdf"), paths)
    model, results = common.trained(), []
    for file, number, record in list(records(common.task, paths, common.reading)):
        began = time.perf_counter()
        try:
            solution = model.solve(
                record.instance,
                samples=samples,
                seed=common.seed or 0,
                refine=refine,
                limits=common.limits,
            )
        except (ValueError, TypeError) as error:
            raise ValueError(f"{file}: {error}") from error
        seconds = time.perf_counter() - began
        results.append(Solved(file, number, record, solution, seconds, model.engine.merge.ordered))
        click.echo(json.dumps(results[-1].to_json()) if as_json else _summary(results[-1]))
    if output and output.suffix.lower() in (".json", ".jsonl"):
        write_atomically(output, "".join(json.dumps(each.to_json()) + "\n" for each in results))
    elif output and output_suffix(output) == ".part":
        write_atomically(output, to_part(results))
    elif output:
        write_atomically(output, to_csv(results, "\t" if output.suffix.lower() == ".tsv" else ","))
    if plot:
        write_atomically(plot, _picture(results[:PLOTTED], plot.suffix[1:].lower()))
    return all(each.solution.valid for each in results)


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
    common, changes = _Common(task, options), _assignments(settings, None, "setting")
    device = ranks.join(common.device)
    if resume:
        config = migrated(Checkpoint.read(out).config, common.task)
        recipe = common.recipe or config["recipe"]
        model = DiCoNet(common.task, recipe, **config["settings"] | changes)
    elif common.model:
        model = common.trained(**changes)
    else:
        model = DiCoNet(common.task, common.recipe, seed=common.seed or 0, **changes)
    history = model.to(device).fit(
        common.read(data),
        validation=common.read(validation),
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
        click.echo(f"{out}: {len(history)} steps in {history[-1]['seconds']:.0f} s")


def evaluate(
    task: str, sizes: str | None, data: Path | None, as_json: bool, **options: Any
) -> None:
    common = _Common(task, options)
    with _native_output_to_stderr():
        report = common.trained().evaluate(
            common.read(data),
            sizes=None if sizes is None else [_value(size) for size in sizes.split(",")],
            seed=common.seed or 0,
            limits=common.limits,
            **{name: options[name] for name in ("instances", "samples", "refine", "controls")},
            **common.arguments,
        )
    click.echo("\n".join(map(json.dumps, report)) if as_json else str(report))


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


def _value(text: str) -> Any:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def _assignments(texts: Sequence[str], names: Sequence[str] | None, kind: str) -> dict[str, Any]:
    found = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals:
            raise ValueError(f"expected NAME=VALUE for a {kind}, found {text!r}")
        if names is not None and name not in names:
            raise ValueError(
                f"there is no {kind} {name!r} here, only: {', '.join(names) or 'none'}"
            )
        found[name] = _value(value)
    return found


def _check_destination(path: Path | None, suffixes: Sequence[str], inputs: Sequence[Path]) -> None:
    if path is None:
        return
    if path.exists() and any(path.samefile(file) for file in files_in(inputs)):
        raise ValueError(f"{path} is an input, and is never overwritten; choose another name")
    if output_suffix(path) not in suffixes:
        raise ValueError(f"{path} must end in one of {', '.join(suffixes)}")
    if not path.parent.is_dir():
        raise ValueError(f"cannot write {path}: there is no folder {path.parent}")


def _summary(result: Solved) -> str:
    solution, answer = result.solution, result.answer()
    shown = " ".join(map(str, answer[:12])) + (" ..." if len(answer) > 12 else "")
    name = f"{result.file}[{result.number}]" if result.number else result.file
    verdict = "valid" if solution.valid else f"NOT VALID ({solution.problem})"
    return (
        f"{name}: n = {solution.tree.size}, cost {solution.cost:.10g}, {verdict}"
        f"{', refined' * solution.refined}, {result.seconds:.2f} s\n"
        f"  {len(answer)} {'indices' if solution.labels is None else 'labels'}: {shown}"
    )


def _picture(results: Sequence[Solved], kind: str) -> bytes:
    from matplotlib.figure import Figure

    across = math.ceil(len(results) ** 0.5)
    down = math.ceil(len(results) / across)
    figure = Figure(figsize=(1 + 5 * across, 1 + 4 * down), layout="constrained")
    for place, result in enumerate(results, 1):
        ax = result.solution.plot(figure.add_subplot(down, across, place))
        ax.set_title(f"{result.file.name}: cost {result.solution.cost:.6g}", parse_math=False)
    content = io.BytesIO()
    figure.savefig(content, format=kind, dpi=120)
    return content.getvalue()
