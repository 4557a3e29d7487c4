"""Tables of figures with confidence intervals, as JSON and as Markdown."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import stats

#: `{"value": x}`, with `low` and `high` for a 95% interval; or `None` where nothing was measured.
Cell = dict[str, float] | None


def plain(value: Any) -> Cell:
    return None if value is None else {"value": float(value)}


def share(successes: Sequence[Any]) -> Cell:
    """Return a percentage with its Wilson interval."""
    count, trials = int(np.sum(successes)), len(successes)
    low, high = stats.binomtest(count, trials).proportion_ci(method="wilson")
    return {"value": 100 * count / trials, "low": 100 * low, "high": 100 * high}


def mean(values: Any) -> Cell:
    """Return a mean with Student's interval."""
    value, count = float(np.mean(values)), len(values)
    if count < 2:
        return plain(value)
    half = float(stats.t.ppf(0.975, count - 1) * np.std(values, ddof=1) / count**0.5)
    return {"value": value, "low": value - half, "high": value + half}


@dataclass
class Table:
    """`digits` is the number of decimals, for all columns or for each."""

    title: str
    method: str
    columns: list[str]
    digits: int | list[int] = 1
    rows: dict[str, list[Cell]] = field(default_factory=dict)

    def add(self, label: str, cells: Sequence[Cell]) -> None:
        self.rows[label] = [*cells, *[None] * (len(self.columns) - len(cells))]

    def published(self, rows: dict[str, Sequence[float | None]]) -> None:
        for label, values in rows.items():
            self.add(f"*{label}*", [plain(value) for value in values])

    def controls(self, seeds: Sequence[Sequence[Cell]], larger_is_better: bool) -> None:
        """Add the median and the best of each column over untrained models."""
        values = np.array([[cell["value"] if cell else np.nan for cell in row] for row in seeds])
        best = values.max(0) if larger_is_better else values.min(0)
        for name, row in (("median", np.median(values, 0)), ("best", best)):
            cells = [None if np.isnan(value) else plain(value) for value in row]
            self.add(f"untrained, {name} of {len(seeds)} seeds", cells)

    def lines(self) -> list[str]:
        """Return the table alone, in Markdown."""
        digits = self.digits if isinstance(self.digits, list) else [self.digits] * len(self.columns)
        lines = [["", *self.columns], ["---", *["---:"] * len(self.columns)]]
        lines += [[label, *map(shown, cells, digits)] for label, cells in self.rows.items()]
        return [f"| {' | '.join(line)} |" for line in lines]

    def markdown(self) -> str:
        body = "\n".join(self.lines())
        return f"### {self.title}\n\n{self.method}\n\n{body}\n"


def shown(cell: Cell, digits: int) -> str:
    if cell is None:
        return ""
    text = f"{cell['value']:,.{digits}f}"
    if "low" not in cell:
        return text
    return f"{text} <sub>{cell['low']:,.{digits}f} to {cell['high']:,.{digits}f}</sub>"
