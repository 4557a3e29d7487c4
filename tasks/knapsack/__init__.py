"""The 0-1 knapsack, learnt from the packed value alone."""

import math
import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cached_property, partial
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from scipy.optimize import Bounds, LinearConstraint, milp
from torch import Tensor
from torch_geometric.data import Batch, Data

from diconet_geo import Elements, Recipe, Settings, Solution, Task, nn
from diconet_geo.arrays import as_matrix
from diconet_geo.core.networks import OneFeature, columns, squash
from diconet_geo.data.schema import Schema
from diconet_geo.data.tables import TableForm, words
from diconet_geo.engines.tree.splits import Fill
from diconet_geo.io import ReadOptions, Record, parse_number, read_rows
from diconet_geo.io.source import Source, format_of
from diconet_geo.solver.resplit import Resplit
from diconet_geo.tasks import totals

# Weights and a capacity as 64-bit integers, so that what fits here fits exactly.


_BITS = 61


def integer_loads(items: np.ndarray, capacity: float) -> tuple[np.ndarray, np.ndarray, int]:
    """Return the rows worth taking that fit alone, their loads, and the capacity in those units.

    The scale is a power of two. Where it cannot hold every digit, loads are rounded up.
    """
    values, weights = items.T
    if items.dtype.kind == "f":
        bound = float(min(capacity, np.finfo(float).max.item()))
        bound = bound if bound <= capacity else math.nextafter(bound, 0)
    else:
        bound = min(math.floor(capacity), np.iinfo(items.dtype).max)
    rows = np.flatnonzero((values > 0) & (weights <= bound))
    weights = weights[rows]
    if not weights.any():
        return rows, np.zeros(len(rows), np.int64), 0
    largest = float(weights.max())
    bits = math.frexp(largest)[1] + math.frexp((weights / largest).sum())[1]
    if items.dtype.kind == "f":
        shift = bits - _BITS
        loads = np.maximum(np.ceil(np.ldexp(weights, -shift)), weights > 0).astype(np.int64)
    else:
        shift = max(bits - _BITS, 0)
        loads = ((weights >> shift) + (weights % (1 << shift) > 0)).astype(np.int64)
    budget = min(math.floor(Fraction(capacity) / Fraction(2) ** shift), int(loads.sum()))
    return rows, np.minimum(loads, budget), budget


def exact_sum(numbers: np.ndarray) -> float:
    """Return the sum of integers exactly, and of floats rounded once."""
    try:
        return (math.fsum if numbers.dtype.kind == "f" else sum)(numbers.tolist())
    except OverflowError:
        return math.inf


def fits(weights: np.ndarray, capacity: float) -> bool:
    """Return whether the weights add up to at most `capacity`, in exact arithmetic."""
    total = exact_sum(weights)
    if weights.dtype.kind != "f" or total * (1 + 1e-15) < capacity:
        return total <= capacity
    if max(total, capacity) < 2**53:  # `fsum` rounds only its result, so the sign is exact
        return math.fsum([*weights.tolist(), -capacity]) <= 0
    return sum(map(Fraction, weights.tolist())) <= capacity


# What the knapsack's network sees of each item.


HORIZON = 20


