"""Finding the groups that a QUBO hides in its penalties.

A penalty P (a x + b y + ... - k)^2 couples x and y by 2 P a b, and adds P a (a - 2 k) to x. Its
scale drowns the rest of the cost. So it is taken out, and the group is solved as a hard one. Its
slack variables, which have no other term, turn the equality into a range.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, triu
from scipy.sparse.linalg import lsqr

from ...data.cells import Costs, Elements
from ...data.groups import GroupTerms
from ...ops.shared import FREE

#: A coupling is strong above this share of the greatest.
_STRONG = 0.55
#: At least this share of the strongly coupled variables must look as a penalty would make them.
_MOST = 0.9
#: The share of a penalty by which the linear terms may differ from those of the groups found.
_TOLERANCE = 0.75
#: A term that is left below this share of the penalties' is rounding; a weight, off by the second.
_ROUNDING, _EXACT = 1e-11, 1e-6
_MOST_GROUPS = 100_000
#: The search ends once this many more variables than `_MOST` allows look unlike a penalty's.
_SPARE_MISFITS = 16
#: The search for squares ends after this many variables in a row that begin none.
_MOST_MISSES = 24
#: Weights are sought as multiples of the least one, divided by up to this.
_FINEST_UNIT = 2048
#: The objective may put a weight off by this much, if the square has so many members.
_WEIGHT_TOLERANCE, _FEWEST_IF_INEXACT = 0.12, 8
#: The squares must account for this share of all couplings, and each batch of them for the second.
_LEAST_EXPLAINED, _LEAST_PROGRESS = 0.5, 0.01


class _Square(NamedTuple):
    """The penalty `strength * (weight @ x[member] - wanted) ** 2`, whose weights are whole."""

    member: np.ndarray
    weight: np.ndarray
    wanted: float
    strength: float


@dataclass(frozen=True)
class _Unpenalised(Elements):
    """`slack` has the squares whose slack variables became a range, each with a mask of those."""

    slack: tuple[tuple[_Square, np.ndarray], ...] = ()


def without_penalties(seen: Elements, costs: Costs) -> Elements | None:
    """Return a two-part instance with groups in place of its penalties; `None` if it has none."""
    edge_cost, node_cost = costs
    assert seen.edge_index is not None and seen.constraints is not None
    if node_cost is None or seen.budget != 2 or not edge_cost.any():
        return None
    # For zeros and ones, a cut edge is u + v - 2 u v.
    (source, target), n = seen.edge_index, len(seen)
    linear = node_cost[:, 1] - node_cost[:, 0] + np.bincount(source, edge_cost, n)
    first_edge = np.append(0, np.bincount(source, minlength=n).cumsum())
    whole = csr_array((-2 * edge_cost, target, first_edge), (n, n)), linear
    squares, rest, linear = _all_squares(*whole)
    if not squares or abs(rest).sum() > (1 - _LEAST_EXPLAINED) * abs(whole[0]).sum():
        squares, (rest, linear) = [], whole
    weakest = min((each.strength for each in squares), default=0)
    if rest.data.max(initial=0) > weakest and (counts := _counts(rest, linear)):
        squares, (rest, linear) = squares + counts, _less(counts, rest, linear)
    if not squares:
        return None

    member, group, weight = _memberships(squares)
    is_slack = (np.bincount(member, minlength=n) == 1) & (np.diff(rest.indptr) == 0) & (linear == 0)
    if seen.constraints.pinned is not None:
        is_slack &= seen.constraints.pinned == FREE
    is_slack &= not seen.constraints.is_bounded
    least, most = (np.array([each.wanted for each in squares]) for _ in range(2))
    is_kept, slack = np.ones(n, bool), []
    for number in np.unique(group[is_slack[member]]):
        square = squares[number]
        own = square.weight[is_slack[square.member]]
        sizes = np.sort(np.abs(own))
        if (2 * sizes <= sizes.cumsum() + 1).all():  # then they add up to every number in a range
            least[number] -= own.clip(0).sum()
            most[number] -= own.clip(max=0).sum()
            is_kept[square.member] &= ~is_slack[square.member]
            slack.append((square, is_slack[square.member]))
    member, group, weight = (each[is_kept[member]] for each in (member, group, weight))
    hard = np.full(len(squares), np.inf)
    terms = GroupTerms(member, group, np.ones_like(member), weight, least, most, hard)
    left, of_one = rest.tocoo(), linear + rest.sum(1) / 2
    return replace(
        _Unpenalised(**vars(seen), slack=tuple(slack)),
        edge_index=np.stack([left.row, left.col]).astype(np.int64),
        edge_attr=None,
        costs=lambda: (-left.data / 2, np.stack([0 * of_one, of_one], 1)),
        groups=lambda: terms,
        unpenalised=None,
    )


def with_slack(seen: Elements, labels: np.ndarray) -> np.ndarray:
    """Return the `labels` of what `without_penalties` gave, with their slack variables set."""
    assert isinstance(seen, _Unpenalised)
    labels = labels.copy()
    for square, is_slack in seen.slack:
        member, weight = square.member[is_slack], square.weight[is_slack]
        labels[member] = weight < 0
        missing = square.wanted - square.weight @ labels[square.member]
        for at in np.argsort(-np.abs(weight)):
            if abs(weight[at]) <= missing:
                labels[member[at]], missing = weight[at] > 0, missing - abs(weight[at])
    return labels


def _memberships(squares: list[_Square]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    member, weight, *_ = zip(*squares)
    group = np.arange(len(squares)).repeat([len(each) for each in member])
    return np.concatenate(member).astype(np.int64), group, np.concatenate(weight)


def _less(
    squares: list[_Square], products: csr_array, linear: np.ndarray
) -> tuple[csr_array, np.ndarray]:
    """Return the symmetric `products` and the `linear` terms without those of the `squares`."""
    (member, group, weight), n = _memberships(squares), len(linear)
    wanted, strength = np.array([each[2:] for each in squares]).T
    own = strength[group] * weight * (weight - 2 * wanted[group])
    linear = linear - np.bincount(member, own, n)
    linear[np.abs(linear) <= _ROUNDING * np.bincount(member, np.abs(own) + strength[group], n)] = 0
    belongs = csr_array((weight, (member, group)), (n, len(squares)))
    upper = triu(products - (belongs * (2 * strength)) @ belongs.T, 1, "csr")
    upper.data[np.abs(upper.data) <= _ROUNDING * np.abs(products.data).max()] = 0
    return (upper + upper.T).tocsr().sorted_indices(), linear


# Squares of weighted sums. A variable that is in only one, as a slack variable is, has its weights.


def _all_squares(
    products: csr_array, linear: np.ndarray
) -> tuple[list[_Square], csr_array, np.ndarray]:
    """Return squares, and the terms that they leave. Taking some out may lay others bare."""
    squares: list[_Square] = []
    while True:
        degree, is_taken = np.diff(products.indptr), np.zeros(len(linear), bool)
        coupled, before, misses = np.flatnonzero(degree > 1)[::-1], len(squares), 0
        for vertex in coupled[degree[coupled].argsort(kind="stable")]:
            if misses > _MOST_MISSES or len(squares) == _MOST_GROUPS:
                break
            if is_taken[vertex]:
                continue
            if (square := _square_at(vertex, products, linear, degree)) is None:
                misses += 1
            else:
                squares.append(square)
                is_taken[square.member], misses = True, 0
        if len(squares) == before:
            return squares, products, linear
        rest = _less(squares[before:], products, linear)
        if abs(rest[0]).sum() > (1 - _LEAST_PROGRESS) * abs(products).sum():
            return squares[:before], products, linear
        products, linear = rest


def _square_at(
    vertex: int, products: csr_array, linear: np.ndarray, degree: np.ndarray
) -> _Square | None:
    """Return the square over a vertex and all its neighbours, if their terms look like one."""
    own = slice(*products.indptr[vertex : vertex + 2])
    others, row = products.indices[own], products.data[own]
    partner = len(others) - 1 - degree[others][::-1].argmin()
    theirs = slice(*products.indptr[others[partner] : others[partner] + 2])
    _, mine, its = np.intersect1d(others, products.indices[theirs], True, True)
    if len(mine) < len(others) - 1 or not (row.all() and products.data[theirs][its].all()):
        return None
    # Products are 2 P a b. Any third member tells what the vertex's product with itself would be.
    with_itself = np.median(row[mine] * row[partner] / products.data[theirs][its])
    row, member = np.append(row, with_itself), np.append(others, vertex)
    if with_itself <= 0 or (weight := _whole_multiples(row)) is None:
        return None
    strength = (row @ weight) / (weight @ weight) / (2 * weight[-1])
    wanted = (weight - linear[member] / (strength * weight)) / 2
    near = wanted[np.abs(wanted - wanted[-1]) < 1]  # other members are in other squares too
    is_exact = np.abs(near - near.round()) < _EXACT
    total = np.round(near[-1] if is_exact[-1] else np.median(near))
    is_possible = weight.clip(max=0).sum() < total < weight.clip(0).sum()
    return _Square(member, weight, total, strength) if is_possible else None


def _whole_multiples(values: np.ndarray) -> np.ndarray | None:
    """Return the least whole numbers in proportion to `values`: exactly, or else nearly."""
    ratios = values / np.abs(values).min()
    if np.abs(ratios - ratios.round()).max() < _EXACT:
        return ratios.round()
    tried = np.arange(1, _FINEST_UNIT + 1)[:, None] * ratios[-2 * _FEWEST_IF_INEXACT :]
    off = np.abs(tried - tried.round()).max(1)
    tolerance = _EXACT if off.min() < _EXACT else _WEIGHT_TOLERANCE
    if off.min() >= tolerance or (tolerance > _EXACT and len(values) < _FEWEST_IF_INEXACT):
        return None
    for least in np.flatnonzero(off < tolerance)[:_MOST_MISSES] + 1:
        weight = (least * ratios).round()
        if np.abs(ratios * (weight @ weight) / (ratios @ weight) - weight).max() < tolerance:
            return weight
    return None


# Squares of counts, which are cliques of strong couplings, however they overlap.


def _counts(products: csr_array, linear: np.ndarray) -> list[_Square]:
    n, is_strong = len(linear), products.data > _STRONG * products.data.max()
    first_edge = np.append(0, is_strong.cumsum())[products.indptr]
    strong = csr_array((products.data[is_strong], products.indices[is_strong], first_edge), (n, n))
    coupled = np.flatnonzero(np.diff(first_edge))
    if (linear[coupled] < -np.median(strong.data) / 4).mean() < _MOST:
        return []
    if (found := _cliques(strong, linear)) is None:
        return []
    cliques, penalty = found
    sizes = np.array([len(each) for each in cliques])
    member, group = np.concatenate(cliques), np.arange(len(cliques)).repeat(sizes)
    belongs = csr_array((np.ones(len(member)), (member, group)), (n, len(cliques)))
    wanted = np.round((1 - lsqr(belongs, linear)[0] / penalty) / 2)
    linear = linear - belongs @ (penalty * (1 - 2 * wanted))
    fits = np.abs(linear[coupled]) < _TOLERANCE * (belongs @ penalty)[coupled] * 2
    if fits.mean() < _MOST or ((wanted < 1) | (wanted >= sizes)).any():
        return []
    return [_Square(own, np.ones(len(own)), *rest) for own, *rest in zip(cliques, wanted, penalty)]


def _cliques(strong: csr_array, linear: np.ndarray) -> tuple[list[np.ndarray], np.ndarray] | None:
    """Return cliques that cover the strong couplings, and each one's penalty.

    A penalty rewards a lone member. Conflicts, as of an independent set, do not, and give `None`.
    """
    first, neighbour = strong.indptr, strong.indices
    is_covered = np.zeros(len(neighbour), bool)
    cliques: list[np.ndarray] = []
    penalties, reward, misfits = [], np.zeros(len(linear)), 0
    for done, vertex in enumerate(np.flatnonzero(np.diff(first))):
        own = slice(first[vertex], first[vertex + 1])
        while len(open_edges := np.flatnonzero(~is_covered[own])):
            if len(cliques) == _MOST_GROUPS:
                return None
            members, candidates = [vertex], neighbour[own][open_edges]
            while len(candidates):
                members.append(joining := candidates[0])
                theirs = neighbour[first[joining] : first[joining + 1]]
                candidates = np.intersect1d(candidates, theirs, assume_unique=True)
            clique = np.sort(members)
            rows = [neighbour[first[each] : first[each + 1]] for each in clique]
            edges = np.concatenate(
                [first[v] + row.searchsorted(clique[clique != v]) for v, row in zip(clique, rows)]
            )
            is_covered[edges] = True
            cliques.append(clique)
            penalties.append(np.median(strong.data[edges]) / 2)
            reward[clique] += penalties[-1]
        misfits += linear[vertex] > -reward[vertex] / 2
        if misfits > (1 - _MOST) * done + _SPARE_MISFITS:
            return None
    return cliques, np.array(penalties)
