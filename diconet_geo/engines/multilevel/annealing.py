"""K-way annealing: a classical search in which each vertex chooses among all labels at once.

A vertex is pulled by the labels of its neighbours, and by any field of the guide's, which fades.
Weight beyond a part's bounds has a price, which rises. The search is sequential, so it runs on the
host whatever the device.
"""

import time
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ...ops.dispatch import arrays, side_by_side
from .cost_graph import CostGraph
from .shared import TINY, Cooling

#: The first temperature, over the root of the mean degree, where all edges attract. Where all
#: repel it is the second number over the number of labels, but no less than the third.
_ATTRACTING_HEAT, _REPELLING_HEAT, _LEAST_HEAT = 0.28, 0.75, 0.055
#: Labels from the guide or from `start=` get so many sweeps, and a lower heat, which forgets less.
SETTLING_SWEEPS, COLD = 100, 0.6
_NO_FIELD = np.zeros((0, 0), np.float32)


def can_anneal(graph: CostGraph) -> Tensor:
    """Return `[B]`. Single moves know nothing of groups, nets or connectedness."""
    return ~graph.parts.is_connected & (graph.groups is None and graph.nets is None)


def annealed(
    graph: CostGraph,
    labels: Tensor,
    sweeps: Tensor,
    deadline: float,
    warmth: Tensor | float = 1.0,
    field: Tensor | None = None,
) -> Tensor:
    """Return the best labels `[N]` met in `sweeps` `[B]`, at `warmth` times the usual temperature.

    A vertex gains `field` `[N, K]` by a label, in units of that usual temperature.
    """
    sweeps = sweeps * can_anneal(graph)
    if time.monotonic() >= deadline or not bool(sweeps.any()):
        return labels
    from ...ops.graph_kernels import CLOCK
    from .annealing_kernels import anneal

    heat, found = _usual_heat(graph), labels.numpy(force=True).copy()
    counts, heats = arrays(sweeps, (heat * warmth).double())
    cooling = Cooling(counts, heats, deadline)
    pull = _NO_FIELD if field is None else arrays(field * graph.instances.spread(heat)[:, None])[0]
    job = partial(anneal, graph.arrays, pull, cooling, found, CLOCK)
    side_by_side(job, graph.work * int(sweeps.max()))
    return torch.from_numpy(found).to(labels.device)


def _usual_heat(graph: CostGraph) -> Tensor:
    """Return float32 `[B]`: temperatures at which borders wander, but parts do not dissolve."""
    edges, attracting = graph.edge_groups, torch.ones_like(graph.is_local).float()
    if not bool(graph.is_local.all()):
        attracting = edges.sum(graph.cost.clamp(min=0)) / (edges.sum(graph.cost.abs()) + TINY)
        attracting = attracting.where(~graph.is_local, 1)
    repelling = (_REPELLING_HEAT / graph.parts.segments.sizes).clamp(min=_LEAST_HEAT).float()
    factor = repelling + (_ATTRACTING_HEAT - repelling) * attracting.square()
    return factor * (edges.sizes / graph.instances.sizes).float().sqrt()
