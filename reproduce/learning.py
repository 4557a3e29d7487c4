"""What is learnt from nothing: the paper's four tasks, and users' own costs and targets."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_flow
from torch import Tensor
from torch_geometric.data import Data

from diconet_geo import DiCoNet, Solution, Task, read
from diconet_geo.api.pretrained import get_task, task_names
from diconet_geo.data.graphs import as_graph
from diconet_geo.engines.multilevel.groups import SHIPPED
from diconet_geo.tasks.clustering import (
    Clustering,
    WardFeature,
    bisecting,
    centers_of,
    gaussian_grid,
    kmeans,
)
from diconet_geo.tasks.convex_hull import ConvexHull
from diconet_geo.tasks.knapsack import Knapsack, exact_core, greedy, optimum
from diconet_geo.tasks.sorting import Sorting

from .hand_set import by_waste, hand_set, variant
from .harness import (
    Case,
    Column,
    Comparison,
    Lab,
    Method,
    Runs,
    benchmark,
    by_case,
    by_method,
    classical,
    geometric,
    joined,
    mean,
    share,
)
from .partitions import stages
from .races import batch, batches, untrained

HULL, SORTING, KNAPSACK, CLUSTERING = ConvexHull(), Sorting(), Knapsack(), Clustering()
EXAMPLES = Path(__file__).parents[1] / "examples"
PASSES = 32
HULL_SIZES = (25, 50, 100, 200)
ABLATION_MINUTES, MERGE_STEPS, MERGE_RATE = 15, 4500, 5e-3
#: Once the split is learnt it is held, and one rollout of an instance is enough.
MERGE_ALONE: dict[str, Any] = {"rollouts": 1, "batch_size": 96, "split_lr_factor": 0, "warmup": 0}
#: Flows are whole numbers, in this many steps to the unit.
_FLOW_STEPS = 10**5
_ABLATIONS = {
    "flat": "flat",
    "random_split": "random split",
    "no_regularizer": "learnt split",
    "": "learnt split, regulariser",
}
_FAULTS = ("lost in a leaf", "in an inner merge", "at the root", "an extra vertex", "the order")
_SHAPES: dict[str, Callable[[np.random.Generator], Any]] = {
    "Gaussian": lambda rng: rng.normal(size=(1000, 2)),
    "disc": lambda rng: (
        (rng.random(1000) ** 0.5 * np.exp(2j * np.pi * rng.random(1000))).view(float).reshape(-1, 2)
    ),
    "rotated 1000:1 strip": lambda rng: (
        (rng.random((1000, 2)) * [1000, 1]) @ np.linalg.qr(rng.normal(size=(2, 2)))[0]
    ),
    "offset by 1e6": lambda rng: rng.random((1000, 2)) + 1e6,
    "every point repeated": lambda rng: rng.permutation(np.tile(rng.random((500, 2)), (2, 1))),
    "30x30 integer grid": lambda rng: rng.integers(30, size=(300, 2)),
    "30x30 grid of tenths": lambda rng: rng.integers(30, size=(300, 2)) / 10,
}

#: A table of how many answers are exact has no times, and expects some to fail their check.
_accuracy = partial(Comparison, warm_up=False, marks_invalid=False)


def _names(cases: Sequence[Case]) -> list[str]:
    return [case.name for case in cases]


def _exact(runs: Runs) -> Any:
    return share(runs["valid"].ravel())


def _mean_of(name: str) -> Callable[[Runs], Any]:
    return lambda runs: mean(runs[name].ravel())


def _points(name: str, sets: Sequence[Any]) -> Case:
    return Case(name, [Data(x=torch.from_numpy(points)) for points in sets])


def uniform_points(lab: Lab, n: int, count: int = 1000) -> Case:
    return _points(f"n = {n:,}", lab.draw(f"hull {n}", count, HULL.sample_test, n))


def _hulls(cases: list[Case], methods: list[Method], watched: int, **fields: Any) -> Comparison:
    """Return the accuracy on each case, then the work and the tree's shape at `watched` points."""

    def details(found: Solution) -> dict[str, Any]:
        shape = {"scores": found.stats.pointer_scores, "depth": found.stats.depth}
        if len(found.instance.x) != watched or not found.stats.depth:
            return shape
        tree = found.tree.to_data()
        sides = tree["count"][tree.edge_index[1]].view(-1, 2).numpy()
        return shape | {"imbalance": 100 * np.abs(np.diff(sides)).sum() / max(sides.sum(), 1)}

    case = f"n = {watched:,}"
    columns = [
        *by_case(cases, _exact, ".1f"),
        Column(f"pointer scores, {case}", _mean_of("scores"), ",.0f", case),
        Column("depth", _mean_of("depth"), ".2f", case),
        Column("imbalance", _mean_of("imbalance"), ".1f", case),
    ]
    return _accuracy(cases, methods, columns, details=details, **fields)


