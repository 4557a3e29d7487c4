"""Files, DataFrames and Series are matched by name, and nothing that they state is dropped."""

import itertools
import json

import dimod
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from conftest import shipped
from scipy import sparse
from torch_geometric.data import Data

from diconet_geo import Groups, Limits, Task, read
from diconet_geo.api.pretrained import get_task
from diconet_geo.data.groups import GroupTerms
from diconet_geo.data.instances import as_instance
from diconet_geo.data.schema import split_keywords
from diconet_geo.limits import Infeasible
from diconet_geo.loader import ClusterData
from diconet_geo.tasks.clustering import DiCoNetClustering
from diconet_geo.tasks.qubo import DiCoNetSampler

NAMES = ["hub", "mill", "dock", "farm"]
MINUTES = pd.DataFrame([[0, 4, 9, 7], [5, 0, 6, 12], [8, 7, 0, 5], [7, 11, 6, 0.0]], NAMES, NAMES)
STOPS = pd.DataFrame({"x": [0, 3, 3, 0], "y": [0, 0, 4, 4], "demand": [0, 1, 2, 3]}, NAMES)
Q = pd.DataFrame([[-1, 4, 0, 0], [0, -2, 0, 0], [0, 0, -1, 2], [0, 0, 0, 1.5]], NAMES, NAMES)


def checked(task, value, **arguments):
    return as_instance(get_task(task), value, arguments, Limits())


def table_for(case, rng, n=7):
    """Return a task, its arguments, and a table with ids and remarks beside what it takes."""
    task, _, form = case.partition(" ")
    names = pd.Index([f"p{i}" for i in range(n)], name="name")
    demand = np.append(0, rng.integers(1, 6, n - 1))
    roles = {"demand": demand, "type": ["depot"] + ["customer"] * (n - 1)}
    arguments = {"cvrp": {"capacity": 9}, "knapsack": {"capacity": 99}, "clustering": {"k": 2}}
    arguments, beside = arguments.get(task, {}), roles if task == "cvrp" else {}
    if form or task == "qubo":
        square = rng.integers(1, 99, (n, n)) - 50 * (task == "qubo")
        metric = {"metric": "precomputed"} if form else {}
        return task, arguments | metric, pd.DataFrame(square, names, list(names)).assign(**beside)
    columns = {"knapsack": ["value", "weight"], "sorting": ["value"]}.get(task, ["x", "y"])
    table = pd.DataFrame(rng.integers(1, 60, (n, len(columns))), names, columns)
    return task, arguments, table.assign(id=rng.permutation(n) * 100, note="ok", **beside)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "case",
    [
        *["convex_hull", "sorting", "clustering", "knapsack", "qubo"],
        *["tsp", "tsp matrix", "cvrp", "cvrp matrix"],
    ],
)
def test_a_shuffled_frame_costs_what_its_file_does(case, seed, file):
    rng = np.random.default_rng(seed)
    task, arguments, table = table_for(case, rng)
    shuffled = table.iloc[rng.permutation(len(table)), rng.permutation(table.shape[1])]
    files = [read(task, file(each.to_csv()), **arguments)[0] for each in (table, shuffled)]
    frames = [shuffled, shuffled.reset_index()]
    effort = {"refine": True} if task in ("clustering", "knapsack") else {}
    found = shipped(task).solve_batch([*files, *frames], **arguments, **effort)
    found[0] = found[task == "cvrp"]  # where its search ends depends on the rows' order
    assert all(each.valid and each.cost == pytest.approx(found[0].cost) for each in found)
    for each in found[2:]:
        assert each.by_row().shape == (len(table),)
        assert task == "clustering" or each.instance.x.equal(
            found[1].instance.x.to(each.instance.x)
        )


