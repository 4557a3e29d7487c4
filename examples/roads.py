"""From a table of roads and a table of stops to routes with time windows, drawn on the streets."""

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
from torch_geometric.data import Data

from diconet_geo import DiCoNet, Task
from diconet_geo.paths import ShortestPaths


class Visits(Task):
    parts, ordered = 4, True  # four vans. The depot is the last row of `legs`.

    def sample(self, size: int, rng: np.random.Generator) -> Data:
        return Data(num_nodes=size, window=np.ones((size, 2)), legs=rng.random((size + 1,) * 2))

    @staticmethod
    def part_cost(day: Data, rows: np.ndarray, van: int) -> float:
        clock, late, here = 0.0, 0.0, -1
        for stop in rows:
            clock, here = max(clock + day.legs[here, stop], day.window[stop, 0]), stop
            late += max(clock - day.window[stop, 1], 0)
        return clock + day.legs[here, -1] + 100 * late  # minutes on the road, and minutes late


rng, grid = np.random.default_rng(0), nx.grid_2d_graph(30, 30).to_directed()
roads = nx.to_pandas_edgelist(grid).assign(minutes=lambda table: rng.uniform(0.5, 3, len(table)))
stops = pd.DataFrame({"node": roads.source.sample(40, random_state=0), "opens": range(0, 160, 4)})
city = nx.from_pandas_edgelist(roads, edge_attr="minutes", create_using=nx.MultiDiGraph)
index, nodes = ShortestPaths(city, edge_weight="minutes"), [*stops.node, (15, 15)]
window = np.stack([stops.opens, stops.opens + 60], 1)
print(plan := DiCoNet(Visits()).solve(Data(num_nodes=40, window=window, legs=index.table(nodes))))
nx.draw_networkx_edges(city, {node: node for node in city}, edge_color="0.9", arrows=False)
for route in ([nodes[row] for row in (-1, *rows, -1)] for rows in plan.parts):
    (line,) = plt.plot(*np.vstack([index.path(*leg) for leg in nx.utils.pairwise(route)]).T)
    plt.scatter(*np.transpose(route), color=line.get_color(), zorder=3)
plt.savefig("roads.png")
