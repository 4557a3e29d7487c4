"""Plan deliveries whose travel times depend on the hour. Stops may be put off, at a price."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from torch_geometric.data import Data

from diconet_geo import DiCoNet, Task


class Deliveries(Task):
    parts, ordered = "vans", True

    def sample(self, size: int, rng: np.random.Generator) -> Data:
        places = {"pos": rng.uniform(0, 20, (size, 2)), "depot": np.array([10.0, 10.0])}
        return Data(vans=size // 20 + 1, due=rng.uniform(9, 17, size), **places)

    def skip_costs(self, day: Any) -> np.ndarray:
        return np.full(day.num_nodes, 3.0)

    @staticmethod
    def part_cost(day: Any, rows: np.ndarray, van: int) -> float:
        clock, late, here = 7.0, 0.0, day.depot
        for place in range(len(rows) + 1):
            there = day.pos[rows[place]] if place < len(rows) else day.depot
            km = np.hypot(there[0] - here[0], there[1] - here[1])
            rush = max(0.0, 1 - min(abs(clock - 8.5), abs(clock - 17)) / 1.5)
            clock, here = clock + km / (35 - 25 * rush), there
            if place < len(rows):
                clock, late = clock + 0.2, late + max(0.0, clock - day.due[rows[place]])
        return clock - 7 + 2 * late if clock <= 19 else np.inf  # hours worked, and hours late


if __name__ == "__main__":
    solution = DiCoNet(Deliveries()).solve(Deliveries().sample(100, np.random.default_rng(0)))
    print(solution, f"stops by van: {[len(route) for route in solution.parts]}", sep="\n")
    solution.plot()
    plt.savefig("deliveries.png")
