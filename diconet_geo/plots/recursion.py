"""How an answer came about: its tree level by level, and its cost pass by pass."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..data.tree import PartitionTree
from ..solver.problem import has_routes
from ..solver.solution import Solution
from .answers import draw_matrix, is_dense
from .canvas import GREY, draw_edges, palette, scatter
from .places import Places, places_of
from .routes import draw_paths

_PANELS = 4
#: Colours cannot tell many more cells apart, nor cells of very few elements.
_MOST_CELLS, _FEWEST_ELEMENTS = 300, 2
_PANEL_INCHES = 3.4


def draw_levels(solution: Solution, figure: Figure, levels: list[int] | None) -> None:
    """Draw the cells of some levels, from the deepest up, and last the answer."""
    tree, instance = solution.tree, solution.instance
    levels = _spread_levels(tree) if levels is None else levels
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
