"""How the guide learns, by gradients: from example labels, or from the expected cost."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, nll_loss
from torch_geometric.data import Data

from ...core.parts import Answers
from ...data.cells import Elements
from ...ops.segments import Segments, positions_of
from ...solver.engine import Engine, Job
from ...training.objectives import Loss, Objective, training_costs
from .features import Features, labels_of, live, require_features
from .network import Guide, View
from .policy import decoded
from .terms import Terms

#: The settings with which a guide trains, unless the user gives others.
TRAINING = {"lr": 0.01, "steps": 600, "batch_size": 3, "min_size": 200, "max_size": 1000}
#: The logits of every so many rounds are judged. The early ones give the features a clear signal.
_JUDGED_ROUNDS = 4
#: From the cost alone, beliefs are kept from hardening by this temperature, which falls to zero.
_TEMPERATURE = 0.05
#: The joins learn from at most about this many edges of a batch.
_JOINED_EDGES = 8192
#: In `y`, a vertex whose label has no match among the guide's.
_UNMATCHED = -1


class Guiding(Objective):
    """Trains the guide alone. The kernels' own networks stay as they are.

    Attributes:
        given: the user's batch, if gradients are to reach its `x` and `edge_attr`.
    """

    given: Data | None = None

    @classmethod
    def trained(cls, engine: Engine) -> list[tuple[Any, Any, float]]:
        return [(engine.guide, torch.optim.Adam, 1.0)]

    @classmethod
    def check(cls, engine: Engine, instance: Data) -> None:
        settings, task = engine.guide.settings, engine.task
        require_features(task, instance, settings.features, settings.edge_features)
        if instance.y is not None:
            labels_of(instance, _count(engine, instance), is_named=engine.merge.answer != "labels")

    def measure(self, instances: Sequence[Data], seen: Sequence[Elements], progress: float) -> Loss:
        engine, jobs = self.engine, [Job(*pair) for pair in zip(instances, seen)]
        guide: Guide = engine.guide
        terms, features = guide.seen(engine, jobs, self.seeds(len(jobs)))
        view, graphs = (
            guide(terms, self._live(features, jobs, terms), _JUDGED_ROUNDS),
            terms.graph.instances,
        )
        has_y = torch.from_numpy(np.array([each.y is not None for each in instances])).to(
            engine.device
        )
        y = self._examples(jobs, terms)
        losses = []
        for logits in view.logits:
            taught = _cross_entropy(terms, logits, y) if y is not None else 0
            free = _free_energy(terms, logits, progress) if not bool(has_y.all()) else 0
            losses.append(torch.where(has_y, taught, free).mean())
        loss = torch.stack(losses).mean() + self._joins(terms, view, y, graphs.spread(has_y))

        labels, _ = decoded(terms, view.logits[-1].detach())
        batch = engine.begin(seen, terms.graph.seed).batch
        cost = training_costs(engine, instances, batch, [answers_of(engine, labels, graphs)]).mean()
        return Loss(loss, cost, 0 * loss.detach(), 1 + 0 * loss.detach())

    def _live(self, features: Features, jobs: Sequence[Job], terms: Terms) -> Features:
        if self.given is None:
            return features
        return live(
            features,
            self.given,
            rows_in_batch(jobs, self.engine.device),
            terms.graph,
            self.engine.task.own_columns,
        )

    def _examples(self, jobs: Sequence[Job], terms: Terms) -> Tensor | None:
        """Return `y` `[N]`, with `_UNMATCHED` in the instances that have none."""
        if all(job.instance.y is None for job in jobs):
            return None
        found = []
        for job, is_free in zip(jobs, terms.is_interchangeable.tolist()):
            y = np.full(job.instance.num_nodes, _UNMATCHED)
            if job.instance.y is not None:
                y = labels_of(job.instance, _count(self.engine, job.instance), not is_free)
            found.append(y[job.seen.input_rows])
        return torch.from_numpy(np.concatenate(found)).to(self.engine.device)

    def _joins(self, terms: Terms, view: View, y: Tensor | None, has_y: Tensor) -> Tensor:
        """Return the loss of the odds that an attracting edge's ends share a part.

        With no examples, the guide's last beliefs say whether they do.
        """
        graph = terms.graph
        edge = positions_of(graph.cost > 0)
        edge = edge[:: len(edge) // _JOINED_EDGES + 1]
        source, target = graph.edges.by_source.index[edge], graph.edges.target[edge]
        beliefs = view.logits[-1].detach().softmax(1)
        is_shared = (beliefs[source] * beliefs[target]).sum(1).clamp(0, 1)
        if y is not None:
            is_shared = (y[source] == y[target]).float().where(has_y[source], is_shared)
        odds = self.engine.guide.join_odds(view, source, target, edge)
        return binary_cross_entropy_with_logits(odds, is_shared, reduction="sum") / max(
            len(edge), 1
        )


def _count(engine: Engine, instance: Data) -> int | None:
    """Return the number of labels that an instance has, if its task fixes that."""
    return 2 if engine.merge.answer != "labels" else engine.task.part_count(instance) or None


def _free_energy(terms: Terms, logits: Tensor, progress: float) -> Tensor:
    """Return `[B]`: the expected cost, less the beliefs' entropy at a falling temperature."""
    graphs, chances = terms.graph.instances, logits.log_softmax(1)
    beliefs = chances.exp()
    entropy = -graphs.mean((beliefs * chances).sum(1))
    unit = graphs.mean(terms.scale)[:, 0]
    return unit * terms.expected_cost(beliefs) - _TEMPERATURE * (1 - progress) * entropy


def _cross_entropy(terms: Terms, logits: Tensor, y: Tensor) -> Tensor:
    """Return `[B]`. Where labels are interchangeable, `y`'s are first matched with the guide's."""
    graphs, chances, matched = terms.graph.instances, logits.log_softmax(1), y.clone()
    bounds, beliefs = graphs.ptr.tolist(), chances.detach().exp()
    for number in positions_of(terms.is_interchangeable).tolist():
        span = slice(*bounds[number : number + 2])
        if (classes := int(y[span].max()) + 1) > 0:
            own = beliefs[span, : int(terms.count[number])]
            # A label that every class favours alike must not decide the matching.
            overlap = own.new_zeros(classes, own.shape[1]).index_add_(0, y[span], own - own.mean(0))
            rows, columns = linear_sum_assignment(overlap.cpu().numpy(), maximize=True)
            names = np.full(classes, _UNMATCHED)
            names[rows] = columns
            matched[span] = torch.from_numpy(names).to(y.device)[y[span]]
    is_barred = ~terms.is_allowed.gather(1, matched.clamp(min=0)[:, None])[:, 0]
    matched = matched.masked_fill(is_barred, _UNMATCHED)
    return graphs.mean(nll_loss(chances, matched, ignore_index=_UNMATCHED, reduction="none"))


def answers_of(engine: Engine, labels: Tensor, graphs: Segments) -> Answers:
    """Return `labels` `[N]` as the engine's answers: for a set, the elements labelled 1."""
    if engine.merge.answer == "labels":
        return Answers(labels, graphs)
    return Answers(positions_of(labels), Segments(graphs.sum(labels)))


def rows_in_batch(jobs: Sequence[Job], device: torch.device) -> Tensor:
    """Return `[N]`: each element's row among those of all the jobs' inputs."""
    firsts = np.cumsum([0, *(job.instance.num_nodes for job in jobs)])
    rows = [job.seen.input_rows + first for job, first in zip(jobs, firsts)]
    return torch.from_numpy(np.concatenate(rows)).to(device)