@pytest.mark.parametrize(
    "demand",
    [
        STOPS.demand[::-1],
        STOPS.demand.sort_index().to_frame(),
        STOPS.demand[::-1].to_dict(),
        STOPS.demand.reset_index(drop=True),
    ],
)
def test_demands_follow_their_names(demand, file):
    places = STOPS[["x", "y"]]
    (saved,) = read("cvrp", file(places.to_csv()), demand=demand)
    for stops in (places, places.reset_index(), saved):
        found = shipped("cvrp").solve(stops, demand=demand, capacity=9, passes=0)
        assert found.instance.demand.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("places", "demand", "message"),
    [
        (STOPS, STOPS.demand.rename({"farm": "barn"}), "names 'barn', which"),
        (STOPS, STOPS.demand[:3], "gives nothing for 'farm'"),
        (STOPS, STOPS.demand.rename({"farm": "dock"}), "names 'dock' twice"),
        (np.eye(4, 2), pd.Series([0, 1, 2, 3], [0, 3, 2, 1]), r"sort_index\(\).*to_numpy\(\)"),
    ],
)
def test_demands_that_do_not_match_say_so(places, demand, message):
    with pytest.raises(ValueError, match=message):
        checked("cvrp", places, demand=demand, capacity=9)


def test_every_series_of_a_partition_follows_its_index():
    graph, by_name = nx.path_graph(NAMES), pd.Series([1, 2, 3, 4], NAMES)[::-1]
    labels, shares = pd.Series([0, 0, 1, 1], NAMES)[::-1], pd.Series([7, 3], [1, 0])
    given = {"node_weight": by_name, "move_cost": by_name, "previous": labels, "sizes": shares}
    found = shipped("partition").solve(graph, **given, pinned=labels[:1], start=labels, passes=0)
    options = found.instance.part_options
    assert found.instance.node_weight.tolist() == options["move_cost"].tolist() == [1, 2, 3, 4]
    assert found.labels.tolist() == [0, 0, 1, 1] and found.cost == 1 and found.valid


def test_other_series_follow_their_index():
    for start in (pd.Series(["hub", "dock", "mill", "farm"]), pd.Series([3, 1, 2, 0], NAMES[::-1])):
        tour = shipped("tsp").solve(STOPS[["x", "y"]], start=start, passes=0)
        assert tour.indices.tolist() == [0, 2, 1, 3]
    fitted = DiCoNetClustering(1).fit(STOPS[["x"]], sample_weight=STOPS.demand[::-1])
    assert fitted.cluster_centers_.tolist() == [[1.5]]
    groups = Groups([0, 1], [0, 1], least=pd.Series([1, 0], [1, 0]))
    assert GroupTerms.of(groups, 2, 2).least.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("task", "column", "cell", "kind"),
    [
        *(
            ("tsp", name, 480, "time windows")
            for name in ("open", "Closing time", "time_from", "Deliver after", "twEnd", "due_date")
        ),
        ("tsp", "Öffnung", "08:00-12:00", "time windows"),
        ("cvrp", "Lunch", 30, "breaks"),
        ("knapsack", "Qty available", 2, "copies of an item"),
    ],
)
def test_a_column_that_states_a_condition_is_refused(task, column, cell, kind, file):
    table = {"tsp": STOPS[["x", "y"]], "knapsack": STOPS.set_axis(["value", "weight", "a"], axis=1)}
    table = table.get(task, STOPS).assign(**{column: cell})
    capacity = {} if task == "tsp" else {"capacity": 9}
    message = rf"not support {kind}: column \d \({column[:4]}"
    with pytest.raises(ValueError, match=message):
        read(task, file(table.to_csv()))
    with pytest.raises(ValueError, match=message):
        checked(task, table, **capacity)


@pytest.mark.parametrize(
    "marks",
    [
        {"Type": ["shop", "shop", "Depot", "shop"]},
        {"is_depot": [False, False, True, False]},
        {"site": ["a", "Home Depot", "Depot", "b"]},
    ],
)
def test_one_depot_is_found_and_so_is_a_second(marks, file):
    stops = STOPS.assign(demand=[0, 1, np.nan, 3], **marks)
    twice = pd.concat([stops, stops[2:3].rename({"dock": "yard"})]).fillna({"demand": 0})
    saved = stops.to_csv() if "is_depot" not in marks else stops.fillna({"demand": 0}).to_csv()
    for found in (checked("cvrp", stops, capacity=9), *read("cvrp", file(saved))):
        assert found.depot == 2 and found.demand.tolist() == [0, 1, 0, 3]
    assert checked("cvrp", twice, capacity=9).depot == [2, 4]


