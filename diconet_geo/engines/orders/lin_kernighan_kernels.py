"""The kernels of the search on one tour: chains of 3-opt steps, and kicks between them.

A move is tried without changing the tour. One link is cut, which leaves a path, and each step
reverses a few stretches of that path. The reversals are only listed, and a site is found by
following it through the list. The tour is rewritten once, if the move shortens it.
"""

from typing import Any, NamedTuple

import numpy as np

from ...ops.jit import Array, inlined, kernel
from ...ops.random_kernels import below, uniform
from .distances_kernels import leg
from .shared import DistanceArrays

NONE = -1
#: The most steps in a chain. Each cuts two links, and makes up to three reversals.
MOST_STEPS = 10
#: A move may rewrite so many places, and as many again for each usual leg that it saves.
MOST_REWRITTEN = 10_000
#: Rewriting so many places counts as one unit of work, as does trying one link.
_PLACES_PER_WORK = 64
#: A gain below this share of the links that were cut may be rounding.
_LEAST_GAIN = 1e-12
#: The share of its cost by which a link seems longer, for each unit of its score below 0.
_DOUBT = 0.1
#: The share of the cost of closing the path that counts against a step's promise.
_CLOSING = 0.5
#: A kick cuts four links, if it finds them in so many tries.
_BRIDGES, _TRIES = 4, 12
#: From one to the next it goes up to so many places on, and then over so many candidate links.
_NEAREST_KICK, _FARTHEST_KICK, _WALK = 30, 500, 5
#: Half of the kicks cut long links: the longest of up to so many in a row, with noise.
_MOST_SCANNED = 100
#: Each kick starts up to so many sites after the last, whose surroundings are still in the cache.
_STRIDE = 64

#: A link that the search may add: its other end, its log-odds and its cost.
CANDIDATE = np.dtype([("site", np.int32), ("score", np.float32), ("cost", np.float64)])
STATE = np.dtype(
    [
        ("random", np.int64),
        ("steps", np.int64),  # the most in a chain
        ("work", np.int64),  # how much is left to do
        ("kicks", np.int64),  # whether it goes on with kicks when no site is waiting
        ("centre", np.int64),  # the site at which the last kick started
        ("first", np.int64),  # the place in the queue of the first site that is waiting
        ("waiting", np.int64),
        ("cuts", np.int64),
        ("reversals", np.int64),
        ("written", np.int64),  # how much of the journal is in use
        ("usual", np.float64),  # the cost of a usual leg
    ]
)


class Tour(NamedTuple):
    """A cycle through `n` sites. Link `p` leads from place `p` to the next.

    Attributes:
        is_path: whether the link between the last site and site 0 is given.
        candidates: `[1, n, K]`, each site's, the best first. With directed legs `[2, n, K]`: those
            that enter it, and those that leave it.
        order, place: int32 `[n]`, the site at each place, and each site's place.
        kept_place: each site's place before the present kick.
        queue, is_queued: `[n]`, a ring of the sites from which chains are still to be tried.
        cuts, is_cut: the links that the present move cuts, ascending, and as a mask `[n]`.
        reversals: `[R, 2]`, the first and the last place on the path of each that it makes.
        journal: for each move since the kick, the sites that it overwrote, the first of their
            places, and their number.
    """

    legs: DistanceArrays
    is_path: bool
    candidates: Array
    order: Array
    place: Array
    kept_place: Array
    queue: Array
    is_queued: Array
    cuts: Array
    is_cut: Array
    reversals: Array
    journal: Array


@kernel
def offer(legs: DistanceArrays, candidates: Array, a: Array, b: Array, scores: Array) -> None:
    """Rank the links from `a` to `b` among the candidates of both ends, by their best score yet."""
    for link in range(len(a)):
        score, cost = scores[link], leg(legs, a[link], b[link])
        for side, own, other in ((0, b[link], a[link]), (len(candidates) - 1, a[link], b[link])):
            row, rank = candidates[side, own], 0
            while rank < len(row) - 1 and row[rank].site != other:
                rank += 1
            if score > row[rank].score:
                while rank and score > row[rank - 1].score:
                    row[rank], rank = row[rank - 1], rank - 1
                row[rank].site, row[rank].score, row[rank].cost = other, score, cost


