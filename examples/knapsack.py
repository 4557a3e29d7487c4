"""Pack a knapsack, and compare 20 packings with the greedy rule's and the optimum."""

import numpy as np
from matplotlib.figure import Figure

from diconet_geo import DiCoNet

instances = np.random.default_rng(0).integers(1, 1000, size=(20, 100, 2))  # value, weight
items = instances[0]
model = DiCoNet.from_pretrained("knapsack")
packing = model.solve(items, capacity=10_000)
print(f"{len(packing.answer)} items, weight {items[packing.answer, 1].sum()} of 10000")
print(model.evaluate(instances, capacity=10_000))

figure = Figure(layout="constrained")
packing.plot(figure.subplots()).set_title(f"value {packing.cost:.0f}")
figure.savefig("knapsack.png")
