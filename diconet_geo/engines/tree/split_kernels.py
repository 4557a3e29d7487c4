"""The kernel of `Binary` for numbers and for points in the plane: whole trees, depth first."""

from typing import Any

import numpy as np

from ...ops.jit import Array, exact, inlined, kernel
from ...ops.lanes import LANES, filled, load, maximum, store

_float = np.float32


@kernel
def bisect(
    values: Array,
    order: Array,
    layer: Array,
    leaf_size: int,
    median_level: int,
    margin: float,
    depth: int,
    cells: Array,
) -> tuple[int, int]:
    """Permute `values` `[d, n]` and `order` into leaf order; return the cells and scores made.

    `layer` `[H + 1, 2 F + 2]` has each unit's weights for an element and for its cell's mean, its
    bias and its readout; its last row ends with the readout's bias. `cells` `[4, C]` gets each
    cell's level, parent, start and count. No cell is cut beyond level `depth`.
    """
    size, features = len(order), (layer.shape[1] - 2) // 2
    wide, x = np.empty(values.shape), np.zeros((features + 1, size + LANES), np.float32)
    scores, bias = x[features], np.empty(len(layer), np.float32)
    spare, pending = np.empty(size, np.int64), np.empty(min(size, depth) + 3, np.int64)
    cells[0, 0], cells[1, 0], cells[2, 0], cells[3, 0], pending[0] = 0, 0, 0, size, 0
    made, waiting, computed = 1, 1, 0
    while waiting:
        waiting -= 1
        cell = pending[waiting]
        level, start, count = cells[0, cell], cells[2, cell], cells[3, cell]
        if count <= leaf_size or level > depth:
            continue
        for axis in range(len(values)):
            _normalize(values[axis, start : start + count], wide[axis, :count])
        if len(values) == 1:
            for row in range(count):
                x[0, row] = _squashed(_float(wide[0, row]))
        else:
            _whiten(wide[0, :count], wide[1, :count], x)
        _score(x, count, layer, bias)
        bound, computed = _float(0), computed + count
        right = _count_above(scores[:count], bound) * (level < median_level)
        if right == 0 or right == count:
            bound = _beside_median(scores[:count], x[0, :count], _float(margin))
            right = _count_above(scores[:count], bound)
        if right == 0 or right == count:
            continue
        for axis in range(len(values)):
            _partition(values[axis, start : start + count], scores, bound, wide[0])
        _partition(order[start : start + count], scores, bound, spare)
        for first, members in ((start, count - right), (start + count - right, right)):
            cells[0, made], cells[1, made] = level + 1, cell
            cells[2, made], cells[3, made] = first, members
            pending[waiting], made, waiting = made, made + 1, waiting + 1
    return made, computed


@inlined
def _mean_product(a: Array, b: Array) -> float:
    total = 0.0
    for row in range(len(a)):
        total += a[row] * b[row]
    return total / len(a)


@inlined
def _sums(x: Array) -> tuple[float, float]:
    """Return the sum of `x`, and that of its magnitudes."""
    total = size = 0.0
    for row in range(len(x)):
        total, size = total + x[row], size + abs(x[row])
    return total, size


@exact
def _normalize(values: Array, out: Array) -> None:
    """As `Cells.normalized`."""
    origin = values[0]
    for row in range(len(out)):
        out[row] = values[row] - origin
    mean = _sums(out)[0] / len(out)
    for row in range(len(out)):
        out[row] -= mean
    scale = _sums(out)[1] / len(out)
    scale += scale == 0
    for row in range(len(out)):
        out[row] /= scale


@exact
def _squashed(x: Any) -> Any:
    return x / (abs(x) * _float(0.25) + _float(1))


@inlined
def _whiten(a: Array, b: Array, x: Array) -> None:
    """As `frames.in_the_plane`."""
    scale = 1 / np.sqrt(_mean_product(a, a) + 1e-30)
    slope = _mean_product(a, b) * scale
    for row in range(len(a)):
        a[row] *= scale
        b[row] -= a[row] * slope
    scale, far = 1 / np.sqrt(_mean_product(b, b) + 1e-24), 0
    along, across, radius = x[0], x[1], x[2]
    for row in range(len(a)):
        u, v = _float(a[row]), _float(b[row] * scale)
        along[row], across[row], radius[row] = u, v, np.sqrt(u * u + v * v)
    length = radius[0]
    for row in range(len(a)):
        if radius[row] > length:
            far, length = row, radius[row]
    cos, sin = along[far] / (length + _float(1e-12)), across[far] / (length + _float(1e-12))
    for row in range(len(a)):
        u, v = along[row], across[row]
        along[row], across[row] = _squashed(u * cos + v * sin), _squashed(v * cos - u * sin)
        radius[row] = _squashed(radius[row])


@inlined
def _score(x: Array, count: int, layer: Array, bias: Array) -> None:
    """Write the network's scores into the last row of `x`, from the features in the others."""
    features, units = len(x) - 1, len(layer) - 1
    for unit in range(units):
        bias[unit] = layer[unit, 2 * features]
    for feature in range(features):
        mean = _float(_sums(x[feature, :count])[0] / count)
        for unit in range(units):
            bias[unit] += mean * layer[unit, features + feature]
    for row in range(0, count, LANES):
        scores = filled(layer[units, 2 * features + 1])
        for unit in range(units):
            hidden = bias[unit] + layer[unit, 0] * load(x, (0, row))
            if features > 1:
                hidden += layer[unit, 1] * load(x, (1, row)) + layer[unit, 2] * load(x, (2, row))
            scores += maximum(hidden, 0) * layer[unit, 2 * features + 1]
        store(x, (features, row), scores)


@inlined
def _count_above(scores: Array, bound: Any) -> int:
    count = 0
    for row in range(len(scores)):
        count += scores[row] > bound
    return count


@inlined
def _beside_median(scores: Array, spare: Array, margin: Any) -> Any:
    """As `binary._above_median`: return the score above which an element goes right."""
    low = high = scores[0]
    for row in range(len(scores)):
        spare[row], low, high = scores[row], min(low, scores[row]), max(high, scores[row])
    first, last, middle = 0, len(spare) - 1, (len(spare) - 1) - len(spare) // 2
    while first < last and low < high:  # Hoare's selection
        pivot, up, down = spare[middle], first, last
        while up <= down:
            while spare[up] < pivot:
                up += 1
            while spare[down] > pivot:
                down -= 1
            if up <= down:
                spare[up], spare[down], up, down = spare[down], spare[up], up + 1, down - 1
        first, last = up if down < middle else first, down if middle < up else last
    median, gap = spare[middle], (high - low) * margin
    bound = median + gap if high - median > median - low else median - gap
    return bound if bound < high else low


@inlined
def _partition(items: Array, scores: Array, bound: Any, spare: Array) -> None:
    """Move the items that score above `bound` behind the others, stably."""
    left = right = np.uint64(0)
    for row in range(len(items)):
        item, is_right = items[row], np.uint64(scores[row] > bound)
        items[left] = spare[right] = item
        left, right = left + (np.uint64(1) - is_right), right + is_right
    for row in range(right):
        items[left + np.uint64(row)] = spare[row]
