"""`DiCoNet.forward`: the network's own answers to a batch, with gradients."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

from ..core.parts import Answers, Level, hierarchy_of
from ..core.run import Chooser, Run
from ..data.cells import Cells
from ..data.hierarchy import Hierarchy
from ..engines.guide.features import Features, live
from ..engines.guide.network import Guide, View
from ..engines.guide.plain import plain_cut
from ..engines.guide.policy import decoded
from ..engines.guide.terms import Terms
from ..engines.guide.training import answers_of, rows_in_batch
from ..ops.edges import Edges
from ..ops.segments import Segments, positions_of
from ..solver.engine import Engine, Job


@dataclass(frozen=True, eq=False)
class Output:
    """What the network makes of a batch of `B` instances and `N` elements, before any search.

    Attributes:
        answers: a label for each node, or the numbers of the listed nodes, as in `batch_cost`.
        log_prob: `[B]`, of those answers.
        logits: `[N, K]` from a guide; otherwise the scores of the first split, if there is one.
        x: `[N, H]`, the elements' embeddings.
    """

    answers: Tensor
    log_prob: Tensor
    logits: Tensor | None
    x: Tensor
    _cost: Callable[[], Tensor] = field(repr=False)
    _hierarchy: Callable[[], Hierarchy] = field(repr=False)
    _loss: Callable[[], Tensor] = field(repr=False)

    @cached_property
    def cost(self) -> Tensor:
        """`[B]` float64: the task's cost of the answers."""
        return self._cost()

    @cached_property
    def hierarchy(self) -> Hierarchy:
        """The batch's trees. Each cell's `x` is the mean of its elements' embeddings."""
        return self._hierarchy()

    @cached_property
    def loss(self) -> Tensor:
        """The model's `loss` on the batch."""
        return self._loss()


