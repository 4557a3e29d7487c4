"""What a guide adds: planted answers that blind search misses, and pooling in a classifier."""

import lzma
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from sklearn.model_selection import StratifiedKFold
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import MLP, GINConv, GraphConv, GraphSAGE, TopKPooling, global_mean_pool
from torch_geometric.utils import scatter, to_torch_csr_tensor, to_undirected

from diconet_geo import DiCoNet, Task
from diconet_geo.base.seeding import Seeded, Stream
from diconet_geo.data.instances import as_instance
from diconet_geo.engines.guide.network import GuideSettings
from diconet_geo.limits import Limits
from diconet_geo.reproduce.harness import (
    Case,
    Column,
    Comparison,
    Lab,
    Method,
    Trial,
    benchmark,
    by_method,
    checked,
    mean,
    solver,
    timed,
)
from diconet_geo.reproduce.processes import added_megabytes, isolated
from diconet_geo.solver.engine import Job

COLORS, DEGREE, NOISE_COLUMNS = 8, 36, 4
#: A planted set holds this share of the vertices, whose degrees do not give it away.
SET_SHARE, SET_DEGREE = 0.08, 100
TRAINING_GRAPHS, TRAINING_SIZE, MINUTES = 64, 1000, 2
SIZE, SECONDS, INSTANCES = 5000, 1, 5
GUIDED, UNPOOLED, BLIND = "**guided**", "no pooled embeddings", "blind"
#: Gives a graph of a size, with `y`.
Family = Callable[[int, np.random.Generator], Data]


class Clashes(Task):
    """Colours for a graph's vertices, with few edges whose ends share one."""

    parts = COLORS

    def sample(self, size: int, rng: np.random.Generator) -> Data:
        return _graph(rng.integers(size, size=(2, 3 * size)), size)

    def cost(self, instance: Data, answer: Tensor) -> Tensor:
        u, v = instance.edge_index
        return (answer[u] == answer[v]).sum() / 2


def _graph(ends: np.ndarray, n: int, **more: np.ndarray) -> Data:
    edge_index = to_undirected(torch.from_numpy(ends[:, ends[0] != ends[1]]), num_nodes=n)
    return Data(edge_index=edge_index, num_nodes=n, **{k: torch.tensor(v) for k, v in more.items()})


def _among_noise(hints: np.ndarray, rng: np.random.Generator) -> Tensor:
    """Add columns of noise, and give each column a scale and an offset of its own."""
    columns, fixed = (
        np.c_[rng.normal(size=(len(hints), NOISE_COLUMNS)), hints],
        np.random.default_rng(0),
    )
    width = columns.shape[1]
    return torch.from_numpy(
        columns * 10 ** fixed.uniform(-3, 3, width) + fixed.normal(0, 1e3, width)
    )


def _hinted(colors: np.ndarray, right: float, rng: np.random.Generator) -> np.ndarray:
    wrong = (colors + rng.integers(1, COLORS, colors.shape)) % COLORS
    return np.eye(COLORS)[np.where(rng.random(colors.shape) < right, colors, wrong)]


