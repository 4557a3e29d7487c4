"""A run's figures as `metrics.csv`, and for TensorBoard where that is installed."""

import csv
import io
from importlib.util import find_spec
from pathlib import Path

from ..base.files import write_atomically
from .checkpoint import COLUMNS

METRICS = "metrics.csv"


class Metrics:
    """Writes the history of a run that goes on after `done` steps."""

    def __init__(self, folder: Path, done: int) -> None:
        self.folder, self.done, self.board = folder, done, None
        if find_spec("tensorboard"):
            from torch.utils.tensorboard import SummaryWriter

            self.board = SummaryWriter(str(folder / "tensorboard"), purge_step=done + 1)

    def write(self, history: list[dict[str, float]]) -> None:
        text = io.StringIO()
        writer = csv.DictWriter(text, COLUMNS, lineterminator="\n")
        writer.writeheader()
        for row in history:
            writer.writerow({n: x if n == "step" else f"{x:.6g}" for n, x in row.items()})
        write_atomically(self.folder / METRICS, text.getvalue())
        if self.board is not None:
            for row in history[self.done :]:
                for name in row.keys() - {"step", "seconds"}:
                    self.board.add_scalar(name, row[name], row["step"])
            self.board.flush()
        self.done = len(history)

    def close(self) -> None:
        if self.board is not None:
            self.board.close()