class Forward:
    """One call on `inputs`. `checked` gives them as instances, and is slow."""

    def __init__(
        self,
        engine: Engine,
        inputs: Any,
        arguments: Mapping[str, Any],
        checked: Callable[[], list[Data]],
        loss: Callable[[], Tensor],
    ) -> None:
        self.engine, self.inputs, self.arguments, self.loss = engine, inputs, arguments, loss
        self.checked, self.draws = cache(checked), engine.training

    def __call__(self, answers: Any) -> Output:
        with torch.autocast(self.engine.device.type, enabled=False):
            if self.engine.guide is not None:
                return self._by_guide(answers)
            if answers is not None:
                raise TypeError(
                    "answers= needs a guide, which only graph tasks' default recipes take"
                )
            return self._by_recursion()

    @cached_property
    def jobs(self) -> list[Job]:
        jobs = [Job(each, self.engine.task.elements(each)) for each in self.checked()]
        if not jobs or not all(len(job.seen) for job in jobs):
            raise ValueError(
                "forward needs instances that each have an element, found an empty one"
            )
        return jobs

    def _guides_input(self) -> tuple[Terms, Features, Tensor, int]:
        """Return the terms, the features, the elements' rows in the batch, and its size."""
        engine = self.engine
        if (plain := plain_cut(engine, self.inputs, self.arguments)) is not None:
            size = plain[0].graph.size
            return *plain, torch.arange(size, device=engine.device), size
        terms, features = engine.guide.seen(engine, self.jobs)
        rows = rows_in_batch(self.jobs, engine.device)
        if (given := with_gradients(self.inputs)) is not None:
            features = live(features, given, rows, terms.graph, engine.task.own_columns)
        return terms, features, rows, sum(job.instance.num_nodes for job in self.jobs)

    def _by_guide(self, answers: Any) -> Output:
        engine, (terms, features, rows, size) = self.engine, self._guides_input()
        view: View = engine.guide(terms, features)
        given = None if answers is None else self._as_labels(answers, size)[rows]
        if given is not None and terms.first_exclusive != 0:
            _require_within(given, terms)
        labels, log_prob = decoded(terms, view.logits[-1], given, self.draws)
        found = answers_of(engine, labels, terms.graph.instances)
        values = labels if engine.merge.answer == "labels" else rows[found.values]
        logits, x = (_by_row(each, rows, size) for each in (view.logits[-1], view.x))
        hierarchy = partial(self._hierarchy, terms, view, features, labels, rows)
        return Output(
            values, log_prob, logits, x, partial(self._costs, found), hierarchy, self.loss
        )

    def _as_labels(self, answers: Any, size: int) -> Tensor:
        """Return `[size]`. A set may be given by the numbers of its nodes, or as zeros and ones."""
        given = torch.as_tensor(answers, device=self.engine.device)
        if given.dim() != 1 or (len(given) and (given.is_floating_point() or given.min() < 0)):
            raise ValueError("answers must be a vector of whole numbers, 0 or more")
        is_set = self.engine.merge.answer != "labels"
        is_mask = given.dtype == torch.bool or (len(given) == size > 2 and given.max() <= 1)
        if is_set and not is_mask and not bool((given >= size).any()):
            return given.new_zeros(size, dtype=torch.long).index_fill_(0, given.long(), 1)
        if len(given) != size:
            raise ValueError(
                f"answers must have a label for each of the {size} nodes, found {len(given)}"
            )
        return given.long()

    def _hierarchy(
        self, terms: Terms, view: View, features: Features, labels: Tensor, rows: Tensor
    ) -> Hierarchy:
        """Level 1 is the parts. Below it, subtrees join by the rule's own merge, if it has one."""
        guide: Guide = self.engine.guide
        graph, affinity = terms.graph, view.affinity
        steering = guide.join_keys(view.keys), None if affinity is None else affinity.detach()
        levels, top, top_labels = self.engine.rule.within_parts(
            self.engine.merge, graph, labels, steering
        )
        keys, part = (top.index * (int(labels.max()) + 1) + top_labels).unique(return_inverse=True)
        parts = Segments.of(keys // (int(labels.max()) + 1), top.count)
        every = torch.ones_like(graph.is_local)
        tree = hierarchy_of(
            [*levels, Level(top, part, every), Level(parts, parts.index, every)], labels
        )
        weight = graph.cost.abs() if features.edge_weight is None else features.edge_weight
        return _finished(tree, view.x, rows, replace(graph.edges, attr=weight.detach()))

    def _by_recursion(self) -> Output:
        engine, jobs = self.engine, self.jobs
        heat = torch.full((len(jobs),), float(self.draws), device=engine.device)
        chooser = Chooser(heat, track=True)
        choosers = {"split_chooser": chooser, "merge_chooser": chooser}
        run = engine.begin([job.seen for job in jobs], heat.long() * 0, **choosers)
        rows = rows_in_batch(jobs, engine.device)
        _keep_gradients(run, with_gradients(self.inputs), rows)
        tree, found = engine(run)
        roots, edges = Cells.roots(run.batch), run.batch.edges
        x, logits = (
            engine.rule.embed_elements(roots, run, engine.merge),
            engine.rule.scores_at(roots, run),
        )
        values = found.values if engine.merge.answer == "labels" else rows[found.values]
        edges = edges and replace(edges, attr=torch.ones_like(edges.target).double())
        assert chooser.log_prob is not None
        size = sum(job.instance.num_nodes for job in jobs)
        logits = None if logits is None else _by_row(logits, rows, size)
        cost, hierarchy = partial(self._costs, found), partial(_finished, tree, x, rows, edges)
        return Output(
            values, chooser.log_prob, logits, _by_row(x, rows, size), cost, hierarchy, self.loss
        )

    def _costs(self, answers: Answers) -> Tensor:
        engine, jobs = self.engine, self.jobs
        unpacked = engine.unpack(answers, [job.seen for job in jobs])
        costs = [engine.task.checked_cost(job.instance, own) for job, own in zip(jobs, unpacked)]
        return torch.tensor(costs, dtype=torch.float64, device=engine.device)


def with_gradients(inputs: Any) -> Data | None:
    """Return the `inputs` as one graph, if gradients are to reach their `x` or `edge_attr`."""
    members = [inputs] if isinstance(inputs, Data) else inputs
    if not isinstance(members, list | tuple) or not all(isinstance(m, Data) for m in members):
        return None
    names = "x", "edge_attr"
    if not any(
        getattr(each.get(name), "requires_grad", False) for each in members for name in names
    ):
        return None
    if len(members) == 1:
        return members[0]
    kept = ({name: each.get(name) for name in (*names, "edge_index")} for each in members)
    return Batch.from_data_list(
        [Data(**own, num_nodes=each.num_nodes) for own, each in zip(kept, members)]
    )


def warn_of_lost_gradients() -> None:
    message = "no gradient reaches x or edge_attr from this loss; model(batch).log_prob carries one"
    warnings.warn(message, stacklevel=4)


def _keep_gradients(run: Run, given: Data | None, rows: Tensor) -> None:
    """Put the user's `x` in place of the run's copy of it, where that is what the networks see."""
    if given is None or given.x is None or not given.x.requires_grad:
        return
    x = given.x.reshape(len(given.x), -1).to(rows.device, torch.float64)[rows]
    if torch.equal(x, run.batch.values):
        run.batch.values = x
    else:
        warnings.warn(
            "this recipe does not read x as it is, so no gradient reaches it", stacklevel=7
        )


def _require_within(labels: Tensor, terms: Terms) -> None:
    if bool((labels >= terms.graph.instances.spread(terms.count)).any()):
        raise ValueError(
            f"answers must use the labels below {terms.width}, found {int(labels.max())}"
        )


def _by_row(x: Tensor, rows: Tensor, size: int) -> Tensor:
    """Return a row for each node of the batch: zeros for one that takes no part."""
    is_whole = len(rows) == size and bool((rows.diff() > 0).all())
    return x if is_whole else x.new_zeros(size, *x.shape[1:]).index_copy(0, rows, x)


def _finished(tree: Hierarchy, x: Tensor, rows: Tensor, edges: Edges | None) -> Hierarchy:
    """Return an engine's hierarchy with all that users find in one."""
    tree.x, tree.row = tree.pooled(x), rows
    if edges is not None and edges.attr is not None:
        ends = tree.leaf.index_select(0, edges.index.view(-1)).view(2, -1)
        outer = positions_of(ends[0] != ends[1])
        tree.edge_index, tree.edge_weight = ends.index_select(1, outer), edges.attr[outer]
    return tree
