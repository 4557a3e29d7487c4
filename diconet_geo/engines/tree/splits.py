"""The split rules, which turn scores into children."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...core.networks import GAIN_RATE, SplitNetwork, absolute_coordinates, columns, squash
from ...core.parts import Option
from ...core.run import Run
from ...data.cells import Cells, mean_scaled
from ...data.hierarchy import UNCUT, Hierarchy
from ...ops.dispatch import arrays, each_of, runs_kernels
from ...ops.segments import Segments
from .growth import LEAF, Cut, SplitRule

# The features for which `Binary` has a kernel, and the call of that kernel.


def on_a_line(cells: Cells) -> Tensor:
    """Each number against its cell's mean and deviation."""
    return squash(cells.normalized)


def in_the_plane(cells: Cells) -> Tensor:
    """Each point in the whitened cell, along and across the way to its farthest point."""
    segments = cells.segments
    x, y = (axis.contiguous() for axis in cells.normalized.T)
    x = x * segments.spread((segments.mean(x * x) + 1e-30).rsqrt())
    y = y - x * segments.spread(segments.mean(x * y))
    y = (y * segments.spread((segments.mean(y * y) + 1e-24).rsqrt())).float()
    x = x.float()
    radius = (x * x + y * y).sqrt()
    far = segments.argmax(radius)
    length = radius[far] + 1e-12
    cos, sin = segments.spread(x[far] / length), segments.spread(y[far] / length)
    return squash(columns([x * cos + y * sin, y * cos - x * sin, radius]))


def has_kernel(run: Run) -> bool:
    """Return whether these are greedy cuts by one layer of our network, on one of these frames."""
    batch, network = run.batch, run.network
    frame = {1: on_a_line, 2: in_the_plane}.get(batch.values.shape[1])
    return (
        runs_kernels(batch.values)
        and run.task.features is frame
        and batch.edges is None
        and batch.residual is None
        and not run.training
        and run.split_chooser.temperature is None
        and type(network) is SplitNetwork
        and len(network.layers) == 1
    )


def bisected(run: Run, leaf_size: int, median_level: int, margin: float) -> Hierarchy:
    """Return the trees that `Binary` grows, but for rounding and the numbering of the cells."""
    from .split_kernels import bisect

    assert run.network is not None
    graphs, layer = run.batch.instances, arrays(_layer(run.network.state_dict()))[0]
    starts, values = arrays(graphs.ptr, run.batch.values)
    order, computed = np.arange(graphs.total), np.zeros(graphs.count, np.int64)
    options = leaf_size, median_level, margin, run.limits.depth

    def tree(each: int) -> np.ndarray:
        first, end = starts[each : each + 2]
        if end - first <= leaf_size:
            return np.array([[0], [0], [0], [end - first]])
        cells = np.empty((4, 2 * (end - first)), np.int64)
        own = values[first:end].T.copy(), order[first:end]
        made, computed[each] = bisect(*own, layer, *options, cells)
        return cells[:, :made]

    trees = each_of(tree, np.diff(starts).tolist())
    level, parent, start, count = trees[0] if len(trees) == 1 else np.hstack(trees)
    sizes = np.array([each.shape[1] for each in trees])
    if len(trees) > 1:
        parent += (sizes.cumsum() - sizes).repeat(sizes)
        start += starts[:-1].repeat(sizes)
    run.limits.enforce("depth", int(level.max()))
    run.split_scores += torch.from_numpy(computed)
    found = {"level": level, "parent": parent, "start": start, "count": count, "order": order}
    found["batch"] = np.arange(len(trees)).repeat(sizes)
    found |= {"tag": np.zeros_like(order), "reach": np.full(len(order), UNCUT, np.int32)}
    return Hierarchy(num_nodes=len(level), **{n: torch.from_numpy(x) for n, x in found.items()})


