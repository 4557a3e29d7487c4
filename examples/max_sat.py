"""Satisfy as many clauses as can be, of a DIMACS .cnf file."""

import argparse
import re
from pathlib import Path

import numpy as np
from torch_geometric.data import Data

from diconet_geo import DiCoNet, Groups, Task


def from_cnf(text: str) -> Data:
    """A clause is its literals and then 0. Some old files end at a line that starts with %."""
    body = re.sub(r"(?m)^\s*(c|p\s+cnf).*|^\s*%(?s:.*)", "", text)
    numbers = np.array(body.split(), np.int64)
    literal, clause = numbers[numbers != 0], (numbers == 0).cumsum()[numbers != 0]
    return Data(num_nodes=int(np.abs(literal).max()), literal=literal, clause=clause)


class MaxSAT(Task):
    parts = 2

    def sample(self, size: int, rng: np.random.Generator) -> Data:
        literal = rng.integers(1, size + 1, 15 * size) * rng.choice([-1, 1], 15 * size)
        return Data(num_nodes=size, literal=literal, clause=np.arange(5 * size).repeat(3))

    def group_costs(self, instance: Data) -> Groups:
        variable, sign = np.abs(instance.literal) - 1, instance.literal > 0
        return Groups(variable, instance.clause, label=sign, least=1, penalty=1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="by default a random formula")
    path, rng = parser.parse_args().file, np.random.default_rng(0)
    formula = from_cnf(path.read_text("utf-8-sig")) if path else MaxSAT().sample(5000, rng)
    print(DiCoNet(MaxSAT()).solve(formula))  # its cost is the number of clauses left false
