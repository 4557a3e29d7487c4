"""How routes are searched for, and the solved examples that the network learns from."""

import functools

import numpy as np
import torch
from torch_geometric.data import Data

from diconet_geo import Limits, Recipe, Settings, Task, nn
from diconet_geo.base.seeding import Stream
from diconet_geo.data.instances import as_instance
from diconet_geo.engines.orders.joining import RouteChain
from diconet_geo.engines.orders.ruin_and_recreate import RuinAndRecreate
from diconet_geo.engines.orders.training import TourLinks

from ..tsp.classical import MOST_CITIES, by_pyvrp, pyvrp
from .classical import clarke_wright, customers, polished

#: A label takes a second or two, and gives thousands of cells: training goes round this many
#: instances of each size.
EXAMPLES_PER_SIZE = 2
_KEPT_EXAMPLES = 1 << 12


def recipes(task: Task) -> dict[str, Recipe]:
    settings = Settings(
        merge_width=16, layers=2, min_size=60, max_size=300, batch_size=12, steps=3000, lr=1e-2
    )
    parts = nn.BottomUp, RouteChain, settings, functools.partial(sample_solved, task), TourLinks
    return {
        "default": Recipe(*parts, resplit=RuinAndRecreate, passes=8, hand_set={"by_length": True})
    }


def sample_solved(task: Task, size: int, rng: np.random.Generator) -> Data:
    """Return a training instance with its routes in `y`."""
    return _solved_example(task, size, int(rng.integers(EXAMPLES_PER_SIZE)))


@functools.lru_cache(_KEPT_EXAMPLES)
def _solved_example(task: Task, size: int, number: int) -> Data:
    example = task.sample(size, Stream.TRAINING.rng(size, number))
    example.y = torch.from_numpy(task.target(as_instance(task, example, {}, Limits())))
    return example


def target(instance: Data) -> np.ndarray:
    """Return a good answer, not a proven best: by PyVRP, or else by Clarke and Wright."""
    seen, order = customers(instance), None
    if pyvrp is not None and 2 < len(seen) <= MOST_CITIES:
        order = by_pyvrp(seen.sites)
    if order is None:
        return polished(instance, clarke_wright(instance))
    return seen.answer_of(order)
