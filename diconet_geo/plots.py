"""Pictures of solutions. Nothing here needs a display."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import networkx as nx
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import PowerNorm, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra
from torch_geometric.data import Data

from .data.constraints import weights_of
from .data.hierarchy import PartitionTree
from .data.row_names import names_of
from .solver.engine import has_routes
from .solver.solution import Solution

# Where an instance's elements go in the plane.


#: A force layout is quadratic, so larger components are placed by their distances to pivots.
_SPRING_LIMIT = 300
_PIVOTS = 12
#: Beyond the largest few, components are placed at random within their own square.
_LAID_OUT = 50
_SMOOTHINGS = 10


@dataclass(frozen=True)
class Places:
    """`xy` `[n, 2]`, and the names of the two axes; none where they mean nothing."""

    xy: np.ndarray
    axes: tuple[str, str] | None = None
    is_to_scale: bool = True


def given_places(instance: Data) -> Places | None:
    """Return the elements' own coordinates, if they have any."""
    if "edge_index" not in instance:
        return _projected(instance.pos.numpy())
    return _projected(instance.plot_pos.numpy()) if "plot_pos" in instance else None


def places_of(instance: Data) -> Places:
    return given_places(instance) or Places(_laid_out(instance))


def _projected(x: np.ndarray) -> Places:
    x, columns = x.astype(np.float64), x.shape[1]
    if columns == 1:
        return Places(np.stack([np.arange(len(x)), x[:, 0]], 1), ("row", "value"), False)
    if columns == 2:
        spans = np.ptp(x, axis=0)
        return Places(x, ("x", "y"), bool(spans.max() < 10 * spans.min()))
    first = f"principal axis 1 ({columns} dimensions, projected)"
    return Places(_principal(x), (first, "principal axis 2"))


def _principal(x: np.ndarray) -> np.ndarray:
    x = x - x.mean(0)
    return x @ np.linalg.eigh(x.T @ x)[1][:, :-3:-1]


def _laid_out(graph: Data) -> np.ndarray:
    """Each component gets a square as large as its vertices need; the squares fill rows."""
    n, rng = graph.num_nodes, np.random.default_rng(0)
    matrix = csr_array((np.ones(graph.num_edges), tuple(graph.edge_index.numpy())), (n, n))
    component = connected_components(matrix, directed=False)[1]
    sizes, xy = np.bincount(component), rng.random((n, 2))
    ranked = np.argsort(-sizes, kind="stable")
    for number in ranked[:_LAID_OUT]:
        if len(rows := np.flatnonzero(component == number)) > 2:
            own = _connected_layout(matrix[rows][:, rows], rng)
            xy[rows] = (own - own.min(0)) / np.ptp(own, axis=0).max()
    sides, corners = np.sqrt(sizes), np.zeros((len(sizes), 2))
    left = top = height = 0.0
    for number in ranked:
        if left + sides[number] > 1.3 * n**0.5:
            left, top, height = 0.0, top + height, 0.0
        corners[number] = left, top
        left, height = left + sides[number], max(height, sides[number])
    return (corners[component] + 0.9 * xy * sides[component, None]) * [1, -1]


def _connected_layout(matrix: csr_array, rng: np.random.Generator) -> np.ndarray:
    n = matrix.shape[0]
    distances = [dijkstra(matrix, indices=0)]
    for _ in range(min(_PIVOTS, n)):
        distances.append(dijkstra(matrix, indices=int(np.min(distances, 0).argmax())))
    squared = np.square(distances).T
    xy = _principal(squared - squared.mean(1, keepdims=True))
    xy = xy / np.sqrt(xy.std(0).clip(1e-9) * xy.std(0).max())
    if n <= _SPRING_LIMIT:
        start = dict(enumerate(xy / 2 + rng.normal(scale=0.02, size=xy.shape)))
        placed = nx.spring_layout(nx.from_scipy_sparse_array(matrix), pos=start, seed=0)
        return np.array([placed[vertex] for vertex in range(n)])
    for _ in range(_SMOOTHINGS):  # distances are whole numbers, so neighbours coincide
        xy = (3 * xy + matrix @ xy / matrix.sum(1)[:, None]) / 4
    return xy


# The strokes that every picture is made of.