def _layer(weights: dict[str, Tensor]) -> Tensor:
    """Return the weights in the kernel's form."""
    gain = (GAIN_RATE * weights["readouts.0.log_gain"]).exp()
    units = [weights[f"layers.0.{name}"] for name in ("own.weight", "cell.weight")]
    units += [weights["layers.0.cell.bias"][:, None], gain * weights["readouts.0.linear.weight"].T]
    layer = torch.constant_pad_nd(torch.cat(units, 1), (0, 0, 0, 1))
    layer[-1, -1:] = gain * weights["readouts.0.linear.bias"]
    return layer


# The split rule that cuts each cell in two.


#: From this level on, cells are cut at their median score, so a lopsided split still ends.
MEDIAN_LEVEL = 48
#: How far beside the median such a cut lies, as a share of the scores' range.
_MEDIAN_MARGIN = 1 / 256


class Binary(SplitRule):
    """Cuts by the sign of the score, down to `leaf_size` elements (3.3).

    With `rounds`, the cell is scored that many times, and sees its current sides in between.
    """

    leaf_size = Option[int]()
    training_leaf_size = Option[int]()
    rounds = Option[int]()
    warmup = Option[float]()

    def inputs(self, cells: Cells, run: Run) -> Tensor:
        x = self._features(cells, run)
        return torch.cat([x, run.task.feedback(cells, None)], 1) if self.rounds else x

    def build_hierarchy(self, run: Run, merge: Any) -> Hierarchy:
        if type(self) is Binary and not self.rounds and has_kernel(run):
            return bisected(run, self.leaf_size, MEDIAN_LEVEL, _MEDIAN_MARGIN)
        return super().build_hierarchy(run, merge)

    def divides(self, sizes: Tensor, budget: Tensor, run: Run) -> Tensor:
        if not run.training:
            return sizes > self.leaf_size
        return (sizes > self.training_leaf_size) & (run.progress >= self.warmup)

    def cut(self, cells: Cells, run: Run) -> Cut:
        side, stuck = self._shrinking_sides(cells, run)
        budget = torch.where(stuck, LEAF, 0)
        return Cut(side, [budget, budget])

    def _features(self, cells: Cells, run: Run) -> Tensor:
        return run.task.features(cells)

    def _score(self, x: Tensor, cells: Cells, run: Run) -> Tensor:
        return run.score(x, cells)

    def _rounds(self, x: Tensor, cells: Cells, run: Run) -> Tensor:
        side = None
        for _ in range(self.rounds):
            scores = self._score(torch.cat([x, run.task.feedback(cells, side)], 1), cells, run)
            side = (scores / 2).tanh()
        return scores

    def _final_scores(self, cells: Cells, run: Run) -> Tensor:
        x = self._features(cells, run)
        scores = (self._rounds if self.rounds else self._score)(x, cells, run)
        run.note_balance(scores, cells)
        return scores

    def _shrinking_sides(self, cells: Cells, run: Run) -> tuple[Tensor, Tensor]:
        """Return sides `[M]`, and `[C]`: the cells that stay whole, as all their scores tie."""
        segments = cells.segments
        scores = self._final_scores(cells, run)
        if cells.level < MEDIAN_LEVEL:
            side = run.split_chooser.sides(scores, segments, cells.instance)
            stuck = _one_sided(side, segments)
        else:
            side = torch.zeros_like(scores, dtype=torch.bool)
            stuck = torch.ones_like(segments.sizes, dtype=torch.bool)
        if bool(stuck.any()):
            rows, group = segments.take(stuck.nonzero().view(-1))
            side[rows] = _above_median(scores.detach()[rows], group)
            stuck = _one_sided(side, segments)
        return side, stuck


def _one_sided(side: Tensor, segments: Segments) -> Tensor:
    right = segments.sum(side)
    return (right == 0) | (right == segments.sizes)


