"""The pointer that ranks the slots for a string, and how it learns from the cost alone."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.utils import scatter, softmax

from ....base.seeding import Stream
from ....core.networks import NeighborMean, squash
from ....data.cells import Elements
from ....solver.solution import parts_in
from ....training.loop import fingerprint
from ....training.objectives import Loss, Objective
from ..shared import CHANNELS
from .attributes import Attributes, Survey

if TYPE_CHECKING:
    from .ranking_kernels import PointerArrays
    from .search import Search

#: Stands for minus infinity in the pooling, as in the kernel.
_LOW = -1e4
#: The related elements whose mean an element hears, and the width of the layer that hears it.
_NEIGHBOURS, _HIDDEN = 8, 32
#: The tables that are made for each element.
_TABLES = ("ready", "add", "due", "weight", "first", "last")
#: Scores are sums of small products, and have to tell slots apart by several units.
_GAIN = 20.0


class Holes(NamedTuple):
    """`S` pairs of a part of up to `L` elements and a string of up to `M` that is to go into it.

    Attributes:
        rows, string: `[S, L]` and `[S, M]`, padded with the boundary.
        part: `[S]`.
        along: `[S, L + 1, R]`, the legs from the boundary through the part and back.
        to, on: `[S, L + 1, R]`, from the element before each slot to the string, and on from that.
        within: `[S, M, R]`, the leg to each element of the string from the one before.
    """

    rows: Tensor
    string: Tensor
    part: Tensor
    along: Tensor
    to: Tensor
    on: Tensor
    within: Tensor

    @classmethod
    def of(cls, survey: Survey, rows: np.ndarray, string: np.ndarray, part: np.ndarray) -> "Holes":
        n, seen = survey.size, survey.attributes
        ends = np.pad(rows, ((0, 0), (1, 1)), constant_values=n)
        a, b = ends[:, :-1], ends[:, 1:]
        last = np.take_along_axis(string, (string < n).sum(1, keepdims=True) - 1, 1)
        pairs = (a, b), (a, string[:, :1]), (last, b), (np.roll(string, 1, 1), string)
        legs = [seen.legs(*each)[..., : _kinds(survey)].astype(np.float32) for each in pairs]
        return cls(*map(torch.from_numpy, (rows, string, part, *legs)))


def _kinds(survey: Survey) -> int:
    return survey.attributes.kinds * survey.is_ordered


class Embedded(NamedTuple):
    """An instance as the pointer sees it: `tables` `[n + 1, 6, H]`, `ends` `[k, 2, H]`, `own`."""

    tables: Tensor
    ends: Tensor
    own: Tensor


def max_plus(start: Tensor, way: Tensor, floor: Tensor, add: Tensor) -> Tensor:
    """Return the states `[S, L, H]` of `state = max(state + way, floor) + add`, from `start`.

    A channel can so keep a load, or a clock that waits for its windows, exactly.
    """
    sums = (way + add).cumsum(1)
    return sums + torch.maximum((floor + add - sums).cummax(1).values, start.unsqueeze(1))


class SlotPointer(nn.Module):
    """Scores each slot of a part for a string, from what precedes and what follows the slot.

    In each channel, an element adds to a running state, may make it wait, and pays its weight for
    each unit by which the state passes its due value. A slot's score is what the string would pay
    there, plus what its delay would cost those after it.

    `widths` counts the attributes of an element, of a leg, of an element in a part, and of a part.
    Unless `pooled`, a slot is seen only through its two neighbours.
    """

    is_trained: Tensor
    centre: Tensor
    spread: Tensor
    unit: Tensor

    def __init__(self, widths: Sequence[int], pooled: bool) -> None:
        super().__init__()
        self.widths, self.pooled = tuple(widths), pooled
        columns, legs, own, of_parts = widths
        self.mean = NeighborMean()
        self.hidden = nn.Linear(2 * columns + 1, _HIDDEN)
        self.linear = nn.Linear(columns + 1, len(_TABLES) * CHANNELS)
        self.bent = nn.Linear(_HIDDEN, len(_TABLES) * CHANNELS, bias=False)
        self.ends = nn.Linear(of_parts + 1, 2 * CHANNELS)
        self.leg = nn.Parameter(torch.rand(legs, CHANNELS))
        self.own = nn.Parameter(torch.randn(own, CHANNELS))
        self.readout = nn.Parameter(0.03 * torch.rand(4, CHANNELS))
        self.log_gain = nn.Parameter(torch.zeros(()))
        nn.init.zeros_(self.bent.weight)
        with torch.no_grad():  # the first scores are small
            for each in self.linear.weight, self.linear.bias:
                each.view(len(_TABLES), -1)[_TABLES.index("weight")] *= 0.1
        # The units of the attributes are those of the first instance that it is trained on.
        self.register_buffer("is_trained", torch.zeros(()))
        self.register_buffer("centre", torch.zeros(sum(widths)))
        self.register_buffer("spread", torch.ones(sum(widths)))
        self.register_buffer("unit", torch.ones(()))

    @staticmethod
    def widths_of(seen: Attributes, is_ordered: bool) -> tuple[int, ...]:
        return seen.x.shape[1], seen.kinds * is_ordered, seen.own.shape[2], seen.of_parts.shape[1]

    @torch.no_grad()
    def calibrate(self, survey: Survey) -> None:
        """Take the attributes' units from an instance. A whole part then adds about 1."""
        seen = survey.attributes
        legs = seen.legs(np.arange(survey.size)[:, None], survey.near)[..., : _kinds(survey)]
        legs, own = (np.abs(each).mean((0, 1)) for each in (legs, seen.own))
        centre = np.r_[seen.x.mean(0), 0 * legs, 0 * own, seen.of_parts.mean(0)]
        spread = np.r_[seen.x.std(0), legs, own, np.abs(seen.of_parts).mean(0)]
        spread = np.where(spread > 1e-6 * np.abs(centre), spread, np.abs(centre) + (centre == 0))
        self.centre.copy_(torch.from_numpy(centre))
        self.spread.copy_(torch.from_numpy(spread))
        self.unit.fill_(1 / survey.length)
        self.is_trained.fill_(1)

    def embed(self, x: Tensor, edge_index: Tensor, own: Tensor, of_parts: Tensor) -> Embedded:
        """Return the tables of the elements `x` `[n, F]`, which hear their related ones."""
        centre, spread = self.centre.split(self.widths), self.spread.split(self.widths)
        x, of_parts = (x - centre[0]) / spread[0], (of_parts - centre[3]) / spread[3]
        one = x.new_ones(len(x), 1)
        heard = torch.cat([squash(x), squash(self.mean(x, edge_index)), one], 1)
        tables = self.linear(torch.cat([x, one], 1)) + 0.1 * self.bent(self.hidden(heard).relu())
        ready, add, due, weight, first, last = tables.view(len(x), -1, CHANNELS).unbind(1)
        step = self.unit * bool(self.widths[1])
        scaled = [
            ready - 1,
            self.unit * add,
            due,
            0.3 * self.gain * weight,
            step * first,
            step * last,
        ]
        boundary = x.new_zeros(1, len(_TABLES), CHANNELS)
        boundary[0, 0] = _LOW
        ends = self.ends(torch.constant_pad_nd(of_parts, (0, 1), 1.0)).view(-1, 2, CHANNELS)
        return Embedded(torch.cat([torch.stack(scaled, 1), boundary]), ends, own)

    @property
    def gain(self) -> Tensor:
        return _GAIN * (3 * self.log_gain).exp()

    def weights(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return what a leg and an element's own numbers add to each channel, and the readout."""
        _, legs, own, _ = self.spread.unsqueeze(1).split(self.widths)
        readout = torch.cat([self.gain * self.readout[:3] * 3, (2 + 5 * self.readout[3:]).exp()])
        return self.unit * self.leg / legs, self.unit * self.own / own, readout

    def forward(self, seen: Embedded, holes: Holes) -> Tensor:
        """Return the scores `[S, L + 1]`. The lowest is the best; padding has some too."""
        of_leg, of_own, (of_detour, of_excess, of_delay, sharpness) = self.weights()
        n = len(seen.tables) - 1
        start, end = seen.ends[holes.part.clamp(max=len(seen.ends) - 1)].unbind(1)

        def tables(rows: Tensor) -> tuple[Tensor, ...]:
            ready, add, *others = nn.functional.embedding(rows, seen.tables.flatten(1)).chunk(6, 2)
            if len(of_own):
                own = seen.own[rows.clamp(max=n - 1), holes.part.unsqueeze(1)]
                add = add + own @ of_own * (rows < n).unsqueeze(2)
            return ready, add, *others

        def shifted(states: Tensor, first: Tensor) -> Tensor:
            return torch.cat([first.unsqueeze(1), states[:, :-1]], 1)

        # Entry j is about the element after slot j; the boundary follows a part's last one.
        rows = torch.constant_pad_nd(holes.rows, (0, 1), n)
        ready, add, due, weight, first, last = tables(rows)
        place = torch.arange(rows.shape[1], device=rows.device).unsqueeze(1)
        size = (rows < n).sum(1).view(-1, 1, 1)
        is_start, is_end, is_inside = place == 0, place == size, place < size
        way = holes.along @ of_leg + is_start * first + is_end * last.roll(1, 1)
        state = max_plus(start, way, ready, add) if self.pooled else ready + add
        pressure = weight * ((state + due) * sharpness + 0.5).clamp(0, 1)
        floor = due.where(is_inside, end.unsqueeze(1).where(is_end, _LOW))
        after = floor + add
        if self.pooled:
            onwards = (way.roll(-1, 1) * is_inside).flip(1)
            after = max_plus(0 * end + _LOW, onwards, floor.flip(1), add.flip(1)).flip(1)
            pressure = pressure.flip(1).cumsum(1).flip(1)

        # The string, pooled into one element.
        own_ready, own_add, own_due, own_weight, own_first, own_last = tables(holes.string)
        is_listed = (holes.string < n).unsqueeze(2)
        within = holes.within @ of_leg * (is_listed & is_listed.cumsum(1).gt(1))
        added = (within + own_add).cumsum(1)
        share = (own_weight.abs() + 1e-6) * is_listed
        own_due = (share * (added + own_due)).sum(1, keepdim=True) / share.sum(1, keepdim=True)
        own_ready = (own_ready - added + own_add).amax(1, keepdim=True)
        own_last = (own_last * (is_listed.cumsum(1) == is_listed.sum(1, keepdim=True))).sum(
            1, keepdim=True
        )

        before, added = shifted(state, start), added[:, -1:]
        to = holes.to @ of_leg + is_start * own_first[:, :1]
        on = holes.on @ of_leg + is_end * own_last
        begun = torch.maximum(before + to, own_ready)
        new, old = begun + added + on, before + way
        score = own_weight.sum(1, keepdim=True) * (begun + own_due).relu()
        score = score + of_detour * (to + added + on - way)
        score = score + of_excess * ((new + after).relu() - (old + after).relu())
        delay = torch.maximum(new, ready) - torch.maximum(old, ready)
        return (score + (pressure + of_delay) * delay).sum(2)

    def embedded(self, survey: Survey) -> Embedded:
        """Return `embed` of an instance."""
        seen, near = survey.attributes, survey.near[:, :_NEIGHBOURS].astype(np.int64)
        edge_index = np.stack([near.ravel(), np.arange(len(near)).repeat(near.shape[1])])
        given = seen.x, edge_index, seen.own, seen.of_parts
        return self.embed(*(torch.from_numpy(each).to(self.unit.device) for each in given))

    @torch.no_grad()
    def on_host(self, survey: Survey) -> "PointerArrays":
        """Return the pointer on an instance, as its kernel reads it."""
        from .ranking_kernels import PointerArrays

        seen, kinds, found = survey.attributes, _kinds(survey), self.embedded(survey)
        tables = torch.cat([found.tables, found.tables[-1:]])
        states = tables.new_zeros(len(tables), 3, CHANNELS)
        weights = [each.numpy(force=True) for each in (tables, states, found.ends, *self.weights())]
        legs = np.stack(seen.matrices) if seen.matrices and kinds else np.zeros((0, 0, 0))
        inputs = legs, seen.points[: None if len(legs) < kinds else 0], seen.own
        arrays = [np.ascontiguousarray(each, np.float32) for each in (*weights, *inputs)]
        return PointerArrays._make([*arrays, self.pooled])


# Lessons: holes in good answers, with the true cost of every slot.


#: The holes cut in an instance's answer, and the parts on offer at each.
_HOLES, _PARTS = 120, 4
#: The longest string, and the most slots of one part that are costed.
_LONGEST, _MOST_SLOTS = 6, 256
#: The stretches of the cooling after which holes are cut.
_STAGES = ((0.3, 0.65), (0.65, 1.0))
#: A slot is wanted less by a factor of e for each such share of a usual step's cost that it loses.
_TOLERANCE = 0.3
#: The holes of an instance in one step, the samples of each size, and the instances remembered.
_HOLES_PER_STEP, _SAMPLES_PER_SIZE, _KEPT_LESSONS = 24, 8, 256


class Lessons(NamedTuple):
    """`holes`, the cost's `growth` `[S, L + 1]` at each slot, and each pair's `lesson` `[S]`."""

    holes: Holes
    growth: Tensor
    lesson: Tensor

    @classmethod
    def of(cls, survey: Survey, answers: Sequence[list[np.ndarray]], scale: float) -> "Lessons":
        """Cut holes in `answers`. Costs are counted in units of `scale`."""
        rng, n, pairs = np.random.default_rng(0), survey.size, []
        labels = np.full((len(answers), n), -1)
        for part_of, parts in zip(labels, answers):
            part_of[np.concatenate(parts)] = np.arange(len(parts)).repeat(list(map(len, parts)))
        for lesson, centre in enumerate(rng.integers(n, size=_HOLES)):
            parts, part_of = answers[lesson % len(answers)], labels[lesson % len(answers)]
            string, home, is_kept = np.array([centre]), part_of[centre], np.ones(n, bool)
            if home >= 0 and survey.is_ordered and rng.random() < 0.4:
                at = int(np.argmax(parts[home] == centre))
                string = parts[home][at : at + rng.integers(2, _LONGEST + 1)]
            if not survey.is_whole and rng.random() < 0.4:  # as a ruin leaves it
                is_kept[survey.near[centre, : rng.integers(8)]] = False
            is_kept[string] = False
            related = [
                home,
                *part_of[survey.near[centre]],
                *rng.integers(len(parts), size=4 * _PARTS),
            ]
            for number in [e for e in dict.fromkeys(related) if e >= 0][
                : _PARTS if survey.is_ordered else 4 * _PARTS
            ]:
                pairs.append((lesson, number, parts[number][is_kept[parts[number]]], string))
        lesson, part, lists, strings = zip(*pairs)
        rows, growth = _padded(lists, n), _growth(survey, part, lists, strings) / scale
        holes = Holes.of(survey, rows, _padded(strings, n), np.array(part, np.int64))
        return cls(holes, torch.from_numpy(growth), torch.tensor(lesson, device="cpu"))

    def drawn(
        self, count: int, generator: torch.Generator | None, device: torch.device
    ) -> "Lessons":
        chosen = torch.randperm(_HOLES, generator=generator, device="cpu")[:count]
        at = torch.isin(self.lesson, chosen).nonzero().view(-1)
        holes = Holes(*(each[at].to(device) for each in self.holes))
        return Lessons(holes, self.growth[at].to(device), self.lesson[at].to(device))

    def loss(self, scores: Tensor) -> Tensor:
        """Return the cross-entropy of the best slots, plus that of the best once those are gone.

        The best slot is mostly the one that the string came from, and a step wants another.
        """
        is_slot = ~self.growth.isnan()
        lesson = self.lesson.unsqueeze(1).expand_as(scores)[is_slot]
        scores, growth, loss = scores[is_slot], self.growth[is_slot], scores.new_zeros(())
        for _ in range(2):
            least = scatter(growth, lesson, reduce="min")[lesson]
            at = least.isfinite()
            scores, growth, lesson, least = scores[at], growth[at], lesson[at], least[at]
            if not len(lesson):
                break
            wanted = softmax((least - growth).clamp(min=-50).float(), lesson)
            shifted = scatter(scores.detach(), lesson, reduce="min")[lesson] - scores
            log_p = shifted - scatter(shifted.exp(), lesson).clamp(min=1).log()[lesson]
            loss = loss - (wanted * log_p).sum() / wanted.sum()
            at = growth > least
            scores, growth, lesson = scores[at], growth[at], lesson[at]
            if not len(lesson):
                break
        return loss


def _padded(lists: Sequence[np.ndarray], boundary: int) -> np.ndarray:
    padded = np.full((len(lists), max(map(len, lists))), boundary)
    for row, own in zip(padded, lists):
        row[: len(own)] = own
    return padded


def _growth(survey: Survey, parts: Any, lists: Any, strings: Any) -> np.ndarray:
    """Return what each part's cost grows by with its string at each slot; NaN where none is."""
    growth = np.full((len(parts), max(map(len, lists)) + 1), np.nan)
    before = survey.cost.of(lists, parts) if survey.parts > 1 else np.zeros(len(parts))
    for found, part, rows, string, old in zip(growth, parts, lists, strings, before):
        slots = np.arange(len(rows) + 1)[0 if survey.is_ordered else -1 :]
        if len(slots) > _MOST_SLOTS:
            slots = np.linspace(0, len(rows), _MOST_SLOTS).astype(np.int64)
        place, at = np.arange(len(rows) + len(string)), slots[:, None]
        source = np.where(place < at + len(string), len(rows) + place - at, place - len(string))
        trials = np.concatenate([rows, string])[np.where(place < at, place, source)]
        bounds = np.arange(len(slots) + 1) * len(place)
        costs = survey.cost.of_joined(trials.ravel(), bounds, np.full(len(slots), part))
        found[slots] = costs - old if old < np.inf else np.inf
    return growth


class BestSlots(Objective):
    """Cuts holes in the search's answers, calls the cost on every slot, and teaches the best."""

    def measure(self, instances: Sequence[Data], seen: Sequence[Elements], progress: float) -> Loss:
        found = [self._loss(self.engine.merge, *each) for each in zip(instances, seen)]
        loss = torch.stack(found).mean()
        return Loss(loss, loss.detach(), loss.new_zeros(()), loss.new_ones(()))

    def _loss(self, merge: Any, instance: Data, seen: Any) -> Tensor:
        """An instance's lessons do not depend on the weights, so they are kept."""
        kept, pointer = seen.declaration.lessons, merge.pointer
        if (key := fingerprint([instance])) not in kept:
            if not merge.fits(seen):
                raise ValueError("fit needs attributes as wide as those of the task's samples")
            kept[key] = seen.survey, _lessons_of(merge.search(seen, 0, by_pointer=False))
            if len(kept) > _KEPT_LESSONS:
                kept.popitem(last=False)
        survey, lessons = kept[key]
        if not pointer.is_trained:
            pointer.calibrate(survey)
        drawn = lessons.drawn(_HOLES_PER_STEP, self.generator("cpu"), self.engine.device)
        return drawn.loss(pointer(pointer.embedded(survey), drawn.holes))


def _lessons_of(search: "Search") -> Lessons:
    """Return lessons in the answers that a short search has at the end of each stage."""
    answers = []
    search.begin(search.pass_work / 2, math.inf)
    for stage in _STAGES:
        search.anneal(search.pass_work, partial(np.interp, xp=(0, 1), fp=stage))
        answers.append(parts_in(search.present(), search.survey.parts))
    return Lessons.of(search.survey, answers, _TOLERANCE * search.scale or 1.0)


def recurring(sample: Callable[[int, Any], Any], size: int, rng: np.random.Generator) -> Any:
    """Return one of a few samples of about `size`: lessons cost more to make than to learn."""
    coarseness = max(size.bit_length() - 3, 0)
    size = size >> coarseness << coarseness
    return sample(size, Stream.TRAINING.rng(size, int(rng.integers(_SAMPLES_PER_SIZE))))
