"""The split rule that takes out one colour, and what its network sees of cliques and cores."""

import torch
from torch import Tensor

from diconet_geo import nn
from diconet_geo.core.chooser import TIE

from .structure import MASS_ROUNDS, TINY, clique_masses, core_numbers
from .tries import best_grown

_MASSES = len(MASS_ROUNDS)
#: Outside training, a colour is grown from each of this many best first vertices,
_TRIES = 4
#: unless more vertices than this remain: one vertex then decides little.
_MOST_VERTICES = 700


class ColorClass(nn.MaximalSet):
    """Shows the network where the colours are decided.

    In a timetable that is the largest cliques, of which each colour must take a vertex. In a tree
    or a grid it is the rim of the set so far: parts that grow from two places may not fit.
    """

    alternates = True

    def next_set(self, whole: nn.Growing, run: nn.Run) -> Tensor:
        """Return the try that takes most of the mass in the graph's dense region."""
        if run.training:
            return self.grown(whole, run)
        segments = whole.candidates.segments
        scores = self.scores(whole, run).masked_fill(whole.degree == 0, -torch.inf)
        seeds = torch.zeros(len(scores), _TRIES, dtype=torch.bool, device=scores.device)
        for column in seeds.T:
            column.index_fill_(0, first := segments.argmax(scores, TIE), True)
            scores = scores.index_fill(0, first, -torch.inf)
        seeds[:, 1:] &= segments.spread(segments.sizes <= _MOST_VERTICES).unsqueeze(1)
        return best_grown(self, run, whole, seeds, worth=whole.fixed[:, 0])

    def fixed_features(self, cells: nn.Cells, run: nn.Run) -> Tensor:
        """The masses, their sums over the neighbours, and then what the network sees as it is."""
        assert cells.edges is not None
        segments, edges = cells.segments, cells.edges
        degree = edges.degree.float().unsqueeze(1)
        mass = clique_masses(edges, segments)
        around, core = edges.sum(mass), core_numbers(edges)
        # On a clique of k vertices, each has all but 1/k of the mass around it.
        clique = 1 / (1 - segments.sum(mass * around)[:, -1:]).clamp(min=1e-4)
        peaked = torch.cat([mass, around, core], 1)
        features = {
            "each over the cell's greatest": peaked / segments.spread(segments.max(peaked) + TINY),
            "degree over the clique": nn.squash(((degree + 1) / segments.spread(clique)).log()),
            "core over degree": core / degree.clamp(min=1),
            "small cliques": segments.spread(2 / clique.clamp(min=2)),
            "few neighbours": segments.spread((segments.mean(degree) + 1).rsqrt()),
        }
        return torch.cat([mass, around, run.task.features(cells), *features.values()], 1)

    def step_features(self, growing: nn.Growing) -> Tensor:
        mass, around = growing.fixed[:, :_MASSES], growing.fixed[:, _MASSES : 2 * _MASSES]
        rivals = growing.edges.sum(mass)
        is_on_rim = (growing.degree > growing.edges.degree).unsqueeze(1)
        usual = super().step_features(growing)[:, 2 * _MASSES :]
        return torch.cat([usual, rivals, around - rivals, 4 * is_on_rim - 2], 1)
