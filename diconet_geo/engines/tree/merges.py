"""The other merges: reading the leaves, fusing subtrees, and the published model's product."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ...core.networks import (
    GAIN_RATE,
    MASKED,
    Builder,
    absolute_coordinates,
    checked_scores,
    columns,
    squash,
)
from ...core.parts import Answers, Merge, Option, labelled
from ...core.run import Run
from ...data.cells import Cells
from ...data.constraints import FREE
from ...data.hierarchy import Hierarchy
from ...ops.edges import handshakes
from ...ops.neighbours import nearest_others
from ...ops.segments import Segments, positions_of
from ...settings import Settings
from ..multilevel.batch import constraints_alone
from ..multilevel.projection import projected
from .pointer import Candidates, note_pooled, walk_up

# The merges with nothing to learn: they read the answer off the leaves.


class Concatenate(Merge):
    """The answer is the order of the leaves, as in quicksort."""

    def forward(self, hierarchy: Hierarchy, run: Run) -> Answers:
        return Answers(hierarchy.order, run.batch.instances)


class Collect(Merge):
    """The answer is the elements of the leaves tagged 1."""

    ordered = False
    collects = True

    def forward(self, hierarchy: Hierarchy, run: Run) -> Answers:
        chosen = hierarchy.tag == 1
        counts = run.batch.instances.sum(chosen)
        return Answers(hierarchy.order[positions_of(chosen)], Segments(counts))


class Label(Merge):
    """The answer labels each element with its leaf's tag, projected onto any pins and bounds."""

    answer = "labels"

    def forward(self, hierarchy: Hierarchy, run: Run) -> Answers:
        answers = labelled(hierarchy, run, hierarchy.tag)
        rules = [each.constraints for each in run.batch.members]
        if not any(each is not None and each.is_asked_for for each in rules):
            return answers
        graph, labels = constraints_alone(run.batch), answers.values
        if graph.pinned is not None:
            labels = labels.where(graph.pinned == FREE, graph.pinned)
        return Answers(projected(graph, labels), answers.segments)


class LabelLeaves(Merge):
    """The answer labels each element with its leaf's number."""

    answer = "labels"

    def forward(self, hierarchy: Hierarchy, run: Run) -> Answers:
        leaves, by_instance = hierarchy.leaves()
        return labelled(hierarchy, run, leaves.spread(by_instance.ranges(0 * by_instance.sizes)))


# The merge that points at pairs of subtrees and fuses them, until the budget is met.


#: A subtree's candidate partners are this many nearest centres.
PARTNERS = 5
_FLOOR = 1e-24
#: A round fuses one pair for this many subtrees beyond the budget.
_SURPLUS_PER_FUSION = 5
#: The columns that `_score` makes for a subtree and for a pair, and a subtree's embedding's.
_SUBTREE_FEATURES, _PAIR_FEATURES, _NARROW = 5, 8, 8


@dataclass(frozen=True)
class _Subtrees:
    """`S` subtrees by their pooled elements: `size` `[S]`, `center` `[S, d]`, `scatter` `[S]`."""

    size: Tensor
    center: Tensor
    scatter: Tensor
    by_instance: Segments