def item_features(cells: nn.Cells) -> Tensor:
    """Each item against the capacity, and against the break: where denser items fill it."""
    segments, spread = cells.segments, cells.segments.spread
    share = (cells.load.double() / spread(cells.budget.clamp(min=1))).clamp(min=1e-15)
    ratio = cells.values[:, 0].log() - share.log()
    order = segments.descending(ratio - spread(segments.mean(ratio)))
    filled = torch.cat([share.new_zeros(1), share[order].cumsum(0)])
    empty = filled[segments.ptr[:-1]]

    def slack(level: Tensor) -> tuple[Tensor, Tensor]:
        """How many of the densest items fit under `level`, and the room they leave."""
        count = torch.searchsorted(filled, level + 1e-11, right=True) - 1
        return count, (level - filled[count]).clamp(min=0)

    count, room = slack(empty + 1)
    pivot = order[torch.minimum(count, segments.ptr[1:] - 1)]
    place = torch.empty_like(order).scatter_(0, order, segments.ranges(segments.ptr[:-1]))
    denser = place < spread(count)
    edge = (ratio - spread(ratio[pivot])).clamp(-30, 30)
    profit = share * edge.expm1()  # over what the break's ratio pays for this weight
    floor = 1e-5 * spread(segments.mean(share))
    room = spread(room) + floor
    # An item from past the break displaces the last denser ones, and forgoes their profit too.
    staying, left = slack(spread(empty) + 1 - share)
    left = torch.where(denser, room, left + floor)
    earned = torch.cat([share.new_zeros(1), profit.clamp(0, 1)[order].cumsum(0)])
    loss = (spread(earned[count]) - earned[staying] - profit).clamp(min=0) * ~denser
    # Only one of several equal items can fill the room; the others would just displace more.
    alone = left + loss
    best = segments.argmax(-alone)
    twin = alone == spread(alone[best])
    twin[best] = False
    left = torch.where(twin, room, left)
    waste = left + loss
    excess = (waste / spread(segments.min(waste))).log()
    # The same, if a second item from past the break goes into what this one leaves.
    refill = best_within(left, share, (share + profit) * ~denser, segments)
    paired = (waste - refill).maximum(floor)
    paired = (paired / spread(segments.min(paired))).log()
    # Where more items fit than training saw, show the last `HORIZON` of them as the knapsack.
    fitting = (count - segments.ptr[:-1]).double()
    zoom = spread((fitting / HORIZON).clamp(min=1))
    near = (share * zoom).clamp(max=1)
    overfill = zoom * (filled[place + 1] - spread(empty) - 1)
    # The factors and offsets bring each feature to a range of about -3 to 3.
    features = {
        "denser than the break": denser,
        "ratio over the break's": edge,
        "the same, magnified": (1e4 * edge).asinh() / 4,
        "profit over the room": (10 * profit / room).asinh() / 2,
        "room left after it": (left / room).log(),
        "waste": (waste / room).log(),
        "waste over the least": excess,
        "wastes least": 3 * (excess == 0),
        "waste with a second item, over the least": paired,
        "wastes least with a second item": 3 * (paired < 1e-6),
        "weight over the room": (share / room).log() / 2,
        "share of the horizon": 3 * near,
        "the same, on a log scale": (near + 1e-3).log() / 3,
        "places past the break": (place - spread(count)).double().asinh().clamp(-4, 4) / 2,
        "few items fit": 3 * spread((fitting.clamp(max=HORIZON) + 1).rsqrt()),
        "overfill with all denser items": (overfill.clamp(-1, 50) + 1.01).log(),
        "room within the horizon": (room * zoom + 1e-3).log() / 3,
        "few items remain": spread(segments.sizes.clamp(max=100).double().rsqrt()),
    }
    return squash(columns(list(features.values())))


def best_within(room: Tensor, weight: Tensor, worth: Tensor, segments: nn.Segments) -> Tensor:
    """Return `[M]`: the greatest `worth`, in [0, 1], of an item of the cell that fits each `room`.

    It is 0 where nothing fits, or where that item is the one that asks.
    """
    cell = segments.index
    keys, order = segments.sort_keys(weight).sort(stable=True)
    leader = order[(worth[order] + 2 * cell).cummax(0)[1]]
    last = torch.searchsorted(keys, segments.sort_keys(room), right=True) - 1
    best = leader[last]
    other = best != torch.arange(len(cell), device=cell.device)
    return worth[best] * (other & (last >= segments.spread(segments.ptr[:-1])))


# Classical packings, for comparison and for `refine`.


#: `exact_core` decides twice this many items anew, around the greedy's break.
CORE = 60
#: Partial packings that `exact_core` keeps; past this it thins them, and is no longer exact.
STATES = 50_000
MILP_SECONDS = 20


