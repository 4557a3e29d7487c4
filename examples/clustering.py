"""Cluster points: the split cuts them into many leaves, and the merge fuses those into k."""

import numpy as np
from matplotlib.figure import Figure
from sklearn.cluster import KMeans

from diconet_geo import DiCoNet
from diconet_geo.plots import palette

rng = np.random.default_rng(0)
points = rng.random((9, 2))[rng.integers(9, size=3000)] + rng.normal(scale=0.035, size=(3000, 2))
clusters = DiCoNet.from_pretrained("clustering").solve(points, k=9)
reference = KMeans(9, n_init=10, random_state=0).fit(points).inertia_
print(f"cost {clusters.cost:.4f}: {clusters.cost / reference:.3f} times KMeans(n_init=10)'s")

figure = Figure(figsize=(10, 5), layout="constrained")
left, right = figure.subplots(1, 2)
leaves = clusters.tree.labels(clusters.tree.depth)
left.scatter(*points.T, c=palette(leaves), s=3, linewidths=0)
left.set_title(f"split: {leaves.max() + 1} leaves")
clusters.plot(right).set_title("merge: 9 clusters")
figure.savefig("clustering.png")
