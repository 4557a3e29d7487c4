"""Give the shipped colouring model a pass of your own: colour the three smallest colours again."""

from collections.abc import Sequence
from dataclasses import replace

import networkx as nx
import numpy as np

from diconet_geo import DiCoNet, Recipe
from diconet_geo.solver.resplit import Resplit
from diconet_geo.solver.resplits import Cutter
from diconet_geo.tasks.coloring import Coloring


class SmallestColors(Resplit):
    def propose(self, answers: Sequence[np.ndarray], number: int) -> list[np.ndarray]:
        parts, chosen = [], []
        for job, colors in zip(self.jobs, answers):
            names, sizes = np.unique(colors, return_counts=True)
            chosen.append(np.flatnonzero(np.isin(colors, names[sizes.argsort()[:3]])))
            parts.append(Cutter(job.seen).part(chosen[-1]))
        found = self.solve(parts, owners=range(len(parts)), sampled=True)
        proposals = [colors.copy() for colors in answers]
        for colors, vertices, new in zip(proposals, chosen, found):
            colors[vertices] = colors.max() + 1 + new
        return [np.unique(colors, return_inverse=True)[1] for colors in proposals]


class OwnColoring(Coloring):
    def recipes(self) -> dict[str, Recipe]:
        return {"default": replace(super().recipes()["default"], resplit=SmallestColors, passes=5)}


model = DiCoNet.from_pretrained("coloring", OwnColoring)
print("Colours of a path, by pass:", model.solve(nx.path_graph(4), start=[0, 1, 2, 3]).history)
print(model.evaluate(sizes=[60]))
