"""Pictures of solutions. Nothing here needs a display."""

import networkx as nx
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from .solver.solution import Solution

#: Larger graphs are drawn on a circle, grouped by label: a force layout is quadratic.
SPRING_LIMIT = 400
NAMED_LIMIT = 60
DRAWN_EDGES = 20_000


def palette(labels: np.ndarray) -> np.ndarray:
    """Return a colour `[n, 4]` per label, different for different labels."""
    count = labels.max(initial=0) + 1
    if count <= 20:
        return colormaps["tab10" if count <= 10 else "tab20"](labels)
    return colormaps["turbo"](labels * 0.618034 % 1)


def draw(solution: Solution, ax: Axes) -> None:
    """Draw a graph or a point set, coloured by label or with the selected elements marked."""
    labels, n = solution.labels, solution.tree.size
    if labels is None:
        colors = np.tile([0.75, 0.75, 0.75, 1.0], (n, 1))
        colors[solution.answer] = colormaps["tab10"](0)
    else:
        colors = palette(labels)
    if not n:
        return
    graph = solution.task.graph
    places = _draw_edges(solution, ax) if graph else _plane(solution.instance.pos.numpy())
    size = np.clip(6000 / n, 3, 120 if graph else 25)
    ax.scatter(places[:, 0], places[:, 1], c=colors, s=size, linewidths=0, zorder=2)


def _plane(x: np.ndarray) -> np.ndarray:
    """Return `[n, 2]`: one column against the row number, or the two principal coordinates."""
    x = x.astype(np.float64)
    if x.shape[1] == 1:
        return np.stack([np.arange(len(x)), x[:, 0]], 1)
    if x.shape[1] == 2:
        return x
    x = x - x.mean(0)
    return x @ np.linalg.eigh(x.T @ x)[1][:, :-3:-1]


def _draw_edges(solution: Solution, ax: Axes) -> np.ndarray:
    instance, n = solution.instance, solution.tree.size
    ends = instance.edge_index.numpy().T
    ends = ends[ends[:, 0] < ends[:, 1]]
    if n <= SPRING_LIMIT:
        graph = nx.empty_graph(n)
        graph.add_edges_from(ends.tolist())
        places = np.array(list(nx.spring_layout(graph, k=2 / n**0.5, seed=0).values()))
    else:
        order = np.arange(n) if solution.labels is None else solution.labels.argsort(kind="stable")
        angle = 2 * np.pi * order.argsort() / n
        places = np.stack([np.cos(angle), np.sin(angle)], 1)
    shown = places[ends[:: 1 + len(ends) // DRAWN_EDGES]]
    ax.add_collection(LineCollection(list(shown), colors="0.8", linewidths=0.4, zorder=1))
    if n <= NAMED_LIMIT and "nodes" in instance:
        for name, (x, y) in zip(instance.nodes, places):
            ax.text(x, y + 0.04, str(name), fontsize=7, ha="center", parse_math=False, usetex=False)
    ax.set_axis_off()
    return places