def _classical_hulls() -> list[Method]:
    methods = HULL.baselines(1).items()
    return [classical(name + ", no learning" * (name != "Qhull"), HULL, f) for name, f in methods]


@benchmark("hull")
def convex_hull_our_model(lab: Lab) -> Iterator[Comparison]:
    """Convex hull, our model

    Exact hulls in %, of 1,000 uniform instances a size (100 at n = 10,000 and for the untrained
    rows). Trained on 3 to 50 points, each row for the same number of steps. Leaves hold up to 256
    points, so the first four columns test the pointer alone. Depth and imbalance are at n = 1,000;
    imbalance is the difference between the two sides of the cuts, in % of the cells cut. Only the
    default splices; the other merges walk round both children.
    """
    cases = [uniform_points(lab, n) for n in (*HULL_SIZES, 1000)]
    cases.append(uniform_points(lab, 10_000, 100))
    model = lab.default(HULL)
    models = {name: lab.model(HULL, recipe or "walk") for recipe, name in _ABLATIONS.items()} | {
        "the same, second seed": lab.model(HULL, "walk", seed=1),
        "the default: the same, spliced": model,
        "the default, pooled embeddings zeroed": variant(model, pooled=False),
        "the default, leaves of 16": variant(model, leaf_size=16),
    }
    control = untrained(lab, HULL, max, only=_names(cases[:4]), most=100)
    yield _hulls(cases, [*batches(models), control, *_classical_hulls()], 1000)


@benchmark("hull")
def convex_hull_other_inputs(lab: Lab) -> Iterator[Comparison]:
    """Convex hull, other inputs

    Exact hulls in %, of 200 instances (4 for the untrained rows) of 1,000 points, or 300 on a
    grid. Tenths are not exact in binary, so their rows are collinear only up to rounding, and the
    exact check asks for the hull of the rounded numbers.
    """
    cases = [_points(name, lab.draw(f"hull {name}", 200, make)) for name, make in _SHAPES.items()]
    if lab.data and (lab.data / "points").is_dir():
        places = [instance.x.numpy() for instance in read(HULL, lab.data / "points")]
        cases.append(_points(f"{len(places)} files of places", places))
    if paths := [path for path in lab.known("tsp") if "NODE_COORD_SECTION" in path.read_text()]:
        cities = [read(HULL, path)[0].x.numpy() for path in paths]
        cases.append(_points(f"{len(paths)} TSPLIB files", cities))
    # An untrained pointer visits most points, in quadratic time, so it gets few instances.
    control = untrained(lab, HULL, max, only=_SHAPES, most=4)
    methods = [batch("the default", lab.default(HULL)), control, *_classical_hulls()]
    yield _accuracy(cases, methods, by_case(cases, _exact, ".1f"))


def papers_second_run(lab: Lab) -> DiCoNet:
    """Return the paper's model after a run that learns the split, and a run that holds it."""
    first = lab.trained("convex_hull.paper", DiCoNet(HULL, "paper"), None, seed=0)
    second = DiCoNet(HULL, "paper", **asdict(first.settings) | MERGE_ALONE)
    second.load_state_dict(first.state_dict())
    return lab.trained("convex_hull.paper.merge", second, None, steps=MERGE_STEPS, lr=MERGE_RATE)


