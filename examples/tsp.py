"""Find a short tour with the shipped model, and draw how fragments join and passes improve it."""

import argparse
import time

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from diconet_geo import DiCoNet, Solution, read
from diconet_geo.plots import palette

#: The panels of the first merge show about these shares of the cities as fragments.
FRAGMENT_SHARES = (0.55, 0.2, 0.04)


def edges_of(tour: Solution) -> np.ndarray:
    return np.stack([tour.answer, np.roll(tour.answer, -1)], 1)


def draw_fragments(ax: Axes, points: np.ndarray, merged: Solution, share: float) -> None:
    """A fragment is a cell of the tree, and its edges are the tour's edges within the cell."""
    levels = [merged.tree.labels(level) for level in range(merged.tree.depth + 1)]
    fragment = min(levels, key=lambda labels: abs(labels.max() - share * len(points)))
    edges = edges_of(merged)
    a, b = fragment[edges.T]
    inside = (a == b) & (a >= 0)
    ax.add_collection(LineCollection(list(points[edges[inside]]), colors=palette(a[inside])))
    ax.set_title(f"{fragment.max() + 1} fragments")


def draw_tour(ax: Axes, points: np.ndarray, tour: Solution, before: Solution) -> None:
    """The edges that `before` does not have are red."""
    edges, place = edges_of(tour), before.by_row()
    is_old = np.isin(abs(place[edges[:, 0]] - place[edges[:, 1]]), [1, len(points) - 1])
    colors = np.where(is_old, "0.25", "tab:red").tolist()
    ax.add_collection(LineCollection(list(points[edges]), colors=colors, linewidths=1.1))
    passes = len(tour.history) - 1
    ax.set_title(f"{f'{passes} passes' if passes else 'one merge'}: length {tour.cost:.6g}")


def draw(tours: list[Solution], path: str) -> None:
    instance = tours[0].instance
    points = instance.x.numpy().astype(float)[:, :: -1 if instance.metric == "GEO" else 1]
    figure = Figure(figsize=(12, 8.4), layout="constrained")
    upper, lower = figure.subplots(2, len(tours))
    for ax, share in zip(upper, FRAGMENT_SHARES):
        draw_fragments(ax, points, tours[0], share)
    for ax, tour, before in zip(lower, tours, [tours[0], *tours]):
        draw_tour(ax, points, tour, before)
    for ax in figure.axes:
        ax.scatter(points[:, 0], points[:, 1], s=2, color="0.25", linewidths=0)
        ax.set_aspect("equal", "datalim")
        ax.set_axis_off()
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", help="a table or a TSPLIB file; by default 600 cities")
    parser.add_argument("--metric", help="such as haversine, for longitudes and latitudes")
    parser.add_argument("--plot", default="tsp.png")
    options = parser.parse_args()

    model, cities = DiCoNet.from_pretrained("tsp"), np.random.default_rng(0).random((600, 2))
    tours = []
    try:
        cities = read("tsp", options.file)[0] if options.file else cities
        for passes in (0, 4, 24):
            began = time.perf_counter()
            tours.append(model.solve(cities, passes=passes, metric=options.metric))
            seconds = time.perf_counter() - began
            print(f"{f'DiCoNet, {passes} passes':20} {tours[-1].cost:.6g} in {seconds:.2f} s")
    except (ValueError, OSError) as error:
        parser.exit(2, f"error: {error}\n")
    instance = tours[0].instance
    if instance.metric == "precomputed":
        parser.exit(2, "error: this picture needs points; tour.plot() also draws a matrix\n")
    for name, method in model.task.baselines(1).items():
        print(f"{name:20} {model.task.checked_cost(instance, method(instance)):.6g}")
    draw(tours, options.plot)
    print(f"saved {options.plot}")


if __name__ == "__main__":
    main()
