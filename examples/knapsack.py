"""Pack a knapsack, beside the greedy rule and the optimum."""

import numpy as np
from matplotlib.figure import Figure

from diconet_geo import DiCoNet

items = np.random.default_rng(0).integers(1, 1000, size=(200, 2))  # value, weight
model = DiCoNet.from_pretrained("knapsack")
packing = model.solve(items, capacity=20_000)
print(f"{len(packing.answer)} items, weight {items[packing.answer, 1].sum()} of 20000")
print(model.evaluate([items], capacity=20_000))

figure = Figure(layout="constrained")
packing.plot(figure.subplots()).set_title(f"value {packing.cost:.0f}")
figure.savefig("knapsack.png")