def _colorable(n: int, rng: np.random.Generator) -> Data:
    y = rng.integers(COLORS, size=n)
    ends = rng.integers(n, size=(2, n * DEGREE * COLORS // (2 * COLORS - 2)))
    return _graph(ends[:, y[ends[0]] != y[ends[1]]], n, y=y)


def colors_in_x(right: float, n: int, rng: np.random.Generator) -> Data:
    graph = _colorable(n, rng)
    return graph.update({"x": _among_noise(_hinted(graph.y.numpy(), right, rng), rng)})


def colors_as_clusters(n: int, rng: np.random.Generator) -> Data:
    """The hints scatter around a centre for each colour, and each graph has other centres."""
    graph, centres = _colorable(n, rng), rng.normal(size=(COLORS, 6))
    return graph.update({"x": _among_noise(centres[graph.y] + rng.normal(size=(n, 6)), rng)})


def colors_in_edges(right: float, n: int, rng: np.random.Generator) -> Data:
    """Each edge names two colours, each of which is that of one end with the chance `right`."""
    graph = _colorable(n, rng)
    ends = graph.edge_index[:, graph.edge_index[0] < graph.edge_index[1]]
    hints = _among_noise(_hinted(graph.y[ends].numpy(), right, rng).sum(0), rng)
    graph.edge_index, graph.edge_attr = to_undirected(ends, hints, n)
    return graph


def geometric(n: int, rng: np.random.Generator) -> Data:
    """Near points are neighbours, and the hints are of no colouring."""
    from scipy.spatial import KDTree

    near = KDTree(rng.random((n, 2))).query_pairs(
        (DEGREE / np.pi / n) ** 0.5, output_type="ndarray"
    )
    hints = _hinted(rng.integers(COLORS, size=n), 1, rng)
    return _graph(near.T.astype(np.int64), n).update({"x": _among_noise(hints, rng)})


def set_in_x(strength: float, n: int, rng: np.random.Generator) -> Data:
    """A member's hint is `strength` standard deviations above the others'."""
    size = round(SET_SHARE * n)
    across = np.stack([rng.integers(*span, size * SET_DEGREE) for span in ((0, size), (size, n))])
    within = rng.integers(size, n, (2, (n - 2 * size) * SET_DEGREE // 2))
    name = rng.permutation(n)
    y = (name.argsort() < size).astype(np.int64)
    graph = _graph(name[np.hstack([across, within])], n, y=y)
    return graph.update({"x": _among_noise(strength * y + rng.normal(size=n), rng)})


def _examples(lab: Lab, family: Family, has_y: bool = True) -> list[Data]:
    rng = Stream.TRAINING.rng(0)
    graphs = [family(lab.size(TRAINING_SIZE), rng) for _ in range(lab.most or TRAINING_GRAPHS)]
    for graph in () if has_y else graphs:
        del graph.y
    return graphs


def _guided(lab: Lab, name: str, task: Any, examples: list[Data]) -> list[Method]:
    """Return a model that was fitted to the examples, its ablation, and the blind ones."""
    make = DiCoNet.from_pretrained if isinstance(task, str) else DiCoNet
    methods = []
    for title, guide in (GUIDED, {}), (UNPOOLED, {"pooled": False}):
        model = lab.trained(
            f"guide.{name}.{len(guide)}", make(task, guide=guide), MINUTES, data=examples
        )
        methods.append(solver(title, model))
    return [*methods, solver(BLIND, make(task)), solver("blind, hand-set", make(task).hand_set())]


def _comparison(cases: list[Case], methods: list[Method], figure: Any, style: str) -> Comparison:
    return Comparison(cases, methods, by_method(methods, figure, style), "cases", ["case"])


def _case(lab: Lab, name: str, family: Family, seconds: float = SECONDS) -> Case:
    return Case(name, lab.draw(name, INSTANCES, family, lab.size(SIZE)), seconds=seconds)


@benchmark()
def guide_colors(lab: Lab) -> Iterator[Comparison]:
    """Planted colourings with hints in `x`: clashes, or colours"""
    half, most, useless = (partial(colors_in_x, right) for right in (0.5, 0.7, 1 / COLORS))
    rows: list[tuple[str, Any, Family, bool, dict[str, Family]]] = [
        (
            "half",
            Clashes,
            half,
            True,
            {
                "clashes, from `y`, 50% of the hints right": half,
                "the same model, on useless hints": useless,
                "the same model, on geometric graphs": geometric,
            },
        ),
        ("cost", Clashes, most, False, {"clashes, from the cost alone, 70% right": most}),
        (
            "clusters",
            Clashes,
            colors_as_clusters,
            True,
            {"clashes, from `y`, hints that mean something else in each graph": colors_as_clusters},
        ),
        ("coloring", "coloring", half, True, {"colours by `coloring`, from `y`, 50% right": half}),
    ]
    for name, task, family, has_y, tests in rows:
        if any(map(lab.wants, tests)):
            methods = _guided(lab, name, task, _examples(lab, family, has_y))
            cases = [_case(lab, *each) for each in tests.items()]
            yield _comparison(cases, methods, lambda runs: runs["cost"].mean(), ",.1f")


class _Classifier:
    """A stock network that predicts `y`. It sees `edge_attr` as its mean at each vertex."""

    def __init__(
        self, lab: Lab, network: Callable[..., nn.Module], examples: list[Data], minutes: float
    ) -> None:
        self.spread, self.mean = torch.std_mean(torch.cat(list(map(self._columns, examples))), 0)
        inputs, classes = [self._inputs(each) for each in examples], int(examples[0].y.max()) + 1
        with Seeded(0):
            self.network = network(len(self.mean), classes)
        optimizer = torch.optim.Adam(self.network.parameters(), 3e-3)
        end = time.monotonic() + 60 * min(lab.minutes or minutes, minutes)
        while time.monotonic() < end:
            for graph, own in zip(examples, inputs):
                optimizer.zero_grad()
                nn.functional.cross_entropy(self.network(*own), graph.y).backward()
                optimizer.step()

    @staticmethod
    def _columns(graph: Data) -> Tensor:
        if graph.x is not None:
            return graph.x
        return scatter(graph.edge_attr, graph.edge_index[0], 0, graph.num_nodes, "mean")

    def _inputs(self, graph: Data) -> tuple[Tensor, Tensor]:
        x = ((self._columns(graph) - self.mean) / self.spread).float()
        return x, to_torch_csr_tensor(graph.edge_index, size=graph.num_nodes)

    @torch.no_grad()
    def rounded(self, graph: Data, is_set: bool) -> np.ndarray:
        """Give each vertex, the surest first, its likeliest label of those with fewest clashes."""
        x, matrix = self._inputs(graph)
        chances, labels = self.network(x, matrix).softmax(1).numpy(), np.full(len(x), -1)
        around = np.split(graph.edge_index[1].numpy(), matrix.crow_indices()[1:-1].numpy())
        for vertex in np.argsort(-(chances[:, 1] if is_set else chances.max(1))):
            clashes = np.bincount(labels[around[vertex]] + 1, minlength=chances.shape[1] + 1)[1:]
            labels[vertex] = clashes[1] == 0 if is_set else (chances[vertex] - clashes).argmax()
        return np.flatnonzero(labels) if is_set else labels


class _Alone(MLP):
    def forward(self, x: Tensor, *graph: Any) -> Tensor:
        return super().forward(x)


def _curve(
    lab: Lab, name: str, task: Any, family: Any, strengths: dict[str, float], figure: Any
) -> Comparison:
    """Every network is fitted once, to graphs of all the strengths."""
    choices = list(strengths.values())
    examples = _examples(lab, lambda n, rng: family(rng.choice(choices), n, rng))
    methods, is_set = _guided(lab, name, task, examples)[:3], task == "independent_set"
    blind = DiCoNet.from_pretrained(task) if is_set else DiCoNet(task)
    sage = _Classifier(lab, lambda a, b: GraphSAGE(a, 32, 4, b), examples, MINUTES)
    alone = _Classifier(lab, lambda a, b: _Alone([a, 32, b], norm=None), examples, MINUTES / 20)

    def rounded(trial: Trial) -> float:
        instance = as_instance(blind.task, trial.instance, {}, Limits())
        return checked(blind.task, instance, sage.rounded(trial.instance, is_set))

    def started(network: _Classifier, trial: Trial) -> Any:
        return blind.solve(
            trial.instance, start=network.rounded(trial.instance, is_set), seconds=trial.seconds
        )

    methods += [
        Method("GraphSAGE, greedy rounding", rounded),
        Method("GraphSAGE as `start=`", partial(started, sage)),
        Method("a classifier as `start=`", partial(started, alone)),
    ]
    cases = [_case(lab, title, partial(family, own)) for title, own in strengths.items()]
    return replace(_comparison(cases, methods, figure, ",.0f"), corner=["hints"])


@benchmark()
def guide_sets(lab: Lab) -> Iterator[Comparison]:
    """The size of an independent set, by the strength of the hints in `x`"""
    strengths = {f"{own:g} standard deviations": own for own in (0.0, 0.25, 0.5, 0.75, 1, 1.5, 2.5)}
    yield _curve(lab, "sets", "independent_set", set_in_x, strengths, lambda r: r["cost"].mean())


@benchmark()
def guide_edges(lab: Lab) -> Iterator[Comparison]:
    """Clashes in a planted colouring, by the share of the hints in `edge_attr` that are right"""
    strengths = {f"{own:.1%} right": own for own in (0.125, 0.16, 0.18, 0.2, 0.22, 0.26, 0.35)}
    yield _curve(lab, "edges", Clashes, colors_in_edges, strengths, lambda r: r["cost"].mean())


class GIN(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv = GINConv(MLP([channels, 32, 32], norm=None))

    def forward(self, x: Tensor, cell: Tensor, edge_index: Tensor, edge_attr: Tensor) -> Tensor:
        return self.conv(x, edge_index)


@benchmark()
def guide_own_network(lab: Lab) -> Iterator[Comparison]:
    """The cost with `split=GIN` after five steps of `fit`, over the shipped model's"""
    for task in "partition", "max_cut", "communities", "coloring", "independent_set":
        shipped, own = lab.default(task), DiCoNet.from_pretrained(task, split=GIN)
        own.fit(steps=5, progress=False)
        graphs = lab.draw(task, 4 * INSTANCES, shipped.task.sample_test, lab.size(TRAINING_SIZE))
        name = f"`{task}`, {'more' if own.task.maximize else 'less'} is better"
        column = Column("over the shipped model's", lambda r: r.ratio.mean(), method="own")
        methods = [solver("shipped", shipped), solver("own", own)]
        yield Comparison(
            [Case(name, graphs, "shipped")], methods, [column], "cases", ["task"], warm_up=False
        )


def _guides_share(lab: Lab, n: int) -> tuple[float, float, float]:
    """Return the seconds of a solve and of its guide, and the megabytes that the solve adds."""
    family, rng = partial(colors_in_x, 0.5), np.random.default_rng(0)
    model = lab.trained("guide.half.0", DiCoNet(Clashes), MINUTES, data=_examples(lab, family))
    model.solve(family(TRAINING_SIZE, rng))
    solve = partial(model.solve, family(n, rng))
    added, (seconds, found) = added_megabytes(partial(timed, solve))
    job = Job(found.instance, model.task.elements(found.instance))
    assert job.seen.costs is not None
    job.seen.costs()  # the search needs these too
    return seconds, timed(partial(model.engine.advised, [job], 0))[0], added


@benchmark()
def guide_scaling(lab: Lab) -> Iterator[dict[str, str]]:
    """A guided solve of the planted colourings, as they grow"""
    for n in map(lab.size, (10_000, 100_000, 1_000_000)):
        if lab.wants(name := f"{n:,} vertices"):
            seconds, guide, megabytes = isolated(_guides_share, lab, n)
            figures = (
                f"{seconds:.2f}",
                f"{guide:.2f}",
                f"{guide / seconds:.2f}",
                f"{megabytes:,.0f}",
            )
            yield dict(
                zip(("graph", "seconds", "of the guide", "its share", "MB"), (name, *figures))
            )


_WIDTH, _RATIO, _EPOCHS, _BATCH, _FOLDS = 64, 0.25, 30, 64, 10


class _Pooled(nn.Module):
    """Two graph layers, a pooling, a third layer, and a head over the means before and after."""

    def __init__(self, channels: int, pooling: str) -> None:
        super().__init__()
        self.first, self.second = GraphConv(channels, _WIDTH), GraphConv(_WIDTH, _WIDTH)
        self.third = GraphConv(GuideSettings.width if pooling == "DiCoNet" else _WIDTH, _WIDTH)
        self.head = MLP([2 * _WIDTH, _WIDTH, 2], norm=None)
        self.pool: nn.Module | None = None
        if pooling == "DiCoNet":
            self.pool = DiCoNet.from_pretrained(
                "partition", guide={"features": _WIDTH, "rounds": 2}
            )
        elif pooling == "`TopKPooling`":
            self.pool = TopKPooling(_WIDTH, _RATIO)

    def forward(self, batch: Any) -> Tensor:
        x, edges, owner = batch.x, batch.edge_index, batch.batch
        x = self.second(self.first(x, edges).relu(), edges).relu()
        before = global_mean_pool(x, owner)
        if isinstance(self.pool, DiCoNet):
            coarse = self.pool(batch.update({"x": x})).hierarchy.at_level(ratio=_RATIO)
            x, edges, owner = coarse.x, coarse.edge_index, coarse.batch
        elif self.pool is not None:
            x, edges, _, owner, _, _ = self.pool(x, edges, batch=owner)
        return self.head(
            torch.cat([before, global_mean_pool(self.third(x, edges).relu(), owner)], 1)
        )


def _proteins(path: Any) -> list[Data]:
    text, graphs = lzma.decompress(path.read_bytes()), []
    lines = (list(map(int, line.split())) for line in text.splitlines())
    for _ in range(next(lines)[0]):
        size, kind = next(lines)
        rows = [next(lines) for _ in range(size)]
        ends = np.array([(u, v) for u, row in enumerate(rows) for v in row[2:]]).T
        graphs.append(
            _graph(
                ends,
                size,
                x=np.eye(3, dtype=np.float32)[[row[0] for row in rows]],
                y=np.array([kind]),
            )
        )
    return graphs


def _fold(pooling: str, train: list[Data], test: list[Data], epochs: int) -> tuple[float, float]:
    """Return the accuracy after the last epoch, and an epoch's median seconds."""
    network, seconds = _Pooled(3, pooling).train(), []
    optimizer = torch.optim.Adam(network.parameters(), 1e-3)
    for _ in range(epochs):
        began = time.perf_counter()
        for batch in DataLoader(train, _BATCH, shuffle=True):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(batch), batch.y).backward()
            optimizer.step()
        seconds.append(time.perf_counter() - began)
    with torch.no_grad():
        (batch,) = DataLoader(test, len(test))
        return float((network.eval()(batch).argmax(1) == batch.y).float().mean()), float(
            np.median(seconds)
        )


@benchmark()
def pooling(lab: Lab) -> Iterator[dict[str, str]]:
    """A classifier of PROTEINS with each pooling, over ten folds"""
    if lab.data is None:
        return
    graphs, found = _proteins(lab.data / "proteins" / "PROTEINS.txt.xz"), dict[str, Any]()
    folds = StratifiedKFold(_FOLDS, shuffle=True, random_state=0).split(
        graphs, [int(g.y) for g in graphs]
    )
    for number, fold in zip(range(lab.most or _FOLDS), folds):
        train, test = ([graphs[row] for row in rows] for rows in fold)
        for name in "none", "`TopKPooling`", "DiCoNet":
            torch.manual_seed(number)
            found.setdefault(name, []).append(
                _fold(name, train, test, max(round(_EPOCHS * lab.scale), 1))
            )
    for name, runs in found.items():
        accuracy, seconds = np.transpose(runs)
        figures = mean(100 * accuracy).shown(".1f"), f"{np.median(seconds):.2f}"
        yield dict(zip(("pooling", "accuracy, %", "seconds an epoch"), (name, *figures)))
