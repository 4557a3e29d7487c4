"""The kernels of the search under groups: a linear relaxation, and annealing by ejection chains."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...ops.jit import Array, inlined, kernel
from ...ops.random_kernels import uniform
from .shared import COUNT_ROUNDING

_index: Any = np.uint64
_whole: Any = np.int64


class Program(NamedTuple):
    """One instance with groups. Option `v * parts + l` gives vertex `v` the label `l`.

    Attributes:
        cost: of each option; infinite if a pin forbids it.
        first_term, group, weight: what each option counts for, as a sparse matrix.
        least, most, penalty: `[G]`. The penalty of a hard group is infinite.
    """

    parts: int
    cost: Array
    first_edge: Array
    target: Array
    edge_cost: Array
    first_term: Array
    group: Array
    weight: Array
    least: Array
    most: Array
    penalty: Array


@kernel
def relax(
    program: Program, shares: Array, duals: Array, step: Array, dual_step: Array, rounds: int
) -> None:
    """Advance the options' `shares` and the groups' `duals` by primal-dual hybrid gradient.

    Each round is reflected and drawn back to the start, as in Halpern's iteration.
    """
    parts, cost, first_term = program.parts, program.cost, program.first_term
    group, weight = program.group, program.weight
    x, y, trial, count = shares.copy(), duals.copy(), np.empty(parts), np.zeros(len(duals))
    for turn in range(rounds):
        kept, is_last = (turn + 1) / (turn + 2), turn == rounds - 1
        for vertex in range(len(step)):
            level = -math.inf
            for label in range(parts):
                option = _index(vertex * parts + label)
                slope = cost[option]
                for at in range(_index(first_term[option]), _index(first_term[option + _index(1)])):
                    slope += weight[at] * y[_index(group[at])]
                trial[label] = x[option] - step[vertex] * slope
                level = max(level, trial[label] - 1)
            level = _simplex_level(trial, level)
            for label in range(parts):
                option, share = _index(vertex * parts + label), max(trial[label] - level, 0.0)
                reflected = 2 * share - x[option]
                if reflected != 0:
                    for at in range(first_term[option], first_term[option + _index(1)]):
                        count[_index(group[_index(at)])] += weight[_index(at)] * reflected
                x[option] = kept * reflected + (1 - kept) * shares[option]
                if is_last:
                    shares[option] = share
        for own in range(len(y)):
            above = y[own] + dual_step[own] * (count[own] - program.most[own])
            below = y[own] + dual_step[own] * (count[own] - program.least[own])
            dual = max(above, 0.0) + min(below, 0.0)
            dual = min(max(dual, -program.penalty[own]), program.penalty[own])
            y[own], count[own] = kept * (2 * dual - y[own]) + (1 - kept) * duals[own], 0
            if is_last:
                duals[own] = dual


@inlined
def _simplex_level(values: Array, level: float) -> float:
    """Return the level above which `values` add up to 1, given a `level` that is no higher."""
    if len(values) == 2:
        return max(level, (values[0] + values[1] - 1) / 2)
    for _ in range(len(values)):
        total, above = -1.0, 0
        for value in values:
            if value > level:
                total, above = total + value, above + 1
        if above <= 1 or total / above <= level:
            break
        level = total / above
    return level


class Ranking(NamedTuple):
    """Where moves are likely to pay, most likely first.

    Attributes:
        options: all of them.
        labels: `[n, c]`, each vertex's best few.
        first_member, member, weight: each group's options, as a sparse matrix.
        price: `[G]`, the least that a unit beyond a group's bounds costs the search.
    """

    options: Array
    labels: Array
    first_member: Array
    member: Array
    weight: Array
    price: Array


class Walk(NamedTuple):
    """What lasts from one call of `chains` to the next. `totals` has the fields below."""

    labels: Array
    best: Array
    price: Array
    totals: Array
    random: Array


#: The temperature; the cost, counted from the start; the excess over hard bounds; and the best's.
HEAT, COST, EXCESS, BEST_COST, BEST_EXCESS, TOTALS = range(6)
_LONGEST_CHAIN, _MOST_WAITING = 512, 4096
#: A chain ends after up to this many moves that do not better it.
_PATIENCE = 8
#: So many moves are compared for a group that is out of bounds.
_OFFERS = 40
#: After so many members that cannot help, the search goes back to the likeliest.
_FRUITLESS = 128
#: A move is work in proportion to its groups and edges, beyond so many.
_USUAL_TERMS = 16
#: A broken group's price rises by the first factor. At each chain, one group's falls by the second.
_RISE, _FALL, _HIGHEST_PRICE = 1.1, 0.98, 1e12
#: The logarithm of the temperature falls by this whenever a worse answer is accepted.
_COOLING, _HOTTEST = 0.1, 1e12


class _Counts(NamedTuple):
    """`broken` lists hard groups, and `waiting` those that the chain broke. Entry 0 counts them."""

    count: Array
    shift: Array
    broken: Array
    place: Array
    waiting: Array


@inlined
def _missed(program: Program, group: Any, count: float) -> float:
    missed = max(count - program.most[group], program.least[group] - count)
    return missed if missed > COUNT_ROUNDING else 0.0


@inlined
def _own_change(program: Program, labels: Array, vertex: int, label: int) -> float:
    """Return what a move adds to the costs of its vertex and of its edges."""
    own, first = labels[_index(vertex)], vertex * program.parts
    change = program.cost[_index(first + label)] - program.cost[_index(first + own)]
    for edge in range(_index(program.first_edge[vertex]), _index(program.first_edge[vertex + 1])):
        theirs = labels[_index(program.target[edge])]
        change += program.edge_cost[edge] * (_whole(theirs == own) - _whole(theirs == label))
    return change


@inlined
def _terms(program: Program, option: int) -> Any:
    return range(_index(program.first_term[option]), _index(program.first_term[option + 1]))


@inlined
def _work(program: Program, vertex: int) -> int:
    """Return for how many usual moves one of this vertex counts."""
    terms = (
        program.first_term[(vertex + 1) * program.parts]
        - program.first_term[vertex * program.parts]
    )
    edges = program.first_edge[vertex + 1] - program.first_edge[vertex]
    return 1 + (2 * terms // program.parts + edges) // _USUAL_TERMS


@inlined
def _change(program: Program, walk: Walk, counts: _Counts, vertex: int, label: int) -> float:
    """Return what a move adds to the cost, with hard groups at their present prices."""
    change, first = _own_change(program, walk.labels, vertex, label), vertex * program.parts
    for at in _terms(program, first + walk.labels[vertex]):
        group = _index(program.group[at])
        count, counts.shift[group] = counts.count[group], program.weight[at]
        after = _missed(program, group, count - program.weight[at])
        change += walk.price[group] * (after - _missed(program, group, count))
    for at in _terms(program, first + label):
        group = _index(program.group[at])
        count = counts.count[group] - counts.shift[group]
        after = _missed(program, group, count + program.weight[at])
        change += walk.price[group] * (after - _missed(program, group, count))
    for at in _terms(program, first + walk.labels[vertex]):
        counts.shift[_index(program.group[at])] = 0
    return change


@inlined
def _count(program: Program, totals: Array, counts: _Counts, group: Any, added: float) -> None:
    before, broken = _missed(program, group, counts.count[group]), counts.broken
    counts.count[group] += added
    after = _missed(program, group, counts.count[group])
    if after > before and counts.waiting[0] < _MOST_WAITING:
        counts.waiting[0] += 1
        counts.waiting[counts.waiting[0]] = group
    if program.penalty[group] < math.inf:
        totals[COST] += program.penalty[group] * (after - before)
        return
    totals[EXCESS] += after - before
    if after and not counts.place[group]:
        broken[0] += 1
        broken[broken[0]], counts.place[group] = group, broken[0]
    elif counts.place[group] and not after:
        last = broken[broken[0]]
        broken[counts.place[group]], counts.place[last] = last, counts.place[group]
        broken[0], counts.place[group] = broken[0] - 1, 0


@inlined
def _move(program: Program, walk: Walk, counts: _Counts, vertex: int, label: int) -> None:
    walk.totals[COST] += _own_change(program, walk.labels, vertex, label)
    for own, sign in ((walk.labels[vertex], -1.0), (label, 1.0)):
        for at in _terms(program, vertex * program.parts + own):
            group = _index(program.group[at])
            _count(program, walk.totals, counts, group, sign * program.weight[at])
    walk.labels[vertex] = label


@inlined
def _mending(
    program: Program,
    ranking: Ranking,
    walk: Walk,
    counts: _Counts,
    is_moved: Array,
    group: int,
    vacated: int,
) -> tuple[int, int]:
    """Return the best of a few options that bring a group nearer its bounds, or -1; and the work.

    A member that is to leave may also take the label that the chain's first move has `vacated`.
    """
    first, end = ranking.first_member[group], ranking.first_member[group + 1]
    at = first + int((end - first) * max(2 * uniform(walk.random) - 1, 0.0) ** 2)
    is_short, choices = counts.count[group] < program.least[group], ranking.labels.shape[1]
    chosen, lowest, offers, seen, work = -1, math.inf, 0, 0, 0
    while seen < end - first + _FRUITLESS * (end - first > _FRUITLESS) and offers < _OFFERS:
        if seen == _FRUITLESS and not offers:
            at = first
        vertex, counted = divmod(np.uint32(ranking.member[at]), np.uint32(program.parts))
        own, joins = walk.labels[vertex], (ranking.weight[at] > 0) == is_short
        at, seen = at + 1 if at + 1 < end else first, seen + 1
        if is_moved[vertex] or joins == (own == counted):
            continue
        work += _work(program, _whole(vertex)) - 1
        for rank in range(1 if joins else choices + (choices < program.parts)):
            label = _whole(counted)
            if not joins:
                label = ranking.labels[vertex, rank] if rank < choices else vacated
            if label != own:
                change, offers = _change(program, walk, counts, _whole(vertex), label), offers + 1
                change += walk.totals[HEAT] * uniform(walk.random)
                if change < lowest:
                    chosen, lowest = _whole(vertex) * program.parts + label, change
    return chosen, offers + work + seen // _USUAL_TERMS


@kernel
def chains(program: Program, ranking: Ranking, walk: Walk, offers: int, uphill: float) -> None:
    """Try chains of moves, in which each mends a group that those before it broke.

    The best beginning of a chain is kept as in annealing, at a temperature that lets the share
    `uphill` of all chains make the answer worse. The call ends after about so many `offers`.
    """
    labels, best, price, totals, random = walk
    size, groups, parts = len(labels), len(price), program.parts
    broken, waiting = np.zeros(groups + 1, np.int64), np.zeros(_MOST_WAITING + 1, np.int64)
    counts = _Counts(
        np.zeros(groups), np.zeros(groups), broken, np.zeros(groups, np.int64), waiting
    )
    chain, is_moved = np.empty((_LONGEST_CHAIN, 2), np.int64), np.zeros(size, np.bool_)
    changed, is_changed, changes = np.empty(size + 1, np.int64), np.zeros(size, np.bool_), 0
    for vertex in range(size):
        for at in _terms(program, vertex * parts + labels[vertex]):
            counts.count[program.group[at]] += program.weight[at]
        changed[changes], is_changed[vertex] = vertex, labels[vertex] != best[vertex]
        changes += is_changed[vertex]
    totals[EXCESS] = 0
    for group in range(groups):
        if program.penalty[group] == math.inf and _missed(program, group, counts.count[group]):
            broken[0] += 1
            broken[broken[0]], counts.place[group] = group, broken[0]
            totals[EXCESS] += _missed(program, group, counts.count[group])

    while offers > 0:
        excess = totals[EXCESS] if broken[0] else 0.0
        nearer = totals[BEST_EXCESS] - excess
        if nearer > COUNT_ROUNDING or (nearer >= 0 and totals[COST] < totals[BEST_COST]):
            for vertex in changed[:changes]:
                best[vertex], is_changed[vertex] = labels[vertex], False
            totals[BEST_COST], totals[BEST_EXCESS], changes = totals[COST], excess, 0
        if groups:
            group = int(groups * uniform(random))
            price[group] = max(price[group] * _FALL, ranking.price[group])
        option, waiting[0], offers = -1, 0, offers - 1
        if broken[0] and uniform(random) < 0.5:
            group = broken[1 + int(broken[0] * uniform(random))]
            waiting[0], waiting[1] = 1, group
            price[group] = min(price[group] * _RISE, _HIGHEST_PRICE)
        else:
            option = ranking.options[int(len(ranking.options) * uniform(random) ** 3)]
            if labels[option // parts] == option % parts:
                option += (option + 1 + int((parts - 1) * uniform(random))) % parts - option % parts
            if program.cost[option] == math.inf:
                continue

        length = kept = 0
        total, lowest, patience = 0.0, math.inf, 1 + int(_PATIENCE * uniform(random))
        while length < min(_LONGEST_CHAIN, kept + patience + 1) and (option >= 0 or waiting[0]):
            if option < 0:
                group, vacated = waiting[waiting[0]], chain[0, 1] if length else 0
                if _missed(program, group, counts.count[group]):
                    option, work = _mending(
                        program, ranking, walk, counts, is_moved, group, vacated
                    )
                    offers -= work
                waiting[0] -= option < 0
                continue
            vertex, label = divmod(option, parts)
            total += _change(program, walk, counts, vertex, label)
            chain[length, 0], chain[length, 1], is_moved[vertex] = vertex, labels[vertex], True
            _move(program, walk, counts, vertex, label)
            option, length, offers = -1, length + 1, offers - 3 * _work(program, vertex)
            if total < lowest:
                kept, lowest = length, total

        totals[HEAT] = min(totals[HEAT] * (1 + _COOLING * uphill), _HOTTEST)
        if lowest > -totals[HEAT] * math.log(1 - uniform(random)):
            kept = 0
        elif lowest > COUNT_ROUNDING:
            totals[HEAT] *= 1 - _COOLING
        for link in range(length - 1, -1, -1):
            vertex = chain[link, 0]
            is_moved[vertex] = False
            if link >= kept:
                _move(program, walk, counts, vertex, chain[link, 1])
            elif not is_changed[vertex]:
                changed[changes], is_changed[vertex], changes = vertex, True, changes + 1