def test_float32_loads_fill_a_vehicle():
    points, demand = np.random.default_rng(0).random((31, 2)), torch.ones(31) / 30
    demand[0] = 0
    assert shipped("cvrp").solve(points, demand=demand, capacity=1, vehicles=1, passes=1).valid


@pytest.mark.parametrize(
    "text",
    [
        MINUTES[NAMES[::-1]].to_csv(),
        MINUTES.reset_index().iloc[:, ::-1].to_csv(index=False),
        MINUTES.assign(remarks="checked").to_csv(),
        pd.concat([MINUTES, MINUTES.sum().to_frame("Total").T]).to_csv(),
        "Details,Values,,,\n" + MINUTES.to_csv().replace("\nhub", "\n,min,min,min,min\nhub"),
        MINUTES.set_axis([7, 5, 6, 9]).set_axis([7, 5, 6, 9], axis=1)[[5, 6, 7, 9]].to_csv(),
    ],
)
def test_forms_of_one_matrix(text, file):
    assert read("tsp", file(text), metric="precomputed")[0].x.tolist() == MINUTES.values.tolist()


def test_a_chart_of_one_triangle(file):
    chart = MINUTES.where(np.tri(4, k=-1, dtype=bool))
    whole = (chart.fillna(0) + chart.fillna(0).T).values.tolist()
    for given in (chart, chart.T.values, *read("tsp", file(chart.to_csv()), metric="precomputed")):
        assert checked("tsp", given, metric="precomputed").x.tolist() == whole
    with pytest.raises(ValueError, match="one triangle of the matrix is all zeros"):
        checked("tsp", chart.fillna(0), metric="precomputed")


def test_rows_of_legs_are_no_places():
    legs = MINUTES.stack().rename_axis(["origin", "destination"]).reset_index(name="km")
    with pytest.raises(ValueError, match="describe legs"):
        checked("tsp", legs.assign(minutes=legs.km * 2))


def test_units_totals_and_accounting_signs(file):
    text = "name,x,y\n,km,(km)\na,(1.5),2\nb,3,4-\nTotal,1.5,-2\n"
    assert read("convex_hull", file(text))[0].x.tolist() == [[-1.5, 2], [3, -4]]


VRP = (
    "# Monday\nname : t\ntype : CVRP\ncapacity : 9\nedge_weight_type : EXACT_2D\n{}"
    "node_coord_section\n1 0 0\n# the far ones\n2 1 1\n3 2 0\ndemand_section\n1 0\n2 4\n3 4\neof\n"
)


def test_vrplib_as_its_own_writer_allows(file):
    (instance,) = read("cvrp", file(VRP.format("vehicles : 1\nSERVICE_TIME : 0\n"), "a.vrp"))
    found = shipped("cvrp").solve(instance, passes=0)
    assert found.cost == pytest.approx(2 + 8**0.5) and instance.vehicles == 1
    with pytest.raises(ValueError, match="not support MAX_STOPS"):
        read("cvrp", file(VRP.format("max_stops : 25\n"), "a.vrp"))
    for layout, cells in ("FULL_MATRIX", "0 3 5 3 0 4 5 4 0"), ("UPPER_ROW", "3 5 4"):
        text = f"TYPE: TSP\nVEHICLES: 1\nEDGE_WEIGHT_FORMAT: {layout}\nEDGE_WEIGHT_SECTION\n{cells}"
        assert read("tsp", file(text))[0].x.tolist() == [[0, 3, 5], [3, 0, 4], [5, 4, 0]]


def energies(model):
    answers = itertools.product((0, 1), repeat=4)
    return [get_task("qubo").cost(checked("qubo", model), torch.tensor(x)) for x in answers]


def test_forms_of_one_qubo(file):
    terms = Q.stack().rename_axis(["i", "j"]).reset_index(name="value")
    texts = [Q.to_csv(index=False, header=False), Q[NAMES[::-1]].to_csv(), terms.to_csv()]
    forms = [Q[NAMES[::-1]], terms, Q.stack(), sparse.dok_array(Q.values)]
    forms += [read("qubo", file(text))[0] for text in texts]
    assert all(energies(each) == energies(Q.values) for each in forms)
    (shifted,) = read("qubo", file("# ObjectiveOffset 40\n4 1\n1 1 -3\n", "a.qs"))
    assert set(energies(shifted)) == {37, 40}


