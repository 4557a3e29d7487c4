"""Tasks with groups beside greedy rules and annealing, and `qubo` beside `dwave-samplers`."""

import heapq
from collections.abc import Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any

import numba
import numpy as np
from torch_geometric.data import Data

from diconet_geo import DiCoNet, read
from diconet_geo.data.groups import GroupTerms
from diconet_geo.reproduce.hand_set import variant
from diconet_geo.tasks import cuts as graphs
from diconet_geo.tasks import groups as problems
from diconet_geo.tasks.groups import Mixture, Stated

from .measure import Bench, one_thread

HEADER = ["problem", "shipped", "after `fit`", "seconds", "hand-set", "untrained", "greedy"]
HEADER += ["annealing, as long", "HiGHS, 10 s"]
QUBO_HEADER = ["problem", "shipped", "hand-set", "annealing, as long"]
#: The annealer's first and last temperatures are the best of these, in units of the mean price.
_HOT, _COLD = (0.1, 0.2, 0.4, 0.8), (0.003, 0.02, 0.08)
_TUNING_SHARE, _TUNING_SWEEPS = 0.1, 500
_QUBO_SECONDS, _EXACT_SECONDS, _FIT_MINUTES = 0.3, 10, 3
_PENALTIES = (2, 10, 100)


class _Covering:
    """An instance whose groups each want one member, for the classical methods.

    A hard group that is left open costs its cheapest member, which is the most that mending takes.
    """

    def __init__(self, instance: Data) -> None:
        self.price = instance.price.numpy()
        terms = GroupTerms.of(instance.terms, len(self.price), 2)
        order, self.is_hard = terms.member.argsort(kind="stable"), terms.is_hard.all()
        self.first = np.append(0, np.bincount(terms.member, minlength=len(self.price)).cumsum())
        self.group, self.label = terms.group[order].astype(np.uint32), terms.label[order] == 1
        self.penalty = terms.penalty.copy()
        if self.is_hard:
            np.minimum.at(self.penalty, terms.group, self.price[terms.member])

    def greedy(self) -> float:
        """Take the member with the least price for each group that it newly covers (Chvátal)."""
        is_open, total = np.ones(len(self.penalty), bool), 0.0
        waiting = [(0.0, member) for member in range(len(self.price))]
        while waiting:
            ratio, member = heapq.heappop(waiting)
            own = self.group[self.first[member] : self.first[member + 1]]
            if covered := is_open[own].sum():
                if self.price[member] / covered > ratio:
                    heapq.heappush(waiting, (self.price[member] / covered, member))
                else:
                    is_open[own], total = False, total + self.price[member]
        return total

    def by_highs(self, seconds: float) -> float:
        """Return the best that an exact solver has found after so many seconds."""
        import highspy

        solver, n, rows = highspy.Highs(), len(self.price), len(self.penalty)
        for name, value in ("output_flag", False), ("threads", 1), ("time_limit", float(seconds)):
            solver.setOptionValue(name, value)
        solver.addRows(rows, np.ones(rows), np.full(rows, np.inf), 0, [], [], [])
        columns: Any = len(self.group), self.first[:-1], self.group, np.ones(len(self.group))
        solver.addCols(n, self.price, np.zeros(n), np.ones(n), *columns)
        solver.changeColsIntegrality(n, np.arange(n), np.ones(n, np.uint8))
        solver.run()
        return float(solver.getInfo().objective_function_value)

    def annealed(self, sweeps: int, hot: float, cold: float) -> float:
        unit, draws = self.price.mean() or 1, np.random.default_rng(0).exponential(size=2**20)
        heats = unit * np.linspace(hot, cold, max(sweeps, 2))
        return _anneal(self.first, self.group, self.label, self.price, self.penalty, heats, draws)


@numba.njit(fastmath=True)
def _anneal(
    first: Any, group: Any, label: Any, price: Any, penalty: Any, heats: Any, draws: Any
) -> float:
    chosen, count = np.zeros(len(price), np.bool_), np.zeros(len(penalty), np.int32)
    for at in range(len(group)):
        count[group[at]] += not label[at]
    drawn = 0
    for heat in heats:
        for member in range(len(price)):
            own, drawn = chosen[member], (drawn + 1) & (len(draws) - 1)
            change = -price[member] if own else price[member]
            memberships = range(np.uint64(first[member]), np.uint64(first[member + 1]))
            for at in memberships:
                now = count[group[at]]
                change += penalty[group[at]] * (
                    ((now == 1) & (label[at] == own)) - np.int8(now == 0)
                )
            if change < heat * draws[drawn]:
                chosen[member] = not own
                for at in range(first[member], first[member + 1]):
                    count[group[at]] += -1 if label[at] == own else 1
    return (price * chosen).sum() + (penalty * (count == 0)).sum()


class _Family(Stated):
    """The problems that a user would fit to."""

    def __init__(self, makers: Sequence[Any]) -> None:
        self.makers = makers

    def sample(self, size: int, rng: np.random.Generator) -> Data:
        return self.makers[int(rng.integers(len(self.makers)))](size, rng)