@kernel
def search(tour: Tour, states: Array) -> None:
    """Try chains from the sites that are waiting, and then kicks, until the work is done."""
    state = states[0]
    while state.work > 0 and (state.waiting or state.kicks):
        is_kick = not state.waiting
        gain = _kick(tour, state) if is_kick else 0.0
        rounding = _LEAST_GAIN * (abs(gain) + state.usual)
        while state.waiting:
            gain += _improve(tour, state, _next_waiting(tour, state), is_kick)
            if not is_kick or abs(gain) < rounding:  # most likely the kick has been taken back
                break
        while is_kick and state.waiting:
            _next_waiting(tour, state)
        _settle(tour, state, gain >= -rounding)


# The move that is being tried.


@inlined
def _wrapped(place: int, size: int) -> int:
    return place + size if place < 0 else place - size if place >= size else place


@inlined
def _located(tour: Tour, state: Any, origin: int, way: int, place: int) -> tuple[int, int]:
    """Return how far along the path a `place` is, and the way in which the path leaves it.

    Before any reversal the path starts at the place `origin`, and goes that `way`, 1 or -1.
    """
    along = _wrapped((place - origin) * way, len(tour.order))
    for number in range(state.reversals):
        first, last = tour.reversals[number, 0], tour.reversals[number, 1]
        is_inside = (first <= along) & (along <= last)
        along = first + last - along if is_inside else along
        way = -way if is_inside else way
    return along, way


@inlined
def _beside(tour: Tour, site: int, way: int) -> tuple[int, int]:
    """Return the next site that `way`, or `NONE` if the link to it may not be cut; and the link."""
    size, here = len(tour.order), tour.place[site]
    there = _wrapped(here + way, size)
    other, link = tour.order[there], here if way > 0 else there
    is_given = tour.is_path and abs(other - site) == size - 1
    return NONE if is_given or tour.is_cut[link] else other, link


@inlined
def _is_link(tour: Tour, place: Array, way: int, a: int, b: int) -> bool:
    """Return whether a tour, given by each site's `place`, leads from `a` to `b` that `way`."""
    ahead = _wrapped((place[b] - place[a]) * way, len(place))
    return ahead == 1 or (ahead == len(place) - 1 and not tour.legs.is_directed)


@inlined
def _cost(tour: Tour, way: int, a: int, b: int) -> float:
    return leg(tour.legs, a if way > 0 else b, b if way > 0 else a)


@inlined
def _cut(tour: Tour, state: Any, link: int) -> None:
    rank = state.cuts
    while rank and tour.cuts[rank - 1] > link:
        tour.cuts[rank], rank = tour.cuts[rank - 1], rank - 1
    tour.cuts[rank], tour.is_cut[link] = link, True
    state.cuts += 1


@inlined
def _reverse(tour: Tour, state: Any, first: int, last: int) -> None:
    tour.reversals[state.reversals, 0], tour.reversals[state.reversals, 1] = first, last
    state.reversals += 1


@inlined
def _forget(tour: Tour, state: Any) -> None:
    for number in range(state.cuts):
        tour.is_cut[tour.cuts[number]] = False
    state.cuts = state.reversals = 0


# Chains. As in Lin and Kernighan's paper, the links t1-t2, t3-t4 and t5-t6 are cut, and t2-t3 and
# t4-t5 are added. The path then starts at t6, which is the next step's t2, and always ends at t1.


@inlined
def _improve(tour: Tour, state: Any, t1: int, is_kick: bool) -> float:
    """Make a move that cuts a link of `t1`, if one is found, and return its gain.

    After a kick, chains start only at links that the tour did not have before it.
    """
    for way in range(-1, 2, 2):
        t2, link = _beside(tour, t1, way)
        if t2 == NONE or (is_kick and _is_link(tour, tour.kept_place, way, t1, t2)):
            continue
        _cut(tour, state, link)
        gain = _chain(tour, state, t1, t2, way)
        is_made = gain > 0 and _rewrite(tour, state, tour.place[t2], way, gain)
        _forget(tour, state)
        if is_made:
            return gain
    return 0.0


@inlined
def _chain(tour: Tour, state: Any, t1: int, t2: int, way: int) -> float:
    """Take steps until closing the path shortens the tour. Returns the gain, or else 0."""
    origin, saved = tour.place[t2], _cost(tour, way, t1, t2)
    for _ in range(state.steps):
        t2, saved, gain = _step(tour, state, origin, way, t1, t2, saved)
        if t2 == NONE or gain > 0:
            return gain
    return 0.0