@pytest.mark.parametrize("vartype", ["BINARY", "SPIN"])
def test_a_coo_file_has_dimods_energies(vartype, file):
    model = dimod.BQM({0: -1, 1: 2, 2: 0.5, 3: 1}, {(0, 1): -3, (1, 3): 2}, 0, vartype)
    terms = "0 0 -1\n1 1 2\n2 2 .5\n3 3 1\n0 1 -3\n1 3 2\n"
    (found,) = read("qubo", file(f"# vartype={vartype}\n{terms}", "a.coo"))
    states = itertools.product(sorted(model.vartype.value), repeat=4)
    assert energies(found) == [model.energy(dict(enumerate(state))) for state in states]


def test_spins_are_pinned_and_the_sampler_takes_none():
    model = dimod.BQM({"a": -1, "b": -1}, {("a", "b"): -0.5}, 0, "SPIN")
    assert shipped("qubo").solve(model, pinned={"a": -1}).to_dict() == {"a": 0, "b": 1}
    assert DiCoNetSampler().sample(model, seed=None, num_reads=None).first.energy == -2.5
    with pytest.raises(ValueError, match="leave a free vertex out"):
        checked("max_cut", nx.path_graph(3), pinned={0: -1})


@pytest.mark.parametrize("columns", [["net", "cell"], ["Cell name", "Net name"]])
def test_a_netlist_is_read_by_its_header(columns, file):
    pins = pd.DataFrame({"n": "clk", "c": list("abcd")})[[name[0].lower() for name in columns]]
    path = file(pins.to_csv(index=False, header=columns))
    assert shipped("partition").solve(*read("partition", path, metric="cut")).cost == 1
    (clique,) = read("partition", path, groups=True)
    assert clique.nodes == list("abcd") and clique.num_edges == 12
    with pytest.raises(ValueError, match="pass metric= to read"):
        checked("partition", clique, metric="km1")


def test_a_netlist_keeps_its_weights_and_asks_about_lookalikes(file):
    path = file("net,cell,weight\nclk,a,2.5\nclk,b,2.5\n")
    assert read("partition", path)[0].edge_weight.tolist() == [2.5, 2.5]
    with pytest.raises(ValueError, match="'CLK' and 'clk' are two names"):
        read("partition", file("net,cell\nCLK,a\nclk,b\n"))


def test_bounds_that_are_given_together_all_hold():
    task, grid = get_task("partition"), nx.path_graph(100)
    both = task.constraints(checked(task, grid, k=4, imbalance=0.04, min_weight=10))
    assert (both.low, both.high) == (10, 26)
    assert task.constraints(checked(task, grid, k=4, max_weight=40)).high == 40
    shares = task.constraints(checked(task, grid, sizes=[3, 1], imbalance=0.2, max_weight=80))
    assert shares.high.ravel().tolist() == [80, 30]


@pytest.mark.parametrize("k", [None, 4])
def test_previous_labels_from_one_are_refused(k):
    with pytest.raises(ValueError, match="from 0"):
        checked("partition", nx.path_graph(4), previous=[1, 2, 3, 4], k=k)


def test_none_means_no_weights():
    graph = nx.Graph([(0, 1, {"weight": 5})])
    assert checked("communities", graph, edge_weight=None).edge_weight.tolist() == [1, 1]


def test_a_last_group_may_have_no_member():
    with pytest.raises(Infeasible, match="group 2 must count at least 1"):
        GroupTerms.of(Groups([0, 1], [0, 1], least=1, num_groups=3), 2, 2).require_possible()


def test_a_tasks_argument_beats_a_keyword():
    class Timed(Task):
        arguments = ("seconds", "format")

    keywords = {"seconds": 3, "passes": 2, "format": None}
    assert split_keywords(Timed(), keywords) == ({"passes": 2}, {"seconds": 3})


