"""A pass over routes, or over a tour by its costs: strings of links are erased and joined again."""

import math
from collections.abc import Sequence

import numpy as np

from ...limits import Limits
from ...ops.dispatch import side_by_side
from ...ops.kernels.shared_tours import Effort, JoinSchedule
from ...ops.legs import near_sites
from ...ops.reroute import reroute
from ...solver.attempts import Job
from ...solver.engine import Engine
from ...solver.resplit import Resplit
from .chain import Chain
from .costed import Costed

_SCHEDULE = JoinSchedule(share=0.4, noise=1.5, sure=4.5)
#: A pass has a cell at every so many sites; in a small instance, so many at each, up to a number.
_STRIDE, _CELLS_PER_SITE, _SMALL_PASS = 5, 16, 6000
#: Detours start once each site has had the first number of cells, and grow up to the second.
_FIRST_DETOURS, _FULL_DETOURS = 60, 2500
#: The share of the seeds at which one starts, at most; its patience at first, and in the end.
_DETOURS, _PATIENCE = 0.7, (35, 120)
#: The work on a cell, counted in edges visited.
_WORK = 20_000
_MOST_SALT = 2**60


class Reroute(Resplit):
    """The network joins each cell anew, with noise, and the result is kept if it is no longer."""

    def __init__(self, engine: Engine, jobs: Sequence[Job], seed: int, limits: Limits) -> None:
        super().__init__(engine, jobs, seed, limits)
        merge, seen = engine.merge, [job.seen for job in jobs]
        assert isinstance(merge, Chain)
        self._costed = [
            (owner, each)
            for owner, each in enumerate(seen)
            if isinstance(each, Costed) and len(each.sites.demand) > 2 + each.sites.is_path
        ]
        self._near: dict[int, np.ndarray] = {}
        #: Routes that are still too many. They may be longer than the answer, yet nearer to valid.
        self._too_many: dict[int, np.ndarray] = {}
        if self._costed:
            self._network, self._schedule = merge.network_for(True), merge.adapted(_SCHEDULE)
            self._weights = self._network.for_kernel()

    def shortest_pass(self, first_answer: float, last_pass: float) -> float:
        return 0.0 if self._costed and self._weights is not None else last_pass

    def propose(self, answers: Sequence[np.ndarray], number: int) -> list[np.ndarray]:
        proposals = list(answers)

        def job(first: int, end: int) -> None:
            for owner, seen in self._costed[first:end]:
                proposals[owner] = self._improved(owner, seen, answers[owner], number)

        if self._costed and self._weights is not None:
            cells = [_effort(len(seen), number).cells for _, seen in self._costed]
            side_by_side(job, _WORK * np.cumsum([0, *cells]))
        else:
            job(0, len(self._costed))
        return proposals

    def _improved(self, owner: int, seen: Costed, answer: np.ndarray, number: int) -> np.ndarray:
        if owner not in self._near:
            self._near[owner] = near_sites(seen.sites)
        near, order = self._near[owner], self._too_many.pop(owner, None)
        order = seen.sites_of(answer) if order is None else order
        joining = self._network, self._weights, self._schedule
        salt, effort = int(self.rngs[owner].integers(_MOST_SALT)), _effort(len(near), number)
        order, scored = reroute(seen.sites, near, order, *joining, effort, salt, self.deadline)
        self.pointer_scores[owner] += scored
        if (order == 0).sum() > seen.sites.vehicles:
            self._too_many[owner] = order
        return seen.answer_of(order)


def _effort(sites: int, number: int) -> Effort:
    cells = max(sites // _STRIDE, min(_CELLS_PER_SITE * sites, _SMALL_PASS))
    stride = _STRIDE
    while math.gcd(stride, sites) > 1:
        stride += 1
    grown = float(np.interp(number * cells / sites, (_FIRST_DETOURS, _FULL_DETOURS), (0, 1)))
    patience = int(np.interp(grown, (0, 1), _PATIENCE))
    return Effort(cells, number * cells * stride % sites, stride, _DETOURS * grown, patience)