def _papers_model(lab: Lab) -> DiCoNet:
    if lab.trains != "all":
        return lab.default(HULL, "paper")
    third = DiCoNet(HULL, "paper_cells")
    third.load_state_dict(papers_second_run(lab).state_dict())
    return lab.trained("convex_hull.paper.cells", third, None)


@benchmark("hull-paper")
def convex_hull_the_papers_model(lab: Lab) -> Iterator[Comparison]:
    """Convex hull, the paper's model

    Exact hulls in %, of 1,000 uniform instances a size (100 for the untrained rows). Each trained
    row is one run, on at most 50 points. The small ones have 48 units and the same time budget.
    Depth and imbalance are at n = 200.
    """
    cases = [uniform_points(lab, n) for n in HULL_SIZES]
    models: dict[str, DiCoNet | None] = {"**the recipe `paper`**": _papers_model(lab)}
    if lab.trains != "none":
        models["its first two runs, repeated: the paper's supervision"] = papers_second_run(lab)
    for recipe, name in _ABLATIONS.items():
        models[f"small: {name}"] = lab.model(
            HULL, f"paper_{recipe or 'small'}", 0, ABLATION_MINUTES
        )
    *_, unregularised, regularised = models.values()
    if unregularised and regularised:
        models["small: that split, unregularised merge"] = crossed = variant(regularised)
        crossed.engine.merge.load_state_dict(unregularised.engine.merge.state_dict())
    control = untrained(lab, HULL, max, "paper", only=_names(cases[:2]), most=100)
    published = {
        "poster: flat": (81.3, 65.6, 41.5, 13.5),
        "poster: random split": (59.8, 37.0, 23.5, 10.29),
        "poster: learnt split": (88.1, 83.7, 73.7, 52.0),
        "poster: learnt split, regulariser": (89.8, 87.0, 80.0, 67.2),
        "thesis table 4.2: flat": (75, 69.6, 50.3, 22.1),
        "thesis table 4.2: learnt split": (78, 74, 62, 42),
    }
    yield _hulls(cases, [*batches(models), control], 200, published=published)


def _fault(found: Solution) -> str | None:
    if found.valid:
        return None
    vertices, tree = HULL.target(found.instance), found.hierarchy
    lost = np.setdiff1d(vertices, found.answer)
    if not len(lost):
        return _FAULTS[3] if len(found.answer) > len(vertices) else _FAULTS[4]
    reach, leaf_level = tree.reach[lost], tree.level[tree.leaf[lost]]
    if (reach > leaf_level).any():
        return _FAULTS[0]
    return _FAULTS[1] if (reach > 1).any() else _FAULTS[2]


@benchmark("hull-paper")
def where_the_papers_model_fails(lab: Lab) -> Iterator[Comparison]:
    """Where the paper's model fails

    % of the same instances, by the deepest merge that dropped a true vertex, or else by what is
    wrong at the root.
    """

    def percent(fault: str, runs: Runs) -> float:
        return 100 * np.mean(runs[fault] == 1)

    cases, method = [uniform_points(lab, n) for n in HULL_SIZES], batch("paper", _papers_model(lab))
    columns = [Column(each, partial(percent, each), ".1f", method="paper") for each in _FAULTS]
    yield _accuracy(cases, [method], columns, "cases", details=lambda s: {str(_fault(s)): 1})