GREY = (0.75, 0.75, 0.75, 1.0)
#: More entries than this would hide the picture.
LEGEND_LIMIT = 12
_DRAWN_EDGES = 40_000
#: Vector formats store more marks than this as pixels.
_RASTERIZED = 5000
_GOLDEN_RATIO = 0.618034
_MOST_APART = 64
#: About how much a difference in red, green and blue shows.
_EYE_WEIGHTS = (3, 4, 2)


def palette(labels: np.ndarray) -> np.ndarray:
    """Return a colour `[n, 4]` per label, different for different labels."""
    count = labels.max(initial=0) + 1
    if count <= 10:
        return colormaps["tab10"](labels)
    if count <= _MOST_APART:
        return _colors_apart()[labels]
    return colormaps["turbo"](labels * _GOLDEN_RATIO % 1)


@cache
def _colors_apart() -> np.ndarray:
    """Return colours of which each is as far as can be from those before, and from grey."""
    grid = np.indices((7, 7, 7)).reshape(3, -1).T / 6
    chosen = [np.zeros(3), np.ones(3), np.array(GREY[:3])]
    for _ in range(_MOST_APART):
        distance = np.square(grid[:, None] - np.array(chosen)) @ _EYE_WEIGHTS
        chosen.append(grid[distance.min(1).argmax()])
    return to_rgba_array(np.array(chosen[-_MOST_APART:]))


def scatter(ax: Axes, places: Places, colors: np.ndarray, largest: float = 25) -> None:
    n = len(places.xy)
    size = np.clip(12_000 / n, 0.5, largest)
    x, y = places.xy.T
    ax.scatter(x, y, c=colors, s=size, linewidths=0, zorder=2, rasterized=n > _RASTERIZED)
    if places.is_to_scale:
        ax.set_aspect("equal", "datalim")
    if places.axes is None:
        ax.set_axis_off()
    else:
        ax.set(xlabel=places.axes[0], ylabel=places.axes[1])


