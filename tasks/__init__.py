"""The built-in tasks, a folder each."""

from torch import Tensor
from torch_geometric.data import Batch


def totals(batch: Batch, values: Tensor, nodes: Tensor | None = None) -> Tensor:
    """Return float64 `[B]`: the sum of `values`, which belong to `nodes` or to every node."""
    owner = batch.batch if nodes is None else batch.batch[nodes]
    values = values.double()
    return values.new_zeros(batch.num_graphs).index_add_(0, owner, values)