def _above_median(scores: Tensor, segments: Segments) -> Tensor:
    """Return sides `[M]` cut just beside each group's median.

    The margin keeps nearly equal scores together, since rounding may have misordered them.
    """
    median = scores[segments.descending(scores)[segments.ptr[:-1] + segments.sizes // 2]]
    low, high = segments.min(scores), segments.max(scores)
    margin = (high - low) * _MEDIAN_MARGIN
    threshold = torch.where(high - median > median - low, median + margin, median - margin)
    return scores > segments.spread(torch.where(threshold < high, threshold, low))


# The split by position.


class Halves(Binary):
    """The fixed split of mergesort: the first half of each cell, and the second."""

    outputs = 0

    def cut(self, cells: Cells, run: Run) -> Cut:
        segments = cells.segments
        return Cut(segments.ranges(-(segments.sizes // 2)) >= 0, [cells.budget, cells.budget])


# The rule that never splits.


class NoSplit(Halves):
    """A control: the root is the only cell, which makes the merge a flat pointer network."""

    def divides(self, sizes: Tensor, budget: Tensor, run: Run) -> Tensor:
        return torch.zeros_like(sizes, dtype=torch.bool)


# The split by chance.


#: Scales noise to scores so sure that sampling does not change a side.
_SURE = 1e6


class RandomSplit(Binary):
    """A control: each element takes a side by a fair coin."""

    outputs = 0

    def _final_scores(self, cells: Cells, run: Run) -> Tensor:
        return _SURE * cells.noise()


# The split of the published model (3.3).


_LEAST_DEVIATION = 1e-6


class Set2Set(Binary):
    """A binary split that sees standardised coordinates, and their mean and deviation (3.7)."""

    def _features(self, cells: Cells, run: Run) -> Tensor:
        x, segments = absolute_coordinates(run.batch)[cells.elements], cells.segments
        mean = segments.spread(segments.mean(x))
        deviation = segments.spread(segments.mean((x - mean) ** 2).sqrt())
        return torch.cat([(x - mean) / (deviation + _LEAST_DEVIATION), mean, deviation], 1)

    def _score(self, x: Tensor, cells: Cells, run: Run) -> Tensor:
        # Uncentred, the scores saturate to one side within a few steps, and learning stops.
        scores = run.score(x, cells)
        return scores - cells.segments.spread(cells.segments.mean(scores))


# The split into all parts at once.


class OneShot(SplitRule):
    """A control: the GNN without recursion labels each element with one of at most 16 parts."""

    outputs = 16

    def inputs(self, cells: Cells, run: Run) -> Tensor:
        parts = cells.segments.spread(cells.budget.float().log()).unsqueeze(1)
        return torch.cat([run.task.features(cells), parts], 1)

    def cut(self, cells: Cells, run: Run) -> Cut:
        if (most := int(cells.budget.max())) > self.outputs:
            raise ValueError(f"this recipe makes at most {self.outputs} parts, found {most}")
        scores = run.score(self.inputs(cells, run), cells, self.outputs)
        options = Segments(cells.segments.spread(cells.budget).contiguous())
        flat = options.ranges(torch.arange(len(scores), device=scores.device) * self.outputs)
        owner = cells.segments.spread(cells.instance)
        side = run.split_chooser.pick(scores.view(-1)[flat], options, owner) - options.ptr[:-1]
        return Cut(side, [torch.full_like(cells.budget, LEAF)] * self.outputs)


# The split rule that cuts past its budget.


#: A child's share of the leaves goes with its scatter to this power.
SCATTER_EXPONENT = 0.6
_LEAST_SCATTER = 1e-300


class Overshoot(Binary):
    """Cuts past the budget, to `overshoot` times as many leaves, for a merge to fuse.

    Children share their parent's leaves by their spread. `load` marks one of each set of equal
    elements, so no cell is given more leaves than it has distinct elements.
    """

    #: Spare leaves stop at this many in all: the merge's neighbour search is quadratic in them.
    MOST_LEAVES = 4096
    overshoot = Option[int]()

    def start(self, roots: Cells, run: Run) -> Tensor:
        factor = torch.full_like(roots.budget, self.overshoot)
        if run.training:  # with few spare leaves the merge cannot hide a poor split
            halvings = roots.batch.seed % self.overshoot.bit_length()
            factor = (factor >> halvings).clamp(min=1)
        leaves = (roots.budget * factor).clamp(max=self.MOST_LEAVES).clamp(min=roots.budget)
        return torch.minimum(leaves, roots.segments.sum(roots.load))

    def divides(self, sizes: Tensor, budget: Tensor, run: Run) -> Tensor:
        return (budget > 1) & (sizes > 1)

    def cut(self, cells: Cells, run: Run) -> Cut:
        segments, leaves = cells.segments, cells.budget
        side, stuck = self._shrinking_sides(cells, run)
        if bool(stuck.any()):  # the scores tie, yet the cell holds distinct elements
            x = cells.centered
            unlike_first = (x != segments.spread(x[segments.ptr[:-1]])).any(1)
            side = torch.where(segments.spread(stuck), unlike_first, side)
        squares = cells.squares
        # The cell is centred, so both sides' sums have the same length.
        sums = [segments.sum(x * side.unsqueeze(1)) for x in cells.centered_blocks()]
        moment = torch.cat(sums, 1).square().sum(1)
        spread, room = [], []
        for member in (~side, side):
            scatter = segments.sum(squares * member) - moment / segments.sum(member).clamp(min=1)
            spread.append(scatter.clamp(min=_LEAST_SCATTER) ** SCATTER_EXPONENT)
            room.append(segments.sum(cells.load * member).clamp(min=1))
        left = (leaves * spread[0] / (spread[0] + spread[1])).round().long()
        left = left.clamp(min=leaves - room[1]).clamp(max=room[0])
        left = left.clamp(max=leaves - 1).clamp(min=1)
        return Cut(side, [left, leaves - left])


# The split rule that cuts until each part has a cell.


#: Early in training, one part for all is often better than a random cut, and then nothing else is
#: ever tried. So a cell's mean score is held at 0 at first, and by the end may reach this.
_MOST_LEAN = 12.0


class Parts(Binary):
    """Cuts until each of the task's `parts` has a cell; a `balanced` task fixes their sizes."""

    revises = True

    def divides(self, sizes: Tensor, budget: Tensor, run: Run) -> Tensor:
        return (budget > 1) & (sizes > 1)

    def cut(self, cells: Cells, run: Run) -> Cut:
        right = cells.budget // 2
        left = cells.budget - right
        return Cut(
            self._sides(self._final_scores(cells, run), cells, run), [left, right], [0, left]
        )

    def revised(self, cells: Cells, run: Run, old: Tensor, *how: Any) -> Tensor:
        """Return sides `[M]`, from rounds that begin at `old` `[M]`: -1, 1, or 0 for neither."""
        x, noise = self._features(cells, run), cells.noise()
        start = 2 * torch.where(old == 0, noise, old * noise.abs())
        scores = self._rounds_from(start, x, cells, run) if self.rounds else run.score(x, cells)
        return self._sides(scores, cells, run)

    def _sides(self, scores: Tensor, cells: Cells, run: Run) -> Tensor:
        segments, parts = cells.segments, cells.budget
        if not run.task.balanced:
            if run.training:
                mean, most = segments.mean(scores), _MOST_LEAN * run.progress**2
                scores = scores - segments.spread(mean - mean.clamp(-most, most))
            return run.split_chooser.sides(scores, segments, cells.instance)
        left = parts - parts // 2
        size = left * (segments.sizes // parts) + torch.minimum(segments.sizes % parts, left)
        return ~run.split_chooser.prefix(-scores, segments, cells.instance, size)[0]

    def _rounds(self, x: Tensor, cells: Cells, run: Run) -> Tensor:
        # Each round adds to seeded noise. Scored afresh, the noise would fade within a few rounds,
        # and with it the gradient that tells two sides of a plain graph apart.
        return self._rounds_from(2 * cells.noise(), x, cells, run)

    def _rounds_from(self, scores: Tensor, x: Tensor, cells: Cells, run: Run) -> Tensor:
        for _ in range(self.rounds):
            feedback = run.task.feedback(cells, (scores / 2).tanh())
            scores = scores + self._score(torch.cat([x, feedback], 1), cells, run) / 2
        return scores

    def _features(self, cells: Cells, run: Run) -> Tensor:
        odd = (cells.budget % 2 / cells.budget).float()
        shape = torch.stack([odd, 1 - 2 / cells.budget.float()], 1)
        return torch.cat([run.task.features(cells), cells.segments.spread(shape)], 1)


# Split rules that fill a capacity.


#: Of a cell above this size, only the best-scoring elements go on: this many, and as many
#: as would fill what is left `SHORTLIST_FILLS` times.
SHORTLIST = 1 << 14
SHORTLIST_FILLS = 3


class Budget(SplitRule):
    """Takes elements in score order until half the capacity is used, and recurses on the rest.

    The children are the taken elements (tag 1), the rest, and those that no longer fit. Loads are
    integers, so the capacity holds exactly; each must fit the capacity by itself.
    """

    def cut(self, cells: Cells, run: Run) -> Cut:
        segments, capacity, load = cells.segments, cells.budget, cells.load
        scores = run.score(self.inputs(cells, run), cells)
        goal = self._goal(capacity).clamp(min=1)
        taken, last = run.split_chooser.prefix(scores, segments, cells.instance, goal, load)
        taken[last] = segments.sum(load * taken) <= capacity
        taken |= (load == 0) | segments.spread(segments.sum(load) <= capacity)
        left = capacity - segments.sum(load * taken)
        dropped = load > segments.spread(left)
        if segments.total > SHORTLIST:
            dropped |= _beyond_shortlist(scores.detach(), segments, load, ~taken & ~dropped, left)
        side = (1 + dropped.to(torch.uint8)) * ~taken
        leaf = torch.full_like(left, LEAF)
        return Cut(side, [leaf, self._rest(left), leaf], [1, 0, 0])

    def _goal(self, capacity: Tensor) -> Tensor:
        return (capacity + 1) // 2

    def _rest(self, left: Tensor) -> Tensor:
        return left


class Fill(Budget):
    """A control without recursion: one scoring fills the capacity, up to the first misfit."""

    def _goal(self, capacity: Tensor) -> Tensor:
        return capacity

    def _rest(self, left: Tensor) -> Tensor:
        return torch.full_like(left, LEAF)


def _beyond_shortlist(
    scores: Tensor, segments: Segments, load: Tensor, rest: Tensor, left: Tensor
) -> Tensor:
    order = segments.descending(scores)
    rest = rest[order]
    late = segments.cumsum(rest.long()) > SHORTLIST
    late &= segments.cumsum(load[order] * rest) // SHORTLIST_FILLS > segments.spread(left)
    return torch.empty_like(late).scatter_(0, order, late)


# The split rules that select elements, for a cost that says nothing of its form.


class Selection(Parts):
    """One cut, after `rounds` scorings: the selected elements (tag 1), and the others."""

    def divides(self, sizes: Tensor, budget: Tensor, run: Run) -> Tensor:
        return sizes > 0

    def cut(self, cells: Cells, run: Run) -> Cut:
        scores = self._final_scores(cells, run)
        return selected(run.split_chooser.sides(scores, cells.segments, cells.instance), cells)

    def _features(self, cells: Cells, run: Run) -> Tensor:
        return selection_features(cells, run)


def selection_features(cells: Cells, run: Run) -> Tensor:
    """The task's features, and the values and weights uncentred, since their signs may matter."""
    mass = cells.batch.mass
    weight = torch.ones_like(cells.elements) if mass is None else mass[cells.elements]
    values = torch.cat([cells.values, weight.unsqueeze(1)], 1)
    sizes = torch.cat([mean_scaled(values, cells.segments), values.asinh()], 1)
    return torch.cat([run.task.features(cells), squash(sizes)], 1)


def selected(taken: Tensor, cells: Cells) -> Cut:
    leaf = torch.full_like(cells.budget, LEAF)
    return Cut(~taken, [leaf, leaf], [1, 0])
