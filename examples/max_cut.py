"""The ground state of a spin glass is a maximum cut: a grid whose edges weigh +1 or -1."""

import networkx as nx
import numpy as np
from matplotlib.figure import Figure

from diconet_geo import DiCoNet

SIDE = 40

rng = np.random.default_rng(0)
glass = nx.grid_2d_graph(SIDE, SIDE, periodic=True)
nx.set_edge_attributes(glass, {edge: rng.choice([-1, 1]) for edge in glass.edges}, "weight")

model = DiCoNet.from_pretrained("max_cut")
solution = model.solve(glass, passes=4)
print(f"cut {solution.history[0]:.0f}, and {solution.cost:.0f} after 4 passes")
for name, method in model.task.baselines(1).items():
    print(f"{name}: {model.task.checked_cost(solution.instance, method(solution.instance)):.0f}")

figure = Figure(figsize=(9, 4), layout="constrained")
spins, costs = figure.subplots(1, 2)
spins.imshow(solution.answer.reshape(SIDE, SIDE), cmap="coolwarm")
spins.set(title=f"the two sides; cut {solution.cost:.0f}", xticks=[], yticks=[])
solution.plot_history(costs)
figure.savefig("max_cut.png")
