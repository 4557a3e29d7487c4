"""The strokes that every picture is made of."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from torch_geometric.data import Data

from .places import Places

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