@inlined
def _step(
    tour: Tour, state: Any, origin: int, way: int, t1: int, t2: int, saved: float
) -> tuple[int, float, float]:
    """Take the first step that shortens the tour, or else the most promising one.

    Returns the path's new start or `NONE`, what has been saved so far, and the gain if any. A turn
    of -1 cuts the link before a site on the path, and 1 the link after it. With directed legs both
    turns are 1, which exchanges two stretches and reverses none.
    """
    is_directed, place = tour.legs.is_directed, tour.place
    candidates = tour.candidates[int(is_directed and way < 0)]
    first_turn = 1 if is_directed else -1
    start, most_saved, best_promise, best = NONE, 0.0, -np.inf, (0, 0, 0, 0, 0, 0)
    for rank3 in range(candidates.shape[1]):
        second = candidates[t2, rank3]
        t3 = second.site
        if t3 == NONE:
            break
        if second.cost >= saved or _is_link(tour, place, way, t3, t2):
            continue
        along3, way3 = _located(tour, state, origin, way, place[t3])
        for turn3 in range(first_turn, 2, 2):
            t4, link3 = _beside(tour, t3, way3 * turn3)
            if t4 in (NONE, t2):
                continue
            saved4 = saved - second.cost + _cost(tour, way, t3, t4)
            gain = saved4 - _cost(tour, way, t1, t4) if turn3 < 0 else 0.0
            if gain > _LEAST_GAIN * saved4:
                _cut(tour, state, link3)
                _reverse(tour, state, 0, along3 - 1)
                return t4, saved4, gain
            for rank5 in range(candidates.shape[1]):
                third = candidates[t4, rank5]
                t5 = third.site
                if t5 == NONE:
                    break
                if third.cost >= saved4 or _is_link(tour, place, way, t5, t4):
                    continue
                state.work -= 1
                along5, way5 = _located(tour, state, origin, way, place[t5])
                for turn5 in range(first_turn, 2, 2):
                    # A turn of 1 at t3 has closed a ring, which the cut at t5 must open.
                    if not (along5 <= along3 if turn3 > 0 else (turn5 > 0) == (along5 < along3)):
                        continue
                    t6, link5 = _beside(tour, t5, way5 * turn5)
                    if t6 in (NONE, t4):
                        continue
                    saved6 = saved4 - third.cost + _cost(tour, way, t5, t6)
                    step = along3, turn3, link3, along5, turn5, link5
                    closing = _cost(tour, way, t1, t6)
                    if saved6 - closing > _LEAST_GAIN * saved6:
                        _take(tour, state, step)
                        return t6, saved6, saved6 - closing
                    promise = saved6 - _CLOSING * closing - _doubt(second) - _doubt(third)
                    if promise > best_promise:
                        start, most_saved, best_promise, best = t6, saved6, promise, step
    if start != NONE:
        _take(tour, state, best)
    return start, most_saved, 0.0


@inlined
def _doubt(candidate: Any) -> float:
    return _DOUBT * candidate.cost * (-candidate.score if candidate.score < 0 else 0.0)


@inlined
def _take(tour: Tour, state: Any, step: tuple[int, int, int, int, int, int]) -> None:
    along3, turn3, link3, along5, turn5, link5 = step
    _cut(tour, state, link3)
    _cut(tour, state, link5)
    if turn3 < 0:
        _reverse(tour, state, 0, along3 - 1)
        _reverse(tour, state, 0, along3 - along5 - 2 if along5 < along3 else along5 - 1)
    else:
        middle = along5 + (turn5 > 0)
        _reverse(tour, state, 0, middle - 1)
        _reverse(tour, state, middle, along3)
        if turn5 > 0:
            _reverse(tour, state, 0, along3)


@inlined
def _kick(tour: Tour, state: Any) -> float:
    """Make a double bridge, which no one chain can take back, and return its gain."""
    order, size, cuts, candidates = tour.order, len(tour.order), tour.cuts, tour.candidates
    site = state.centre = (state.centre + below(state, _STRIDE)) % size
    reach = int(_NEAREST_KICK * (_FARTHEST_KICK / _NEAREST_KICK) ** uniform(state))
    scanned = int(_MOST_SCANNED ** (2 * uniform(state) - 1))
    state.work -= _TRIES + scanned
    for _ in range(_TRIES):
        site = _before_long_link(tour, state, site, scanned)
        other, link = _beside(tour, site, 1)
        if other != NONE:
            _cut(tour, state, link)
        if state.cuts == _BRIDGES:
            break
        site = order[(link + 1 + below(state, reach)) % size]
        for _ in range(_WALK):
            side, rank = below(state, len(candidates)), below(state, candidates.shape[2])
            other = candidates[side, site, rank].site
            site = site if other == NONE else other
    gain = 0.0
    if state.cuts == _BRIDGES:
        for number in range(_BRIDGES):
            tail, opposite = order[cuts[number]], cuts[(number + 2) % _BRIDGES]
            gain += leg(tour.legs, tail, order[_wrapped(cuts[number] + 1, size)])
            gain -= leg(tour.legs, tail, order[_wrapped(opposite + 1, size)])
        for number in range(_BRIDGES - 1):
            _reverse(tour, state, cuts[number] - cuts[0], cuts[number + 1] - cuts[0] - 1)
        _reverse(tour, state, 0, cuts[_BRIDGES - 1] - cuts[0] - 1)
        gain *= _rewrite(tour, state, cuts[0] + 1, 1, 0.0)
    _forget(tour, state)
    return gain


