"""One answer: on points, on a sparse graph, or on the matrix of a dense one."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from torch_geometric.data import Data

from ..solver.solution import Solution
from .canvas import GREY, LEGEND_LIMIT, draw_edges, legend, palette, scatter, write
from .places import given_places, places_of
from .slots import draw_slots

NAMED_LIMIT = 60
#: From this mean degree on, edges drawn as lines hide each other.
_DENSE_DEGREE = 15
_MATRIX_PIXELS = 500


def is_dense(instance: Data) -> bool:
    """Return whether an instance is a graph that is best seen as its matrix."""
    if "edge_index" not in instance or given_places(instance):
        return False
    return bool(instance.num_edges >= _DENSE_DEGREE * instance.num_nodes)


def draw(solution: Solution, ax: Axes) -> None:
    """Draw labels as colours, a selection as marked elements, and an ordered answer as a path."""
    instance, labels, n = solution.instance, solution.labels, solution.tree.size
    if not n:
        return
    if labels is not None and instance.get("grouped") and not given_places(instance):
        draw_slots(solution, ax)
        return
    groups = (solution.by_row() < 0).astype(np.int64) if labels is None else labels
    colors = palette(groups)
    if labels is None:
        colors[groups == 1] = GREY
    if is_dense(instance):
        draw_matrix(ax, instance, groups, colors)
        order = "chosen ones first" if labels is None else "by label"
        ax.set(xlabel=f"vertices, {order}; dark is an edge", ylabel="vertices")
    else:
        _draw_elements(solution, ax, colors)
    used, first = np.unique(groups, return_index=True)
    if labels is None and len(used) > 1:
        legend(ax, {"chosen": colors[first[0]], "left out": GREY})
    elif labels is not None and len(used) <= LEGEND_LIMIT:
        legend(ax, dict(zip(map(str, used), colors[first])), "label")


def _draw_elements(solution: Solution, ax: Axes, colors: np.ndarray) -> None:
    instance, places = solution.instance, places_of(solution.instance)
    is_graph = "edge_index" in instance
    if is_graph:
        is_bounded = bool(solution.weight_range) and not solution.task.maximize
        draw_edges(ax, instance, places, solution.labels if is_bounded else None)
    scatter(ax, places, colors, largest=120 if is_graph else 25)
    if solution.ordered:
        x, y = places.xy[solution.answer].T
        ax.plot(x, y, color="black", linewidth=0.8, zorder=3)
        ax.plot(x[:1], y[:1], "s", color="black", markerfacecolor="none", markersize=9)
    if len(colors) <= NAMED_LIMIT and "nodes" in instance:
        above = {"xytext": (0, 7), "textcoords": "offset points", "ha": "center", "fontsize": 7}
        for name, (x, y) in zip(instance.nodes, places.xy):
            write(ax, x, y, name, **above)


def draw_matrix(ax: Axes, graph: Data, groups: np.ndarray, colors: np.ndarray) -> None:
    """Draw the adjacency matrix in the order of `groups`, each group's own block in its colour."""
    n, order = graph.num_nodes, groups.argsort(kind="stable")
    pixels = min(n, _MATRIX_PIXELS)
    u, v = (order.argsort() * pixels // n)[graph.edge_index.numpy()]
    edges = np.bincount(u * pixels + v, minlength=pixels**2).reshape(pixels, pixels)
    ax.imshow(edges, cmap="Greys", norm=PowerNorm(0.6, 0), extent=(0, n, n, 0))
    at = order[np.arange(pixels) * n // pixels]
    blocks = np.repeat(colors[at][:, None], pixels, 1)
    blocks[..., 3] = 0.5 * (groups[at][:, None] == groups[at])
    ax.imshow(blocks, extent=(0, n, n, 0), interpolation="nearest")