@benchmark("sorting")
def sorting_the_three_regimes(lab: Lab) -> Iterator[Comparison]:
    """Sorting, the three regimes

    Exact orders in %, of 1,000 uniform instances (200 at n = 200, and 100 for the untrained rows);
    pointer scores on one instance. `numpy.argsort` is always exact. The flat network is the
    paper's pointer, trained on 4 to 16 numbers.
    """
    counts = {8: 1000, 16: 1000, 200: 200} | dict.fromkeys((1000, 10_000), 0 if lab.most else 1)
    cases = [
        Case(f"n = {n:,}", lab.draw(f"sort {n}", count, SORTING.sample_test, n))
        for n, count in counts.items()
    ]
    names, methods = _names(cases), []
    for recipe in SORTING.recipes():
        if model := lab.model(SORTING, recipe):
            control = untrained(lab, SORTING, max, recipe, only=names[:2], most=100)
            own = names if recipe in ("mergesort", "joint") else names[:3]
            methods += [
                batch(recipe, model, only=own),
                replace(control, name=recipe + ", untrained, {}"),
            ]
    first, second = by_case(cases[3:], _mean_of("scores"), ",.0f")
    first = replace(first, header=f"pointer scores, {first.header}")
    yield _accuracy(
        cases,
        methods,
        [*by_case(cases[:3], _exact, ".1f"), first, second],
        details=lambda found: {"scores": found.stats.pointer_scores},
        published={
            "thesis table 4.1: quicksort": (100, 100),
            "thesis: mergesort": (90, 67),
            "thesis: joint": (100, 100),
            "thesis: flat": (84, 30),
        },
    )


def _against(name: str, instances: list[Data], task: Task, method: Callable[..., Any]) -> Case:
    """Return a case whose references are a baseline's costs."""
    return Case(name, instances, [task.checked_cost(each, method(each)) for each in instances])


def _knapsacks(lab: Lab, name: str, sizes: Sequence[int], count: int) -> list[Case]:
    drawn = {n: lab.draw(f"knapsack {n}", count, KNAPSACK.sample_test, n) for n in sizes}
    cases = [_against(name.format(n), each, KNAPSACK, optimum) for n, each in drawn.items()]
    files = lab.files("knapsack", "knapsack", "knapPI_*")
    return [*cases, joined("{} knapPI files", files)] if files else cases


def _with_more_work(model: DiCoNet) -> list[Method]:
    return [
        batch("one pass", model),
        batch("`samples=16`", model, {"samples": 16}),
        batch("`refine=True` (classical)", model, {"refine": True}),
    ]


@benchmark("knapsack")
def knapsack(lab: Lab) -> Iterator[Comparison]:
    """Knapsack

    Mean optimum / value. Generated: 300 instances a size, values and weights U(0, 1), capacity
    U(0.2 n, 0.3 n), optimum by HiGHS. Files: Pisinger's, of 100 to 10,000 items, with their
    published optima. The hand-set rows score by one feature.
    """
    cases = _knapsacks(lab, "n = {}", (50, 100, 200), 300)
    methods = [
        *_with_more_work(lab.default(KNAPSACK)),
        *batches({"GNN without recursion": lab.model(KNAPSACK, "flat")}),
        untrained(lab, KNAPSACK, min),
        batch("the same recursion, hand-set by value per weight", hand_set("knapsack")),
        batch("the same recursion, hand-set by waste", by_waste()),
        classical("greedy, skipping misfits", KNAPSACK, greedy),
        classical("the same, 16 noisy tries", KNAPSACK, partial(greedy, tries=16)),
    ]
    published = {
        "poster: DiCoNet": (1.0052, 1.0048, 1.0046),
        "poster: GNN without recursion": (1.0063, 1.0435, 1.0962),
        "poster: greedy": (1.0110, 1.0057, 1.0028),
    }
    columns = by_case(cases, lambda runs: mean((1 / runs.ratio).mean(0)), ".5f")
    yield Comparison(cases, methods, columns, warm_up=False, published=published)


