"""What a user sees: pictures, and what prints at the prompt."""

import io

import networkx as nx
import numpy as np
import pytest
from conftest import draw, quietly, shipped
from matplotlib.figure import Figure
from released_tasks import TopThree

from diconet_geo import DiCoNet
from diconet_geo.data.graphs import as_graph
from diconet_geo.plots import places_of
from diconet_geo.solver.evaluation import Report


def drawn(solution):
    ax = solution.plot(Figure().subplots())
    ax.figure.savefig(io.BytesIO(), format="png", dpi=20)
    return ax


def test_every_task_draws_its_levels_and_its_history(task):
    model = shipped(task)
    solution = model.solve(draw(model, 600 if task == "convex_hull" else 60)[0], passes=1)
    *levels, answer = solution.plot_levels(figure=Figure()).axes
    assert levels and all(ax.has_data() and ax.get_title().startswith("level") for ax in levels)
    assert f"{solution.cost:.6g}" in answer.get_title()
    (line,) = solution.plot_history(Figure().subplots()).lines
    assert list(line.get_ydata()) == solution.history


def test_a_graph_is_drawn_at_its_coordinates():
    graph = nx.random_geometric_graph(30, 0.3, seed=0)
    dots = drawn(shipped("coloring").solve(graph)).collections[-1]
    np.testing.assert_array_equal(dots.get_offsets(), [pos for _, pos in graph.nodes(data="pos")])


def test_a_large_mesh_without_coordinates_gets_short_edges():
    graph = as_graph(nx.disjoint_union(nx.grid_2d_graph(40, 40), nx.empty_graph(5)))
    xy, (u, v) = places_of(graph).xy, graph.edge_index.numpy()
    assert np.linalg.norm(xy[u] - xy[v], axis=1).max() < np.ptp(xy) / 15


def test_a_dense_graph_is_its_matrix_with_empty_colour_classes():
    solution = shipped("coloring").solve(nx.gnp_random_graph(60, 0.5, seed=0))
    edges, first = drawn(solution).images[0].get_array(), (solution.labels == 0).sum()
    assert edges.sum() == solution.instance.num_edges and not edges[:first, :first].any()


def test_a_timetable_shows_each_slots_load_and_names_stay_text():
    exams = nx.complete_graph([r"$\nonsense$", "b", "c", "d"])
    nx.set_node_attributes(exams, dict(zip(exams, (5, 6, 7, 8))), "weight")
    ax = drawn(shipped("max_cut").solve(exams, k=3))
    assert sorted(bar.get_height() for bar in ax.patches) == [5, 6, 7, 8]
    assert "1 clashes" in ax.get_xlabel() and r"$\nonsense$" in [t.get_text() for t in ax.texts]


def test_an_ordered_answer_is_a_path_and_a_projection_says_so():
    numbers = np.random.default_rng(0).random(20)
    top = quietly(DiCoNet(TopThree).solve, numbers, refine=True, start=[3, 1, 2])
    assert drawn(top).lines[0].get_xdata().tolist() == top.indices.tolist()
    clusters = shipped("clustering").solve(np.random.default_rng(0).random((30, 5)), k=2)
    assert "5 dimensions, projected" in drawn(clusters).get_xlabel()


def test_solutions_and_models_print_in_three_lines():
    model = shipped("sorting")
    assert repr(model.solve(np.arange(1000)[::-1])).splitlines() == [
        "Solution of sorting for 1,000 elements",
        "  cost 0, valid",
        "  1,000 indices: 999 998 997 996 995 994 993 992 991 990 989 988 ...",
    ]
    assert "'quicksort'" in repr(model) and "trained for 300 steps" in repr(model)
    assert repr(DiCoNet("sorting")).splitlines()[2] == "  untrained"


def test_a_report_is_a_table():
    report = Report([{"method": "<b>ours</b>", "cost": 1.5}, {"method": "theirs", "exact": 1.0}])
    assert report.to_pandas()["cost"][0] == pytest.approx(1.5)
    assert "&lt;b&gt;ours" in report._repr_html_() and "<table" in report._repr_html_()
