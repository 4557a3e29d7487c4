"""Choose the cheapest sites that serve every town, from a table of site, price and town."""

import argparse

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data

from diconet_geo import DiCoNet, Groups, Task


def from_table(table: pd.DataFrame) -> Data:
    (site, names), (town, towns) = pd.factorize(table["site"]), pd.factorize(table["town"])
    price = torch.tensor(table["price"].groupby(site).first().to_numpy(float))
    served = {"site": site, "town": town, "towns": len(towns)}
    return Data(num_nodes=len(names), nodes=list(names), price=price, **served)


class SetCover(Task):
    parts = 2

    def sample(self, size: int, rng: np.random.Generator) -> Data:
        site, price = np.arange(size).repeat(5), rng.integers(1, 100, size).repeat(5)
        town = rng.integers(size // 2 + 1, size=5 * size)
        return from_table(pd.DataFrame({"site": site, "price": price, "town": town}))

    def node_costs(self, instance: Data) -> torch.Tensor:
        return instance.price[:, None] * torch.tensor([0, 1])

    def group_costs(self, instance: Data) -> Groups:
        return Groups(instance.site, instance.town, least=1, num_groups=instance.towns)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", help="a CSV file; by default a random table")
    path, rng = parser.parse_args().table, np.random.default_rng(0)
    instance = from_table(pd.read_csv(path)) if path else SetCover().sample(5000, rng)
    print(DiCoNet(SetCover()).solve(instance))  # from shipped weights; fit would adapt them
