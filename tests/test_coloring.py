"""What the shipped colouring model must see."""

import networkx as nx
import numpy as np
from conftest import shipped

from diconet_geo.tasks.coloring.generators import graph_from


def test_graphs_that_need_two_colours_get_two():
    rng = np.random.default_rng(0)
    graphs = [
        *(nx.from_prufer_sequence(rng.integers(n, size=n - 2).tolist()) for n in (5, 50, 300)),
        *(nx.barabasi_albert_graph(300, 1, seed) for seed in range(3)),
        *(nx.path_graph(rng.permutation(299)), nx.cycle_graph(rng.permutation(300))),
        *(nx.grid_2d_graph(17, 17), nx.grid_graph((5, 6, 7)), nx.star_graph(200)),
    ]
    assert [each.cost for each in shipped("coloring").solve_batch(graphs)] == [2] * len(graphs)


def test_passes_find_a_hidden_colouring():
    rng, hidden = np.random.default_rng(0), np.arange(110) % 10
    graph = graph_from((rng.random((110, 110)) < 0.5) & (hidden[:, None] != hidden))
    assert shipped("coloring").solve(graph, start=np.arange(110), passes=8).cost == 10


def test_the_dense_recipe_has_passes_too():
    assert shipped("coloring", "dense").solve(nx.path_graph(6), start=range(6), passes=2).cost == 2


def test_a_graph_with_no_edges_comes_down_to_one_colour():
    assert shipped("coloring").solve(nx.empty_graph(4), start=[0, 1, 0, 1], passes=1).cost == 1