#: The problems that share one `fit`, by their name and size.
_FAMILIES: tuple[dict[tuple[str, int], Any], ...] = (
    {
        ("dominating set, random", 20_000): partial(problems.dominating_set, geometric=False),
        ("dominating set, geometric", 20_000): partial(problems.dominating_set, geometric=True),
    },
    {("weighted set cover", 10_000): problems.set_cover},
    {
        (f"3-SAT, {each} clauses each", 20_000): partial(problems.satisfiability, clauses=each)
        for each in (4.3, 6)
    },
)


@one_thread
def groups(bench: Bench) -> Iterator[list[str]]:
    shipped = DiCoNet(Stated).to(bench.device)
    controls = variant(shipped, revises=False), DiCoNet(Mixture).to(bench.device)
    shipped.solve(shipped.task.example(50))
    for family in _FAMILIES:
        fitted = DiCoNet(_Family(list(family.values()))).to(bench.device)
        fitted.fit(minutes=_FIT_MINUTES * bench.scale, progress=False)
        for (name, size), make in family.items():
            rng, n = np.random.default_rng(0), bench.size(size)
            instance, small = make(n, rng), _Covering(make(max(int(n * _TUNING_SHARE), 20), rng))
            took, found = bench.once(partial(fitted.solve, instance))
            answers = [shipped.solve(instance), found, *(own.solve(instance) for own in controls)]
            ours = [f"{each.cost:,.0f}" if each.valid else "not valid" for each in answers]

            peer, heats = _Covering(instance), [(hot, cold) for hot in _HOT for cold in _COLD]
            heat = min(heats, key=lambda each: small.annealed(_TUNING_SWEEPS, *each))
            trial = bench.once(partial(peer.annealed, _TUNING_SWEEPS, *heat))[0]
            annealed = f"{peer.annealed(int(_TUNING_SWEEPS * took / trial), *heat):,.0f}"
            greedy, exact = f"{peer.greedy():,.0f}" if peer.is_hard else "", ""
            if peer.is_hard and find_spec("highspy"):
                exact = f"{peer.by_highs(_EXACT_SECONDS * bench.scale):,.0f}"
            yield [f"{name}, {n:,}", *ours[:2], f"{took:.2f}", *ours[2:], greedy, annealed, exact]


def _annealed(q: np.ndarray, bench: Bench, seconds: float) -> np.ndarray:
    """Return the best of as many reads, of the usual 1,000 sweeps, as fit in `seconds`."""
    import dimod
    from dwave.samplers import SimulatedAnnealingSampler

    sample = partial(SimulatedAnnealingSampler().sample, dimod.BQM(q, "BINARY"), seed=0)
    one, five = (bench.once(partial(sample, num_reads=reads))[0] for reads in (1, 5))
    reads = max(round(1 + 4 * (seconds - one) / max(five - one, one / 10)), 1)
    best = sample(num_reads=reads).first.sample
    return np.array([best[variable] for variable in range(len(q))])


def _penalty_problems(
    rng: np.random.Generator,
) -> Iterator[tuple[str, np.ndarray, np.ndarray, int]]:
    """Yield each one's name, its objective as a matrix, its groups, and their wanted count."""
    pairs = np.triu(rng.normal(0, 0.1, (200, 200)), 1)
    yield "choose 20 of 200", np.diag(rng.random(200)) + pairs, np.ones((1, 200)), 20
    (u, v), adjacent = graphs.as_data(graphs.uniform(50, 9, rng), 50).edge_index, np.zeros((50, 50))
    adjacent[u, v] = 1
    yield "4 colours, one-hot", np.kron(adjacent, np.eye(4)), np.kron(np.eye(50), np.ones(4)), 1
    lines = np.vstack([np.kron(np.eye(12), np.ones(12)), np.kron(np.ones(12), np.eye(12))])
    yield "assignment of 12", np.diag(rng.random(144)), lines, 1


@one_thread
def qubo(bench: Bench) -> Iterator[list[str]]:
    if not find_spec("dwave"):
        return
    shipped = bench.model("qubo")
    models, seconds = (shipped, variant(shipped, False, False)), _QUBO_SECONDS * bench.scale
    for name, objective, members, wanted in _penalty_problems(np.random.default_rng(0)):
        costs = []
        for penalty in _PENALTIES:
            q = objective + penalty * (members.T @ members - 2 * wanted * np.diag(members.sum(0)))
            shipped.solve(q)
            found = shipped.solve(q, seconds=seconds).answer, _annealed(q, bench, seconds)
            costs.append(
                [x @ objective @ x if (members @ x == wanted).all() else np.nan for x in found]
            )
        ours, theirs = (", ".join(f"{cost:.2f}" for cost in each) for each in zip(*costs))
        yield [f"{name}, penalties {_PENALTIES}", ours, "", theirs]

    if rows := bench.known("qubo"):
        reached = np.zeros(3, int)
        for path, row in rows.items():
            (model,) = read("qubo", path)
            q = np.diag(model.x[:, 0].numpy())
            q[tuple(model.edge_index.numpy())] = model.edge_weight.numpy() / 2
            answers = [each.solve(q, seconds=bench.scale).answer for each in models]
            answers.append(_annealed(q, bench, bench.scale))
            reached += [x @ q @ x <= float(row["value"]) for x in answers]
        yield [f"best known reached, of {len(rows)} Biq Mac files", *map(str, reached)]


TABLES = {"groups": (HEADER, groups), "qubo": (QUBO_HEADER, qubo)}