class Fuse(Merge):
    """Fuses subtrees from across the whole frontier; the answer labels the ones that remain.

    Each round scores the candidate pairs and fuses the best that share no subtree: a fifth of the
    surplus at most, and one at a time near the end.
    """

    answer = "labels"
    pooled = Option[bool]()

    def __init__(self, settings: Settings, probe: Cells, run: Run, scorer: Builder) -> None:
        super().__init__(settings, probe, run, scorer)
        self.embed = nn.Sequential(nn.Linear(_SUBTREE_FEATURES, settings.merge_width), nn.ReLU())
        self.narrow = nn.Linear(2 * settings.merge_width, _NARROW)
        self.relation = scorer(_PAIR_FEATURES + _NARROW)

    def forward(self, hierarchy: Hierarchy, run: Run) -> Answers:
        leaves, by_instance = hierarchy.leaves()
        trees = _Subtrees(*_pooled(Cells.roots(run.batch), hierarchy.order, leaves), by_instance)
        home = torch.arange(leaves.count, device=run.batch.device)

        while len(owner := positions_of(trees.by_instance.sizes > run.batch.budget)):
            a, b = _candidate_pairs(trees, owner)
            counts = torch.searchsorted(a, trees.by_instance.ptr).diff()
            pairs = Segments(counts[owner], len(a))
            run.note_work(owner, pairs.sizes, pairs.total)
            scores = self._score(trees, a, b, pairs, run.batch.budget)
            surplus = (trees.by_instance.sizes - run.batch.budget)[owner]
            best = run.merge_chooser.top(
                scores, pairs, owner, (surplus // _SURPLUS_PER_FUSION).clamp(min=1)
            )
            best = best.flip(0)  # of equal links, `handshakes` takes the last
            best = best[handshakes(a[best], b[best], scores[best], len(trees.size), 1)[0]]
            trees, moved = _fused(trees, a[best], b[best])
            home = moved[home]

        labels = home - by_instance.spread(trees.by_instance.ptr[:-1])
        return labelled(hierarchy, run, leaves.spread(labels))

    def _score(
        self, trees: _Subtrees, a: Tensor, b: Tensor, pairs: Segments, budget: Tensor
    ) -> Tensor:
        """Return `[P]` scores, from quantities that rotation, shift and scale leave alone."""
        size, group = trees.size, trees.by_instance
        distance = (trees.center[a] - trees.center[b]).square().sum(1) + _FLOOR
        growth = (distance * size[a] * size[b] / (size[a] + size[b])).log()
        ends, twice = torch.cat([a, b]), growth.repeat(2)
        cheapest = 0 * size
        cheapest.scatter_reduce_(0, ends, twice, "amin", include_self=False)
        typical = group.spread(group.mean(cheapest))
        surplus = group.sizes / budget
        own = columns(
            [
                (size / group.spread(group.mean(size))).log(),
                squash((trees.scatter + _FLOOR).log() - typical),
                squash(cheapest - typical),
                group.spread(surplus.log()),
                group.spread(1 / (group.sizes - budget).clamp(min=1)),
            ]
        )
        embedding = self.embed(own)
        context = group.spread(group.mean(embedding))
        embedding = self.narrow(torch.cat([embedding, context], 1)) * self.pooled

        gaps = torch.stack([growth - cheapest[a], growth - cheapest[b]])
        scatter = trees.scatter[a] + trees.scatter[b]
        relative = columns(
            [
                (growth - pairs.spread(pairs.min(growth))).log1p(),
                squash(growth - typical[a]),
                squash(distance.log() - pairs.spread(pairs.mean(distance.log()))),
                squash(gaps.amin(0)),
                squash(gaps.amax(0)),
                squash((size[a] / size[b]).log().abs()),
                (scatter / (scatter + growth.exp())),
                pairs.spread(pairs.sizes.double().rsqrt()),
            ]
        )
        x = torch.cat([relative, embedding[a] + embedding[b]], 1)
        return checked_scores(self.relation(x, pairs.index), len(x), "merge")


def _pooled(roots: Cells, order: Tensor, leaves: Segments) -> tuple[Tensor, Tensor, Tensor]:
    """Return each leaf's size, centre and scatter, in units of its instance's widest column."""
    instances, mass = roots.segments, roots.batch.mass
    mass = None if mass is None else mass[order]

    def weighed(values: Tensor) -> Tensor:
        return leaves.sum(values if mass is None else values * mass.unsqueeze(1))

    widths = torch.cat([instances.mean(x.abs()) for x in roots.centered_blocks()], 1)
    radius = widths.amax(1, keepdim=True)
    radius = instances.spread(radius + (radius == 0))
    size = leaves.sizes.double() if mass is None else leaves.sum(mass)
    centers, scatters = [], []
    for block in roots.centered_blocks():
        x = (block / radius).index_select(0, order)
        centers.append(weighed(x) / size.unsqueeze(1))
        scatters.append(weighed((x - leaves.spread(centers[-1])).square()))
    return size, torch.cat(centers, 1), torch.cat(scatters, 1).sum(1)


def _candidate_pairs(trees: _Subtrees, instances: Tensor) -> tuple[Tensor, Tensor]:
    """Return the sorted pairs `a < b` of near subtrees within each of `instances`."""
    a, b, _ = nearest_others(trees.center, trees.by_instance, instances, PARTNERS)
    total = len(trees.size)
    key = (torch.minimum(a, b) * total + torch.maximum(a, b)).unique()
    return key // total, key % total


def _fused(trees: _Subtrees, a: Tensor, b: Tensor) -> tuple[_Subtrees, Tensor]:
    """Return the subtrees with each `b` fused into its `a`, and each old one's new number."""
    size, center, scatter = trees.size.clone(), trees.center.clone(), trees.scatter.clone()
    offset, share = center[b] - center[a], size[b] / (size[a] + size[b])
    scatter[a] += scatter[b] + offset.square().sum(1) * size[a] * share
    center[a] += offset * share.unsqueeze(1)
    size[a] += size[b]
    stays = torch.ones_like(size, dtype=torch.bool)
    stays[b] = False
    moved = stays.cumsum(0) - 1
    moved[b] = moved[a]
    kept = positions_of(stays)
    by_instance = Segments(trees.by_instance.sum(stays), len(kept))
    return _Subtrees(size[kept], center[kept], scatter[kept], by_instance), moved


# The merge of the published model (3.3): a product of pointer matrices.


#: The ε of the quantisation that follows (3.18).
EPSILON = 1e-6
#: The rounded zeros of a row add up to at most this.
_MOST_LEAKAGE = 0.01
_LEAST_SCALE = 1e-3

#: Returns the right picks `[C, S]` of padded cells, and their numbers, given the points and which
#: of them are real.
Labeller = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


def _padded(candidates: Candidates) -> tuple[Tensor, Tensor, Tensor]:
    """Return the halves' sizes `[C, 2]`, their elements `[C, 2 L]`, and which of those are real."""
    halves = candidates.halves
    column = torch.arange(int(halves.sizes.max()), device=halves.sizes.device)
    real = column < halves.sizes.unsqueeze(1)
    elements = candidates.elements[(halves.ptr[:-1].unsqueeze(1) + column) * real]
    cells = candidates.segments.count
    return halves.sizes.view(cells, 2), elements.view(cells, -1), real.view(cells, -1)


def _frame(points: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
    """Return the centres and scales `[C, 1, d]` that put each cell's bounding box at [-2, 2]."""
    padding = ~real.unsqueeze(2)
    low = points.masked_fill(padding, torch.inf).amin(1, keepdim=True)
    high = points.masked_fill(padding, -torch.inf).amax(1, keepdim=True)
    return (low + high) / 2, ((high - low) / 4).clamp(min=_LEAST_SCALE)


class Product(Merge):
    """A GRU pointer network whose root points at the input through all the matrices below it.

    Until `quantize` of the training is done the matrices are composed as they are; after that they
    are rounded to ε and 1 - nε. Cells are padded, and the product is dense: this merge is for
    instances of a few hundred elements.
    """

    taught = True
    quantize = Option[float]()

    def __init__(self, settings: Settings, probe: Cells, run: Run, scorer: Builder) -> None:
        super().__init__(settings, probe, run, scorer)
        width, dimension = settings.merge_width, probe.values.shape[1]
        self.embed = nn.Sequential(nn.Linear(dimension, width), nn.GELU(), nn.Linear(width, width))
        self.encoder = nn.GRU(width, width, batch_first=True)
        self.decoder = nn.GRU(width, width, batch_first=True)
        self.query = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))
        self.start = nn.Linear(2 * width, width)
        self.log_gain = nn.Parameter(torch.zeros(()))
        self.end = nn.Parameter(0.1 * torch.randn(width))

    def forward(self, hierarchy: Hierarchy, run: Run) -> Answers:
        instances, coordinates = run.batch.instances, absolute_coordinates(run.batch)
        dimension, levels = coordinates.shape[1], hierarchy.depth + 1
        soft = run.rank is not None and run.progress < self.quantize
        # A survivor's row holds its coordinates and, in training, its distribution over the
        # instance's elements.
        rows = coordinates
        if run.rank is not None:
            identity = nn.functional.one_hot(instances.ranges(0 * instances.sizes))
            rows = torch.cat([rows, identity], 1)

        def keep(candidates: Candidates) -> tuple[Tensor, Segments]:
            nonlocal rows
            sizes, elements, real = _padded(candidates)
            inputs = rows[elements]
            points = inputs[..., :dimension]
            middle, scale = _frame(points.detach(), real)
            x = (points - middle) / scale * real.unsqueeze(2)
            if run.rank is not None and candidates.level == 0:
                framed = (coordinates - middle[instances.index, 0]) / scale[instances.index, 0]
                self._teach(x, sizes, real, inputs[..., dimension:], framed, run)
                return candidates.elements, candidates.segments
            with torch.set_grad_enabled(soft and torch.is_grad_enabled()):
                keys, state = self._encode(x, sizes)
            note_pooled(hierarchy, candidates.cell, state[0])
            picks, lengths = self._generate(x, keys, state, real, candidates.instance, run)
            hard = nn.functional.one_hot(picks, real.shape[1]).float()
            if soft:
                scores = self._attend(hard[:, :-1] @ x, keys, state)[..., :-1]
                allowed = real.unsqueeze(1) & (hard.cumsum(1) == hard)
                outputs = scores.masked_fill(~allowed, MASKED).softmax(2) @ inputs
            else:
                floor = (_MOST_LEAKAGE / sizes.sum(1)).clamp(max=EPSILON ** (1 / levels))
                floor = floor.view(-1, 1, 1) * real.unsqueeze(1)
                gamma = hard * (1 - floor.sum(2, keepdim=True)) + floor
                outputs = torch.cat([hard @ points, gamma @ inputs[..., dimension:]], 2)
            emitted = torch.arange(picks.shape[1], device=picks.device) < lengths.unsqueeze(1)
            kept = elements.gather(1, picks)[emitted]
            rows = rows.index_put((kept,), outputs[emitted])
            return kept, Segments(lengths, len(kept))

        return walk_up(hierarchy, keep, in_blocks=False)

    def teach_cells(self, hierarchy: Hierarchy, run: Run, label: Labeller) -> Tensor:
        """Return the negative log-likelihood of all cells' right picks, given their children's."""
        coordinates, losses = absolute_coordinates(run.batch), []

        def keep(candidates: Candidates) -> tuple[Tensor, Segments]:
            sizes, elements, real = _padded(candidates)
            middle, scale = _frame(coordinates[elements], real)
            x = (coordinates[elements] - middle) / scale * real.unsqueeze(2)
            picks, lengths = label(x, real)
            scores = self._attend(x.take_along_dim(picks.unsqueeze(2), 1), *self._encode(x, sizes))
            allowed = nn.functional.pad(real, (0, 1), value=True).unsqueeze(1)
            left = lengths.unsqueeze(1) - torch.arange(scores.shape[1], device=x.device)
            target = nn.functional.pad(picks, (0, 1)).where(left > 0, real.shape[1])
            scores = scores.masked_fill(~allowed, MASKED)[left >= 0]
            losses.append(nn.functional.cross_entropy(scores, target[left >= 0], reduction="sum"))
            return elements.gather(1, picks)[left[:, :-1] > 0], Segments(lengths)

        walk_up(hierarchy, keep, in_blocks=False, leaves=keep)
        return torch.stack(losses).sum()

    def _encode(self, x: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
        """Return keys `[C, 2 L + 1, H]`, the end's last, and the first state `[1, C, H]` (3.8)."""
        cells, lengths = len(x), sizes.view(-1)
        used = lengths.nonzero().view(-1)
        embedded = self.embed(x.reshape(2 * cells, -1, x.shape[2])[used])
        encoded = self.encoder(embedded)[0] + embedded
        keys = encoded.new_zeros(2 * cells, *encoded.shape[1:]).index_copy(0, used, encoded)
        final = keys[torch.arange(2 * cells, device=x.device), lengths - 1]
        keys = torch.cat([keys.view(cells, x.shape[1], -1), self.end.expand(cells, 1, -1)], 1)
        return keys, self.start(final.view(1, cells, -1)).tanh()

    def _attend(self, fed: Tensor, keys: Tensor, state: Tensor) -> Tensor:
        """Return scores `[C, S + 1, 2 L + 1]` (3.9): at first, and after each `fed` point."""
        states = self.decoder(self.embed(nn.functional.pad(fed, (0, 0, 1, 0))), state)[0]
        return self.query(states) @ keys.transpose(1, 2) * (GAIN_RATE * self.log_gain).exp()

    @torch.no_grad()
    def _generate(
        self, x: Tensor, keys: Tensor, state: Tensor, real: Tensor, instance: Tensor, run: Run
    ) -> tuple[Tensor, Tensor]:
        """Decode greedily (3.11). Returns the picks `[C, S]` and their numbers `[C]`."""
        cell, embedded = torch.arange(len(x), device=x.device), self.embed(x)
        fed, running, lengths = self.embed(0 * x[:, 0]), torch.ones_like(real[:, 0]), 0 * cell
        picks: list[Tensor] = []
        while True:
            run.note_work(instance, real.sum(1) * running, real.numel())
            state = self.decoder(fed.unsqueeze(1), state)[1]
            scores = (self.query(state[0]).unsqueeze(1) @ keys.transpose(1, 2)).squeeze(1)
            best, pick = scores[:, :-1].masked_fill(~real, MASKED).max(1)
            if picks:
                running = running & (best > scores[:, -1]) & real.any(1)
                if not bool(running.any()):
                    return torch.stack(picks, 1), lengths
            picks.append(pick)
            fed, lengths = embedded[cell, pick], lengths + running
            real = real.scatter(1, pick.unsqueeze(1), False)

    def _teach(
        self, x: Tensor, sizes: Tensor, real: Tensor, below: Tensor, coordinates: Tensor, run: Run
    ) -> None:
        """Add the root's loss (3.17); `below` `[B, 2 L, n]` is the product of the lower levels."""
        assert run.rank is not None
        instances = run.batch.instances
        members = (run.rank >= 0).nonzero().view(-1)
        lengths = instances.sum(run.rank >= 0).unsqueeze(1)
        step = torch.arange(int(lengths.max()) + 1, device=x.device)
        first = instances.ptr[:-1].unsqueeze(1)
        target = first.repeat(1, len(step))
        target[instances.index[members], run.rank[members]] = members

        scores = self._attend(coordinates[target[:, :-1]], *self._encode(x, sizes))
        allowed = nn.functional.pad(real, (0, 1), value=True).unsqueeze(1)
        gamma = scores.masked_fill(~allowed, MASKED).softmax(2)
        p = (gamma[..., :-1] @ below).gather(2, (target - first).unsqueeze(2)).squeeze(2)
        p = torch.where(step == lengths, gamma[..., -1], p)
        run.nll = run.nll - ((p + 1e-30).log() * (step <= lengths)).sum(1)
