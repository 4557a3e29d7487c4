"""A labelled graph as a timetable."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ..data.part_options import weights_of
from ..solver.solution import Solution
from .canvas import palette, write

#: Up to this many vertices each get a block of their own, and up to the second a name in it.
_BLOCKS, _NAMED = 3000, 80
_COUNTED_SLOTS = 50


def draw_slots(solution: Solution, ax: Axes) -> None:
    """Draw each label's vertices, stacked by weight, under the weight of the edges among them."""
    graph, labels = solution.instance, solution.answer
    weight = weights_of(graph).reshape(len(labels), -1)[:, 0]
    loads, order = np.bincount(labels, weight), labels.argsort(kind="stable")
    slots = np.arange(len(loads))
    below = weight[order].cumsum() - weight[order] - (loads.cumsum() - loads)[labels[order]]
    if len(labels) <= _BLOCKS:
        style: dict[str, Any] = {"edgecolor": "white", "linewidth": 0.4, "alpha": 0.75}
        ax.bar(labels[order], weight[order], 0.9, below, color=palette(labels)[order], **style)
    else:
        ax.bar(slots, loads, 0.9, color=palette(slots))
    if len(labels) <= _NAMED and "nodes" in graph:
        for row, middle in zip(order, below + weight[order] / 2):
            write(ax, labels[row], middle, graph.nodes[row], ha="center", va="center", fontsize=6)

    u, v = labels[graph.edge_index.numpy()]
    shared = np.asarray(graph.get("edge_weight", np.ones(len(u))))
    clashes = np.bincount(u, shared * (u == v), len(loads)) / 2
    for slot in np.flatnonzero(clashes).tolist() if len(loads) <= _COUNTED_SLOTS else ():
        write(ax, slot, loads[slot], f"{clashes[slot]:g}", ha="center", va="bottom", color="red")
    note = f"{clashes.sum():g} clashes" + (", in red" if clashes.any() else "")
    ax.set(xlabel=f"slot ({note})", ylabel="vertices" if (weight == 1).all() else "load")
    ax.set_ylim(0, 1.1 * loads.max() or 1)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
