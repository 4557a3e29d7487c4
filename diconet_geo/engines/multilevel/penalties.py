"""Finding the groups that a QUBO hides in its penalties.

A penalty P (count - k)^2 couples all members of a group by 2 P, and adds P (1 - 2 k) to each. Its
scale drowns the rest of the cost. So it is taken out, and the group is solved as a hard one.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array, triu
from scipy.sparse.linalg import lsqr

from ...data.cells import Costs, Elements
from ...data.groups import GroupTerms

#: A coupling is strong above this share of the greatest.
_STRONG = 0.55
#: At least this share of the strongly coupled variables must look as a penalty would make them.
_MOST = 0.9
#: The share of a penalty by which the linear terms may differ from those of the groups found.
_TOLERANCE = 0.75
#: A coupling that is left below this share of the penalty is rounding.
_ROUNDING = 1e-9
_MOST_GROUPS = 100_000
#: The search ends once this many more variables than `_MOST` allows look unlike a penalty's.
_SPARE_MISFITS = 16


def without_penalties(seen: Elements, costs: Costs) -> Elements | None:
    """Return a two-part instance with groups in place of its penalties; `None` if it has none."""
    edge_cost, node_cost = costs
    assert seen.edge_index is not None and seen.constraints is not None
    if node_cost is None or seen.budget != 2 or edge_cost.min(initial=0) >= 0:
        return None
    # For zeros and ones, a cut edge is u + v - 2 u v.
    (source, target), n, product = seen.edge_index, len(seen), -2 * edge_cost
    linear = node_cost[:, 1] - node_cost[:, 0] + np.bincount(source, edge_cost, n)
    is_strong = product > _STRONG * product.max()
    coupled = np.unique(source[is_strong])
    if (linear[coupled] < -np.median(product[is_strong]) / 4).mean() < _MOST:
        return None

    strong = csr_array((product[is_strong], (source[is_strong], target[is_strong])), (n, n))
    if (found := _cliques(strong, linear)) is None:
        return None
    cliques, penalty = found
    sizes = np.array([len(each) for each in cliques])
    member, group = np.concatenate(cliques), np.arange(len(cliques)).repeat(sizes)
    belongs = csr_array((np.ones(len(member)), (member, group)), (n, len(cliques)))
    wanted = np.round((1 - lsqr(belongs, linear)[0] / penalty) / 2)
    linear = linear - belongs @ (penalty * (1 - 2 * wanted))
    fits = np.abs(linear[coupled]) < _TOLERANCE * (belongs @ penalty)[coupled] * 2
    if fits.mean() < _MOST or ((wanted < 1) | (wanted >= sizes)).any():
        return None

    rest = csr_array((product, (source, target)), (n, n)) - (belongs * (2 * penalty)) @ belongs.T
    upper = triu(rest, 1, "csr")
    upper.data[np.abs(upper.data) < _ROUNDING * penalty.max()] = 0
    rest = (upper + upper.T).tocsr()
    rest.sort_indices()
    left, of_one = rest.tocoo(), linear + rest.sum(1) / 2
    ones, hard = np.ones(len(member)), np.full(len(cliques), np.inf)
    terms = GroupTerms(member, group, ones.astype(np.int64), ones, wanted, wanted, hard)
    return replace(
        seen,
        edge_index=np.stack([left.row, left.col]).astype(np.int64),
        edge_attr=None,
        costs=lambda: (-left.data / 2, np.stack([0 * of_one, of_one], 1)),
        groups=lambda: terms,
        unpenalised=None,
    )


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
