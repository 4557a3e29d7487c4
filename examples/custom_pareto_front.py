"""A task of your own, learnt from input-output pairs: the Pareto front of a point set."""

import argparse

import numpy as np
from torch_geometric.data import Data

from diconet_geo import DiCoNet, Task


class ParetoFront(Task):
    """The points that no other point beats in both coordinates, from right to left."""

    def sample(self, size: int, rng: np.random.Generator) -> np.ndarray:
        return rng.random((size, 2))

    def target(self, instance: Data) -> np.ndarray:
        x, y = instance.x.numpy().T
        order = np.lexsort((-y, -x))
        highest = np.maximum.accumulate(y[order])
        return order[np.concatenate([[True], highest[1:] > highest[:-1]])]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=3)
    parser.add_argument("--instances", type=int, default=200)
    options = parser.parse_args()
    model = DiCoNet(ParetoFront())
    model.fit(minutes=options.minutes)  # on sets of 4 to 50 points
    print(model.evaluate(sizes=[200, 1000], instances=options.instances))
