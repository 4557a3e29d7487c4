"""A classical search for groups under which a single move seldom helps, such as equalities.

A linear relaxation prices the groups, and is driven to whole labels. Annealing then tries chains of
moves, mostly among those that are cheap at such prices. It is sequential, and runs on the host.
"""

import math
import time
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ...core.run import share_of
from ...data.cells import Costs
from ...data.groups import GroupTerms
from ...ops.shared import FREE
from .shared import COUNT_ROUNDING, TINY

#: The relaxation has up to so many stages, and then so many that draw its shares to 0 or 1.
_STAGES, _ROUNDING_STAGES, _ROUNDS = 24, 12, 64
#: That pull begins at this share of a usual cost, and grows by this factor.
_FIRST_PULL, _PULL_GROWTH = 0.002, 1.7
#: Shares that move less than this have settled. The steps' balance changes by at most the factor.
_SETTLED, _MOST_REBALANCING = 1e-3, 4
#: Of the time that is left, the share of the relaxation; and of that, the share before rounding.
_RELAXING_SHARE, _PRICING_SHARE = 0.8, 0.75
#: Annealing compares so many moves for each option, up to a bound, and a few for each beyond it.
_OFFERS_PER_OPTION, _MOST_OFFERS, _OFFERS_IF_LARGE = 5000, 4_000_000, 10
#: A pass anneals for at most this many times as long. More relaxations then do more good.
_MOST_EFFORT = 8
#: It cools in stages of at most so many offers, or one for each option.
_COOLING_STAGES, _OFFERS_AT_ONCE = 30, 200_000
#: The share of chains that may make the answer worse, at first and in the end. It is less where a
#: vertex has fewer than so many offers.
_FIRST_UPHILL, _LAST_UPHILL, _AMPLE_OFFERS = 0.05, 0.002, 10_000
#: While hard groups are broken, the search goes on for up to this many times as long.
_PERSISTENCE = 10
#: A member that must leave a group tries so many labels.
_CHOICES = 5
#: The state of the random numbers. Numba warns of a record whose fields begin those of another.
_GENERATOR = np.dtype([("padding", np.int64), ("random", np.int64)])


def needs_exchanges(terms: GroupTerms, parts: int) -> bool:
    """Return whether there is more to the groups than covering, or than clauses with a penalty."""
    is_capped = terms.most < terms.totals(terms.weight.clip(0))
    if parts > 2 or is_capped.any() or (terms.least > 1).any() or (terms.weight != 1).any():
        return parts > 1
    return len(np.unique(terms.label[terms.is_hard[terms.group]])) > 1


