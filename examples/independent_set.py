"""Independent sets, and the two problems that are the same one: vertex covers and cliques."""

import networkx as nx
import numpy as np
from matplotlib.figure import Figure

from diconet_geo import DiCoNet

model = DiCoNet.from_pretrained("independent_set")

# Sites for shops, generated: two that are near would take each other's customers.
sites = nx.random_geometric_graph(120, 0.14, seed=0)
profits = np.random.default_rng(0).integers(1, 100, len(sites))
nx.set_node_attributes(sites, dict(zip(sites, profits.tolist())), "weight")
shops = model.solve(sites, passes=8)
print(f"{len(shops.answer)} shops earn {shops.cost}; before the passes, {shops.history[0]}")

# The vertices left out of a large independent set are a small vertex cover.
streets = nx.grid_2d_graph(9, 9)
cameras = set(streets) - set(model.solve(streets, passes=8).to_dict())
watched = all(u in cameras or v in cameras for u, v in streets.edges)
print(f"{len(cameras)} cameras at {len(streets)} crossings; every street is watched: {watched}")

# A clique is an independent set of the complement, which has up to n² / 2 edges.
novel = nx.les_miserables_graph()
clique = list(model.solve(nx.complement(novel), passes=8).to_dict())
largest = nx.max_weight_clique(novel, weight=None)[1]
print(f"{len(clique)} characters who all meet (at most {largest} do):", ", ".join(map(str, clique)))

figure = Figure(figsize=(7, 7), layout="constrained")
ax = figure.subplots()
colors = np.where(shops.by_row() >= 0, "tab:blue", "0.75").tolist()
places = nx.get_node_attributes(sites, "pos")
nx.draw(sites, places, ax, node_size=2 * profits, node_color=colors, edge_color="0.85")
ax.set_title(f"{len(shops.answer)} shops with no near rival; a site's area shows its profit")
figure.savefig("independent_set.png")
