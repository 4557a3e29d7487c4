"""The pointer's turn feature, accurate enough to tell a tie from a near-tie."""

import torch
from torch import Tensor

from diconet_geo import nn

#: Turns this close to the least are compared exactly. Those that are truly wider are shown this
#: far from it: the network has learnt the difference between a tie and a gap of that size.
DOUBTFUL, APART = 1e-10, 1e-3
#: Multiplying by this splits a float64 into halves whose products are exact.
_SPLITTER = 2.0**27 + 1
#: Each extraction sums the leading bits of 32 terms exactly, which takes this many spare bits.
_EXTRACTIONS, _HEADROOM = 4, 6
_MOST_COMPARISONS = 6
#: Between whole numbers up to this, rounding neither makes nor hides a tie.
_SMALL = 256


def turn_features(step: nn.Step) -> Tensor:
    """The turn to each candidate and its distance, each against the other candidates'."""
    segments = step.segments
    turn, distance = turns(step)
    distance = distance.float()
    reach = distance / segments.spread(segments.max(distance) + 1e-30)
    return nn.columns([*nn.end_gaps(turn, segments), reach])


def turns(step: nn.Step) -> tuple[Tensor, Tensor]:
    """Return `[M]` each: the turn to a candidate, which rises from 0 to 2, and its distance."""
    segments = step.segments
    ahead_x, ahead_y = (step.last - step.previous).T
    ahead_y = ahead_y - ((ahead_x == 0) & (ahead_y == 0)).double()  # downwards at the start
    ahead_x, ahead_y = segments.spread(ahead_x.contiguous()), segments.spread(ahead_y)
    x, y = (step.candidate - segments.spread(step.last)).T
    along, across = ahead_x * x + ahead_y * y, (ahead_x * y - ahead_y * x).abs_()
    turn = across.div_(along.abs().add_(across))
    turn = torch.where(along > 0, turn, 2 - turn).nan_to_num_(2.0)
    distance = x.abs().add_(y.abs())

    least = segments.min(turn)
    rows = nn.positions_of(turn <= segments.spread(least + DOUBTFUL))
    if len(rows) > segments.count and not _are_small(
        step.candidate[rows], step.last, step.previous
    ):
        rivals = nn.Segments.of(segments.index[rows], segments.count)
        is_wider = _is_wider(step.candidate[rows], rivals.spread(step.last), distance[rows], rivals)
        turn[rows] = rivals.spread(least) + is_wider.double() * APART
    return turn, distance


def _are_small(*points: Tensor) -> bool:
    coordinates = torch.cat(points)
    return torch.equal(coordinates, coordinates.round().clamp(-_SMALL, _SMALL))


def _is_wider(points: Tensor, origin: Tensor, distance: Tensor, groups: nn.Segments) -> Tensor:
    """Return `[M]`: whether a point lies strictly left of its group's rightmost ray."""
    # The origin itself has no direction, so a group is measured against its farthest point.
    reference = groups.argmax(distance)
    for _ in range(_MOST_COMPARISONS):
        angle = cross(origin, groups.spread(points[reference]), points) / (
            distance + (distance == 0)
        )
        if not bool((angle < 0).any()):
            break
        reference = torch.where(groups.min(angle) < 0, groups.argmax(-angle), reference)
    return angle > 0


def cross(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """Return `[M]`: the cross product of `b - a` and `c - a`, with its sign exact."""
    u, v = _difference(torch.stack([b, c]), a)
    terms = torch.cat([u[:, 0, :, None] * v[:, 1, None], -u[:, 1, :, None] * v[:, 0, None]], 1)
    terms, total = terms.flatten(1), torch.zeros_like(a[:, 0])
    for _ in range(_EXTRACTIONS):
        exponent = terms.abs().amax(1, keepdim=True).frexp().exponent + _HEADROOM
        anchor = exponent.double().exp2()
        leading = (terms + anchor) - anchor
        terms, total = terms - leading, total + leading.sum(1)
    return total


def _difference(x: Tensor, y: Tensor) -> Tensor:
    """Return `[..., 4]` numbers of at most 26 bits whose sum is exactly `x - y`."""
    rounded = x - y
    taken = x - rounded
    parts = torch.stack([rounded, (x - (rounded + taken)) + (taken - y)], -1)
    scaled = parts * _SPLITTER
    high = scaled - (scaled - parts)
    return torch.cat([high, parts - high], -1)
