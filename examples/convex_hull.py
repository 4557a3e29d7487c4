"""Find a convex hull with the shipped model, compare it with SciPy's, and draw the recursion."""

import argparse
import sys
import time

import numpy as np
from matplotlib.figure import Figure
from scipy.spatial import ConvexHull, QhullError

from diconet_geo import DiCoNet, Solution, read
from diconet_geo.plots import palette


def draw_levels(hull: Solution, path: str) -> None:
    """One panel per level, from the leaves to the root: the cells, and what each merge kept."""
    points, tree = hull.instance.x.numpy().astype(float), hull.tree
    levels = range(min(tree.depth, 4), -1, -1)
    figure = Figure(figsize=(1.7 * len(levels), 2.1), layout="constrained")
    for ax, level in zip(figure.subplots(1, len(levels), squeeze=False)[0], levels):
        cells, kept = tree.labels(level), tree.survivors(level)
        colors = palette(cells.clip(min=0))
        ax.scatter(*points[cells >= 0].T, c=colors[cells >= 0], s=1.2, alpha=0.5, linewidths=0)
        for cell in np.unique(cells[kept]):
            ring = points[kept[cells[kept] == cell]]
            ring = ring[np.arctan2(*(ring - ring.mean(0)).T).argsort()]
            ax.plot(*np.vstack([ring, ring[:1]]).T, "o-", color="black", markersize=1.3, lw=0.5)
        count = int(cells.max()) + 1
        ax.set_title(f"level {level}: {count} cell{'s' * (count > 1)}\n{len(kept)} points kept")
        ax.title.set_fontsize(10)
        ax.set_axis_off()
    figure.savefig(path, dpi=190)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", help="a table of points; by default 3,000 random ones")
    parser.add_argument("--columns", help="the two columns, such as lon,lat")
    parser.add_argument("--train", action="store_true", help="train a model first")
    parser.add_argument("--steps", type=int, help="with --train; by default the recipe's")
    parser.add_argument("--plot", default="convex_hull.png")
    options = parser.parse_args()

    rng = np.random.default_rng(0)
    points = rng.uniform(-1, 1, (3000, 2)) + rng.normal(scale=0.12, size=(3000, 2))
    if options.file:
        try:
            instance = read("convex_hull", options.file, columns=options.columns)[0]
        except (ValueError, OSError) as error:
            parser.exit(2, f"error: {error}\n")
        points = instance.x.numpy()
        print(f"{options.file}: {instance.notes}")
    model = DiCoNet("convex_hull") if options.train else DiCoNet.from_pretrained("convex_hull")
    if options.train:
        model.fit(steps=options.steps)

    model.solve(points)  # compiles or loads the kernels, which is not timed
    began = time.perf_counter()
    hull = model.solve(points)
    seconds = time.perf_counter() - began
    print(f"DiCoNet: {len(hull.answer)} vertices of {len(points)} points in {seconds:.3f} s")
    print(f"         area {hull.cost:.6g}, exact check: {hull.problem or 'passed'}")
    try:
        began = time.perf_counter()
        vertices = ConvexHull(points).vertices
        seconds = time.perf_counter() - began
        same = {*map(tuple, points[vertices])} == {*map(tuple, points[hull.answer])}
        print(f"SciPy:   {len(vertices)} vertices in {seconds:.3f} s, the same ones: {same}")
    except QhullError:
        print("SciPy:   refuses these points, which lie on a line")
    draw_levels(hull, options.plot)
    print(f"saved {options.plot}")
    sys.exit(0 if hull.valid else 1)


if __name__ == "__main__":
    main()
