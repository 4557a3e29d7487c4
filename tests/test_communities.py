"""The task `communities`."""

import networkx as nx
import numpy as np
import pytest
import torch
from conftest import draw, shipped

from diconet_geo import read
from diconet_geo.data.cells import Packed
from diconet_geo.engines.multilevel.batch import cost_graph
from diconet_geo.engines.multilevel.communities import move_locally


def solve(graph, **arguments):
    return shipped("communities").solve(graph, **arguments)


def groups_of(found):
    part = found.to_dict()
    return [{v for v in part if part[v] == label} for label in range(found.labels.max() + 1)]


@pytest.mark.parametrize("seed", range(8))
def test_modularity_is_networkxs_and_communities_are_connected(seed):
    rng = np.random.default_rng(seed)
    graph = nx.gnm_random_graph(80, int(rng.integers(40, 300)), seed)
    graph.add_edges_from((v, v) for v in range(seed))
    nx.set_edge_attributes(graph, {edge: rng.random() for edge in graph.edges}, "weight")
    resolution = [0.5, 1, 2][seed % 3]
    found = solve(graph, resolution=resolution, passes=seed % 2)
    groups = groups_of(found)
    assert found.valid and all(nx.is_connected(graph.subgraph(group)) for group in groups)
    assert found.cost == pytest.approx(nx.community.modularity(graph, groups, "weight", resolution))
    louvain = nx.community.louvain_communities(graph, "weight", resolution, seed=0)
    assert found.cost > nx.community.modularity(graph, louvain, "weight", resolution) - 0.01


def test_known_optima_and_empty_graphs():
    assert solve(nx.karate_club_graph(), edge_weight=False, passes=3).cost == pytest.approx(
        0.41979, abs=1e-5
    )
    assert np.bincount(solve(nx.ring_of_cliques(8, 6)).labels).tolist() == [6] * 8
    assert solve(nx.path_graph(30), resolution=0).labels.tolist() == [0] * 30
    assert solve(nx.empty_graph(3)).labels.tolist() == [0, 1, 2] and solve(nx.Graph()).cost == 0


def test_the_hierarchy_nests_within_the_communities():
    found = solve(nx.grid_2d_graph(30, 30))
    hierarchy = found.hierarchy
    pairs = set(zip(hierarchy.cluster(1).tolist(), found.labels.tolist()))
    assert len(pairs) == found.labels.max() + 1 == len(hierarchy.cluster(1).unique())
    counts = [len(hierarchy.cluster(level).unique()) for level in range(hierarchy.depth + 1)]
    assert counts == sorted(set(counts)) and len(counts) > 3 and counts[-1] == 900


@pytest.mark.parametrize("is_kept", [False, True])
def test_the_kernel_and_the_reference_point_alike(monkeypatch, is_kept):
    model = shipped("communities")
    graphs = [nx.gnm_random_graph(n, 3 * n, n) for n in (50, 200, 90)]
    rng = np.random.default_rng(0)
    for graph in graphs:
        nx.set_edge_attributes(graph, {edge: rng.random() for edge in graph.edges}, "weight")
    seen = [model.task.elements(each.instance) for each in model.solve_batch(graphs)]
    graph = cost_graph(Packed(seen, torch.tensor([1, 2**40, 7**20]), torch.device("cpu")))
    labels, found = torch.arange(graph.size), []
    inputs = 4, labels, torch.tensor([True, True, False]), labels % 2 if is_kept else None
    for kernels in "10":
        monkeypatch.setenv("DICONET_KERNELS", kernels)
        with torch.no_grad():
            found.append(move_locally(graph, model.engine.split, *inputs))
    assert all(map(torch.equal, *found)) and len(found[0][0].unique()) < 250


def test_a_whole_solve_on_the_references(monkeypatch):
    graphs = draw(shipped("communities"), 200, 300)
    expected = [solve(graph).cost for graph in graphs]
    monkeypatch.setenv("DICONET_KERNELS", "0")
    assert [solve(graph).cost for graph in graphs] == pytest.approx(expected, rel=0.02)


def test_files_keep_their_loops_and_bad_input_is_named(file):
    (graph,) = read("communities", file("source,target\na,a\na,b\nb,b\n"))
    assert solve(graph).cost == pytest.approx(1 / 6)
    with pytest.raises(ValueError, match="resolution must be"):
        solve(graph, resolution=-1)
    with pytest.raises(ValueError, match="weights of 0 or more"):
        solve(nx.Graph([(0, 1, {"weight": -1}), (1, 2, {"weight": 2})]))
    with pytest.raises(ValueError, match="not connected"):
        solve(nx.path_graph(3), start=[0, 1, 0])
