"""Answers as JSON objects, and as the user's own rows with one more column."""

import csv
import io
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..solver.solution import Solution
from .numbers import is_number
from .records import Record


@dataclass(frozen=True)
class Solved:
    """Instance `number` of `file`, and its solution. `ordered` is false for a mere selection."""

    file: Path
    number: int
    record: Record
    solution: Solution
    seconds: float
    ordered: bool

    def answer(self) -> list[int | None]:
        """Return the answer in terms of the file's data rows; a skipped row has no label."""
        answer, kept = self.solution.answer.tolist(), self.record.kept
        if kept is None or self.record.rows is None:
            return answer
        if self.solution.labels is None:
            return [kept[index] for index in answer]
        labels = dict(zip(kept, answer))
        return [labels.get(row) for row in range(len(self.record.rows))]

    def to_json(self) -> dict[str, Any]:
        solution = self.solution
        found = {
            "task": solution.task.name,
            "file": str(self.file),
            "instance": self.number,
            "n": solution.tree.size,
            "cost": solution.cost if math.isfinite(solution.cost) else None,
            "valid": solution.valid,
            "refined": solution.refined,
            "seconds": round(self.seconds, 6),
            "indices" if solution.labels is None else "labels": self.answer(),
        }
        return found | (
            {"nodes": list(solution.instance.nodes)} if "nodes" in solution.instance else {}
        )

    def table(self) -> tuple[list[str], Iterator[list[Any]]]:
        """Return the header and rows to write: the input's, then the answer."""
        instance, record = self.solution.instance, self.record
        header, rows = record.header, record.rows
        if "nodes" in instance:
            header, rows = ["node"], [[name] for name in instance.nodes]
        rows = instance.x.tolist() if rows is None else rows
        header = list(header or (f"column{i + 1}" for i in range(max(map(len, rows), default=0))))
        name, answer = "label", self.answer()
        if self.solution.labels is None:
            name, place = (
                "position" if self.ordered else "selected",
                dict(zip(answer, range(len(answer)))),
            )
            answer = [place.get(i) if self.ordered else int(i in place) for i in range(len(rows))]
        while name in header:
            name = f"diconet_{name}"
        width = max(len(header), max(map(len, rows), default=0))
        header += [""] * (width - len(header))
        return [*header, name], ([*r, *[""] * (width - len(r)), a] for r, a in zip(rows, answer))


def as_text(cell: Any) -> str:
    """Return a cell that no spreadsheet will run as a formula; numbers are left alone."""
    text = "" if cell is None else str(cell)
    risky = text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if risky and not is_number(text) else text


def to_csv(results: Sequence[Solved], delimiter: str = ",") -> str:
    """Return one table; with several instances, each row starts with its file and instance."""
    text, first = io.StringIO(), None
    writer = csv.writer(text, delimiter=delimiter)
    for result in results:
        header, rows = result.table()
        source = [result.file, result.number] if len(results) > 1 else []
        if first is None:
            first = header
            writer.writerow(map(as_text, ["file", "instance"][: len(source)] + header))
        elif header != first:
            raise ValueError(
                f"{result.file} has other columns than {results[0].file}, so they cannot share one "
                "table; solve them one by one, or write .jsonl"
            )
        writer.writerows(map(as_text, [*source, *row]) for row in rows)
    return text.getvalue()


def output_suffix(path: Path) -> str:
    """Return the suffix that decides what is written; METIS's `name.part.8` is a `.part`."""
    return ".part" if re.search(r"\.part\.\d+$", path.name.lower()) else path.suffix.lower()


def to_part(results: Sequence[Solved]) -> str:
    """Return METIS's one label a line. Vertices that are named by numbers are in their order."""
    if len(results) != 1 or results[0].solution.labels is None:
        raise ValueError("a .part file holds the labels of one instance; write .csv or .jsonl")
    labels = results[0].answer()
    names = [str(name) for name in getattr(results[0].solution.instance, "nodes", ())]
    if names and all(map(str.isdecimal, names)):
        labels = [labels[i] for i in sorted(range(len(names)), key=lambda i: int(names[i]))]
    return "".join(f"{-1 if label is None else label}\n" for label in labels)
