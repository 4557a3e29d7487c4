"""Clustering: the poster's table, public data sets, and what the split and the merge each add."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data

from diconet_geo import DiCoNet
from diconet_geo.tasks import clustering as baselines
from diconet_geo.tasks.clustering import Clustering, gaussian_grid

from .hand_set import WardFeature
from .lab import Lab, classical, costs
from .table import Cell, Table, mean, plain

TASK = Clustering()
KS = (4, 8, 16)
Method = Callable[[list[Data]], np.ndarray]


def _patches(images: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    """Return `n` 3x3 colour patches of one random image."""
    image = images[rng.integers(len(images))] / 255
    corners = rng.integers(np.array(image.shape[:2]) - 2, size=(n, 2))
    return np.array([image[i : i + 3, j : j + 3].ravel() for i, j in corners])


def _with(model: DiCoNet, parts: tuple[str, ...], **options: Any) -> Method:
    """Return the costs of an untrained model that is given only the named `parts` of `model`."""
    mixed = DiCoNet(TASK, **options).to(model.device)
    weights = {name: x for name, x in model.state_dict().items() if name.split(".")[1] in parts}
    mixed.load_state_dict(weights, strict=False)
    return partial(costs, mixed)


def public_sets(lab: Lab) -> list[Data]:
    # The last column of dim032.txt is a label.
    return [
        Data(x=each.x[:, :32] if name == "dim032.txt" else each.x, k=int(k))
        for name, each, k in lab.files("clustering", "clustering")
    ]


def tables(lab: Lab) -> Iterator[Table]:
    model, sets = lab.default("clustering"), {}
    makers: dict[str, Any] = {
        f"d = {d}": lambda k, rng, d=d: gaussian_grid(20 * k, d, k, rng) for d in (2, 10)
    }
    if lab.data and (path := lab.data / "images" / "cifar10_test.npy").is_file():
        images = np.load(path)
        makers["patches"] = lambda k, rng: _patches(images, 20 * k, rng)
    for (name, make), k in product(makers.items(), KS):
        drawn = lab.draw(f"clusters {name} {k}", 50, make, k)
        sets[f"{name}, k = {k}"] = [Data(x=torch.from_numpy(x), k=k) for x in drawn]
    generated = list(sets)
    if public := public_sets(lab):
        sets[f"{len(public)} public sets"] = public
    kmeans = {name: classical(TASK, baselines.kmeans, each) for name, each in sets.items()}

    def row(method: Method, reference: dict[str, np.ndarray] = kmeans) -> list[Cell]:
        ratios = [(name, method(sets[name]) / against) for name, against in reference.items()]
        return [
            mean(r) if name in generated else plain(np.exp(np.log(r).mean())) for name, r in ratios
        ]

    table = Table(
        "Clustering, against k-means",
        "Cost over that of scikit-learn's `KMeans(n_init=10)`: the mean of 50 instances with 20 "
        "points per cluster, and the geometric mean of the public sets. Gaussian centres are "
        "uniform in the unit cube, with variance 0.001. An instance of patches is 3x3 colour "
        "patches of one CIFAR-10 test image; these images went through JPEG, and the poster "
        "compares with its own Lloyd runs, so the comparison with it is approximate. Rows with "
        "one untrained part use seed 0.",
        list(sets),
        3,
    )
    methods: dict[str, Method] = {
        "one pass": partial(costs, model),
        "`samples=16`": partial(costs, model, samples=16),
        "`refine=True` (classical)": partial(costs, model, refine=True),
        "untrained split, learnt merge": _with(model, ("merge",)),
        "learnt split, untrained merge": _with(model, ("split",)),
        "learnt split to k leaves, no merge": _with(model, ("split",), overshoot=1),
        "untrained split to k leaves, no merge": _with(model, (), overshoot=1),
        "learnt split, Ward's feature as the merge": _with(model, ("split",), merge=WardFeature),
        "untrained split, Ward's feature as the merge": _with(model, (), merge=WardFeature),
        "bisecting k-means": partial(classical, TASK, baselines.bisecting),
        "`KMeans(n_init=1)`": partial(classical, TASK, partial(baselines.kmeans, tries=1)),
    }
    for label, method in methods.items():
        table.add(label, row(method))
    if flat := lab.model(TASK, "flat"):
        table.add(
            "GNN without recursion", row(partial(costs, flat), {n: kmeans[n] for n in generated})
        )
    table.controls([row(partial(costs, each)) for each in lab.untrained(TASK)], False)
    count = len(generated)
    table.published(
        {
            "poster: DiCoNet": (2.3, 2.1, 2.1, 1.6, 6.3, 8.5, 1.04, 1.05, 1.2)[:count],
            "poster: GNN without recursion": (1.8, 3.1, 3.5, 1.14, 5.7, 12.5, 1.02, 1.07, 1.41)[
                :count
            ],
        }
    )
    yield table

    lloyd = {name: classical(TASK, baselines.recursive_lloyd, sets[name]) for name in generated}
    table = Table(
        "Clustering, against recursive Lloyd",
        "The same instances; cost over that of 2-means applied to every cell, level by level.",
        generated,
        3,
    )
    table.add("one pass", row(methods["one pass"], lloyd))
    table.published(
        {"poster: DiCoNet": (0.9, 1.01, 1.02, 0.21, 0.72, 0.85, 1.02, 1.02, 1.07)[:count]}
    )
    yield table
