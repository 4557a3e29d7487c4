"""The networks and the chooser, against independent transcriptions."""

import itertools

import numpy as np
import pytest
import torch
from torch_geometric.nn import SAGEConv

from diconet_geo.core.networks import MeanLayer
from diconet_geo.core.run import Chooser
from diconet_geo.nn import Segments
from diconet_geo.ops import segments as reductions
from diconet_geo.ops.edges import Edges


def sage(root, neighbors):
    conv = SAGEConv(neighbors.in_features, neighbors.out_features, root_weight=root is not None)
    conv.lin_l.weight = neighbors.weight
    conv.lin_l.bias = neighbors.bias
    if root is not None:
        conv.lin_r.weight = root.weight
    return conv


def complete(cell):
    return (cell[:, None] == cell).nonzero().T


def test_split_without_edges_is_message_passing_on_the_complete_graph():
    torch.manual_seed(0)
    layer, cells, x = MeanLayer(3, 5, None), Segments(torch.tensor([4, 1, 6])), torch.randn(11, 3)
    expected = sage(layer.own, layer.cell)(x, complete(cells.index)).relu()
    torch.testing.assert_close(layer(x, cells, None), expected)
    torch.testing.assert_close(layer(x, cells.index, None), expected)


def test_split_with_edges_matches_pyg_in_value_and_gradient():
    torch.manual_seed(0)
    layer, cells = MeanLayer(3, 5, 0), Segments(torch.tensor([9]))
    adjacency = (torch.rand(9, 9) < 0.3).triu(1)
    adjacency |= adjacency.T.clone()
    index, x = adjacency.nonzero().T, torch.randn(9, 3, requires_grad=True)
    ours = layer(x, cells, Edges(Segments(adjacency.sum(1)), index[1].contiguous()))
    theirs = sage(layer.own, layer.cell)(x, complete(cells.index))
    theirs = (theirs + sage(None, layer.neighbors[0])(x, index)).relu()
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(layer(x, cells.index, index), theirs)  # through PyG's propagate
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in (ours, theirs)))


@pytest.mark.parametrize("scatter", [False, True])
def test_segment_operations_match_numpy(scatter, monkeypatch):
    if scatter:
        pytest.importorskip("torch_scatter")
    else:
        monkeypatch.setattr(reductions, "torch_scatter", None)
    rng = np.random.default_rng(0)
    sizes = rng.integers(1, 9, 1500)
    x = rng.integers(-3, 4, sizes.sum()).astype(np.float32) / 2
    segments, tensor = Segments(torch.from_numpy(sizes)), torch.from_numpy(x)
    starts = sizes.cumsum() - sizes
    groups = np.split(x, starts[1:])
    assert segments.argmax(tensor).tolist() == [s + g.argmax() for s, g in zip(starts, groups)]
    assert segments.sum(tensor).tolist() == [g.sum() for g in groups]
    assert segments.descending(tensor).tolist() == np.lexsort((-x, segments.index)).tolist()
    assert segments.cumsum(tensor).tolist() == np.hstack([g.cumsum() for g in groups]).tolist()


def test_the_prefix_choice_has_an_unbiased_score_function():
    """The gradient of E[reward of the best two of four], against numerical integration."""
    scores, reward = torch.tensor([0.3, -0.5, 1.0, 0.0]), torch.tensor([1.0, -2.0, 0.5, 3.0])
    exact = scores.clone().requires_grad_()
    grid = torch.linspace(-20, 20, 4001)[:, None]
    above, expected = (exact - grid).sigmoid(), 0
    for first, second in itertools.permutations(range(4), 2):
        rest = [i for i in range(4) if i not in (first, second)]
        density = above[:, second] * (1 - above[:, second])
        chance = (above[:, first] * density * (1 - above[:, rest]).prod(1)).sum() * 0.01
        expected = expected + chance * (reward[first] + reward[second])
    expected.backward()

    count, estimate = 100_000, scores.clone().requires_grad_()
    chooser = Chooser(torch.ones(count), torch.Generator().manual_seed(0), track=True)
    groups, two = Segments(torch.full((count,), 4)), torch.full((count,), 2)
    taken = chooser.prefix(estimate.repeat(count), groups, torch.arange(count), two)[0]
    gain = taken.view(count, 4).float() @ reward
    ((gain - gain.mean()) * chooser.log_prob).mean().backward()
    torch.testing.assert_close(estimate.grad, exact.grad, atol=0.015, rtol=0)