def draw_edges(ax: Axes, graph: Data, places: Places, parts: np.ndarray | None = None) -> None:
    """Edges between two `parts` are drawn in black, above the others."""
    ends = graph.edge_index.numpy().T
    ends = ends[ends[:, 0] < ends[:, 1]]
    is_cut = np.zeros(len(ends), bool) if parts is None else parts[ends[:, 0]] != parts[ends[:, 1]]
    styles = {"colors": "0.8", "linewidths": 0.4}, {"colors": "black", "linewidths": 0.9}
    for own, style in zip([ends[~is_cut], ends[is_cut]][: 1 + is_cut.any()], styles):
        lines = list(places.xy[own[:: 1 + len(own) // _DRAWN_EDGES]])
        many = len(lines) > _RASTERIZED
        ax.add_collection(LineCollection(lines, zorder=1, rasterized=many, **style))


def legend(ax: Axes, colors: Mapping[str, Any], title: str | None = None) -> None:
    marks = [Line2D([], [], marker="o", linestyle="", color=each) for each in colors.values()]
    style = {"fontsize": "small", "frameon": False, "handletextpad": 0.1}
    ax.legend(marks, colors, title=title, loc="upper left", bbox_to_anchor=(1, 1), **style)


def write(ax: Axes, x: float, y: float, text: object, **style: Any) -> None:
    """A user's text stays text, whatever dollar signs it holds."""
    ax.annotate(str(text), (x, y), parse_math=False, usetex=False, **style)


# A labelled graph as a timetable.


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


# Tours, routes from a depot, and paths.


_MATRIX_PIVOTS = 16
#: Lines get thinner above this many stops, and are stored as pixels above the second.
_ROOMY = 300


def draw_tour(ax: Axes, places: Places, order: np.ndarray, is_closed: bool) -> None:
    x, y = places.xy[np.append(order, order[:1]) if is_closed else order].T
    thinness = _thinness(places)
    ax.plot(x, y, "o-", markersize=3 / thinness**2, linewidth=1 / thinness)
    ax.set_aspect("equal", "datalim")
    if places.axes is not None:
        ax.set(xlabel=places.axes[0], ylabel=places.axes[1])


def draw_routes(
    ax: Axes, places: Places, routes: Sequence[np.ndarray], ends: Any, depots: Any
) -> None:
    """Each route has a colour. The legs to its two `ends` are faint, as they hide the rest."""
    colors, of_stop = palette(np.arange(len(routes))), np.zeros((len(places.xy), 4))
    legs = []
    for route, color, (start, end) in zip(routes, colors, ends):
        of_stop[route] = color
        legs += [np.array([start, route[0]]), np.array([route[-1], end])]
    alpha = 0.25 if len(routes) > LEGEND_LIMIT else 0.7
    draw_paths(ax, places, legs, colors.repeat(2, 0), alpha=alpha, linestyles=":")
    draw_paths(ax, places, routes, colors)
    scatter(ax, places, of_stop, largest=12)
    ax.plot(*places.xy[depots].T, "s", color="black", markersize=6, zorder=3)


def draw_paths(
    ax: Axes, places: Places, paths: Sequence[np.ndarray], colors: np.ndarray, **style: Any
) -> None:
    style |= {"linewidths": 1.2 / _thinness(places), "rasterized": len(places.xy) > _RASTERIZED}
    ax.add_collection(LineCollection([places.xy[path] for path in paths], colors=colors, **style))


def _thinness(places: Places) -> float:
    return max(len(places.xy) / _ROOMY, 1) ** 0.3


def places_by_cost(matrix: np.ndarray) -> Places:
    """Return places whose distances are roughly a matrix's, by pivot MDS (Brandes and Pich)."""
    pivots = np.linspace(0, len(matrix) - 1, _MATRIX_PIVOTS).astype(np.int64)
    costs = matrix[:, pivots] / 2 + matrix[pivots].T / 2
    costs[pivots, np.arange(_MATRIX_PIVOTS)] = 0
    longest = costs[np.isfinite(costs)].max()
    squared = (costs.clip(max=longest) / (longest or 1)) ** 2
    squared = squared - squared.mean(0) - squared.mean(1, keepdims=True) + squared.mean()
    axes, sizes, _ = np.linalg.svd(squared, full_matrices=False)
    xy = np.pad((axes * np.sqrt(sizes))[:, :2], ((0, 0), (0, max(2 - len(sizes), 0))))
    return Places(xy, ("placed by their costs", ""))


# Elements in parts, under a cost of each part.


#: Up to this many elements are named in a chart, and this many parts get their costs beside them.
_NAMED_IN_PARTS, _COSTED_PARTS = 150, 40


def draw_parts(solution: Solution, ax: Axes) -> None:
    """Draw the parts on their points where there are any, and otherwise as a chart."""
    seen = solution.task.arrangement.elements(solution.instance)
    points, n = seen.views[0].points, len(seen)
    if points.shape[1] < 2:
        draw_chart(solution, ax)
        return
    points = seen.survey.attributes.points if len(seen.views) > 1 else points
    places, parts = _projected(points), [rows for rows in solution.parts if len(rows)]
    colors, of_parts = np.tile(GREY, (len(points), 1)), palette(np.arange(len(parts)))
    for rows, color in zip(parts, of_parts):
        colors[rows] = color
    if solution.task.arrangement.is_ordered and len(points) > n:
        draw_routes(ax, places, parts, [(n, n)] * len(parts), [n])
    elif solution.task.arrangement.is_ordered:
        draw_paths(ax, places, parts, of_parts)
    scatter(ax, places, colors, largest=12)
    if sum(map(len, parts)) < n:
        legend(ax, {"left out": GREY})


def draw_chart(solution: Solution, ax: Axes) -> None:
    """Draw a row of blocks for each part that has elements, and one for those left out."""
    arrangement, instance, n = solution.task.arrangement, solution.instance, solution.tree.size
    used = [number for number, rows in enumerate(solution.parts) if len(rows)]
    lists, titles = [solution.parts[number] for number in used], list(map(str, used))
    colors = palette(np.arange(len(used)))
    if len(used) <= _COSTED_PARTS:
        costs = arrangement.task.sense * arrangement.part_cost(instance).of(lists, used)
        titles = [f"{number} (cost {cost:.6g})" for number, cost in zip(used, costs)]
    if len(left := np.flatnonzero(solution.by_row() < 0)):
        lists, titles, colors = [*lists, left], [*titles, "left out"], np.vstack([colors, GREY])
    sizes, names = list(map(len, lists)), next(iter(names_of(instance)), range(n))
    ax.barh(range(len(lists)), sizes, 0.8, 0, color=colors, alpha=0.6)
    for line, rows in enumerate(lists if n <= _NAMED_IN_PARTS else ()):
        ax.vlines(range(1, len(rows)), line - 0.4, line + 0.4, "white")
        for place, row in enumerate(rows):
            style = {"fontsize": 6, "rotation": 90 * (max(sizes) > 15 or len(str(names[row])) > 3)}
            write(ax, place + 0.5, line, names[row], ha="center", va="center", **style)
    shown = slice(None, None, 1 + len(lists) // (_COSTED_PARTS + 2))
    ax.set_yticks(range(len(lists))[shown], titles[shown], fontsize=7)
    ax.set(xlabel="place in the order" if arrangement.is_ordered else "elements", ylabel="part")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.invert_yaxis()


# One answer: on points, on a sparse graph, or on the matrix of a dense one.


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
    if solution.task.arrangement:
        draw_parts(solution, ax)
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


# How an answer came about: its tree level by level, and its cost pass by pass.


_PANELS = 4
#: Colours cannot tell many more cells apart, nor cells of very few elements.
_MOST_CELLS, _FEWEST_ELEMENTS = 300, 2
_PANEL_INCHES = 3.4


def draw_levels(solution: Solution, figure: Figure, levels: list[int] | None) -> None:
    """Draw the cells of some levels, from the deepest up, and last the answer."""
    tree, instance = solution.tree, solution.instance
    levels = _spread_levels(tree) if levels is None else levels
    if solution.task.arrangement:  # the only cells are the parts
        levels = []
    all_cells = [tree.labels(level) for level in levels]
    *panels, last = _panels(figure, len(levels))
    places = None if is_dense(instance) or not levels else places_of(instance)
    for ax, level, cells in zip(panels, levels, all_cells):
        colors = np.where(cells[:, None] < 0, GREY, palette(cells.clip(0)))
        title = f"level {level}: {cells.max(initial=-1) + 1:,} cells"
        if places is None:
            draw_matrix(ax, instance, cells, colors)
        else:
            if "edge_index" in instance:
                draw_edges(ax, instance, places)
            scatter(ax, Places(places.xy, None, places.is_to_scale), colors)
            if 0 < len(kept := tree.survivors(level)) < tree.size:
                ax.plot(*places.xy[kept].T, ".", color="black", markersize=3)
                title += f", {len(kept):,} kept"
        ax.set_title(title)
    solution.plot(last)


def draw_fragments(
    solution: Solution, figure: Figure, levels: list[int] | None, places: Places
) -> None:
    """Draw the paths that some levels of the first merge had joined, and last the answer."""
    tree, hierarchy = solution.tree, solution.hierarchy
    levels = _spread_levels(tree) if levels is None else levels
    all_cells = [tree.labels(level) for level in levels]
    order = hierarchy.row[hierarchy.order[hierarchy.tag.argsort()]].numpy()
    is_ring = not has_routes(solution.task) and "ends" not in solution.instance
    *panels, last = _panels(figure, len(levels))
    for ax, level, cells in zip(panels, levels, all_cells):
        colors = np.where(cells[:, None] < 0, GREY, palette(cells.clip(0)))
        rows = np.append(order, order[:1]) if is_ring else order
        paths = np.split(rows, np.flatnonzero(np.diff(cells[rows])) + 1)
        draw_paths(ax, places, paths, colors[[path[0] for path in paths]])
        scatter(ax, Places(places.xy), colors, largest=6)
        ax.set_title(f"level {level}: {cells.max(initial=-1) + 1:,} fragments")
    solution.plot(last)


def _panels(figure: Figure, levels: int) -> list[Axes]:
    figure.set_size_inches(_PANEL_INCHES * (levels + 1.3), 1.1 * _PANEL_INCHES)
    return list(figure.subplots(1, levels + 1, squeeze=False)[0])


def _spread_levels(tree: PartitionTree) -> list[int]:
    cells = np.bincount(tree.cut[tree.cut <= tree.depth], minlength=tree.depth + 1).cumsum()
    most = min(_MOST_CELLS, tree.size / _FEWEST_ELEMENTS)
    deepest = min(max(int((cells <= most).sum()) - 1, 1), tree.depth)
    chosen = np.linspace(1, deepest, _PANELS if deepest else 0).round()
    return sorted(set(map(int, chosen)), reverse=True)


def draw_history(solution: Solution, ax: Axes) -> None:
    costs = solution.history or [solution.cost]
    ax.plot(costs, marker="o", markersize=3, drawstyle="steps-post")
    better = "higher" if solution.task.maximize else "lower"
    ax.set(xlabel="pass", ylabel=f"cost ({better} is better)")
    ax.set_title(f"{solution.task.name}: from {costs[0]:.6g} to {costs[-1]:.6g}", parse_math=False)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
