"""Pictures of routes on their places, and of each vehicle's day."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import FuncFormatter, MaxNLocator, MultipleLocator

from diconet_geo import plots
from diconet_geo.data.fleets import OPEN

from ..tsp import places_to_draw
from .trips import Trips
from .vehicles import label_of

#: More days than this cannot be told apart.
_MOST_DAYS = 40
#: The share of its line that a day takes up.
_BAND = 0.8
#: The steps of a clock's axis, in minutes.
_STEPS = np.array([1, 5, 15, 30, 60, 120, 180, 360, 720, 1440])
_LEGEND = {"fontsize": "small", "frameon": False, "loc": "upper left", "bbox_to_anchor": (1, 1)}


def draw_routes(trips: Trips, ax: Axes) -> None:
    """Draw the routes, all depots, the open ends, and the stops that are on no route."""
    places, is_open = places_to_draw(trips.instance), trips.fleet.end[trips.routes.kinds] == OPEN
    ends = np.stack([trips.rows[trips.first], trips.rows[trips.last]], 1)
    plots.draw_routes(ax, places, trips.routes.listed(), ends, np.flatnonzero(trips.given.is_depot))
    size = 6 if len(places.xy) <= 300 else 3
    marks = {
        "open end": (ends[is_open, 1], "D", "black"),
        "skipped": (np.setdiff1d(trips.skipped, trips.left_over), "x", "0.55"),
        "left over": (trips.left_over, "x", "red"),
    }
    for label, (rows, marker, color) in marks.items():
        if len(rows):
            x, y = places.xy[rows].T
            ax.plot(x, y, marker, color=color, fillstyle="none", markersize=size, label=label)
    if any(len(rows) for rows, *_ in marks.values()):
        ax.legend(**_LEGEND)


def draw_schedule(trips: Trips, ax: Axes) -> None:
    """Draw each day as steps down its own line, a step for each stop, with time to the right."""
    days = min(len(trips.first), _MOST_DAYS)
    more = f" (the first {days} of {len(trips.first):,})" * (days < len(trips.first))
    ax.set_ylabel(f"route{more}")
    if not days:
        return
    shown = slice(trips.last[days - 1] + 1)
    arrives, begins, leaves, windows = (each[shown] for each in trips.schedule)
    route, is_stop = trips.route[shown], trips.is_stop[shown]
    step = np.arange(len(route)) - trips.first[route]
    y = route + _BAND * (step / (trips.last - trips.first)[route] - 0.5)

    times = np.append(leaves[np.isfinite(leaves)], begins[0])
    margin = 0.1 * np.ptp(times) or 1
    left, right = times.min() - margin, times.max() + margin
    opens, closes = windows.clip(left, right).T
    width = float(np.clip(250 / len(route), 1.2, 5))

    def draw(label: str, x: tuple, y: tuple, where: np.ndarray, **style: Any) -> None:
        lines = np.stack([np.stack(x, 1), np.stack(y, 1)], 2)[where].reshape(-1, 2, 2)
        ax.add_collection(LineCollection(list(lines), label=label, **style))

    has_window = is_stop & np.isfinite(windows).any(1)
    draw("window", (opens, closes), (y, y), has_window, color="#b9e0b5", linewidth=width)
    legs = (np.roll(leaves, 1), arrives), (np.roll(y, 1), y)
    draw("travel", *legs, (step > 0) & (trips.rows != np.roll(trips.rows, 1))[shown], color="0.3")
    draw("waiting", (arrives, begins), (y, y), is_stop, color="tab:orange", linewidth=width)
    draw("service", (begins, leaves), (y, y), is_stop, color="tab:blue", linewidth=width)
    ax.plot(begins[is_stop], y[is_stop], ".", color="tab:blue", markersize=width)
    if (is_late := begins > windows[:, 1] + trips.given.time_rounding).any():
        ax.plot(begins[is_late], y[is_late], "x", color="red", label="late")
    for place in np.flatnonzero(is_stop) if is_stop.sum() <= plots.NAMED_LIMIT else ():
        beside = {"xytext": (3, 1), "textcoords": "offset points", "fontsize": 6}
        name = label_of(trips.instance, trips.rows[place])
        plots.write(ax, leaves[place], y[place], name, **beside)

    kinds = trips.routes.kinds[:days].tolist()
    has_kinds = len(trips.fleet.count) > 1
    titles = [f"{day}{f' (vehicle {kind})' * has_kinds}" for day, kind in enumerate(kinds)]
    ax.set_yticks(range(days), titles, fontsize=7)
    ax.hlines(np.arange(1, days) - 0.5, left, right, "0.9", linewidth=0.5)
    ax.set(xlim=(left, right), ylim=(days - 0.5, -0.5), xlabel="time")
    if trips.clock.is_used:
        steps = _STEPS[(right - left) / 7 <= _STEPS]
        ax.xaxis.set_major_locator(MultipleLocator(steps[0]) if len(steps) else MaxNLocator(5))
        name_of = trips.clock.moment
        ax.xaxis.set_major_formatter(FuncFormatter(lambda x, _: name_of(x).replace(" ", "\n")))
    ax.legend(**_LEGEND)
