"""Joining fragments level by level: open ends point at each other along the surest links."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .cheapest import cheapest
from .dispatch import arrays, side_by_side
from .fragments import Fragments
from .kernels.shared_tours import (
    KEY_FACTOR,
    KEY_SHIFT,
    LEAST_SCALE,
    LENGTH_WEIGHT,
    POOLED,
    JoinSchedule,
    LinkWeights,
)
from .link_network import EndNetwork
from .links import Links
from .noise import hashed, salted
from .segments import positions_of

#: The kernel compares all pairs of a cell's ends, so larger cells go to the twin.
_MOST_ENDS = 2048
#: The work on an end, counted in edges visited.
_WORK = 1000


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
        scores, embedding = network(fragments, links, weights)
    else:
        scores = torch.zeros_like(a, dtype=torch.float32)
        embedding = scores.new_zeros(fragments.instances.total, POOLED)
    if stops is None and not schedule.by_network:
        length = (fragments.points[a] - fragments.points[b]).norm(dim=1)
        scores = -LENGTH_WEIGHT * length.log().float()
    if stops is not None and schedule.savings:
        assert links.cost is not None
        saved = (stops.way_home[a] + stops.way_out[b]) * stops.atlas.has_depot[stops.owner[a]]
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
        noise = hashed(salted((KEY_FACTOR * left) ^ (right << KEY_SHIFT), number))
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


def join(
    fragments: Fragments, network: EndNetwork, schedule: JoinSchedule, weights: LinkWeights | None
) -> tuple[Tensor, Tensor]:
    """Join each cell of a plane into one cycle; with the network's `weights`, in the kernel.

    Returns the partner `[2M]` of each port, and the number of links scored `[B]`.
    """
    partner, ends = fragments.given_partners(), fragments.ends
    work = torch.zeros_like(ends.sizes)
    if weights is not None and int(ends.sizes.max()) <= _MOST_ENDS:
        from .kernels import join as kernels

        bounds, *cells = arrays(ends.ptr, fragments.points, fragments.mate, fragments.key, partner)

        def job(first: int, end: int) -> np.ndarray:
            return kernels.join_cells(weights, schedule, bounds[first : end + 1], *cells)

        return partner, torch.from_numpy(np.concatenate(side_by_side(job, _WORK * bounds)))
    for level in levels(fragments, network, schedule):
        partner[level.ports] = level.ports.flip(1)
        work += level.fine.links.instances.sizes
    ports = level.coarse.closing_ports()
    partner[ports] = ports.flip(1)
    return partner, work
