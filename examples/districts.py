"""Draw connected districts of nearly equal population. The counties are generated."""

import networkx as nx
import numpy as np
from matplotlib.figure import Figure
from scipy.spatial import Delaunay

from diconet_geo import DiCoNet

DISTRICTS, TOLERANCE = 6, 0.005

rng = np.random.default_rng(0)
places = np.indices((18, 12)).reshape(2, -1).T + rng.uniform(-0.35, 0.35, (216, 2))
people = rng.lognormal(9, 0.9, len(places)).round()
counties: nx.Graph = nx.Graph()
counties.add_nodes_from((v, {"people": people[v], "pos": places[v]}) for v in range(len(places)))
for triangle in Delaunay(places).simplices.tolist():
    sides = zip(triangle, triangle[1:] + triangle[:1])
    counties.add_edges_from((u, v) for u, v in sides if np.hypot(*places[u] - places[v]) < 2)

ideal = people.sum() / DISTRICTS
bounds = {"min_weight": (1 - TOLERANCE) * ideal, "max_weight": (1 + TOLERANCE) * ideal}
model = DiCoNet.from_pretrained("partition")
solution = model.solve(
    counties, k=DISTRICTS, node_weight="people", connected=True, passes=20, **bounds
)
print(solution)

figure = Figure(figsize=(8, 5), layout="constrained")
solution.plot(figure.subplots())
figure.savefig("districts.png", dpi=90)
