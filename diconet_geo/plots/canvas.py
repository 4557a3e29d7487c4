"""The strokes that every picture is made of."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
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


def palette(labels: np.ndarray) -> np.ndarray:
    """Return a colour `[n, 4]` per label, different for different labels."""
    count = labels.max(initial=0) + 1
    if count <= 20:
        return colormaps["tab10" if count <= 10 else "tab20"](labels)
    return colormaps["turbo"](labels * _GOLDEN_RATIO % 1)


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


def draw_edges(ax: Axes, graph: Data, places: Places) -> None:
    ends = graph.edge_index.numpy().T
    ends = ends[ends[:, 0] < ends[:, 1]]
    lines = list(places.xy[ends[:: 1 + len(ends) // _DRAWN_EDGES]])
    many = len(lines) > _RASTERIZED
    ax.add_collection(
        LineCollection(lines, colors="0.8", linewidths=0.4, zorder=1, rasterized=many)
    )


def legend(ax: Axes, colors: Mapping[str, Any], title: str | None = None) -> None:
    marks = [Line2D([], [], marker="o", linestyle="", color=each) for each in colors.values()]
    style = {"fontsize": "small", "frameon": False, "handletextpad": 0.1}
    ax.legend(marks, colors, title=title, loc="upper left", bbox_to_anchor=(1, 1), **style)


def write(ax: Axes, x: float, y: float, text: object, **style: Any) -> None:
    """A user's text stays text, whatever dollar signs it holds."""
    ax.annotate(str(text), (x, y), parse_math=False, usetex=False, **style)