def _by_ratio(instance: Data) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Return rows, values and loads in order of falling value per weight, and the capacity."""
    items = instance.x.numpy()
    rows, loads, budget = integer_loads(items, instance.capacity)
    values = items[rows, 0].astype(np.float64)
    order = np.argsort(loads / values, kind="stable")
    return rows[order], values[order], loads[order], budget


def _fill(loads: np.ndarray, room: int) -> np.ndarray:
    """Return the positions taken by going through `loads` in order and skipping misfits."""
    taken, rest = [np.zeros(0, np.int64)], np.flatnonzero(loads <= room)
    while len(rest):
        used = loads[rest].cumsum()
        count = np.searchsorted(used, room, side="right")
        taken.append(rest[:count])
        room -= int(used[count - 1])
        rest = rest[count:][loads[rest[count:]] <= room]
    return np.concatenate(taken)


def greedy(instance: Data, tries: int = 1) -> np.ndarray:
    """By value per weight, skipping misfits; further tries add noise to the ratios."""
    rows, values, loads, budget = _by_ratio(instance)
    rng, packings = np.random.default_rng(0), [_fill(loads, budget)]
    for _ in range(tries - 1):
        order = np.argsort(
            loads
            / values
            * rng.lognormal(sigma=0.5 / len(rows) ** 0.5 if len(rows) else 0, size=len(rows))
        )
        packings.append(order[_fill(loads[order], budget)])
    return np.sort(rows[max(packings, key=lambda taken: values[taken].sum())])


def optimum(instance: Data) -> np.ndarray:
    """HiGHS, through SciPy: the optimum, or its best after `MILP_SECONDS`."""
    rows, values, loads, budget = _by_ratio(instance)
    start = _fill(loads, budget)
    if len(start) < len(rows):
        scale = 1.0 if budget < 2**40 else 1e6 / budget
        result = milp(
            -values * (1e3 / values.max()),
            integrality=np.ones(len(rows)),
            bounds=Bounds(0, 1),
            constraints=LinearConstraint(loads * scale, ub=budget * scale),
            options={"mip_rel_gap": 0, "time_limit": MILP_SECONDS},
        )
        taken = start if result.x is None else np.flatnonzero(result.x > 0.5)
        if loads[taken].sum() <= budget and values[taken].sum() >= values[start].sum():
            start = taken
    return np.sort(rows[start])


def exact_core(instance: Data) -> np.ndarray:
    """Keep the densest items, and decide those near the break by dynamic programming."""
    rows, values, loads, budget = _by_ratio(instance)
    split = int(np.searchsorted(loads.cumsum(), budget, side="right"))
    low = max(min(split - CORE, len(rows) - 2 * CORE), 0)
    high = min(low + 2 * CORE, len(rows))
    room = budget - int(loads[:low].sum())
    load, value, parents = np.zeros(1, np.int64), np.zeros(1), []
    for item in range(low, high):  # the packings that no lighter one beats
        count = len(load)
        load = np.concatenate([load, load + loads[item]])
        value = np.concatenate([value, value + values[item]])
        order = np.argsort(load, kind="stable")
        order = order[load[order] <= room]
        best = np.maximum.accumulate(value[order])
        order = order[np.concatenate([[True], best[1:] > best[:-1]])]
        order = order[:: -(1 + len(order) // STATES)][::-1]
        load, value = load[order], value[order]
        parents.append((order, count))
    state, taken = len(value) - 1, list(range(low))
    for item, (order, count) in zip(range(high - 1, low - 1, -1), reversed(parents)):
        added, state = divmod(int(order[state]), count)
        taken += [item] * added
    rest = high + _fill(loads[high:], room - int(load[-1]))
    return np.sort(rows[np.concatenate([taken, rest]).astype(np.int64)])


# Passes over a packing: the items near its break are packed again.


#: The most cores in a pass over one instance.
_TRIES = 32
#: A core has from 2 to this many packed items, and as many others.
_HALF_CORE = 24
#: The spread of the logarithm of the factor by which an item's place is blurred.
_BLUR = 1.5
#: Items are drawn from this many times as many as are needed.
_REACH = 32


class NearBreak(Resplit):
    """Unpacks a core, and has the network fill the room from it again. The best core is kept.

    The break is where the densest items fill the knapsack. A core holds items whose value is
    near what the break's density pays for their weight, and those on the wrong side of it.
    """

    @cached_property
    def profits(self) -> list[np.ndarray]:
        return [_profits(job.seen) for job in self.jobs]

    def propose(self, answers: Sequence[np.ndarray], number: int) -> list[np.ndarray]:
        packed = [cutter.mask(answer) for cutter, answer in zip(self.cutters, answers)]
        cores = [(job, core) for job, own in enumerate(packed) for core in self._cores(job, own)]
        found = self.solve([core for _, core in cores], [job for job, _ in cores], number % 2 == 1)
        offers: list[list[tuple[float, np.ndarray, np.ndarray]]] = [[] for _ in answers]
        for (job, core), taken in zip(cores, found):
            values, unpacked = self.jobs[job].seen.values[:, 0], core.input_rows
            unpacked = unpacked[packed[job][unpacked]]
            if not np.array_equal(taken, unpacked):
                offers[job].append((values[taken].sum() - values[unpacked].sum(), unpacked, taken))
        for own, offered in zip(packed, offers):
            if offered:
                _, unpacked, taken = max(offered, key=lambda offer: offer[0])
                own[unpacked], own[taken] = False, True
        return [job.seen.input_rows[own] for job, own in zip(self.jobs, packed)]

    def _cores(self, job: int, packed: np.ndarray) -> list[Elements]:
        """Return cores, each with the room that the packed items outside it leave."""
        cutter, rng, profits = self.cutters[job], self.rngs[job], self.profits[job]
        loads = cutter.seen.load
        assert loads is not None
        inside, outside = np.flatnonzero(packed), np.flatnonzero(~packed)
        inside, outside = inside[profits[inside].argsort()], outside[(-profits[outside]).argsort()]
        slack, cores = cutter.seen.budget - int(loads[inside].sum()), []
        for _ in range(_TRIES if len(outside) else 0):
            half = int(rng.integers(2, _HALF_CORE + 1))
            unpacked = _leading(inside, half, rng)
            room = slack + int(loads[unpacked].sum())
            core = np.union1d(unpacked, _leading(outside, half, rng))
            if len(core := core[loads[core] <= room]):
                cores.append(cutter.part(core, room))
        return cores


def _profits(items: Elements) -> np.ndarray:
    """Return each item's value, less what the density at the break pays for its load."""
    assert items.load is not None
    values = items.values[:, 0] / items.values.max()
    order = (items.load / values).argsort()
    pivot = order[
        min(np.searchsorted(items.load[order].cumsum(), items.budget, "right"), len(order) - 1)
    ]
    return values - values[pivot] * items.load / max(items.load[pivot], 1)