class Exchanges:
    """The search on one instance, whose `shape` is its vertices by its labels."""

    def __init__(
        self,
        shape: tuple[int, int],
        terms: GroupTerms,
        costs: Costs,
        edge_index: np.ndarray,
        pinned: np.ndarray | None,
    ) -> None:
        from .exchanges_kernels import Program

        began = time.monotonic()
        (size, parts), (edge_cost, node_cost) = shape, costs
        step = terms.totals(np.abs(terms.weight)) / terms.totals(terms.weight != 0).clip(1)
        step[step == 0] = 1
        where = terms.member * parts + terms.label, terms.group
        matrix = csr_array((terms.weight / step[terms.group], where), (size * parts, len(step)))
        matrix.eliminate_zeros()
        cost = np.zeros(shape) if node_cost is None else node_cost
        # A cost that all members share would drown the rest. Under equalities, every valid answer
        # pays it alike, and it is dropped. Under other bounds, the duals begin by cancelling it.
        is_equality = terms.least == terms.most
        cost = _without_offset(cost, matrix, step * terms.is_hard * is_equality)[0]
        rest, duals = _without_offset(cost, matrix, step * terms.is_hard * ~is_equality)
        penalty = terms.penalty * step
        unit = _usual(rest) or _usual(cost) or _usual(np.abs(edge_cost)) or _usual(penalty) or 1.0
        cost, self.first_duals = cost / unit, duals / unit
        if pinned is not None:
            cost[(pinned[:, None] != FREE) & (pinned[:, None] != np.arange(parts))] = np.inf
        paid = edge_cost != 0
        self.edges = csr_array((edge_cost[paid] / unit, tuple(edge_index[:, paid])), (size, size))
        self.shape, self.matrix = shape, matrix
        sparse = *_arrays(self.edges), *_arrays(matrix)
        bounds = terms.least / step, terms.most / step, penalty / unit
        self.program = Program(parts, cost.ravel(), *sparse, *bounds)
        self.setup_seconds = time.monotonic() - began

    def search(self, labels: np.ndarray, seed: int, effort: float, deadline: float) -> np.ndarray:
        """Return labels `[n]` that are nearer to the bounds than `labels`, or else no dearer."""
        rng = np.random.default_rng(seed % 2**63)
        until = share_of(deadline - self.setup_seconds, _RELAXING_SHARE)  # ranking takes as long
        rounded, reduced, duals = self._relaxed(labels, rng, until)
        # The relaxation sees edges poorly, and a later pass may as well go on from its answer.
        goes_on = self.edges.nnz > 0 if effort <= 1 else rng.random() < 0.5
        ranking, best, least = self._ranking(reduced, duals), labels, self.badness(labels)
        for start in (labels, rounded) if goes_on else (rounded, labels):
            found = self._annealed(start, ranking, rng, effort, deadline)
            if (badness := self.badness(found)) <= least:
                best, least = found, badness
            if not least[0] or time.monotonic() >= deadline:
                break
        return best

    def badness(self, labels: np.ndarray) -> tuple[float, float]:
        """Return by how much hard groups are missed, and the cost, in the search's own units."""
        program, edges = self.program, self.edges
        options = np.arange(len(labels)) * program.parts + labels
        count, is_hard = self.matrix[options].sum(0), np.isinf(program.penalty)
        missed = np.abs(count - count.clip(program.least, program.most))
        missed[missed <= COUNT_ROUNDING] = 0
        cut = edges.data[labels.repeat(np.diff(edges.indptr)) != labels[edges.indices]].sum() / 2
        paid = missed[~is_hard] @ program.penalty[~is_hard]
        return missed[is_hard].sum(), program.cost[options].sum() + cut + paid

    def _relaxed(
        self, labels: np.ndarray, rng: np.random.Generator, deadline: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return rounded labels, the options' reduced costs `[n, k]`, and the groups' duals."""
        cost = self.program.cost.reshape(self.shape)
        relaxation = _Relaxation(self.program, self.matrix, self.shape, self.first_duals)
        beliefs = np.zeros(self.shape)
        if self.edges.nnz:
            beliefs[np.arange(len(labels)), labels] = 1
            cost = cost - self.edges @ beliefs  # as if the neighbours stayed
        until = share_of(deadline, _PRICING_SHARE)
        for _ in range(_STAGES):
            if relaxation.advance(cost, until) < _SETTLED or time.monotonic() >= until:
                break
        duals, shares = relaxation.duals.copy(), relaxation.shares.reshape(self.shape)
        for stage in range(_ROUNDING_STAGES):
            if shares.max(1).min() > 1 - _SETTLED or time.monotonic() >= deadline:
                break
            pull = _FIRST_PULL * _PULL_GROWTH**stage * rng.uniform(0.5, 1.5, self.shape)
            relaxation.advance(cost - pull * shares, deadline)
        return shares.argmax(1), cost + (self.matrix @ duals).reshape(self.shape), duals

    def _ranking(self, reduced: np.ndarray, duals: np.ndarray) -> Any:
        """An option ranks by its reduced cost; a vertex's best one, by that of the second best."""
        from .exchanges_kernels import Ranking

        labels = np.ascontiguousarray(reduced.argsort(1)[:, :_CHOICES])
        best, second = np.take_along_axis(reduced, labels[:, :2], 1).T
        regret = (np.maximum(reduced, second[:, None]) - best[:, None]).ravel()
        # The leading bits of a float keep its order, and NumPy sorts 16 of them in linear time.
        coarse = (regret.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
        options = coarse.argsort(kind="stable")
        first_member, rank, weight = _arrays(self.matrix[options].tocsc())
        penalty = self.program.penalty
        price = np.abs(duals) + (_usual(second - best) or 1.0)
        price = np.where(np.isinf(penalty), price, penalty)
        return Ranking(options, labels, first_member, options[rank], weight, price)

    def _annealed(
        self,
        labels: np.ndarray,
        ranking: Any,
        rng: np.random.Generator,
        effort: float,
        deadline: float,
    ) -> np.ndarray:
        from . import exchanges_kernels as kernel

        options, totals = len(ranking.options), np.zeros(kernel.TOTALS)
        offers = min(_OFFERS_PER_OPTION * options, _MOST_OFFERS) + _OFFERS_IF_LARGE * options
        offers = math.ceil(min(effort, _MOST_EFFORT) * offers)
        at_once = min(offers // _COOLING_STAGES, max(_OFFERS_AT_ONCE, len(labels)))
        warmth = min(offers / (_AMPLE_OFFERS * len(labels)), 1)
        totals[kernel.HEAT], totals[kernel.BEST_EXCESS] = _FIRST_PULL * warmth, math.inf
        random = np.array([(0, rng.integers(2**63, dtype=np.uint64))], _GENERATOR)[0]
        walk = kernel.Walk(labels.copy(), labels.copy(), ranking.price.copy(), totals, random)
        began, progress, done = time.monotonic(), 0.0, 0
        latest = max(deadline, began) + self.setup_seconds  # for an answer that is nearly valid
        while progress < (_PERSISTENCE if totals[kernel.BEST_EXCESS] and effort <= 1 else 1):
            uphill = _FIRST_UPHILL * (_LAST_UPHILL / _FIRST_UPHILL) ** (progress % 1)
            before = totals[kernel.BEST_EXCESS]
            kernel.chains(self.program, ranking, walk, at_once, warmth * uphill)
            now, done = time.monotonic(), done + at_once
            if now < deadline:
                progress = max(done / offers, (now - began) / (deadline - began))
            elif now > latest or not 0 < totals[kernel.BEST_EXCESS] < before:
                break
        return walk.best


class _Relaxation:
    """Each vertex divides itself among the labels, in `shares`, and each group has a dual."""

    def __init__(
        self, program: Any, matrix: csr_array, shape: tuple[int, int], duals: np.ndarray
    ) -> None:
        size, self.program = abs(matrix), program
        self.stiffness = size.sum(1).reshape(shape).max(1).clip(1)
        self.dual_stiffness = size.sum(0).clip(1)
        self.shares, self.duals = np.full(matrix.shape[0], 1 / shape[1]), duals.copy()
        self.balance, self.pace = 1.0, math.inf

    def advance(self, cost: np.ndarray, deadline: float) -> float:
        """Run a stage, and return the greatest change. Under a deadline, the first is short."""
        from .exchanges_kernels import relax

        began, shares, duals = time.monotonic(), self.shares.copy(), self.duals.copy()
        rounds = _ROUNDS
        if deadline < math.inf:
            rounds = int(min(max((deadline - began) / self.pace, 2), rounds))
        steps = 1 / (self.balance * self.stiffness), self.balance / self.dual_stiffness
        relax(self.program._replace(cost=cost.ravel()), self.shares, self.duals, *steps, rounds)
        self.pace = (time.monotonic() - began + TINY) / rounds
        if rounds < _ROUNDS:
            return math.inf
        shares, duals = np.abs(shares - self.shares), np.abs(duals - self.duals)
        moved = (self.stiffness @ np.square(shares).reshape(cost.shape)).sum()
        ratio = math.sqrt((self.dual_stiffness @ np.square(duals) + TINY) / (moved + TINY))
        factor = math.sqrt(ratio / self.balance)
        self.balance *= min(max(factor, 1 / _MOST_REBALANCING), _MOST_REBALANCING)
        return max(shares.max(), duals.max(initial=0))


def _without_offset(
    cost: np.ndarray, matrix: csr_array, among: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return `cost` `[n, k]` with a least of 0 in each row, and the duals that were added to it.

    They are a multiple of `among` `[G]`, and cancel what every member pays for a unit of count.
    """
    duals = 0.0 * among
    if among.any():
        counted = (matrix @ among).reshape(cost.shape)
        counts = counted[:, 1:] - counted[:, :1]
        if (is_counted := np.abs(counts) > COUNT_ROUNDING).any():
            rates = (cost[:, 1:] - cost[:, :1])[is_counted] / counts[is_counted]
            offset = np.clip(0, rates.min(), rates.max())
            cost, duals = cost - offset * counted, -offset * among
    return cost - cost.min(1, keepdims=True), duals


def _usual(values: np.ndarray) -> float:
    """Return the median of the finite values that are above rounding, or 0."""
    values = values[np.isfinite(values)]
    values = values[values > 1e-12 * values.max(initial=0)]
    return float(np.median(values[:: len(values) // 4096 + 1])) if len(values) else 0.0


def _arrays(matrix: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data
