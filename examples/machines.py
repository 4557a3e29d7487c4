"""Schedule a table of jobs on machines that need cleaning between colours, to meet due dates."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from diconet_geo import DiCoNet, Task


class Machines(Task):
    parts, ordered = "machines", True

    def sample(self, size: int, rng: np.random.Generator) -> pd.DataFrame:
        jobs = pd.DataFrame({"minutes": rng.integers(10, 60, size)})
        jobs["due"] = rng.integers(60, 10 * size + 61, size)
        jobs["colour"] = rng.integers(6, size=size)
        jobs["cleaning"] = 10 + 5 * jobs.colour
        return jobs

    @staticmethod
    def part_cost(jobs: Any, rows: np.ndarray, machine: int) -> float:
        clock = late = 0
        for place, job in enumerate(rows):
            if place and jobs.colour[rows[place - 1]] != jobs.colour[job]:
                clock += jobs.cleaning[job]
            clock += jobs.minutes[job]
            late += max(0, clock - jobs.due[job])
        return late


if __name__ == "__main__":
    jobs = Machines().sample(60, np.random.default_rng(0))  # or pd.read_csv("jobs.csv")
    solution = DiCoNet(Machines()).solve(jobs, machines=3)
    print(f"{solution.cost:.0f} minutes late in all; the first machine does:")
    print(jobs.iloc[solution.parts[0]])
    solution.plot()
    plt.savefig("machines.png")
