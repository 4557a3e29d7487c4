"""The split rule that grows a heavy independent set, and what its network sees."""

import torch
from torch import Tensor

from diconet_geo import nn

_CLAIM_ROUNDS = 5
#: One scoring's picks, with their neighbours, are about one in this many of the candidates.
_STRIDE = 16
#: A claim is never less, and a spread is never taken to be less.
_LEAST_CLAIM, _LEAST_SPREAD = 1e-8, 0.02


class HeavySet(nn.MaximalSet):
    """Sees only the graph of the candidates, and nothing that depends on its size.

    So a region of a large graph looks like the small graphs of training. The first of the task's
    features must be the vertex's weight, above 0.
    """

    alternates = True

    def step_features(self, growing: nn.Growing) -> Tensor:
        segments, edges = growing.candidates.segments, growing.edges
        weight, rivals = growing.fixed[:, :1], edges.degree.float().unsqueeze(1)
        claims = claims_of(weight, edges)
        logs = torch.cat([weight, rivals + 1, claims], 1).log()
        mean = segments.mean(logs)
        excess = logs - segments.spread(mean)
        spread = segments.mean(excess.abs()) + _LEAST_SPREAD
        features = {
            "weight, rivals and claims, against the others'": nn.squash(
                excess / segments.spread(spread)
            ),
            "how much weights and rivals vary": segments.spread(nn.squash(2 * spread[:, :2])),
            "the usual number of rivals": segments.spread(nn.squash(mean[:, 1:2] - 2)),
            "claims": 2 * claims,
            "few rivals": 2 / (rivals + 1),
            "outweighs all its rivals": claims[:, :1] >= 0.5,
        }
        return torch.cat([*features.values(), growing.fixed[:, 1:]], 1)

    def pick_counts(self, growing: nn.Growing, run: nn.Run) -> Tensor | None:
        if run.training:
            return None
        segments = growing.candidates.segments
        covered = segments.sizes + growing.edges.by_source.ptr[segments.ptr].diff()
        return segments.sizes.square() // (_STRIDE * covered)


def claims_of(weight: Tensor, edges: nn.Edges) -> Tensor:
    """Return `[K, rounds]`: each vertex's share of the weight on it and its rivals.

    In the next round, a weight counts only as much as its vertex's last share.
    """
    bid, claims = weight, []
    for _ in range(_CLAIM_ROUNDS):
        claims.append((bid / (bid + edges.sum(bid))).clamp_(min=_LEAST_CLAIM))
        bid = weight * claims[-1]
    return torch.cat(claims, 1)
