"""The kernel's side of `ops.nets`: the nets that one pair of parts can cut or mend."""

from typing import NamedTuple

import numpy as np

from .jit import Array, step
from .lanes import ROW, load_row, store
from .shared import CHUNK, NetArrays

#: Keeps a product of many small chances from turning subnormal, which is slow.
_LEAST_PRODUCT = 1e-25
_UNSEEN, _CLOSED = -1, -2


class PairNets(NamedTuple):
    """Each row's nets are padded to whole chunks, as edges are.

    Attributes:
        is_real: for each entry of `net`, 1; or 0 for padding.
        worth: `[H * ROW]`, twice what a net saves if it is wholly in the first part, and twice
            what in the second.
    """

    first_pin: Array
    row: Array
    first_net: Array
    net: Array
    is_real: Array
    worth: Array


@step
def pair_nets(
    whole: NetArrays, labels: Array, first: int, second: int, rows: Array, place: Array, seen: Array
) -> PairNets:
    """`place` gives the position in `rows`. `seen` is -1 for every net, before and after."""
    room = 1
    for vertex in rows:
        room += whole.first_net[vertex + 1] - whole.first_net[vertex] + CHUNK
    first_pin, row, worth = (
        np.zeros(room, np.int64),
        np.empty(room, np.uint32),
        np.zeros(room * ROW, np.float32),
    )
    net, is_real = np.zeros(room, np.uint32), np.zeros(room, np.float32)
    first_net, count = np.zeros(len(rows) + 1, np.int64), 0
    for own in range(len(rows)):
        end = first_net[own]
        for each in whole.net[whole.first_net[rows[own]] : whole.first_net[rows[own] + 1]]:
            if seen[each] == _UNSEEN:
                pins, in_first, in_second, is_lost = first_pin[count], False, False, False
                for at in range(whole.first_pin[each], whole.first_pin[each + 1]):
                    pin = whole.pin[at]
                    if place[pin] >= 0:
                        row[pins], pins = place[pin], pins + 1
                    else:
                        in_first |= labels[pin] == first
                        in_second |= labels[pin] == second
                        is_lost |= labels[pin] != first and labels[pin] != second
                is_lost = (is_lost and not whole.counts_parts[each]) or (in_first and in_second)
                seen[each] = _CLOSED
                if not is_lost and pins - first_pin[count] + in_first + in_second > 1:
                    at, weight = count * ROW, whole.weight[each]
                    worth[at] = worth[at + 1] = weight * (not in_second)
                    worth[at + 2] = worth[at + 3] = weight * (not in_first)
                    seen[each], first_pin[count + 1], count = count, pins, count + 1
            if seen[each] >= 0:
                net[end], is_real[end], end = seen[each], 1, end + 1
        first_net[own + 1] = max((end + CHUNK - 1) & -CHUNK, first_net[own] + CHUNK)
    for vertex in rows:
        for at in range(whole.first_net[vertex], whole.first_net[vertex + 1]):
            seen[whole.net[at]] = _UNSEEN
    end = first_net[-1]
    return PairNets(first_pin[: count + 1], row, first_net, net[:end], is_real[:end], worth)


@step
def stakes(nets: PairNets, row: int) -> tuple[float, float]:
    """Return the total weight of a vertex's nets, and that of the weights' squares."""
    total = square = 0.0
    for at in range(nets.first_net[row], nets.first_net[row + 1]):
        own = nets.net[at] * ROW
        weight = nets.is_real[at] * max(nets.worth[own], nets.worth[own + 2])
        total, square = total + weight, square + weight * weight
    return total, square


@step
def multiply(nets: PairNets, chances: Array, products: Array) -> None:
    """Write each net's worth, times the rows of its pins in the flat table `chances`."""
    first_pin, row, worth = nets.first_pin, nets.row, nets.worth
    for net in range(len(first_pin) - 1):
        product = load_row(worth, net * ROW)
        for at in range(np.uint64(first_pin[net]), np.uint64(first_pin[net + 1])):
            product = product * load_row(chances, row[at] * ROW) + _LEAST_PRODUCT
        store(products, net * ROW, product)


@step
def kept(nets: PairNets, net: int, spin: Array) -> float:
    """Return a net's weight if `spin` leaves it whole, or else 0."""
    pins, total = nets.row[nets.first_pin[net] : nets.first_pin[net + 1]], 0.0
    for row in pins:
        total += spin[row]
    return nets.worth[net * ROW + 2 * (total < 0)] * (abs(total) == len(pins))
