"""Candidate links by their costs: each open end's cheapest ones that are allowed."""

from collections.abc import Iterator

import torch
from torch import Tensor

from .fragments import Fragments, Stops
from .links import Links
from .neighbours import nearest
from .segments import Segments, positions_of

#: Among up to this many open ends, and on any matrix, all pairs are weighed.
_FEW, _LIKE = 64, 24
#: Otherwise each end weighs this many nearest ones for each link that it is to get.
_POOL = 3
#: Pairs weighed at once.
_PAIRS = 1 << 18
#: Equal costs are told apart by this share, so that not all ends point at the same few.
_TIE = 1e-12


def cheapest(fragments: Fragments, neighbours: int) -> tuple[Links, Tensor]:
    """Return the links, and `[M]`: whether an end will never have one, and takes the depot."""
    stops, size = fragments.stops, fragments.ends.total
    assert stops is not None
    scale, least = stops.load.new_zeros(2, size)
    is_final = 2 * stops.load > stops.capacity
    keys, costs = [fragments.mate[:0]], [scale[:0]]
    for own, pool, is_whole in _pools(fragments, stops, _POOL * neighbours):
        a, b, cost = _offers(fragments, stops, own.unsqueeze(1), pool)
        apart = _TIE * ((a + b) * (a - b).abs() % size)
        _, best = (cost + apart * (cost / size + _TIE)).topk(min(neighbours, a.shape[1]), 1, False)
        a, b, cost = (each.gather(1, best) for each in (a, b, cost))
        exists = cost.isfinite()
        scale[own] = cost.nan_to_num(posinf=0).sum(1) / exists.sum(1).clamp(min=1)
        least[own], is_final[own] = cost.amin(1), is_final[own] | is_whole
        at = positions_of(exists.view(-1))
        keys.append((a * size + b).take(at))
        costs.append(cost.take(at))
    key, place = torch.cat(keys).unique(return_inverse=True)
    cost = scale.new_empty(len(key)).index_copy_(0, place, torch.cat(costs))
    a, b = key // size, key % size
    instances = Segments(torch.searchsorted(a, fragments.ends.ptr).diff(), len(a))
    is_final = is_final.index_fill_(0, torch.cat([a, b]), False)
    return Links(a, b, instances, scale, cost, least), is_final


def _pools(fragments: Fragments, stops: Stops, near: int) -> Iterator[tuple[Tensor, Tensor, bool]]:
    """Yield open ends `[Q]`, those that each weighs `[Q, P]`, and whether these are all."""
    at = positions_of(stops.is_open)
    groups = Segments(torch.searchsorted(at, fragments.ends.ptr).diff(), len(at))
    size, first = groups.spread(groups.sizes), groups.spread(groups.ptr[:-1])
    is_few, is_matrix = size <= _FEW, stops.atlas.is_matrix[stops.owner[at]]
    # Only groups of like size are padded together.
    bucket = (size // _LIKE).where(is_few, -1)
    for number in bucket[is_few | is_matrix].unique():
        rows = positions_of((bucket == number) & (is_few | is_matrix))
        width = int(size[rows].max())
        column = torch.arange(width, device=at.device)
        for block in rows.split(max(_PAIRS // width, 1)):
            pool = (first[block, None] + column).where(column < size[block, None], block[:, None])
            yield at[block], at[pool], True
    if len(many := at[~is_few & ~is_matrix]):
        points, group = fragments.points[many], fragments.ends.index[many]
        distance, pool = nearest(points, group, points, group, near + 1)
        pool = many[pool].where(distance.isfinite(), many.unsqueeze(1))
        for own, block in zip(many.split(_PAIRS // near), pool.split(_PAIRS // near)):
            yield own, block, False


def _offers(
    fragments: Fragments, stops: Stops, own: Tensor, pool: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the tails, heads and costs of the links between `own` `[Q, 1]` and `pool` `[Q, P]`.

    One that is not allowed costs infinity. With directed legs there are `2P` in a row.
    """
    here, there = stops.way_out[own], stops.way_out[pool]
    is_outward = stops.is_directed[own] | (here < there) | ((here == there) & (own < pool))
    a, b = own.where(is_outward, pool), pool.where(is_outward, own)
    is_offered = (pool != own) & (pool != fragments.mate[own])
    if stops.atlas.any_directed:
        a, b = torch.cat([a, b], 1), torch.cat([b, a], 1)
        is_offered = torch.cat([is_offered, is_offered & stops.is_directed[own]], 1)
    cost = stops.atlas.costs(stops.site[a], stops.site[b])
    saves = stops.must_join[own] | (cost <= stops.way_home[a] + stops.way_out[b])
    return a, b, cost.where(is_offered & saves & stops.allow(a, b), torch.inf)
