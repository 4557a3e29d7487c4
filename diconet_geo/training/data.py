"""Where each step's instances come from."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from torch import Tensor
from torch_geometric.data import Data

from ..data.instances import as_instance
from ..limits import Infeasible, Limits
from ..solver.engine import Engine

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
