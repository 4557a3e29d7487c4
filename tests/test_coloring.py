"""What the shipped colouring model must see."""

import networkx as nx
import numpy as np
import pytest
from conftest import shipped

from diconet_geo import DiCoNet
from diconet_geo.tasks.coloring import graph_from


def test_graphs_that_need_two_colours_get_two():
    rng = np.random.default_rng(0)
    graphs = [
        *(nx.from_prufer_sequence(rng.integers(n, size=n - 2).tolist()) for n in (5, 50, 300)),
        *(nx.barabasi_albert_graph(300, 1, seed) for seed in range(3)),
        *(nx.path_graph(rng.permutation(299)), nx.cycle_graph(rng.permutation(300))),
        *(nx.grid_2d_graph(17, 17), nx.grid_graph((5, 6, 7)), nx.star_graph(200)),
        *(nx.path_graph(rng.permutation(20_000)), nx.grid_2d_graph(100, 100)),
        nx.from_prufer_sequence(rng.integers(20_000, size=19_998).tolist()),
    ]
    assert [each.cost for each in shipped("coloring").solve_batch(graphs)] == [2] * len(graphs)


def test_passes_find_a_hidden_colouring():
    rng, hidden = np.random.default_rng(0), np.arange(110) % 10
    graph = graph_from((rng.random((110, 110)) < 0.5) & (hidden[:, None] != hidden))
    assert shipped("coloring").solve(graph, start=np.arange(110), passes=8).cost == 10


def test_the_networks_moves_save_colours_that_untrained_moves_do_not():
    model, other = shipped("coloring"), DiCoNet.from_pretrained("coloring")
    other.engine.split.exchange = DiCoNet("coloring").engine.split.exchange
    graphs = [nx.gnp_random_graph(100, 0.5, seed) for seed in range(4)]
    ours, theirs = (sum(s.cost for s in m.solve_batch(graphs, passes=4)) for m in (model, other))
    assert ours < theirs


@pytest.mark.parametrize("recipe", ["dense", "gnn"])
def test_the_older_recipes_have_passes_too(recipe):
    assert shipped("coloring", recipe).solve(nx.path_graph(6), start=range(6), passes=2).cost == 2


def test_a_graph_with_no_edges_comes_down_to_one_colour():
    assert shipped("coloring").solve(nx.empty_graph(4), start=[0, 1, 0, 1], passes=1).cost == 1