def test_labels_come_back_from_any_file(cli, file, tmp_path):
    graph, plan = file("source,target\n@a,=b\n=b,c\nc,d\n", "g.csv"), tmp_path / "plan.csv"
    fixed = ("--pinned", file("1\n-1\n-1\n0\n", "g.fix"))
    assert cli("solve", "partition", graph, *fixed, "--output", plan)[0] == 0
    status, out, err = cli("solve", "partition", graph, "--previous", plan, "--json")
    assert (status, json.loads(out)["labels"]) == (0, [1, 1, 0, 0]) and "warning" not in err


def test_an_empty_line_is_an_empty_hyperedge(file):
    (nets,) = read("partition", file("3 4\n1 2\n\n3 4\n", "a.hgr"))
    assert nets.edge_index.tolist() == [[0, 1, 2, 3], [0, 0, 2, 2]]


def test_an_invalid_answer_spares_the_file(cli, file, tmp_path):
    star, plan = file("".join(f"0 {i}\n" for i in range(1, 6)), "g.txt"), file("old", "plan.csv")
    status, _, err = cli("solve", "partition", star, "--connected", "--output", plan)
    assert status == 1 and plan.read_text() == "old" and "invalid-plan.csv is written" in err
    assert (tmp_path / "invalid-plan.csv").read_text().startswith("node,label")


def test_the_command_leaves_a_gpu_alone(cli, file, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.nn.Module, "to", lambda self, device: sent.append(device) or self)
    sent = []
    assert cli("solve", "sorting", file("2\n1\n"))[0] == 0 and sent == [torch.device("cpu")]


def test_a_saved_partition_is_used_only_for_its_graph(tmp_path, capsys):
    for edges in ([(0, 1), (2, 3)], [(0, 2), (1, 3)], [(0, 2), (1, 3)]):
        data = Data(edge_index=torch.tensor(edges).T, x=torch.arange(4.0)[:, None])
        parts = ClusterData(data, 2, save_dir=tmp_path, filename="parts.pt")
        assert sorted(tuple(sorted(parts[i].x[:, 0].tolist())) for i in range(2)) == edges
    assert capsys.readouterr().err.count("cutting") == 2


def test_a_matrix_with_names_on_one_axis():
    plain = MINUTES.reset_index(drop=True)
    found = checked("cvrp", plain, metric="precomputed", demand=STOPS.demand[::-1], capacity=9)
    assert found.demand.tolist() == [0, 1, 2, 3]
    with pytest.raises(ValueError, match="different orders"):
        checked("tsp", plain[sorted(NAMES)], metric="precomputed")


def test_numbers_that_a_frame_holds_as_text_count():
    assert checked("clustering", STOPS.astype({"y": str}), k=2).x.tolist() == STOPS.values.tolist()
    with pytest.raises(ValueError, match="column y must hold numbers"):
        checked("clustering", STOPS.assign(y=[0, 1, "?", 2]), k=2)


def test_a_name_that_may_be_the_depots_asks():
    stops = STOPS.assign(demand=[0, 0, 1, 1]).rename({"mill": "Home Depot"})
    with pytest.raises(ValueError, match="may be row 0, or 'Home Depot' in row 1"):
        checked("cvrp", stops, capacity=9)
    assert checked("cvrp", stops, capacity=9, depot=0).depot == 0


def test_triplets_that_a_spreadsheet_saved(file):
    texts = "4 2\n1 1 -3\n1 3 4\n", "4,2,\n1,1,-3\n1,3,4\n"
    first, second = (energies(*read("qubo", file(text))) for text in texts)
    assert first == second and set(first) == {0, -3, 5}


def test_an_empty_cell_of_q_is_zero_only_if_all_zeros_are_empty(file):
    (sparse_q,) = read("qubo", file(Q.replace(0, np.nan).to_csv()))
    assert energies(sparse_q) == energies(Q.values)
    with pytest.raises(ValueError, match="entry 1, 2 of Q is empty"):
        read("qubo", file(Q.replace(4, np.nan).to_csv()))


def test_a_matrix_after_a_cover_sheet_and_a_margin(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "a.xlsx") as book:
        pd.DataFrame({"About": ["Travel times"]}).to_excel(book, sheet_name="notes", index=False)
        MINUTES.to_excel(book, sheet_name="minutes", startrow=2, startcol=2)
    assert read("tsp", path, metric="precomputed")[0].x.tolist() == MINUTES.values.tolist()
