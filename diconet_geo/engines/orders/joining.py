"""The merge of tours and routes: open ends point at each other, and join level by level."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from ...core.networks import Builder
from ...core.parts import Answers, Merge, Option
from ...core.run import Run
from ...data.cells import Cells
from ...data.hierarchy import Hierarchy
from ...ops.segments import Segments, positions_of
from ...ops.shared import hashed, staged
from ...settings import Settings
from .fragments import CostedEnds, Fragments, Links, cheapest
from .network import EndNetwork
from .shared import LEAST_SCALE, POOLED, JoinSchedule, LinkWeights

#: With no network, scores by length in a plane spread as widely as log-odds do.
_LENGTH_WEIGHT = 6.0
#: The bits by which a link's second key is moved, and the factor of its first, for its noise.
_KEY_SHIFT, _KEY_FACTOR = 21, 3


class Scored(NamedTuple):
    """A level's `links`, their `scores` `[L]`, and the fragments' `embedding` `[F, POOLED]`.

    In `fragments`, the ends with no link left have chosen the depot.
    """

    fragments: Fragments
    links: Links
    scores: Tensor
    embedding: Tensor


class Joined(NamedTuple):
    """One level: the `fine` fragments were joined at `ports` `[J, 2]`, and are now `coarse`."""

    fine: Scored
    coarse: Fragments
    parent: Tensor
    ports: Tensor


def scored(
    fragments: Fragments,
    network: EndNetwork,
    schedule: JoinSchedule,
    weights: LinkWeights | None = None,
) -> Scored:
    """Return the candidate links of a level, scored without noise."""
    stops, after = fragments.stops, fragments
    if stops is None:
        links = Links.of(fragments, schedule.neighbours)
    else:
        links, is_done = cheapest(fragments, schedule.neighbours)
        after = replace(fragments, stops=stops.closed(is_done))
    a, b = links.a, links.b
    if schedule.by_network:
        scores, embedding = network.score_links(fragments, links, weights)
    else:
        scores = torch.zeros_like(a, dtype=torch.float32)
        embedding = scores.new_zeros(fragments.instances.total, POOLED)
    if stops is None and not schedule.by_network:
        length = (fragments.points[a] - fragments.points[b]).norm(dim=1)
        scores = -_LENGTH_WEIGHT * length.log().float()
    if stops is not None and schedule.savings:
        assert links.cost is not None
        saved = (stops.way_home[a] + stops.way_out[b]) * stops.distances.has_depot[stops.owner[a]]
        usual = links.instances.spread(links.instances.mean(links.cost).clamp(min=LEAST_SCALE))
        scores = scores + (schedule.savings * (saved - links.cost) / usual).float()
    return Scored(after, links, scores, embedding)


@torch.no_grad()
def levels(fragments: Fragments, network: EndNetwork, schedule: JoinSchedule) -> Iterator[Joined]:
    """Yield at least one level, and more until no link is left."""
    number, weights, is_finished = 0, network.for_kernel(), False
    while not is_finished:
        fine = scored(fragments, network, schedule, weights)
        links = fine.links
        left, right = fragments.key[links.a], fragments.key[links.b]
        noise = hashed(staged((_KEY_FACTOR * left) ^ (right << _KEY_SHIFT), number))
        scores = fine.scores + schedule.noise * noise
        count = (schedule.share * _joins_needed(fine)).ceil().long()
        best = surest(links, scores, count.maximum(links.instances.sum(scores > schedule.sure)))
        if fragments.pooled is not None:  # a finished instance goes up unchanged
            is_active = fragments.instances.spread(links.instances.sizes > 0).unsqueeze(1)
            fine = fine._replace(embedding=fine.embedding.where(is_active, fragments.pooled))
        joins = links.a[best], links.b[best], scores[best]
        coarse, parent, ports = fine.fragments.joined(*joins, schedule.turns, fine.embedding)
        yield Joined(fine, coarse, parent, ports)
        if fragments.stops is None or coarse.stops is None:
            is_finished = coarse.is_finished
        else:
            is_finished = not len(best) and coarse.stops.is_open.equal(fragments.stops.is_open)
        fragments, number = coarse, number + 1


def _joins_needed(level: Scored) -> Tensor:
    """Return `[B]`; by costs, half of the ports that have a link."""
    fragments, links = level.fragments, level.links
    if fragments.stops is None:
        return fragments.instances.sizes - 1
    linked = torch.zeros_like(fragments.mate).index_fill_(0, torch.cat([links.a, links.b]), 1)
    return fragments.ends.sum(linked * (1 + (fragments.mate == fragments.rows))) / 2


def surest(links: Links, scores: Tensor, count: Tensor) -> Tensor:
    """Return the `count` `[B]` links of each instance that have the highest `scores`."""
    groups = links.instances
    is_early = groups.ranges(-count) < 0
    return groups.descending(scores)[positions_of(is_early)]


# The first merge of many customers: a band of open ends moves in towards the depot.
#
# Far customers save the most and are joined first, so a level's joins lie along one front. Scoring
# only the ends near it keeps the work linear.


#: The band holds this many open ends, times the root of their number: it is a few ends deep.
_BAND = 10
#: A sweep that is this share of its time behind takes every link, in a band so many times as wide.
_LEEWAY, _HURRY = 0.05, 2


class BandStep(NamedTuple):
    """A `level` of the band, and the two ports `[R, 2]` of each route that it finished."""

    level: Joined
    finished: Tensor


def sweep(
    whole: Fragments, network: EndNetwork, schedule: JoinSchedule, deadline: float = math.inf
) -> Iterator[BandStep]:
    """Yield the levels that join one instance's lone ends. The depot is finished first."""
    assert whole.stops is not None
    distance = whole.stops.way_out + whole.stops.way_home
    waiting = distance.where(whole.stops.is_open, torch.inf).argsort(descending=True, stable=True)
    width = math.ceil(_BAND * len(waiting) ** 0.5)
    band, kept = _widened(whole, whole, waiting[:0], waiting[:1]), waiting.new_zeros(1)
    waiting, began, is_late = waiting[1:], time.monotonic(), False
    while len(kept) or len(waiting):
        done = 1 - (len(kept) + len(waiting)) / len(distance)
        if not is_late and time.monotonic() - began > (deadline - began) * (done + _LEEWAY):
            schedule, width, is_late = schedule._replace(share=1.0), _HURRY * width, True
        # Ends with no link may wait for one, so some always come in.
        count = max(width - len(kept), width // _BAND)
        band, waiting = _widened(whole, band, kept, waiting[:count]), waiting[count:]
        level = next(levels(band, network, schedule))
        before, band = band.stops, level.coarse
        assert before is not None and band.stops is not None
        is_live = band.stops.is_open | band.stops.is_open[band.mate]
        if not (len(waiting) or len(level.ports)) and band.stops.is_open.equal(before.is_open):
            is_live = torch.zeros_like(is_live)
        yield BandStep(level, band.closing_ports()[~is_live[band.leaders]])
        kept = positions_of(is_live)


def _widened(whole: Fragments, band: Fragments, kept: Tensor, new: Tensor) -> Fragments:
    """Return the `kept` ends of `band`, and after them the `new` ones of `whole`."""
    assert whole.stops is not None and band.stops is not None
    parts = band.stops[kept], whole.stops[new]
    names = "site", "load", "can_leave", "can_enter", "must_join"
    stops = CostedEnds(
        whole.stops.distances, *(torch.cat([getattr(x, n) for x in parts]) for n in names)
    )
    city = torch.cat([band.city[kept], new])
    mate = torch.arange(len(city), device=city.device)
    mate[: len(kept)] = torch.searchsorted(kept, band.mate[kept])
    ends = Segments(city.new_tensor([len(city)]), len(city))
    wider = Fragments(ends, city, whole.points[city], mate, whole.key[city], stops=stops)
    pooled = whole.points.new_zeros(wider.instances.total, POOLED, dtype=torch.float32)
    if band.pooled is not None:
        pooled[wider.fragment[: len(kept)]] = band.pooled[band.fragment[kept]]
    return replace(wider, pooled=pooled)


# The merges that grow tours and routes: the ends of fragments point at each other, all at once.


#: With no network: the weight of a link's saving, against the schedule's noise.
_SAVINGS_ALONE = 2.0
#: With no recursion, handshakes go on until no link is left.
_ENDLESS = 1 << 30


class Chain(Merge):
    """Joins the points of a plane into one tour, or into one path between two given ends.

    The subtrees of a level are paths. A GNN scores the links between their open ends, the surest
    are joined, and the smaller problem is scored again. It goes with the rule `BottomUp`.
    """

    taught = True
    pooled = Option[bool]()
    #: The number of nearest open ends that each open end is linked to.
    neighbours = Option(6, 2, 64)
    #: The control with no network: links are scored by their length, or by what they save.
    by_length = Option(False)
    #: Off for the control with no recursion: all that can be joined is, on the first scores.
    rescore = Option(True)
    #: Whether `network` sees costs and loads, in place of a plane.
    by_cost = False
    #: In a plane.
    first_schedule = JoinSchedule(share=0.1, noise=0.1, sure=4.0)

    def __init__(self, settings: Settings, probe: Cells, run: Run, scorer: Builder) -> None:
        super().__init__(settings, probe, run, scorer)
        self.network = EndNetwork(settings.merge_width, settings.layers, self.by_cost, self.pooled)

    def network_for(self, by_cost: bool) -> EndNetwork:
        """Return the network for a plane, or for costs."""
        if by_cost != self.by_cost:
            raise ValueError(
                "this model knows only points in a plane, and paths with both ends given; "
                "the shipped one also takes matrices, more coordinates and free ends"
            )
        return self.network

    def adapted(self, schedule: JoinSchedule) -> JoinSchedule:
        """Return `schedule` as the options change it."""
        schedule = schedule._replace(neighbours=self.neighbours)
        if self.by_length:
            savings = schedule.savings or _SAVINGS_ALONE
            schedule = schedule._replace(by_network=False, savings=savings, sure=torch.inf)
        return schedule if self.rescore else schedule._replace(sure=-torch.inf, turns=_ENDLESS)

    def forward(self, hierarchy: Hierarchy, run: Run) -> Answers:
        """The tags are places in the answer. Those that none has are the first element's."""
        instances = run.batch.instances
        answers = Segments(instances.max(hierarchy.tag.double()).long() + 1)
        places = hierarchy.tag + instances.spread(answers.ptr[:-1])
        depots = answers.spread(instances.ptr[:-1])
        return Answers(depots.scatter(0, places, hierarchy.order), answers)


class RouteChain(Chain):
    """`Chain` on costs and loads: joins must fit the capacity, and other ends take the depot."""

    by_cost = True


class TourChain(Chain):
    """`Chain`, with a second network for tours that are known only by their costs."""

    cost_layers = Option(3, 1, 32)
    #: With a small network, passes mend a first answer faster than a slow merge improves it.
    first_schedule = JoinSchedule(share=0.5, noise=0.1, sure=2.0)

    def __init__(self, settings: Settings, probe: Cells, run: Run, scorer: Builder) -> None:
        super().__init__(settings, probe, run, scorer)
        self.cost_network = EndNetwork(settings.merge_width, self.cost_layers, True, self.pooled)

    def network_for(self, by_cost: bool) -> EndNetwork:
        return self.cost_network if by_cost else self.network
