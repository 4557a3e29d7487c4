"""The guide's network: an encoder over the features, and rounds of beliefs over the labels."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from ...core.networks import Builder, NeighborMean, built, squash
from ...data.cells import Advice
from ...ops.edges import Edges
from ...ops.segments import BLOCK, Segments
from ...settings import checked
from ...solver.engine import Engine, Job
from ..multilevel.coarsening import JOIN_PRIOR
from .features import Features, Standardizer, features_of, joined, require_features
from .terms import STRUCTURAL, Terms

#: A solve forms beliefs over at most this many labels. With more, the guide only steers joins.
MOST_LABELS = 64
#: The length of a key, by which vertices are compared with subtrees and parts.
_KEY_WIDTH = 8
_EDGE_WIDTH, _ENCODER_LAYERS = 8, 2
#: What moves a vertex's logit for a label in a round, and the gain with which each starts: the
#: guide's field; the neighbours' pull; the rest of the cost; how like the part's pooled key its own
#: is; its logit, its belief and its belief before that; and how much more a sure neighbour counts.
_GAINS = {
    "field": 1.0,
    "pull": 2.0,
    "far": 1.0,
    "likeness": 0.0,
    "logit": 0.5,
    "belief": 0.0,
    "earlier belief": 0.0,
    "sureness": 0.0,
}
#: The gains learn this many times faster than a weight.
_GAIN_RATE = 3
#: The parts' keys are pooled again after this many rounds.
_POOLING_ROUNDS = 4
#: The noise that tells labels apart where the features do not.
_NOISE = 0.1


@dataclass(frozen=True)
class GuideSettings:
    """The shape of a guide, saved in the model's config.

    Attributes:
        features, edge_features: the columns of `x` and of `edge_attr` that it reads.
        labels: how many labels have a field; for colours and communities, how many there are.
        pooled: false leaves out the keys that are pooled over subtrees and parts.
    """

    features: int = 0
    edge_features: int = 0
    labels: int = 16
    width: int = 32
    rounds: int = 12
    pooled: bool = True

    def __post_init__(self) -> None:
        for each in fields(self):
            least = {"labels": 2, "width": 1, "rounds": 1}.get(each.name, 0)
            checked(f"the guide's {each.name}", getattr(self, each.name), each.type, least, 2**16)

    def updated(self, changes: Mapping[str, Any]) -> "GuideSettings":
        known = [each.name for each in fields(self)]
        if unknown := changes.keys() - known:
            raise TypeError(f"a guide has no {unknown.pop()!r}; it has {', '.join(known)}")
        return replace(self, **changes)


class View(NamedTuple):
    """What the guide makes of a batch.

    Attributes:
        x: `[N, H]`, the vertices' embeddings.
        logits: `[N, K]`: first from the field alone, then after each round that was kept.
        keys: `[N, d]`, scaled so that a squared distance lowers the log-odds of sharing a part.
        odds: `[E]`, those log-odds by the edges' own features.
    """

    x: Tensor
    logits: list[Tensor]
    keys: Tensor | None
    odds: Tensor | None

    @property
    def affinity(self) -> Tensor | None:
        return None if self.odds is None else (JOIN_PRIOR + self.odds).sigmoid()


class Encoder(nn.Module):
    """The guide's own GNN. Each layer sees a vertex and its neighbours' mean.

    It holds no row for an edge, and without gradients only one layer at a time.
    """

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.read, self.mean = nn.Linear(channels, width), NeighborMean()
        self.layers = nn.ModuleList(nn.Linear(2 * width, width) for _ in range(_ENCODER_LAYERS))

    def forward(self, x: Tensor, edges: Edges) -> Tensor:
        x = self.read(x)
        for layer in self.layers:
            blocks = zip(x.split(BLOCK), self.mean(x, edges).split(BLOCK))
            x = joined([own + layer(torch.cat([own, near], 1)).relu_() for own, near in blocks])
        return x


class Beliefs(nn.Module):
    """Rounds in which every vertex weighs all labels at once, as in mean-field annealing."""

    def __init__(self, rounds: int) -> None:
        super().__init__()
        self.mean = NeighborMean()
        self.changes = nn.Parameter(torch.zeros(rounds, len(_GAINS)))

    def forward(
        self, terms: Terms, field: Tensor, keys: Tensor | None, coupling: Tensor
    ) -> Iterator[Tensor]:
        """Yield logits `[N, K]`: the `field`'s, and then each round's."""
        instances, edges = terms.graph.instances, terms.graph.edges
        yield field + terms.mask
        logits, likeness, earlier = field + _NOISE * terms.noise(), 0 * field, 0 * field
        all_gains = self.changes.new_tensor(list(_GAINS.values())) + _GAIN_RATE * self.changes
        for turn, gains in enumerate(all_gains):
            beliefs = (logits + terms.mask).softmax(1)
            shown = beliefs.addcmul(beliefs * beliefs, gains[-1])
            mean = instances.spread(instances.mean(shown))
            if keys is not None and turn % _POOLING_ROUNDS == 0:
                likeness = _likeness(keys, beliefs, instances)
            seen = (
                field,
                self.mean.total(shown - mean, edges, coupling) * terms.scale,
                _centred(terms.far_force(beliefs, mean) * terms.scale, terms),
                likeness,
                _centred(logits, terms),
                beliefs,
                earlier,
            )
            logits, earlier = seen[0] * gains[0], beliefs
            for each, gain in zip(seen[1:], gains[1:]):
                logits = logits.addcmul(each, gain)
            yield logits + terms.mask


def _centred(scores: Tensor, terms: Terms) -> Tensor:
    """Return `scores` `[N, K]` against the mean over a vertex's labels, kept in range."""
    return squash(scores - (scores * terms.even_chances).sum(1, keepdim=True))


