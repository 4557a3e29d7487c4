"""Plan delivery routes with the shipped model, and draw how they grew from fragments."""

import argparse

import numpy as np
from matplotlib.figure import Figure

from diconet_geo import DiCoNet, read


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", help="a .vrp file or a table; by default 300 customers")
    parser.add_argument("--capacity", type=float, help="needed for a table")
    parser.add_argument("--seconds", type=float, help="by default, 8 passes")
    parser.add_argument("--plot", default="cvrp.png")
    options = parser.parse_args()

    model, rng = DiCoNet.from_pretrained("cvrp"), np.random.default_rng(0)
    try:
        if options.file:
            (stops,) = read("cvrp", options.file)
            plan = model.solve(stops, capacity=options.capacity, seconds=options.seconds)
        else:
            points, parcels = rng.random((301, 2)), rng.integers(1, 10, 301)
            points[0], parcels[0] = 0.5, 0  # the depot
            capacity = options.capacity or 120
            plan = model.solve(points, demand=parcels, capacity=capacity, seconds=options.seconds)
    except (ValueError, TypeError, OSError) as error:
        parser.exit(2, f"error: {error}\n")

    print(f"{'DiCoNet':18} {plan.cost:.6g} in {len(plan.routes)} routes")
    for name, method in model.task.baselines(1).items():
        print(f"{name:18} {model.task.checked_cost(plan.instance, method(plan.instance)):.6g}")
    plan.plot_levels(figure=Figure(layout="constrained")).savefig(options.plot, dpi=100)
    print(f"saved {options.plot}")


if __name__ == "__main__":
    main()
