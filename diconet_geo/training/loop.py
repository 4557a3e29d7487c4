"""The training loop, with its instances and its processes."""

import atexit
import hashlib
import math
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.optim import Optimizer
from torch_geometric.data import Data
from tqdm import tqdm

from ..base.seeding import Seeded, Stream
from ..base.storage import restore
from ..data.instances import as_instance
from ..limits import Infeasible, Limits
from ..solver.engine import Engine
from ..solver.evaluation import validate
from ..solver.solving import deferred_interrupt
from .checkpoint import Checkpoint, Metrics, Plan, State, moments_of, restore_moments
from .objectives import Objective

# Several training processes, as started by torchrun, kept on identical weights.


def is_shared() -> bool:
    return dist.is_available() and dist.is_initialized()


def rank() -> int:
    return dist.get_rank() if is_shared() else 0


def join(device: torch.device) -> torch.device:
    """Join torchrun's process group, if there is one, and return this rank's device."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1 or "LOCAL_RANK" not in os.environ or is_shared():
        return device
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    atexit.register(_leave)  # a script may train again, and a group cannot be joined twice
    return device


def _leave() -> None:
    if is_shared():
        dist.destroy_process_group()


def wait_for_all() -> None:
    if is_shared():
        dist.barrier()


def share_weights(module: nn.Module) -> None:
    """Give every rank the weights of rank 0."""
    if is_shared():
        for tensor in module.state_dict().values():
            dist.broadcast(tensor, 0)


def average(parameters: Sequence[Tensor], figures: Tensor) -> Tensor:
    """Average the gradients in place, and return the averaged `figures`, in one all-reduce.

    A rank whose trees did not use a parameter adds zeros, so ranks may differ in depth.
    """
    if not is_shared():
        return figures
    grads = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
    flat = torch.cat([figures, *(grad.reshape(-1) for grad in grads)])
    dist.all_reduce(flat)
    figures, *parts = (flat / dist.get_world_size()).split([len(figures), *map(torch.numel, grads)])
    for parameter, part in zip(parameters, parts):
        parameter.grad = part.view_as(parameter).to(parameter.dtype)
    return figures


# Where each step's instances come from.


#: A batch of instances from a generator.
Source = Callable[[np.random.Generator], list[Data]]
_MOST_DRAWS = 50


class Sampler:
    """Draws fresh samples, their sizes uniform from `min_size` to `max_size`.

    Attributes:
        skipped: how many were drawn again, as no answer could meet their constraints.
    """

    def __init__(
        self, engine: Engine, sample: Callable[[int, Any], Any], arguments: Mapping[str, Any]
    ) -> None:
        self.engine, self.sample, self.arguments, self.skipped = engine, sample, arguments, 0

    def __call__(self, rng: np.random.Generator) -> list[Data]:
        settings = self.engine.settings
        sizes = rng.integers(settings.min_size, settings.max_size + 1, settings.batch_size).tolist()
        return [self.feasible(size, rng) for size in sizes]

    def feasible(self, size: int, rng: np.random.Generator) -> Data:
        """Return a sample of `size`; after one that is infeasible, of the greatest size."""
        task = self.engine.task
        for _ in range(_MOST_DRAWS):
            try:
                return as_instance(task, self.sample(size, rng), self.arguments, Limits())
            except Infeasible as error:
                self.skipped, reason, size = self.skipped + 1, error, self.engine.settings.max_size
        raise ValueError(
            f"{_MOST_DRAWS} samples in a row of {task.name} had no feasible answer; "
            f"in the last, {reason}"
        )


def from_dataset(engine: Engine, instances: Sequence[Data], batch_size: int) -> Source:
    """Return random batches of checked instances.

    A batch of large instances is cut short at `batch_size * max_size` elements.
    """
    if not instances:
        raise ValueError("the training data must hold at least one instance, found none")
    sizes = np.array([instance.num_nodes for instance in instances], np.int64)

    def draw(rng: np.random.Generator) -> list[Data]:
        drawn = rng.integers(len(instances), size=batch_size)
        fitting = (sizes[drawn].cumsum() <= batch_size * engine.settings.max_size).sum()
        return [instances[i] for i in drawn[: max(fitting, 1)]]

    return draw


def fingerprint(instances: Sequence[Mapping[str, Any] | Data] | None) -> str:
    """Return a digest of the numbers in `instances`, which names and file paths do not change."""
    if instances is None:
        return "none"
    digest = hashlib.sha256()
    for instance in instances:
        for name, value in sorted(instance.items()):
            if isinstance(value, Tensor):
                value = value.to_dense().numpy(force=True)
            if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
                digest.update(f"{name}{value.shape}".encode() + value.tobytes())
            elif isinstance(value, int | float | np.number):
                digest.update(
                    f"{name}={int(value) if float(value).is_integer() else value}".encode()
                )
    return digest.hexdigest()


# The training loop, for every task and every objective.


#: Validations in a run, besides the one at its start.
VALIDATIONS = 10
CHECKPOINT_SECONDS = 10.0
#: Steps in a row with a non-finite loss or gradient, after which a run gives up.
PATIENCE = 20
GRADIENT_NORM = 1.0
#: The share of the learning rate that the cosine decay ends at.
FINAL_RATE = 0.02


class Trainer:
    """Carries out a `Plan`. With `out`, rank 0 keeps a checkpoint and the metrics there.

    The figures on `validation` go into the history; with `keep_best` they also choose the weights.
    """

    def __init__(
        self,
        engine: Engine,
        objective: type[Objective],
        config: dict[str, Any],
        plan: Plan,
        source: Source,
        validation: Sequence[Data],
        keep_best: bool,
        out: Path | None,
    ) -> None:
        self.engine, self.config, self.plan, self.source = engine, config, plan, source
        self.objective, self.validation, self.keep_best = objective, validation, keep_best
        self.out = out if rank() == 0 else None
        self.state = State()
        self.optimizers: list[tuple[Optimizer, float]] = []
        for module, kind, factor in objective.trained(engine):
            if parameters := list(module.parameters() if module is not None else []):
                self.optimizers.append((kind(parameters), factor))
        if not self.optimizers:
            raise ValueError("this recipe has no weights to train")

    def resume(self, checkpoint: Checkpoint, folder: Path) -> None:
        restore(self.engine, checkpoint.weights, folder)
        restore_moments(self.engine, [each for each, _ in self.optimizers], checkpoint.moments)
        self.state = checkpoint.state

    def run(self, progress_bar: bool) -> State:
        state, plan = self.state, self.plan
        share_weights(self.engine)
        metrics = Metrics(self.out, state.step) if self.out else None
        shape = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
        bar = tqdm(total=1.0, bar_format=shape, disable=not progress_bar or rank() > 0)
        try:
            with bar, deferred_interrupt() as interrupt:
                if state.step == 0 and self.keep_best:
                    self._validate()
                self._save(metrics)
                began, saved, skipped = time.monotonic() - state.seconds, state.seconds, 0
                while (progress := plan.progress(state.step, state.seconds)) < 1:
                    row, stop, applied = self._step(progress, began, interrupt)
                    state.step, state.seconds = state.step + 1, row["seconds"]
                    state.history.append({"step": state.step, **row})
                    skipped = 0 if applied else skipped + 1
                    if skipped == PATIENCE:
                        raise ValueError(
                            f"the loss or its gradient was not finite for {PATIENCE} steps in a "
                            "row; lower lr, or check the features and the network"
                        )
                    progress = min(plan.progress(state.step, state.seconds), 1.0)
                    if self.validation and int(progress * VALIDATIONS) > state.validations:
                        state.validations = int(progress * VALIDATIONS)
                        state.history[-1] |= self._validate()
                    name = "loss" if self.objective.taught else "cost"  # from pairs, it is no cost
                    bar.set_postfix({"step": state.step, name: f"{row['cost']:.4g}"}, refresh=False)
                    bar.update(min(progress, 0.999999) - bar.n)
                    if stop or progress == 1 or state.seconds - saved > CHECKPOINT_SECONDS:
                        self._save(metrics)
                        saved = state.seconds
                    if stop:
                        raise KeyboardInterrupt
        finally:
            if self.keep_best and state.best:
                self.engine.load_state_dict(state.best)
            if metrics:
                metrics.close()
        return state

    def _step(
        self, progress: float, began: float, interrupt: threading.Event
    ) -> tuple[dict[str, float], bool, bool]:
        """Return the step's figures, whether to stop, and whether the weights were updated."""
        engine, plan, step = self.engine, self.plan, self.state.step
        # All of a step's randomness follows from its number, which makes resuming exact.
        rng = Stream.TRAINING.rng(plan.seed, step, rank())
        engine.zero_grad()
        seeded = Seeded(int(rng.integers(2**63)))
        with _mode(engine, True), torch.enable_grad():
            with seeded:
                instances = self.source(rng)
            result = self.objective(engine, seeded)(instances, progress)
            result.loss.backward()
        clock = result.cost.new_tensor([time.monotonic() - began, interrupt.is_set()])
        figures = torch.stack([result.loss.detach(), result.cost, result.balance, result.depth])
        figures = average(list(engine.parameters()), torch.cat([figures, clock]).double())
        loss, cost, balance, depth, seconds, stop = figures.tolist()

        norms = [
            torch.nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], GRADIENT_NORM)
            for optimizer, _ in self.optimizers
        ]
        finite = math.isfinite(loss + sum(map(float, norms)))
        if finite:
            decay = FINAL_RATE + (1 - FINAL_RATE) / 2 * (1 + math.cos(math.pi * progress))
            for optimizer, factor in self.optimizers:
                optimizer.param_groups[0]["lr"] = plan.lr * factor * decay
                optimizer.step()
        else:
            warnings.warn("skipped a step whose loss or gradient was not finite", stacklevel=2)
        row = {"seconds": seconds, "loss": loss, "cost": cost, "balance": balance, "depth": depth}
        return row, stop > 0, finite

    def _validate(self) -> dict[str, float]:
        engine, state = self.engine, self.state
        with _mode(engine, False):
            correct, cost = validate(engine, self.validation, self.objective.taught)
        score = [-correct, engine.task.sense * cost]
        if self.keep_best and (state.best_score is None or score <= state.best_score):
            state.best_score = score
            state.best = {name: x.detach().clone() for name, x in engine.state_dict().items()}
        return {"val_cost": cost, "val_correct": correct}

    def _save(self, metrics: Metrics | None) -> None:
        if self.out and metrics:
            moments = moments_of(self.engine, [each for each, _ in self.optimizers])
            weights = dict(self.engine.state_dict())
            Checkpoint(self.config, self.plan, self.state, weights, moments).write(self.out)
            metrics.write(self.state.history)


@contextmanager
def _mode(engine: Engine, training: bool) -> Iterator[None]:
    before = engine.training
    engine.train(training)
    try:
        yield
    finally:
        engine.train(before)
