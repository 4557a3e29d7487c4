"""What a training run writes: its checkpoint and its figures."""

import csv
import io
import json
import math
from dataclasses import asdict, dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..base.storage import parse_config, read_tensors, write_atomically, write_tensors

# A training run's plan and state, and the one file that holds both.


CHECKPOINT = "checkpoint.safetensors"
COLUMNS = ("step", "seconds", "loss", "cost", "balance", "depth", "val_cost", "val_correct")


@dataclass(frozen=True)
class Plan:
    """What a run was asked to do. It ends at `steps` or after `minutes`, whichever comes first.

    `data` is the number of training instances, 0 for the sampler. `inputs` identifies the data,
    the validation set and the arguments; format 1 did not record it.
    """

    steps: int | None
    minutes: float | None
    lr: float
    seed: int
    data: int
    command: str | None
    inputs: dict[str, str] | None = None

    def progress(self, step: int, seconds: float) -> float:
        by_time = seconds / (60 * self.minutes) if self.minutes else 0.0
        return max(step / self.steps if self.steps else 0.0, by_time)


@dataclass
class State:
    """How far a run has come. `best` holds the weights that scored `best_score` in validation,
    or with no validation set the first ones.
    """

    step: int = 0
    seconds: float = 0.0
    validations: int = 0
    best_score: list[float] | None = None
    best: dict[str, Tensor] = field(default_factory=dict)
    history: list[dict[str, float]] = field(default_factory=list)


@dataclass(frozen=True)
class Checkpoint:
    """Everything needed to go on as if the run had never stopped."""

    config: dict[str, Any]
    plan: Plan
    state: State
    weights: dict[str, Tensor]
    moments: dict[str, Tensor]

    def write(self, folder: Path) -> None:
        state = self.state
        rows = [[row.get(column, math.nan) for column in COLUMNS] for row in state.history]
        tensors = {"history": torch.from_numpy(np.array(rows, np.float64))}
        for group, members in (
            ("model", self.weights),
            ("best", state.best),
            ("optimizer", self.moments),
        ):
            tensors |= {f"{group}/{name}": tensor for name, tensor in members.items()}
        counters = [state.step, state.seconds, state.validations, state.best_score]
        metadata = {"config": self.config, "plan": asdict(self.plan), "state": counters}
        texts = {name: json.dumps(value) for name, value in metadata.items()}
        write_tensors(folder / CHECKPOINT, tensors, texts)

    @classmethod
    def read(cls, folder: Path) -> "Checkpoint":
        path = folder / CHECKPOINT
        if not path.is_file():
            raise ValueError(f"there is no run to resume in {folder}: it has no {CHECKPOINT}")
        tensors, metadata = read_tensors(path)
        config = parse_config(metadata.get("config", "{}"), path)

        def group(prefix: str) -> dict[str, Tensor]:
            return {n.removeprefix(prefix): t for n, t in tensors.items() if n.startswith(prefix)}

        try:
            plan, state = (
                Plan(**json.loads(metadata["plan"])),
                State(*json.loads(metadata["state"])),
            )
            rows = tensors["history"].tolist()
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is damaged: {error!r}") from None
        state.best = group("best/")
        for step, *figures in rows:
            known = {name: x for name, x in zip(COLUMNS[1:], figures) if not math.isnan(x)}
            state.history.append({"step": int(step), **known})
        return cls(config, plan, state, group("model/"), group("optimizer/"))


def moments_of(module: nn.Module, optimizers: list[torch.optim.Optimizer]) -> dict[str, Tensor]:
    """Return the optimisers' state, keyed `parameter/entry`."""
    names: dict[Tensor, str] = {parameter: name for name, parameter in module.named_parameters()}
    return {
        f"{names[parameter]}/{entry}": value
        for optimizer in optimizers
        for parameter, entries in optimizer.state.items()
        for entry, value in entries.items()
    }


def restore_moments(
    module: nn.Module, optimizers: list[torch.optim.Optimizer], moments: dict[str, Tensor]
) -> None:
    parameters = dict(module.named_parameters())
    owners = {p: each for each in optimizers for p in each.param_groups[0]["params"]}
    for key, value in moments.items():
        name, entry = key.rsplit("/", 1)
        parameter = parameters[name]
        device = "cpu" if entry == "step" else parameter.device
        owners[parameter].state[parameter][entry] = value.to(device)


# A run's figures as `metrics.csv`, and for TensorBoard where that is installed.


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