def _leading(ranked: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return `count` of the `ranked` positions, mostly from the first few times as many."""
    places = np.arange(1, min(len(ranked), _REACH * count) + 1)
    return ranked[(places * rng.lognormal(sigma=_BLUR, size=len(places))).argsort()[:count]]


# Knapsack files: Pisinger's plain and multi-instance files, `.kp`, and tables of items.


Line = tuple[int, list[str]]

_BLOCKS = re.compile(r"^n \d+\s*\nc \S+\s*$", re.M)
_SIZES = re.compile(r"\s*+(?:#.*\s*)*+[\d.]+\s+[\d.]")
#: Words of headers that say which column is which, but too loosely to choose it.
_GAINS = {"return", "returns", "gain", "revenue", "income", "reward", "score", "npv", "worth"}
_OUTLAYS = {"cost", "costs", "budget", "spend", "investment", "time", "hours", "days", "effort"}
_VALUES = ("value", "values", "profit", "profits", "price", "benefit", "utility", "val", "v", "p")
_WEIGHTS = ("weight", "weights", "size", "mass", "volume", "wt", "w")


def read_items(task: Schema, path: Path, options: ReadOptions) -> list[Record]:
    """Return the instances in a benchmark file, or the one in a table."""
    source = Source.of(path, options)
    is_table = options.columns or options.header is not None or options.format
    if not is_table and format_of(source).name == "csv":
        is_single = _SIZES.match(source.opening)
        source.has_lines = not _BLOCKS.search(source.opening)
        if (is_single or not source.has_lines) and (found := _read_benchmark(source, options)):
            return [replace(record, notes=source.notes) for record in found]
    return [read_rows(task, path, options)]


def _check_roles(value: str, weight: str) -> None:
    """Columns that are not found by name are taken in order, which may maximise a cost."""
    is_value, is_weight = (
        {*words(name), "".join(words(name))} & set(spellings)
        for name, spellings in ((value, _VALUES), (weight, _WEIGHTS))
    )
    if is_weight:
        return
    if _GAINS & {*words(weight)} or (_OUTLAYS & {*words(value)} and not is_value):
        raise ValueError(
            f"{value!r} would be maximised and {weight!r} limited, which seems reversed; "
            f'name the value and then the weight, as in --columns "{weight},{value}"'
        )
    if not (is_value or _GAINS & {*words(value)} or _OUTLAYS & {*words(weight)}):
        message = f"{value!r} is taken for the value and {weight!r} for the weight"
        warnings.warn(f"{message}; --columns names them in that order", stacklevel=2)


def _read_benchmark(source: Source, options: ReadOptions) -> list[Record]:
    """Return the instances in a benchmark file, or none if the file is an ordinary table."""
    lines = [
        (number, line.split())
        for number, line in enumerate(source.text.split("\n"), 1)
        if line.strip() and not line.lstrip().startswith("#")
    ]
    if _BLOCKS.search(source.opening):
        starts = [i for i, (_, fields) in enumerate(lines) if fields[0] == "n"]
        return [_block(lines[a:b], options) for a, b in zip(starts, [*starts[1:], len(lines)])]

    count = 2 if [len(fields) for _, fields in lines[:3]] in ([1, 1, 2], [1, 1]) else 1
    sizes, items = [field for _, fields in lines[:count] for field in fields], lines[count:]
    if len(sizes) != 2 or None in (parse_number(size, ".") for size in sizes):
        return []
    if items and sizes[0] == str(len(items) - 1) == str(len(items[-1][1])):
        items = items[:-1] if {*items[-1][1]} <= {"0", "1"} else items  # the published solution
    shown = f"line {lines[0][0]}: '{' '.join(sizes)}'"
    is_swapped = sizes[0] != str(len(items)) == sizes[1]
    if "capacity" in options.arguments and count == 1 and source.suffix not in ("", ".kp"):
        doubt = f"{shown} may be the count and the capacity, or an item"
        remedy = "leave out --capacity for the former, or pass --no-header for the latter"
        if sizes[0] == str(len(items)):
            raise ValueError(f"{doubt}; {remedy}")
        if is_swapped:
            warnings.warn(f"{doubt}, as which it is read; {remedy}", stacklevel=2)
        return []
    if is_swapped:
        sizes.reverse()
        message = f"{shown} is read as the capacity and then the count, over rows of value, weight"
        warnings.warn(message, stacklevel=2)
    if not sizes[0].isdecimal():
        return []
    return [_instance(lines[0][0], int(sizes[0]), (lines[count - 1][0], sizes[1]), items, options)]


def _block(lines: list[Line], options: ReadOptions) -> Record:
    """Read `n`, `c`, `z` and `time` lines, then rows `index,profit,weight,x` up to the dashes."""
    (first, size), rest, items = lines[0], lines[2:], []
    if len(lines) < 2 or lines[1][1][0] != "c" or not size[-1].isdecimal():
        raise ValueError(f"line {first}: expected 'n COUNT' and then 'c CAPACITY'")
    for number, fields in rest:
        if fields[0].startswith("---"):
            break
        if fields[0] not in ("z", "time"):
            items.append((number, "".join(fields).split(",")[1:3]))
    return _instance(first, int(size[-1]), (lines[1][0], lines[1][1][-1]), items, options)


def _instance(
    line: int, n: int, capacity: tuple[int, str], items: list[Line], options: ReadOptions
) -> Record:
    options.limits.enforce("elements", n)
    if len(items) != n:
        raise ValueError(
            f"line {line} states {n} items, but {len(items)} follow; is the file truncated? "
            "If that line is itself an item, pass --no-header and --capacity"
        )
    rows = []
    for number, fields in [(capacity[0], [capacity[1], "0"]), *items]:
        rows.append([None if "," in field else parse_number(field, ".") for field in fields])
        if len(fields) != 2 or None in rows[-1]:
            raise ValueError(
                f"line {number}: expected two numbers, found {' '.join(fields)[:40]!r}"
            )
    x = torch.from_numpy(as_matrix(rows[1:], "items", 2))
    return Record(Data(x=x, capacity=rows[0][0]), ["value", "weight"], [f for _, f in items])


if TYPE_CHECKING:
    from matplotlib.axes import Axes


class _Density(OneFeature):
    """An item's value per weight, against that at the break."""

    column = 2


class Knapsack(Task):
    """The most valuable subset of `[n, 2]` rows of (value, weight) within `capacity`."""

    name = "knapsack"
    noun = "items"
    graph = False
    width = 2
    maximize = True
    arguments = ("capacity",)
    weights = Path(__file__).parent / "weights"
    column_names = (_VALUES, _WEIGHTS)
    table_form = TableForm(
        refuses=("copies of an item", "a second limit", "required items"), check_roles=_check_roles
    )

    def recipes(self) -> dict[str, Recipe]:
        settings = Settings(width=32, max_size=100, batch_size=32, steps=4000, temperature=5.0)
        return {
            "default": Recipe(
                nn.Budget, nn.Collect, settings, resplit=NearBreak, hand_set={"split": _Density}
            ),
            "flat": Recipe(Fill, nn.Collect, settings, resplit=NearBreak),
        }

    def sample_test(self, size: int, rng: np.random.Generator) -> Data:
        items = torch.from_numpy(rng.random((size, 2)))
        return Data(x=items, capacity=rng.uniform(0.2 * size, 0.3 * size))

    def sample(self, size: int, rng: np.random.Generator) -> Data:
        kind = rng.random()
        if kind < 0.35:
            return self.sample_test(size, rng)
        weight, noise = rng.integers(1, 1001, (2, size))
        if kind < 0.45:
            value = noise
        elif kind < 0.55:  # weakly correlated
            value = np.maximum(weight + noise // 5 - 100, 1)
        elif kind < 0.72:  # strongly correlated, either way round
            value, weight = (weight + 100, weight) if kind < 0.69 else (weight, weight + 100)
        else:  # nearly equal ratios, like the last levels of a large instance
            weight = rng.random(size) ** rng.choice([0.5, 1])
            value = weight * (1 + 10 ** rng.uniform(-4, -0.5) * rng.random(size))
        capacity = max(weight.sum() * 10 ** rng.uniform(-1.7, -0.2), weight.min())
        return Data(x=torch.from_numpy(np.stack([value, weight], 1)), capacity=capacity.item())

    def validate(self, instance: Data) -> None:
        capacity, weights = instance.capacity, instance.x.numpy()[:, 1]
        if isinstance(capacity, bool) or not isinstance(capacity, Real):
            raise TypeError(f"capacity must be a number, found {capacity!r}")
        if not 0 <= instance.capacity < math.inf:
            raise ValueError(f"capacity must be finite and not negative, found {capacity}")
        if (weights < 0).any():
            row = weights.argmin()
            raise ValueError(f"weights must not be negative, found {weights[row]} in row {row}")

    def elements(self, instance: Data) -> Elements:
        items = instance.x.numpy()
        rows, loads, budget = integer_loads(items, instance.capacity)
        return Elements(items[rows, :1].astype(np.float64), rows, budget=budget, load=loads)

    def features(self, cells: nn.Cells) -> Tensor:
        return item_features(cells)

    def cost(self, instance: Data, answer: Tensor) -> float:
        return exact_sum(instance.x.numpy()[np.asarray(answer), 0])

    def training_costs(self, instances: Sequence[Data], answers: Sequence[Tensor]) -> list[float]:
        """The packed value, as a share of all the items' value."""
        values = [instance.x.numpy()[:, 0].clip(min=0) for instance in instances]
        return [each[rows.numpy()].sum() / each.sum() for each, rows in zip(values, answers)]

    def batch_cost(self, batch: Batch, answers: Tensor) -> Tensor:
        return totals(batch, batch.x[answers, 0], answers)

    def batch_training_costs(self, batch: Batch, answers: Tensor) -> Tensor:
        return self.batch_cost(batch, answers) / totals(batch, batch.x[:, 0].double().clamp(min=0))

    def check(self, instance: Data, answer: Tensor) -> str | None:
        items, rows = instance.x.numpy(), np.asarray(answer)
        if len(rows) and (rows[0] < 0 or rows[-1] >= len(items) or (np.diff(rows) <= 0).any()):
            return "the indices must be ascending rows of the input"
        return None if fits(items[rows, 1], instance.capacity) else "the items exceed the capacity"

    def refine(self, instance: Data, answer: Tensor) -> np.ndarray:
        return exact_core(instance)

    def baselines(self, tries: int) -> dict[str, Any]:
        return {"greedy": partial(greedy, tries=tries), "HiGHS": optimum}

    def read(self, path: Path, options: ReadOptions) -> list[Record]:
        return read_items(self, path, options)

    def plot(self, solution: Solution, ax: "Axes") -> None:
        value, weight = solution.instance.x.numpy().T
        ax.scatter(weight, value, s=10, color="0.75", label="left out")
        ax.scatter(weight[solution.answer], value[solution.answer], s=10, label="packed")
        ax.set(xlabel="weight", ylabel="value")
        ax.legend(loc="lower right")
