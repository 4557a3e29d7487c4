"""What `diconet solve` does. Whatever goes wrong, the answers found so far are written."""

import io
import json
import math
import time
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..base.files import check_writable, write_atomically
from ..io import output as formats
from ..io.output import Solved
from ..io.records import Record
from ..io.starts import Starts
from ..reading import file_records, files_in
from ..solver.problem import has_routes
from .common import Common
from .console import Status, complain, doing, say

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
    start: Path | None,
    **options: Any,
) -> Status:
    common, files = Common(task, options), files_in(paths)
    inputs = [*files, options["pinned"]] if options["pinned"] else files
    _check_destination(output, formats.SUFFIXES, inputs)
    _check_destination(plot, _PICTURES, inputs)
    run = _Run(common, options, as_json)
    instances = run.read(files)
    if output:
        formats.check_fits(output, run.column, len(instances))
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
            if run.status == Status.INTERRUPTED or not (is_heard or output or plot):
                break
    except KeyboardInterrupt:
        say(f"interrupted after {len(run.results)} of {len(instances)} instances", err=True)
        run.status = Status.INTERRUPTED
    finally:
        if output and run.results:
            run.write(output, several=len(instances) > 1 or len(files) > 1)
    if plot and run.results:
        doing(f"drawing {plot.name}")
        write_atomically(plot, _picture(run.results[:PLOTTED], plot.suffix[1:].lower()))
    return run.status


class _Run:
    """The `results` so far, and the exit `status` that they have earned."""

    def __init__(self, common: Common, options: dict[str, Any], as_json: bool) -> None:
        self.common, self.model, self.as_json = common, common.trained(), as_json
        self.merge = self.model.engine.merge
        self.column = formats.answer_column(self.merge.answer, self.merge.ordered, common.task)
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
        doing(f"writing {output.name}")
        try:
            write_atomically(output, formats.render(output, self.results, several))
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
    if formats.output_suffix(path) not in suffixes:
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
    counted = f"{len(answer)} {'indices' if solution.labels is None else 'labels'}"
    if has_routes(solution.task):
        counted = f"{len(solution.routes)} routes, each after the depot"
    return (
        f"{name}: n = {solution.tree.size}, cost {solution.cost:.10g}, {verdict}"
        f"{weights}{history}{', refined' * solution.refined}, {result.seconds:.2f} s\n"
        f"  {counted}: {shown}"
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
