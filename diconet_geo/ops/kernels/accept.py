"""The kernel's side of `IsingProblem.accepted`: which of a pair's changes are kept."""

import numpy as np

from .ising import Ising
from .jit import Array, step
from .nets import PairNets, kept
from .rounding import beyond, lean, signs, weight_in_first
from .shared import PLATEAU, ROUNDING, TINY


@step
def _regions(problem: Ising, nets: PairNets | None, spin: Array) -> tuple[Array, Array]:
    """Return each vertex's region of changes or -1, and each region's gain."""
    first_edge, neighbour, coupling, old = problem[0], problem[1], problem[2], problem.spin
    region, stack = np.full(len(spin), -1, np.int32), np.empty(len(spin), np.int32)
    gain, count = np.empty(len(spin)), 0
    if nets is not None:
        is_counted = np.zeros(len(nets.first_pin), np.bool_)
    for seed in range(len(spin)):
        if spin[seed] == old[seed] or region[seed] >= 0:
            continue
        stack[0], region[seed], gain[count], waiting = seed, count, 0, 1
        while waiting:
            waiting -= 1
            row = stack[waiting]
            held = np.float64(problem.field[row])
            for edge in range(first_edge[row], first_edge[row + 1]):
                other = neighbour[edge]
                if spin[other] == old[other]:
                    held += coupling[edge] * old[other]
                elif region[other] < 0:
                    stack[waiting], region[other] = other, count
                    waiting += 1
            gain[count] += spin[row] * held
            if nets is not None:
                for at in range(nets.first_net[row], nets.first_net[row + 1]):
                    net = np.int64(nets.net[at])
                    if nets.is_real[at] and not is_counted[net]:
                        is_counted[net] = True
                        gain[count] += kept(nets, net, spin) - kept(nets, net, old)
                        for other in nets.row[nets.first_pin[net] : nets.first_pin[net + 1]]:
                            if spin[other] != old[other] and region[other] < 0:
                                stack[waiting], region[other] = other, count
                                waiting += 1
        count += 1
    return region, gain[:count]


@step
def accept(
    problem: Ising, nets: PairNets | None, spin: Array, bounds: Array, saved: float | None
) -> None:
    """Undo the changes in `spin` that `IsingProblem.accepted` does not keep.

    `saved` is what they save on groups, if there are any.
    """
    region, gain = _regions(problem, nets, spin)
    if saved is not None:
        gain = np.full(1, gain.sum() + saved)
        for row in range(len(region)):
            region[row] = min(region[row], 0)
    weight, low, high = problem.weight, bounds[0], bounds[1]
    shift = np.zeros((len(weight), len(gain)))
    for row in range(len(region)):
        for load in range(len(weight) * (region[row] >= 0)):
            shift[load, region[row]] += spin[row] * weight[load, row]
    lightest = weight_in_first(weight[0], problem.spin)
    worth, size = np.empty(len(gain), np.float32), np.empty(len(gain))
    for own, shifted in enumerate(shift[0]):
        size[own], lightest = abs(shifted), lightest + min(shifted, 0.0)
        worth[own] = (gain[own] + PLATEAU) / (size[own] + TINY) * (-1 if shifted < 0 else 1)
    picked = signs(worth)
    lean(worth, size, picked, low[0] - lightest, high[0] - lightest)
    whole_gain = partial_gain = 0.0
    for own in range(len(gain)):
        picked[own] = (picked[own] > 0) != (shift[0, own] < 0)
        whole_gain, partial_gain = whole_gain + gain[own], partial_gain + picked[own] * gain[own]

    excess = whole = partial = best = 0.0
    for load in range(len(weight)):
        before = after_all = after_picked = weight_in_first(weight[load], problem.spin)
        for own in range(len(gain)):
            after_all += shift[load, own]
            after_picked += picked[own] * shift[load, own]
        excess += beyond(before, low[load], high[load])
        whole += beyond(after_all, low[load], high[load])
        partial += beyond(after_picked, low[load], high[load])
    noise = ROUNDING * weight[0].sum()
    takes_whole = whole < excess - noise or (whole <= excess + noise and whole_gain >= best)
    if takes_whole:
        excess, best = whole, whole_gain
    takes_picked = partial < excess - noise or (partial <= excess + noise and partial_gain >= best)
    for row in range(len(spin)):
        if region[row] >= 0 and not (picked[region[row]] > 0 if takes_picked else takes_whole):
            spin[row] = -spin[row]
