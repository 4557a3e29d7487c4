"""The guide's own answers, before any search, and their probability.

Vertices take their labels in turn, the surest first, among those that the earlier ones leave open.
So an answer meets the bounds, pins and conflicts as far as one sweep can. Its probability
is exact.
"""

import torch
from torch import Tensor

from ...core.networks import MASKED
from ...core.run import gumbel_noise
from ...ops.dispatch import arrays
from .terms import Terms


def decoded(
    terms: Terms, logits: Tensor, given: Tensor | None = None, draws: bool = False
) -> tuple[Tensor, Tensor]:
    """Return labels `[N]` and their log-probability `[B]`: the `given` ones, drawn or greedy."""
    from .kernels import decode

    graph, keys = terms.graph, logits.detach()
    order = graph.instances.descending(keys.softmax(1).amax(1))
    keys = keys + gumbel_noise(keys) if draws else keys
    labels = torch.zeros_like(order) if given is None else given
    first_exclusive = (
        terms.width + graph.size if terms.first_exclusive is None else terms.first_exclusive
    )
    is_open, labels = (each.copy() for each in arrays(terms.is_allowed, labels))
    decode(graph.arrays, *arrays(order, keys), first_exclusive, given is not None, is_open, labels)

    is_open, labels = (torch.from_numpy(each).to(logits.device) for each in (is_open, labels))
    is_further = labels >= terms.width
    if given is not None and bool((is_further & is_open.any(1)).any()):
        raise ValueError(
            f"answers must use the labels below {terms.width}, found {int(labels.max())}; "
            'guide={"labels": ...} sets how many colours or communities there are'
        )
    chances = logits.masked_fill(~is_open, MASKED).log_softmax(1)
    own = chances.gather(1, labels.clamp(max=terms.width - 1)[:, None])[:, 0]
    return labels, graph.instances.sum(own.masked_fill(is_further, 0))
