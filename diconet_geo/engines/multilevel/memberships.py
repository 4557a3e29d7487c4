"""The groups of a run's batch as `Memberships`."""

from collections.abc import Sequence
from dataclasses import fields

import numpy as np

from ...data.elements import Costs, Elements
from ...data.groups import GroupTerms
from ...data.packed import Packed
from ...ops.memberships import Memberships
from ...ops.segments import Segments

#: A hard group's price is at least this share of its instance's mean one.
_LEAST_PRICE = 0.1


def memberships_of(batch: Packed, costs: Sequence[Costs], units: Sequence[float]) -> Memberships:
    """Return the groups of instances whose `costs` are to be divided by their `units`."""
    found = [_columns(*each) for each in zip(batch.members, costs, units)]
    sizes = np.array([len(own["least"]) for own in found], np.int64)
    for own, first in zip(found, sizes.cumsum() - sizes):
        own["group"] += first
    columns = {name: batch.joined([own[name] for own in found]) for name in found[0]}
    by_vertex = Segments(columns.pop("degree"), len(columns["group"]))
    return Memberships(by_vertex, Segments(batch.joined([sizes]), int(sizes.sum())), **columns)


def _columns(seen: Elements, costs: Costs, unit: float) -> dict[str, np.ndarray]:
    assert seen.groups is not None
    terms = _with_part_bounds(seen, seen.groups())
    size = np.abs(terms.weight)
    step = terms.totals(size) / terms.totals(size > 0).clip(1)
    step = np.where(step > 0, step, 1)
    weight = terms.weight / step[terms.group]
    soft_price = np.where(terms.is_hard, 0, terms.penalty) * step / unit
    price = np.where(
        terms.is_hard, _mending(seen, costs, unit, terms, weight, soft_price), soft_price
    )
    order = terms.member.argsort(kind="stable")
    return {
        "degree": np.bincount(terms.member, minlength=len(seen)),
        "group": terms.group[order],
        "label": terms.label[order],
        "weight": weight[order],
        "least": terms.least / step,
        "most": terms.most / step,
        "price": price.astype(np.float32),
        "is_hard": terms.is_hard,
    }


def _mending(
    seen: Elements,
    costs: Costs,
    unit: float,
    terms: GroupTerms,
    weight: np.ndarray,
    soft_price: np.ndarray,
) -> np.ndarray:
    """Return `[G]`: about what it costs to shift each group's count by one unit.

    That is what a flip is likely to cost its cheapest member.
    """
    assert seen.edge_index is not None
    (edge_cost, node_cost), size = costs, len(seen)
    square = np.bincount(seen.edge_index[0], np.square(edge_cost / unit), size).astype(np.float64)
    square += np.bincount(terms.member, np.square(weight * soft_price[terms.group]), size)
    if node_cost is not None:
        square += np.square(np.ptp(node_cost, 1) / unit)
    is_counted = weight != 0
    offers = np.sqrt(square)[terms.member[is_counted]] / np.abs(weight[is_counted])
    price = np.full(len(terms.least), np.inf)
    np.minimum.at(price, terms.group[is_counted], offers)
    price[np.isinf(price)] = 0
    usual = np.sqrt(square).mean()
    return np.maximum(price, _LEAST_PRICE * price.mean() if price.any() else usual or 1)


def _with_part_bounds(seen: Elements, terms: GroupTerms) -> GroupTerms:
    """Bounds on the parts' weights are groups too, so that one projection meets both kinds."""
    rules = seen.constraints
    if rules is None or not rules.is_bounded:
        return terms
    shape = seen.budget, rules.loads.shape[1], len(seen)
    part, load, member = np.indices(shape).reshape(3, -1)
    low, high = (own[: seen.budget].ravel() for own in rules.bounds)
    group, hard = len(terms.least) + part * shape[1] + load, np.full(len(low), np.inf)
    added = member, group, part, rules.loads[member, load], low, high, hard
    own = (getattr(terms, field.name) for field in fields(terms))
    return GroupTerms(*map(np.concatenate, zip(own, added)))
