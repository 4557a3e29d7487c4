"""Sort with a split that learnt quicksort from a reward, and draw its first levels."""

import numpy as np
from matplotlib.figure import Figure

from diconet_geo import DiCoNet
from diconet_geo.plots import palette

numbers = np.random.default_rng(0).lognormal(sigma=0.7, size=2000)
order = DiCoNet.from_pretrained("sorting").solve(numbers)
same = np.array_equal(order.answer, np.argsort(numbers, kind="stable"))
print(f"{len(numbers)} numbers, depth {order.tree.depth}, the same order as NumPy: {same}")

figure = Figure(figsize=(13, 3.2), layout="constrained")
*panels, last = figure.subplots(1, 4, sharey=True)
for level, ax in enumerate(panels, 1):
    cells = order.tree.labels(level)
    rows = cells.argsort(kind="stable")
    ax.scatter(np.arange(len(rows)), numbers[rows], c=palette(cells)[rows], s=3)
    ax.set_title(f"after {level} of {order.tree.depth} levels")
order.plot(last).set_title("the leaves")
figure.savefig("sorting.png")