def _patches(images: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    """Return 20 colour patches of 3x3 for each cluster, from one random image."""
    image = images[rng.integers(len(images))] / 255
    corners = rng.integers(np.array(image.shape[:2]) - 2, size=(20 * k, 2))
    return np.array([image[i : i + 3, j : j + 3].ravel() for i, j in corners])


def _clusters(name: str, sets: Sequence[tuple[Any, int]]) -> Case:
    instances = [Data(x=torch.as_tensor(points), k=k) for points, k in sets]
    return _against(name, instances, CLUSTERING, kmeans)


def _public_clusters(lab: Lab) -> list[Case]:
    """The known value is k. No set has more than 32 coordinates, but one has a label after them."""
    files = lab.files("clustering", "clustering")
    sets = [(case.instances[0].x[:, :32], int(case.references[0])) for case in files]
    return [_clusters(f"{len(sets)} public sets", sets)] if sets else []


@benchmark("clustering")
def clustering_against_k_means(lab: Lab) -> Iterator[Comparison]:
    """Clustering, against k-means

    Cost over that of scikit-learn's `KMeans(n_init=10)`: the mean of 50 instances with 20 points
    per cluster, and the geometric mean of the public sets. Gaussian centres are uniform in the
    unit cube, with variance 0.001. An instance of patches is 3x3 colour patches of one CIFAR-10
    test image; these images went through JPEG, and the poster compares with its own Lloyd runs, so
    the comparison with it is approximate. Rows with one untrained part use seed 0.
    """
    model, cases, public = lab.default(CLUSTERING), [], _public_clusters(lab)
    makers: dict[str, Any] = {
        f"d = {d}": lambda k, rng, d=d: gaussian_grid(20 * k, d, k, rng) for d in (2, 10)
    }
    if lab.data and (path := lab.data / "images" / "cifar10_test.npy").is_file():
        makers["patches"] = partial(_patches, np.load(path))
    for (name, make), k in product(makers.items(), (4, 8, 16)):
        drawn = lab.draw(f"clusters {name} {k}", 50, make, k)
        cases.append(_clusters(f"{name}, k = {k}", [(points, k) for points in drawn]))

    def mixed(name: str, learnt: str = "", **options: Any) -> Method:
        """Return an untrained model that is given only the `learnt` part of the trained one."""
        own = DiCoNet(CLUSTERING, **options).to(lab.device)
        weights = {key: x for key, x in model.state_dict().items() if key.split(".")[1] == learnt}
        own.load_state_dict(weights, strict=False)
        return batch(name, own)

    flat = lab.model(CLUSTERING, "flat")
    methods = [
        *_with_more_work(model),
        mixed("untrained split, learnt merge", "merge"),
        mixed("learnt split, untrained merge", "split"),
        mixed("learnt split to k leaves, no merge", "split", overshoot=1),
        mixed("untrained split to k leaves, no merge", overshoot=1),
        mixed("learnt split, Ward's feature as the merge", "split", merge=WardFeature),
        mixed("untrained split, Ward's feature as the merge", merge=WardFeature),
        classical("bisecting k-means", CLUSTERING, bisecting),
        classical("`KMeans(n_init=1)`", CLUSTERING, partial(kmeans, tries=1)),
        *([batch("GNN without recursion", flat, only=_names(cases))] if flat else []),
        untrained(lab, CLUSTERING, min),
    ]
    columns = by_case(cases, lambda runs: mean(runs.ratio.mean(0)), ".3f")
    columns += by_case(public, lambda runs: geometric(runs.ratio), ".3f")
    poster = {
        "poster: DiCoNet": (2.3, 2.1, 2.1, 1.6, 6.3, 8.5, 1.04, 1.05, 1.2),
        "poster: GNN without recursion": (1.8, 3.1, 3.5, 1.14, 5.7, 12.5, 1.02, 1.07, 1.41),
    }
    published = {name: figures[: len(cases)] for name, figures in poster.items()}
    yield Comparison(cases + public, methods, columns, warm_up=False, published=published)


def _with_passes(lab: Lab, task: str, cases: list[Case], peer: Method, style: str) -> Comparison:
    model, control, passes = lab.default(task), hand_set(task), {"passes": PASSES}
    methods = [
        batch("one pass", model),
        batch(f"`passes={PASSES}`", model, passes),
        batch("hand-set rule", control),
        batch(f"hand-set rule, `passes={PASSES}`", control, passes),
        batch(f"untrained, `passes={PASSES}`", lab.untrained(task), passes),
    ]
    columns = by_case(cases, lambda runs: geometric(runs.ratio), style)
    return Comparison(
        cases, [*methods, peer], [*columns, Column("seconds", lambda r: r.seconds, ".1f")]
    )


@benchmark("passes")
def clustering_with_passes(lab: Lab) -> Iterator[Comparison]:
    """Clustering with passes

    Cost over that of `KMeans(n_init=10)`, as a geometric mean, and seconds for the row. The
    hand-set rule splits by three rounds of 2-means and fuses by Ward's cost.
    """
    (points,) = lab.draw("uniform points", 1, lambda rng: rng.random((lab.size(20_000), 2)))
    cases = [_clusters(f"{len(points):,} uniform points, k = 64", [(points, 64)])]
    peer = classical("`KMeans(n_init=10)`", CLUSTERING, kmeans)
    yield _with_passes(lab, "clustering", cases + _public_clusters(lab), peer, ".3f")


@benchmark("passes")
def the_knapsack_with_passes(lab: Lab) -> Iterator[Comparison]:
    """The knapsack with passes

    Value over the optimum, as a geometric mean, and seconds for the row. The hand-set rule scores
    by value per weight.
    """
    peer = classical("dynamic programming on the core", KNAPSACK, exact_core)
    yield _with_passes(lab, "knapsack", _knapsacks(lab, "50 of n = {}", [100], 50), peer, ".6f")


class Teams(Task):
    """Groups of equal size, with little spread."""

    parts = "k"
    balanced = True

    def sample(self, size: int, rng: np.random.Generator) -> Data:
        return Data(x=torch.from_numpy(rng.random((size, 2))), k=int(rng.integers(2, 6)))

    def cost(self, instance: Data, labels: Tensor) -> float:
        points, groups = instance.x.numpy(), labels.numpy()
        return np.square(points - centers_of(points, groups)[groups]).sum()


class Guards(Task):
    """A vertex cover: each guard costs 1, and each edge that none watches 2."""

    def sample(self, size: int, rng: np.random.Generator) -> nx.Graph:
        return nx.fast_gnp_random_graph(size, 5 / size, rng)

    def cost(self, instance: Data, indices: Tensor) -> int:
        is_open = np.bincount(indices, minlength=instance.num_nodes) == 0
        return len(indices) + is_open[instance.edge_index.numpy()].all(0).sum()


class ProfitableSites(Guards):
    """Sites that are not neighbours, each with a profit or a loss."""

    conflicts = maximize = True

    def sample(self, size: int, rng: np.random.Generator) -> nx.Graph:
        graph = super().sample(size, rng)
        nx.set_node_attributes(graph, dict(enumerate(rng.normal(1, 1, size))), "weight")
        return graph

    def cost(self, instance: Data, indices: Tensor) -> float:  # type: ignore[override]
        return instance.node_weight.numpy()[indices.numpy()].sum()


@benchmark("own-passes")
def users_tasks_with_passes(lab: Lab) -> Iterator[Comparison]:
    """Users' tasks with passes

    Mean cost of 5 instances of 500 elements, after 200 steps of training on 10 to 50. The teams
    are 12.
    """
    tasks: dict[str, tuple[Task, dict[str, int]]] = {
        "teams of equal size: spread (less is better)": (Teams(), {"k": 12}),
        "vertex cover, as a selection (less is better)": (Guards(), {}),
        "sites with `conflicts`: profit (more is better)": (ProfitableSites(), {}),
    }
    for name, (task, arguments) in tasks.items() if lab.trains != "none" else ():
        model = lab.trained(f"{task.name}.default", DiCoNet(task, steps=200), None)
        methods = [
            batch("one pass", model),
            batch(f"`samples={PASSES}`", model, {"samples": PASSES}),
            batch(f"`passes={PASSES}`", model, {"passes": PASSES}),
            batch("untrained", lab.untrained(task)),
            batch("untrained, with passes", lab.untrained(task), {"passes": PASSES}),
        ]
        case = Case(name, lab.draw(task.name, 5, task.sample, lab.size(500)), arguments=arguments)
        columns = by_method(methods, lambda runs: runs["cost"].mean(), ",.2f")
        yield Comparison([case], methods, columns, "cases", warm_up=False)


@benchmark("own-tasks")
def pareto_front(lab: Lab) -> Iterator[Comparison]:
    """A user's task: Pareto front

    Exact fronts in %, of 500 uniform instances (10 for the untrained rows). Trained from pairs on
    4 to 50 points. The task is in `examples/`, so this table needs a checkout.
    """
    if lab.trains == "none" or not (path := EXAMPLES / "custom_pareto_front.py").is_file():
        return
    task = get_task(f"{path}:ParetoFront")
    cases = [Case(f"n = {n:,}", lab.draw(f"pareto {n}", 500, task.sample, n)) for n in (200, 1000)]
    methods = [batch("one pass", lab.model(task, minutes=3)), untrained(lab, task, max, most=10)]
    yield _accuracy(
        cases,
        methods,
        by_case(cases, lambda runs: share(runs["exact"].ravel() == 1), ".1f"),
        details=lambda found: {"exact": np.array_equal(found.answer, task.target(found.instance))},
    )


class Denoise(Task):
    """A black and white picture near a noisy one, with short borders."""

    parts = 2

    def sample(self, size: int, rng: np.random.Generator) -> Data:
        side = round(size**0.5)
        graph = as_graph(nx.grid_2d_graph(side, side))
        picture = gaussian_filter(rng.normal(size=(side, side)), 2) > 0
        x = torch.from_numpy(picture + 0.6 * rng.normal(size=(side, side))).view(-1, 1)
        return Data(x=x, edge_index=graph.edge_index)

    def cost(self, instance: Data, labels: Tensor) -> Tensor:
        u, v = instance.edge_index
        return ((instance.x[:, 0] - labels) ** 2).sum() + (labels[u] != labels[v]).sum() / 4


def _least_cost(picture: Data) -> float:
    """Return the optimum of `Denoise`: a minimum cut between black and white."""
    (u, v), x, n = picture.edge_index.numpy(), picture.x[:, 0].numpy(), picture.num_nodes
    pixels, black, white = np.arange(n), np.full(n, n), np.full(n, n + 1)
    capacity = np.hstack([np.full(len(u), 0.5), (x - 1) ** 2, x**2]) * _FLOW_STEPS
    ends = np.hstack([u, black, pixels]), np.hstack([v, pixels, white])
    network = csr_array((capacity.round().astype(np.int32), ends), (n + 2, n + 2))
    return maximum_flow(network, n, n + 1).flow_value / _FLOW_STEPS


@benchmark("own-costs")
def denoising(lab: Lab) -> Iterator[Comparison]:
    """A user's cost with terms for vertices and edges

    % above the optimum, which a minimum cut gives exactly, on 5 noisy pictures of 5,041 pixels.
    The cost is plain Python, and training has at most 49 pixels.
    """
    pictures = lab.draw("denoise", 5, Denoise().sample, lab.size(5000))
    cases = [Case("pictures", pictures, list(map(_least_cost, pictures)))]
    above = Column("% above the optimum", lambda runs: mean(100 * (runs.ratio.mean(0) - 1)), ".2f")
    yield Comparison(cases, stages(lab, Denoise()), [above], warm_up=False)


@benchmark()
def training_cost(lab: Lab) -> Iterator[dict[str, str]]:
    """What the shipped models cost to train, as each `config.json` records it"""
    folders = {"groups": SHIPPED}
    for task in map(get_task, task_names()):
        for folder in task.weights.iterdir() if task.weights else ():
            folders[f"`{task.name}`" + f", `{folder.name}`" * (folder.name != "default")] = folder
    for name in sorted(folders, key=lambda name: name.replace("`", "")):
        config = json.loads((folders[name] / "config.json").read_text())
        yield {
            "model": name,
            "largest instance": f"{config['settings']['max_size']:,}",
            "steps": " + ".join(f"{run['steps']:,}" for run in config["training"]),
            "minutes": " + ".join(f"{run['seconds'] / 60:.1f}" for run in config["training"]),
        }
