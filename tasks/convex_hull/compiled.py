"""Handing the pointer's weights to the kernels of `Splice`."""

from typing import Any

import torch
from torch import Tensor

from diconet_geo import nn
from diconet_geo.core.chooser import TIE
from diconet_geo.core.features import HALF_GAP_LOG
from diconet_geo.core.layers import GAIN_RATE
from diconet_geo.engines.tree.merge.pointer import Encoded
from diconet_geo.ops.dispatch import arrays, runs_kernels
from diconet_geo.ops.kernels.shared_sets import Weights

from .turns import APART, DOUBTFUL, turn_features


def has_kernels(merge: nn.Cycle, run: nn.Run) -> bool:
    """Return whether these are greedy picks by our own network, from our own features."""
    return (
        runs_kernels(run.batch.values)
        and not torch.is_grad_enabled()
        and run.task.pair_features is turn_features
        and type(merge.relation) is nn.Scorer
        and not merge.window
        and run.rank is None
        and run.merge_chooser.temperature is None
    )


def wrapped(
    merge: nn.Cycle, candidates: nn.Candidates, seen: Encoded, run: nn.Run
) -> tuple[Tensor, nn.Segments]:
    """Return what `Cycle` keeps of each cell, in order."""
    from diconet_geo.ops.kernels.wrap import wrap

    gru = merge.decoder.state_dict()
    parts = [torch.cat([gru[f"weight_{n}"].T, gru[f"bias_{n}"][None]]) for n in ("ih", "hh")]
    cells = candidates.segments.ptr, seen.values, seen.normalized, seen.keys, seen.state
    networks = _weights(merge.opening), _weights(merge.relation), *arrays(torch.stack(parts))
    found = wrap(*arrays(*cells), *networks, _scales(), min(run.limits.work, 2**62))
    slots, sizes, work = map(torch.from_numpy, found)
    run.note_work(candidates.instance, work, int(work.sum()))
    return candidates.elements[slots], nn.Segments(sizes, len(slots))


def spliced(
    merge: nn.Cycle,
    chains: tuple[Tensor, Tensor, Tensor],
    candidates: nn.Candidates,
    values: Tensor,
    attention: Tensor,
    run: nn.Run,
) -> list[Tensor]:
    """Return the `chains`, which are used up, without the positions that pointers pass over."""
    from diconet_geo.ops.kernels.wrap import splice

    own, network = arrays(*chains), _weights(merge.relation)
    left, work = splice(*own, *arrays(values, attention), network, _scales(), len(candidates.cell))
    run.note_work(candidates.instance, torch.from_numpy(work), int(work.sum()))
    return [torch.from_numpy(each[:left]) for each in own]


def _weights(scorer: Any) -> Weights:
    """The readout's bias changes no pick."""
    first = torch.cat([scorer.hidden.weight.T, scorer.hidden.bias[None]])
    heads = scorer.readout.linear.weight * (GAIN_RATE * scorer.readout.log_gain).exp()
    return Weights(*arrays(first, heads))


def _scales() -> Any:
    from diconet_geo.ops.kernels.wrap import Scales

    return Scales(TIE, float(HALF_GAP_LOG), DOUBTFUL, APART)