def _likeness(keys: Tensor, beliefs: Tensor, instances: Segments) -> Tensor:
    """Return `[N, K]`: how far each vertex's key points along each part's pooled one."""
    keys = keys - instances.spread(instances.mean(keys))
    if instances.count == 1:
        return keys @ normalize(beliefs.T @ keys).T
    pooled = instances.sum((beliefs[:, :, None] * keys[:, None]).flatten(1))
    pooled = normalize(pooled.view(instances.count, -1, _KEY_WIDTH), dim=2)
    return (instances.spread(pooled) * keys[:, None]).sum(2)


class Guide(nn.Module):
    """Reads `x` and `edge_attr`, and gives beliefs over the labels and keys by which to join.

    `builder` makes a user's network, in place of the `Encoder`.
    """

    def __init__(self, settings: GuideSettings, builder: Builder | None, probe: Terms) -> None:
        super().__init__()
        self.settings, width = settings, settings.width
        self.is_tentative = False
        self.columns = Standardizer(settings.features)
        self.edge_columns = Standardizer(settings.edge_features)
        self.is_users = builder is not None
        channels = settings.features + STRUCTURAL
        if builder is None:
            self.encoder: nn.Module = Encoder(channels + settings.edge_features, width)
        else:
            self.encoder = built(builder, channels)
        embedding = self._embedding_width(probe)
        outputs = settings.labels + _KEY_WIDTH
        self.heads = nn.Sequential(
            nn.Linear(embedding, width), nn.ReLU(), nn.Linear(width, outputs)
        )
        self.beliefs = Beliefs(settings.rounds)
        #: The gains through which the guide enters the kernels' joins start at zero.
        self.join_gain = nn.Parameter(torch.zeros(()))
        if settings.edge_features:
            self.edge_hidden = nn.Linear(settings.edge_features, _EDGE_WIDTH)
            self.edge_heads = nn.Parameter(torch.zeros(_EDGE_WIDTH, 2))

    @property
    def is_fresh(self) -> bool:
        """Whether its beliefs were never trained. The kernels then take no advice from it."""
        return not bool(self.beliefs.changes.any())

    @property
    def is_consulted(self) -> bool:
        """Whether a solve asks it. One that a call of `forward` added must first be trained."""
        return not (self.is_tentative and self.is_fresh)

    def forward(self, terms: Terms, features: Features, every: int | None = None) -> View:
        """Return the view of a batch, with the logits of `every` so many rounds, or the last."""
        x, edge_attr = self.embed(terms, features), self.edge_columns(features.edge_attr)
        said = joined([self.heads(block) for block in x.split(BLOCK)])
        field, keys = said.split([self.settings.labels, _KEY_WIDTH], 1)
        field = torch.constant_pad_nd(field, (0, terms.width - field.shape[1]))
        keys, coupling, odds = keys if self.settings.pooled else None, terms.graph.cost, None
        if self.settings.edge_features:
            blocks = (self.edge_hidden(block).relu() for block in edge_attr.split(BLOCK))
            bias, odds = torch.cat([block @ self.edge_heads for block in blocks]).T
            coupling = coupling + 2 * coupling.abs() * bias.tanh()
        rounds, step = self.beliefs(terms, field, keys, coupling), every or self.settings.rounds
        last = self.settings.rounds
        logits = [own for turn, own in enumerate(rounds) if turn % step == 0 or turn == last]
        return View(x, logits, keys, odds)

    def embed(self, terms: Terms, features: Features) -> Tensor:
        """Return the vertices' embeddings `[N, H]`."""
        graph, edges = terms.graph, terms.graph.edges
        x = torch.cat([self.columns(features.x), terms.structure], 1)
        edge_attr = self.edge_columns(features.edge_attr)
        if not self.is_users:
            if self.settings.edge_features:
                # Scaled so that the mean of random attributes keeps its spread at any degree.
                around = edges.by_source.sum(edge_attr) * edges.by_source.divisor.rsqrt()
                x = torch.cat([x, squash(around)], 1)
            return self.encoder(x, edges)
        if not self.settings.edge_features or features.is_weight:
            edge_attr = features.weight(graph)
        found = self.encoder(x, graph.instances.index, edges.index, edge_attr)
        if not isinstance(found, Tensor) or found.dim() not in (1, 2) or len(found) != graph.size:
            shape = list(found.shape) if isinstance(found, Tensor) else type(found).__name__
            raise ValueError(
                f"the split network must score every element, shape [{graph.size}] or "
                f"[{graph.size}, w], found {shape}"
            )
        return found.float().view(graph.size, -1)

    def join_keys(self, keys: Tensor | None) -> Tensor | None:
        """Return the keys as the kernels' joins take them, or `None` if they say nothing."""
        if keys is None or not self.join_gain > 0:
            return None
        return keys.detach() * (_GAIN_RATE * self.join_gain.detach()).sqrt()

    def join_odds(self, view: View, source: Tensor, target: Tensor, edge: Tensor) -> Tensor:
        """Return the log-odds that the ends of the listed edges share a part."""
        odds = JOIN_PRIOR + 0 * self.join_gain.expand(len(edge))
        if view.keys is not None:
            apart = (view.keys[source] - view.keys[target]).square().sum(1)
            odds = odds - _GAIN_RATE * self.join_gain * apart
        return odds if view.odds is None else odds + view.odds[edge]

    def seen(
        self, engine: Engine, jobs: Sequence[Job], seed: Tensor | None = None
    ) -> tuple[Terms, Features]:
        """Return the guide's input for jobs that have elements."""
        seed = torch.zeros(len(jobs), dtype=torch.long, device="cpu") if seed is None else seed
        run = engine.begin([job.seen for job in jobs], seed)
        terms = Terms(engine.rule.labelling(run, self.settings.labels))
        widths = self.settings.features, self.settings.edge_features
        return terms, features_of(engine.task, jobs, terms.graph, *widths)

    def embed_jobs(self, engine: Engine, jobs: Sequence[Job]) -> Tensor:
        return self.embed(*self.seen(engine, jobs))

    @torch.no_grad()
    def advised(self, engine: Engine, jobs: Sequence[Job], seed: int) -> list[Job]:
        """Return the `jobs`, which have elements, each with its `Advice`."""
        for job in jobs:
            require_features(
                engine.task, job.instance, self.settings.features, self.settings.edge_features
            )
        if self.is_fresh:
            return list(jobs)
        found: list[Job] = []
        for some in _in_blocks(jobs):
            terms, features = self.seen(
                engine, some, torch.full((len(some),), seed % 2**30 << 32, device="cpu")
            )
            has_beliefs = terms.width <= MOST_LABELS
            view = self(terms if has_beliefs else terms.with_two_labels(), features)
            beliefs = view.logits[-1].softmax(1) if has_beliefs else None
            sizes, degrees = terms.graph.instances.sizes, terms.graph.edge_groups.sizes
            columns = zip(
                (beliefs, self.join_keys(view.keys), view.affinity), (sizes, sizes, degrees)
            )
            advice = zip(*(_shared_out(*each) for each in columns))
            found += [
                replace(j, seen=replace(j.seen, advice=Advice(*a))) for j, a in zip(some, advice)
            ]
        return found

    @torch.no_grad()
    def _embedding_width(self, probe: Terms) -> int:
        graph, was_training = probe.graph, self.training
        widths = (
            (graph.size, self.settings.features),
            (len(graph.cost), self.settings.edge_features),
        )
        width = self.eval().embed(probe, Features(*map(torch.zeros, widths))).shape[1]
        self.train(was_training)
        return width


def _in_blocks(jobs: Sequence[Job]) -> Iterator[list[Job]]:
    """Yield runs of jobs of about `BLOCK` elements. Those with too many labels go alone."""
    block: list[Job] = []
    size = 0
    for job in jobs:
        own = BLOCK if job.seen.budget > MOST_LABELS else len(job.seen)
        if block and size + own > BLOCK:
            yield block
            block, size = [], 0
        block, size = [*block, job], size + own
    yield block


def _shared_out(column: Tensor | None, sizes: Tensor) -> list[Any]:
    if column is None:
        return [None] * len(sizes)
    return [each.numpy() for each in column.cpu().split(sizes.tolist())]
