"""Passes over a clustering: unions of its clusters are clustered again."""

from collections.abc import Sequence

import numpy as np
import torch

from diconet_geo import Elements
from diconet_geo.arrays import shifted
from diconet_geo.nn import Segments
from diconet_geo.ops.neighbours import nearest_others
from diconet_geo.solver.resplit import Resplit
from diconet_geo.solver.resplits import Relabelling, joined, relabelled, rows_by_label

from .baselines import centers_of

#: Each pass groups all clusters once into unions of each of these sizes,
_UNION_SIZES = (2, 3, 5)
#: and adds this many unions of a close pair and a wide cluster.
_FAR_UNIONS = 4
#: Distances are multiplied by random factors, whose logarithms have this spread.
_BLUR = 0.5
#: One pass in this many is sampled: with few clusters, the same unions come up again.
_SAMPLED_PERIOD = 4
#: A cluster is joined with some of this many nearest ones.
_NEIGHBORS = 6
_TINY = 1e-300


class ClusterUnions(Resplit):
    """Clusters unions again, and keeps those that save most scatter and share no cluster.

    Unions of neighbours move the borders. A close pair with a wide cluster from elsewhere lets a
    centre move from where it is spare to where one is missing.
    """

    def propose(self, answers: Sequence[np.ndarray], number: int) -> list[np.ndarray]:
        tries = [(job, part) for job, own in enumerate(answers) for part in self._parts(job, own)]
        sampled = (number + 1) % _SAMPLED_PERIOD == 0
        found = self.solve([part for _, part in tries], [job for job, _ in tries], sampled)
        offers: list[list[Relabelling]] = [[] for _ in answers]
        for (job, part), new in zip(tries, found):
            old = answers[job][part.input_rows]
            saving = _scatters(part, old).sum() - _scatters(part, new).sum()
            if saving > 0 and new.max() + 1 == part.budget:
                offers[job].append(Relabelling(saving, part.input_rows, new))
        return [relabelled(labels, own) for labels, own in zip(answers, offers)]

    def _parts(self, job: int, labels: np.ndarray) -> list[Elements]:
        """Return the unions that have enough distinct points to be clustered."""
        cutter, members, parts = self.cutters[job], rows_by_label(labels), []
        for union in sorted({tuple(sorted(set(each))) for each in self._unions(job, labels)}):
            positions = np.sort(np.concatenate([members[label] for label in union]))
            part = cutter.part(positions, len(union))
            if part.load is not None and part.load.sum() >= len(union) > 1:
                parts.append(part)
        return parts

    def _unions(self, job: int, labels: np.ndarray) -> list[list[int]]:
        seen, rng, count = self.jobs[job].seen, self.rngs[job], labels.max() + 1
        if count < 2:
            return []

        def blurred(keys: np.ndarray) -> np.ndarray:
            """Return the flat positions of `keys`, in roughly ascending order."""
            return (keys * rng.lognormal(sigma=_BLUR, size=keys.shape)).ravel().argsort()

        links, distance = _near_clusters(centers_of(shifted(seen.values), labels, seen.mass))
        closeness = distance / (distance[:, :1] + distance / _NEIGHBORS + _TINY)
        unions = [
            u for size in _UNION_SIZES for u in joined(count, links[blurred(closeness)], size)
        ]

        sizes = np.bincount(labels, seen.mass)
        growth = distance**2 / (1 / sizes[:, None] + 1 / sizes[links[:, 1]].reshape(count, -1))
        spare, wide = links[blurred(growth)[:_FAR_UNIONS]], blurred(-_scatters(seen, labels))
        return unions + [[*pair, label] for pair, label in zip(spare.tolist(), wide.tolist())]


def _near_clusters(centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the links `[k * near, 2]` to each cluster's nearest, and their lengths `[k, near]`."""
    points = torch.from_numpy(centers / (np.abs(centers).max() or 1))
    whole, first = Segments(torch.tensor([len(points)], device="cpu")), points.new_zeros(1).long()
    own, other, distance = nearest_others(points, whole, first, _NEIGHBORS)
    return torch.stack([own, other], 1).numpy(), distance.view(len(points), -1).numpy()


def _scatters(points: Elements, labels: np.ndarray) -> np.ndarray:
    """Return each cluster's sum of squared distances to its mean."""
    x = shifted(points.values)
    squares = np.square(x - centers_of(x, labels, points.mass)[labels]).sum(1)
    return np.bincount(labels, squares if points.mass is None else squares * points.mass)
