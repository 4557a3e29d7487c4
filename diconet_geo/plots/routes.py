"""Tours, routes from a depot, and paths."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from .canvas import palette, scatter
from .places import Places

_PIVOTS = 16
#: Lines get thinner above this many stops, and are stored as pixels above the second.
_ROOMY, _RASTERIZED = 300, 5000


def draw_tour(ax: Axes, places: Places, order: np.ndarray, is_closed: bool) -> None:
    x, y = places.xy[np.append(order, order[:1]) if is_closed else order].T
    thinness = _thinness(places)
    ax.plot(x, y, "o-", markersize=3 / thinness**2, linewidth=1 / thinness)
    ax.set_aspect("equal", "datalim")
    if places.axes is not None:
        ax.set(xlabel=places.axes[0], ylabel=places.axes[1])


def draw_routes(ax: Axes, places: Places, routes: Sequence[np.ndarray], depot: int) -> None:
    """Each route has a colour. The legs to and from the depot are faint, as they hide the rest."""
    colors, of_stop = palette(np.arange(len(routes))), np.zeros((len(places.xy), 4))
    for route, color in zip(routes, colors):
        of_stop[route] = color
    legs = [route[[0, 0, -1]] for route in routes]
    for each in legs:
        each[1] = depot
    draw_paths(ax, places, legs, colors, alpha=0.25, linestyles=":")
    draw_paths(ax, places, routes, colors)
    scatter(ax, places, of_stop, largest=12)
    ax.plot(*places.xy[depot], "s", color="black", markersize=6, zorder=3)


def draw_paths(
    ax: Axes, places: Places, paths: Sequence[np.ndarray], colors: np.ndarray, **style: Any
) -> None:
    style |= {"linewidths": 1.2 / _thinness(places), "rasterized": len(places.xy) > _RASTERIZED}
    ax.add_collection(LineCollection([places.xy[path] for path in paths], colors=colors, **style))


def _thinness(places: Places) -> float:
    return max(len(places.xy) / _ROOMY, 1) ** 0.3


def places_by_cost(matrix: np.ndarray) -> Places:
    """Return places whose distances are roughly a matrix's, by pivot MDS (Brandes and Pich)."""
    pivots = np.linspace(0, len(matrix) - 1, _PIVOTS).astype(np.int64)
    costs = matrix[:, pivots] / 2 + matrix[pivots].T / 2
    costs[pivots, np.arange(_PIVOTS)] = 0
    longest = costs[np.isfinite(costs)].max()
    squared = (costs.clip(max=longest) / (longest or 1)) ** 2
    squared = squared - squared.mean(0) - squared.mean(1, keepdims=True) + squared.mean()
    axes, sizes, _ = np.linalg.svd(squared, full_matrices=False)
    xy = np.pad((axes * np.sqrt(sizes))[:, :2], ((0, 0), (0, max(2 - len(sizes), 0))))
    return Places(xy, ("placed by their costs", ""))