@inlined
def _before_long_link(tour: Tour, state: Any, site: int, scanned: int) -> int:
    """Return the site with the longest link, with noise, of so many from `site` on."""
    size, here, longest = len(tour.order), tour.place[site], 0.0
    for _ in range(scanned):
        there = _wrapped(here + 1, size)
        cost = leg(tour.legs, tour.order[here], tour.order[there]) * (1 + uniform(state))
        if cost > longest and not tour.is_cut[here]:
            site, longest = tour.order[here], cost
        here = there
    return site


# Changing the tour.


@inlined
def _rewrite(tour: Tour, state: Any, origin: int, way: int, gain: float) -> bool:
    """Make the move that was tried, unless it rewrites too much. Its longest stretch stays put."""
    order, size, cuts, journal = tour.order, len(tour.order), tour.cuts, tour.journal
    cuts[state.cuts], longest, top = cuts[0] + size, 0, state.written
    for number in range(state.cuts):
        if cuts[number + 1] - cuts[number] > cuts[longest + 1] - cuts[longest]:
            longest = number
    first, count = _wrapped(cuts[longest + 1] + 1, size), size - cuts[longest + 1] + cuts[longest]
    if top + count + 2 > len(journal) or count > MOST_REWRITTEN * (1 + gain / state.usual):
        return False
    for number in range(state.cuts):
        _wake(tour, state, order[cuts[number]])
        _wake(tour, state, order[_wrapped(cuts[number] + 1, size)])
    for offset in range(count):
        journal[np.uintp(top + offset)] = order[np.uintp(_wrapped(first + offset, size))]
    anchor = _wrapped(cuts[longest] + 1, size)
    anchor_along, anchor_way = _located(tour, state, origin, way, anchor)
    for later in range(1, state.cuts):
        number = _wrapped(longest + later, state.cuts)
        along, own_way = _located(tour, state, origin, way, _wrapped(cuts[number] + 1, size))
        start = _wrapped(anchor + (along - anchor_along) * anchor_way, size)
        _write(tour, top, cuts[number + 1] - cuts[number], start, own_way * anchor_way)
        top += cuts[number + 1] - cuts[number]
    journal[top], journal[top + 1], state.written = first, count, top + 2
    state.work -= count // _PLACES_PER_WORK
    return True


@inlined
def _write(tour: Tour, entry: int, count: int, start: int, way: int) -> None:
    """Put `count` sites of the journal, from `entry` on, at the places from `start` that `way`."""
    for offset in range(count):
        site = tour.journal[np.uintp(entry + offset)]
        place = _wrapped(start + offset * way, len(tour.order))
        tour.order[np.uintp(place)], tour.place[np.uintp(site)] = site, place


@inlined
def _settle(tour: Tour, state: Any, keeps: bool) -> None:
    """Empty the journal, and keep its moves or take them back."""
    while state.written:
        first, count = tour.journal[state.written - 2], tour.journal[state.written - 1]
        state.written -= count + 2
        if keeps:
            for entry in range(state.written, state.written + count):
                site = np.uintp(tour.journal[np.uintp(entry)])
                tour.kept_place[site] = tour.place[site]
        else:
            _write(tour, state.written, count, first, 1)


@inlined
def _wake(tour: Tour, state: Any, site: int) -> None:
    if not tour.is_queued[site]:
        tour.queue[_wrapped(state.first + state.waiting, len(tour.queue))] = site
        tour.is_queued[site] = True
        state.waiting += 1


@inlined
def _next_waiting(tour: Tour, state: Any) -> int:
    site = tour.queue[state.first]
    tour.is_queued[site], state.first = False, _wrapped(state.first + 1, len(tour.queue))
    state.waiting -= 1
    state.work -= 1
    return site
