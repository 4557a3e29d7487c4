"""Passes, starts and tours on the command line."""

import json
import os
import signal
from dataclasses import replace

import pytest

from diconet_geo import read
from diconet_geo.solver.resplit import Resplit
from diconet_geo.tasks.coloring import Coloring
from diconet_geo.tasks.convex_hull import ConvexHull
from diconet_geo.tasks.partition import Partition

TSPLIB = "NAME: t\nDIMENSION : 4\nEDGE_WEIGHT_TYPE: GEO\nNODE_COORD_SECTION\n" + (
    "07 0 0\n 8 4e0 0\n9 2 1\n10 4 3.5\n"
)


class Placed(ConvexHull):
    """A task on points with the optional arguments of a tour."""

    optional_arguments = {"metric": "euclidean", "ends": None}  # noqa: RUF012


def answers(out):
    return [each.get("labels", each.get("indices")) for each in map(json.loads, out.splitlines())]


def with_resplit(monkeypatch, propose):
    resplit = type("Scripted", (Resplit,), {"propose": lambda self, *given: propose(*given)})
    recipes = {
        name: replace(recipe, resplit=resplit, passes=5)
        for name, recipe in Coloring().recipes().items()
    }
    monkeypatch.setattr(Coloring, "recipes", lambda self: recipes)


def test_passes_and_seconds_reach_the_engine(cli, file, monkeypatch):
    with_resplit(monkeypatch, lambda answers, number: answers)
    path = file("1 2\n2 3\n")
    assert ", 5 passes" in cli("solve", "coloring", path)[1]
    assert ", 2 passes" in cli("solve", "coloring", path, "--passes", 2, "--seconds", 60)[1]
    assert " passes from" not in cli("solve", "coloring", path, "--seconds", 0)[1]
    seen = []
    with_resplit(monkeypatch, lambda answers, number: seen.append(number) or answers)
    assert cli("eval", "coloring", "--data", path, "--passes", 3, "--controls", 0)[0] == 0
    assert seen == [0, 1, 2] * 2  # the model, and its hand-set rule


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_writes_the_best_answer_and_stops_the_folder(
    name, cli, file, tmp_path, monkeypatch, request
):
    number = getattr(signal, name)
    if name != "SIGINT":  # under nohup, say, it is ignored
        before = signal.signal(number, signal.SIG_DFL)
        request.addfinalizer(lambda: signal.signal(number, before))
    with_resplit(monkeypatch, lambda answers, _: os.kill(os.getpid(), number) or answers)
    paths, output = [file("1 2\n2 3\n", name) for name in "ab"], tmp_path / "out.json"
    status, _, err = cli("solve", "coloring", *paths, "--output", output)
    (written,) = json.loads(output.read_text())
    assert status == 130 and "best answer so far" in err
    assert written["cost"] == 2 and written["interrupted"]


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".json", ".jsonl", ".part", ".tour"])
@pytest.mark.parametrize(
    ("task", "text", "flags"),
    [
        ("coloring", "source,target\n=a,#b\n#b,007\n007,=a\n7,007\n", ()),
        ("clustering", "label;x\na;1\nb;?\nc;9\nd;2\n", ("-k", 2, "--skip-bad-rows")),
        ("knapsack", "value,weight\n6,5\n,1\n4,4\n5,5\n", ("--capacity", 10, "--skip-bad-rows")),
        ("sorting", "value\n5\n?\n1\n3\n", ("--skip-bad-rows",)),
        ("convex_hull", TSPLIB, ()),
    ],
)
def test_what_output_wrote_is_a_start(task, text, flags, suffix, cli, file, tmp_path):
    command = ("solve", task, file(text), *flags, "--json", "--passes", 0)
    status, out, err = cli(*command, "--output", saved := tmp_path / f"out{suffix}")
    if suffix == (".part" if task in ("sorting", "convex_hull") else ".tour"):
        assert (status, out) == (2, "") and f"a {suffix} file holds" in err
    else:
        assert answers(cli(*command, "--start", saved, "--output", saved)[1]) == answers(out) != []


def test_a_start_is_used_and_checked(cli, file):
    command = ("solve", "coloring", file("a b\nb c\n", "g"), "--json", "--passes", 0, "--start")
    (labels,) = answers(cli(*command, file("node,label\nc,2\na,0\nb,1\n"))[1])
    assert labels == [0, 1, 2]
    for text, message in [
        ("node,label\na,0\nb,0\nc,1\n", "not a valid answer"),
        ("node,label\na,0\nb,1\n", "does not name 'c'"),
        ("node,colour\na,0\n", "no column 'label'"),
    ]:
        status, _, err = cli(*command, file(text))
        assert status == 2 and message in err


def test_each_file_of_a_folder_gets_its_own_start(cli, file):
    paths = [file("a b\nb c\n", name) for name in ("g", "h")]
    start = file(
        "file,instance,node,label\n" + "".join(f"old/h,0,{v},{i}\n" for i, v in enumerate("abc"))
    )
    _, out, err = cli("solve", "coloring", *paths, "--json", "--passes", 0, "--start", start)
    assert [max(each) for each in answers(out)] == [1, 2] and "holds no start" in err


def test_a_tour_file_has_the_instances_own_ids(cli, file, tmp_path):
    cli("solve", "convex_hull", file(TSPLIB, "t.tsp"), "--output", tmp_path / "t.tour")
    assert (tmp_path / "t.tour").read_text().endswith("TOUR_SECTION\n7\n8\n10\n-1\nEOF\n")


def test_tsplib_files_bring_their_metric(file):
    path = file(TSPLIB, "t.tsp")
    (points,) = read(Placed, path)
    assert points.metric == "GEO" and points.x.tolist() == [[0, 0], [4, 0], [2, 1], [4, 3.5]]
    assert read(Placed, path, metric="euclidean")[0].metric == "euclidean"
    assert "metric" not in read("clustering", path)[0]
    with pytest.raises(ValueError, match="DIMENSION is 5, but 4"):
        read(Placed, file(TSPLIB.replace(": 4", ": 5")))
    with pytest.raises(ValueError, match="TSPLIB file holds a matrix"):
        read(Placed, file("NAME: m\nEDGE_WEIGHT_TYPE: EXPLICIT\nEDGE_WEIGHT_SECTION\n0 1 0\n"))


def test_degrees_are_pointed_out_and_ends_count_the_files_rows(file):
    path = file("lat,lon\n1,2\n?,4\n5,6\n7,9\n")
    with pytest.warns(UserWarning, match="skipped"):
        (plain,) = read(Placed, path, skip_bad_rows=True, ends=(3, 0))
        (globe,) = read(Placed, path, skip_bad_rows=True, metric="haversine")
    assert plain.ends == (2, 0)
    assert "--metric haversine" in plain.notes and "haversine" not in globe.notes


def test_ctrl_c_during_refine_writes_the_unrefined_answer(cli, file, tmp_path, monkeypatch):
    monkeypatch.setattr(Partition, "refine", lambda *_: os.kill(os.getpid(), signal.SIGINT))
    path, output = file("1 2\n2 3\n3 4\n"), tmp_path / "out.json"
    status, _, err = cli("solve", "partition", path, "--refine", "--output", output)
    written = json.loads(output.read_text())
    written = written[0] if isinstance(written, list) else written
    assert status == 130 and "best answer so far" in err
    assert written["cost"] == 1 and written["interrupted"] and not written["refined"]
