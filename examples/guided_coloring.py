"""Fit a colouring solver to graphs whose features hint at the answer, among columns of noise."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

from diconet_geo import DiCoNet

COLORS, PAIRS_PER_VERTEX, NOISE_COLUMNS = 8, 20, 4
rng = np.random.default_rng(0)


def planted(size: int, right: float) -> Data:
    """Return a graph that `y` colours. A hint in `x` is copied from `y` with the chance `right`."""
    y, ends = rng.integers(COLORS, size=size), rng.integers(size, size=(2, size * PAIRS_PER_VERTEX))
    hint = np.where(rng.random(size) < right, y, rng.integers(COLORS, size=size))
    x = np.c_[rng.normal(size=(size, NOISE_COLUMNS)), np.eye(COLORS)[hint]]
    edges = to_undirected(torch.from_numpy(ends[:, y[ends[0]] != y[ends[1]]]), num_nodes=size)
    return Data(x=torch.from_numpy(x), edge_index=edges, y=torch.from_numpy(y))


blind, guided = DiCoNet.from_pretrained("coloring"), DiCoNet.from_pretrained("coloring")
guided.fit([planted(1000, 0.5) for _ in range(20)], minutes=0.5)

graphs = {right: planted(5000, right) for right in (0.0, 0.2, 0.4, 0.6, 0.8)}
models = {"blind": blind, "hand-set": blind.hand_set(), "guided": guided}
table = pd.DataFrame(
    {name: [own.solve(g).cost for g in graphs.values()] for name, own in models.items() if own},
    index=pd.Index(graphs, name="share of the hints that are copied"),
)
print(f"Colours for 5,000 vertices; {COLORS} were planted.\n{table}")

ax = table.plot(style=["o-", "x--", "o-"], ylabel="colours", figsize=(6, 3.2), grid=True)
ax.set(title="5,000 vertices, with 8 planted colours", yticks=range(COLORS - 1, COLORS + 5))
plt.savefig("guided_coloring.png", dpi=130, bbox_inches="tight")
