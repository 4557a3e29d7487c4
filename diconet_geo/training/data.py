"""Where each step's instances come from."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from torch_geometric.data import Data

from ..engine import Engine
from ..instances import as_instance, as_instances
from ..limits import Limits

#: A batch of instances from a generator.
Source = Callable[[np.random.Generator], list[Data]]


def from_sampler(
    engine: Engine, sample: Callable[[int, Any], Any], arguments: Mapping[str, Any]
) -> Source:
    """Return batches of fresh samples, their sizes uniform from `min_size` to `max_size`."""
    settings, limits = engine.settings, Limits()

    def draw(rng: np.random.Generator) -> list[Data]:
        sizes = rng.integers(settings.min_size, settings.max_size + 1, settings.batch_size).tolist()
        return [as_instance(engine.task, sample(size, rng), arguments, limits) for size in sizes]

    return draw


def from_dataset(engine: Engine, dataset: Any, arguments: Mapping[str, Any]) -> Source:
    """Return random batches of a dataset, which is checked in full first.

    A batch of large instances is cut short at `batch_size * max_size` elements.
    """
    settings = engine.settings
    instances = list(as_instances(engine.task, dataset, arguments, Limits()))
    if not instances:
        raise ValueError("the training data must hold at least one instance, found none")
    sizes = np.array([instance.num_nodes for instance in instances])

    def draw(rng: np.random.Generator) -> list[Data]:
        drawn = rng.integers(len(instances), size=settings.batch_size)
        fitting = (sizes[drawn].cumsum() <= settings.batch_size * settings.max_size).sum()
        return [instances[i] for i in drawn[: max(fitting, 1)]]

    return draw
