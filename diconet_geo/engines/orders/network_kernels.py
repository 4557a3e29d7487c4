"""The kernel of the link network.

The channels of an end or of a link lie in the lanes of a vector.
"""

from typing import Any, NamedTuple

import numpy as np

from ...ops.jit import Array, inlined, kernel, step
from ...ops.lanes import LANES, filled, load, maximum, minimum, store, total
from .shared import POOLED, LinkWeights

#: Rows that a product takes at once. Arrays have room for a whole last block.
_ROWS = 4
#: Beyond this, the fraction for tanh is 1 within 1e-4.
_SATURATED = 4.97


class Activations(NamedTuple):
    """Room for a network's work: `[links, ...]` and `[ends, ...]`."""

    link: Array
    message: Array
    scores: Array
    end: Array
    sent: Array
    heard: Array
    hidden: Array


@step
def floats(rows: int, columns: int) -> Array:
    """Return zeros `[rows + _ROWS, columns]` that start at the start of a cache line."""
    size = (rows + _ROWS) * columns
    flat = np.zeros(size + LANES, np.float32)
    skipped = np.int64(-np.int64(flat.ctypes.data) % (4 * LANES)) // 4
    return flat[skipped : skipped + size].reshape(rows + _ROWS, columns)


@step
def activations(weights: LinkWeights, links: int, ends: int) -> Activations:
    width = weights.link_input.shape[1]
    return Activations(
        floats(links, width),
        floats(links, width),
        np.zeros(links, np.float32),
        floats(ends, width),
        floats(ends, 4 * width),
        floats(ends, 2 * width),
        floats(ends, width),
    )


@kernel
def score_links(
    weights: LinkWeights, of_links: Array, of_ends: Array, a: Array, b: Array, partner: Array
) -> tuple[Array, Array]:
    """Return the scores `[L]`, and each end's part `[M, POOLED]` of its fragment's embedding."""
    links, ends = len(of_links), len(of_ends)
    work = activations(weights, links, ends)
    link_x, end_x = floats(links, of_links.shape[1]), floats(ends, of_ends.shape[1])
    _copy(link_x, of_links)
    _copy(end_x, of_ends)
    forward(weights, work, link_x, end_x, a, b, partner, links, ends)
    own = np.empty((ends, POOLED), np.float32)
    for end in range(ends):
        for channel in range(POOLED):
            own[end, channel] = work.sent[end, 2 * work.end.shape[1] + channel]
    return work.scores, own


@inlined
def _copy(out: Array, x: Array) -> None:
    for row in range(len(x)):
        for column in range(x.shape[1]):
            out[row, column] = x[row, column]


@step
def tanh(x: Any) -> Any:
    """Lambert's continued fraction."""
    x = minimum(maximum(x, -_SATURATED), _SATURATED)
    q = x * x
    return x * (135135 + q * (17325 + q * (378 + q))) / (135135 + q * (62370 + q * (3150 + 28 * q)))


@step
def _silu(x: Any) -> Any:
    half = 0.5 * x
    return half + half * tanh(half)


@inlined
def _product(out: Array, x: Array, weights: Array, rows: int, adds: bool) -> None:
    """Add `x @ weights` to `out`; unless it `adds`, to the bias in the last row of `weights`."""
    inputs = len(weights) - (not adds)
    for block in range((rows + _ROWS - 1) // _ROWS):
        row = _ROWS * block
        for column in range(0, weights.shape[1], LANES):
            if adds:
                first, second = load(out, (row, column)), load(out, (row + 1, column))
                third, fourth = load(out, (row + 2, column)), load(out, (row + 3, column))
            else:
                first = second = third = fourth = load(weights, (inputs, column))
            for channel in range(inputs):
                weight = load(weights, (channel, column))
                first += x[row, channel] * weight
                second += x[row + 1, channel] * weight
                third += x[row + 2, channel] * weight
                fourth += x[row + 3, channel] * weight
            store(out, (row, column), first)
            store(out, (row + 1, column), second)
            store(out, (row + 2, column), third)
            store(out, (row + 3, column), fourth)


@inlined
def _send(work: Activations, of_link: Array, a: Array, b: Array, links: int) -> None:
    """Leave in `work.message` what each link makes of itself and of its two ends."""
    message, sent, width = work.message, work.sent, len(of_link)
    for column in range(0, width, LANES):
        for link in range(links):
            both = load(sent, (a[link], column)) + load(sent, (b[link], width + column))
            store(message, (link, column), both)
    _product(message, work.link, of_link, links, True)
    for column in range(0, width, LANES):
        for link in range(links):
            store(message, (link, column), _silu(load(message, (link, column))))


@inlined
def forward(
    weights: LinkWeights,
    work: Activations,
    link_x: Array,
    end_x: Array,
    a: Array,
    b: Array,
    partner: Array,
    links: int,
    ends: int,
) -> None:
    """Leave the scores in `work.scores`, and the embeddings' parts in `work.sent[:, 2H:]`."""
    message, sent, heard, hidden = work.message, work.sent, work.heard, work.hidden
    width, layers = work.end.shape[1], len(weights.of_end)
    _product(work.link, link_x, weights.link_input, links, False)
    _product(work.end, end_x, weights.end_input, ends, False)
    for layer in range(layers + 1):
        of_end = weights.of_end[layer] if layer < layers else weights.of_last_end
        _product(sent, work.end, of_end, ends, False)
        _send(work, weights.of_link[layer], a, b, links)
        if layer == layers:
            break
        for column in range(0, width, LANES):
            for end in range(ends):
                store(heard, (end, column), filled(0))
                store(heard, (end, width + column), filled(0))
                told = load(sent, (partner[end], 3 * width + column))
                store(hidden, (end, column), load(sent, (end, 2 * width + column)) + told)
            for link in range(links):
                left, right = (a[link], column), (b[link], width + column)
                store(heard, left, load(heard, left) + load(message, (link, column)))
                store(heard, right, load(heard, right) + load(message, (link, column)))
        _product(hidden, heard, weights.heard[layer], ends, True)
        for column in range(0, width, LANES):
            for end in range(ends):
                store(hidden, (end, column), _silu(load(hidden, (end, column))))
        _product(work.link, message, weights.link_change[layer], links, True)
        _product(work.end, hidden, weights.end_change[layer], ends, True)
    for link in range(links):
        score = filled(0)
        for column in range(0, width, LANES):
            score += load(message, (link, column)) * load(weights.score, column)
        work.scores[link] = total(score) + weights.score[width]
