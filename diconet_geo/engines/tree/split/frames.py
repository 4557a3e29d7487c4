"""The features for which `Binary` has a kernel, and the call of that kernel."""

import numpy as np
import torch
from torch import Tensor

from ....core.features import columns, squash
from ....core.gnn import SplitNetwork
from ....core.layers import GAIN_RATE
from ....core.run import Run
from ....data.cells import Cells
from ....data.hierarchy import Hierarchy
from ....data.tree import UNCUT
from ....ops.dispatch import arrays, runs_kernels, side_by_side


def on_a_line(cells: Cells) -> Tensor:
    """Each number against its cell's mean and deviation."""
    return squash(cells.normalized)


def in_the_plane(cells: Cells) -> Tensor:
    """Each point in the whitened cell, along and across the way to its farthest point."""
    segments = cells.segments
    x, y = (axis.contiguous() for axis in cells.normalized.T)
    x = x * segments.spread((segments.mean(x * x) + 1e-30).rsqrt())
    y = y - x * segments.spread(segments.mean(x * y))
    y = (y * segments.spread((segments.mean(y * y) + 1e-24).rsqrt())).float()
    x = x.float()
    radius = (x * x + y * y).sqrt()
    far = segments.argmax(radius)
    length = radius[far] + 1e-12
    cos, sin = segments.spread(x[far] / length), segments.spread(y[far] / length)
    return squash(columns([x * cos + y * sin, y * cos - x * sin, radius]))


def has_kernel(run: Run) -> bool:
    """Return whether these are greedy cuts by one layer of our network, on one of these frames."""
    batch, network = run.batch, run.network
    frame = {1: on_a_line, 2: in_the_plane}.get(batch.values.shape[1])
    return (
        runs_kernels(batch.values)
        and run.task.features is frame
        and batch.edges is None
        and batch.residual is None
        and not run.training
        and run.split_chooser.temperature is None
        and type(network) is SplitNetwork
        and len(network.layers) == 1
    )


def bisected(run: Run, leaf_size: int, median_level: int, margin: float) -> Hierarchy:
    """Return the trees that `Binary` grows, but for rounding and the numbering of the cells."""
    from ....ops.kernels.bisect import bisect

    assert run.network is not None
    graphs, layer = run.batch.instances, arrays(_layer(run.network.state_dict()))[0]
    starts, values = arrays(graphs.ptr, run.batch.values)
    order, computed = np.arange(graphs.total), np.zeros(graphs.count, np.int64)
    options = leaf_size, median_level, margin, run.limits.depth

    def tree(each: int) -> np.ndarray:
        first, end = starts[each : each + 2]
        if end - first <= leaf_size:
            return np.array([[0], [0], [0], [end - first]])
        cells = np.empty((4, 2 * (end - first)), np.int64)
        own = values[first:end].T.copy(), order[first:end]
        made, computed[each] = bisect(*own, layer, *options, cells)
        return cells[:, :made]

    runs = side_by_side(lambda start, stop: list(map(tree, range(start, stop))), starts)
    trees = [each for own in runs for each in own]
    level, parent, start, count = trees[0] if len(trees) == 1 else np.hstack(trees)
    sizes = np.array([each.shape[1] for each in trees])
    if len(trees) > 1:
        parent += (sizes.cumsum() - sizes).repeat(sizes)
        start += starts[:-1].repeat(sizes)
    run.limits.enforce("depth", int(level.max()))
    run.split_scores += torch.from_numpy(computed)
    found = {"level": level, "parent": parent, "start": start, "count": count, "order": order}
    found["batch"] = np.arange(len(trees)).repeat(sizes)
    found |= {"tag": np.zeros_like(order), "reach": np.full(len(order), UNCUT, np.int32)}
    return Hierarchy(num_nodes=len(level), **{n: torch.from_numpy(x) for n, x in found.items()})


def _layer(weights: dict[str, Tensor]) -> Tensor:
    """Return the weights in the kernel's form."""
    gain = (GAIN_RATE * weights["readouts.0.log_gain"]).exp()
    units = [weights[f"layers.0.{name}"] for name in ("own.weight", "cell.weight")]
    units += [weights["layers.0.cell.bias"][:, None], gain * weights["readouts.0.linear.weight"].T]
    layer = torch.constant_pad_nd(torch.cat(units, 1), (0, 0, 0, 1))
    layer[-1, -1:] = gain * weights["readouts.0.linear.bias"]
    return layer
