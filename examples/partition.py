"""Share a mesh among processors: equal loads, and few edges between them. The mesh is generated."""

import numpy as np
import torch
from matplotlib.figure import Figure
from scipy.spatial import Delaunay
from torch_geometric.data import Data

from diconet_geo import DiCoNet

PARTS = 8

# A plate with a hole, meshed more finely near the hole. The coordinates serve the picture alone.
rng = np.random.default_rng(0)
radius, angle = 0.25 * 4 ** rng.random(6000), 2 * np.pi * rng.random(6000)
points = np.stack([1.6 * radius * np.cos(angle), radius * np.sin(angle)], 1)
triangles = Delaunay(points).simplices
triangles = triangles[np.hypot(*(points[triangles].mean(1) / [1.6, 1]).T) > 0.25]
sides = np.sort(np.stack([triangles.ravel(), np.roll(triangles, 1, 1).ravel()]), 0)
mesh = Data(edge_index=torch.from_numpy(np.unique(sides, axis=1)), pos=torch.from_numpy(points))

solution = DiCoNet.from_pretrained("partition").solve(mesh, k=PARTS, imbalance=0.03)
print(f"{solution.cost:.0f} of {mesh.num_edges} edges cut; valid: {solution.valid}")
print("vertices per part:", *np.bincount(solution.answer))

solution.plot_levels(figure=Figure(layout="constrained")).savefig("partition.png", dpi=90)
