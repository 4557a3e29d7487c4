"""The command line, as a user runs it."""

import csv
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import TASKS

from diconet_geo import DiCoNet
from diconet_geo.cli import main
from diconet_geo.tasks.sorting import Sorting

SQUARE = "name,lat,lon\n=cmd(),0,-1\n@in,1,0\n-b,0,2\nc,3,2\n+d,3,-1\n"
MAX_CUT = f"{Path(__file__).parents[1] / 'examples' / 'custom_max_cut.py'}:MaxCut"


def test_solve_prints_json_and_reports_its_columns(cli, file):
    status, out, err = cli("solve", "convex_hull", path := file(SQUARE), "--json")
    found = json.loads(out)
    assert status == 0 and "columns 3 (lon), 2 (lat)" in err and found.pop("seconds") > 0
    assert found == {
        **{"task": "convex_hull", "file": str(path), "instance": 0, "n": 5, "cost": 9},
        **{"valid": True, "refined": False, "indices": [0, 2, 3, 4]},
    }


def test_output_keeps_text_as_text_and_spares_the_input(cli, file, tmp_path):
    path, output, plot = file(SQUARE, "$\\bad{$.csv"), tmp_path / "out.csv", tmp_path / "p.png"
    assert cli("solve", "convex_hull", path, "--output", output, "--plot", plot)[0] == 0
    header, *rows = csv.reader(output.read_text().splitlines())
    assert header == ["name", "lat", "lon", "position"] and plot.read_bytes()[1:4] == b"PNG"
    assert rows[:3] == [["'=cmd()", "0", "-1", "0"], ["'@in", "1", "0", ""], ["'-b", "0", "2", "1"]]
    for given in (path, tmp_path):
        status, _, err = cli("solve", "convex_hull", given, "--output", path)
        assert status == 2 and "never overwritten" in err and path.read_text() == SQUARE


def test_graphs_come_back_by_name(cli, file, tmp_path):
    path, output = file("source,target\n007,7\n7,=A1\n"), tmp_path / "out.csv"
    found = json.loads(cli("solve", "coloring", path, "--json", "--output", output)[1])
    assert found["nodes"] == ["007", "7", "=A1"] and found["cost"] == 2
    assert [line.split(",")[0] for line in output.read_text().split()] == [
        "node",
        "007",
        "7",
        "'=A1",
    ]


def test_answers_refer_to_the_files_rows_when_some_are_skipped(cli, file):
    path, options = file("value\n5\n?\n1\n6\n"), ("--json", "--skip-bad-rows")
    assert json.loads(cli("solve", "sorting", path, *options)[1])["indices"] == [2, 0, 3]
    a, skipped, b, c = json.loads(cli("solve", "clustering", path, "-k", 2, *options)[1])["labels"]
    assert skipped is None and a == c != b


def test_a_failed_check_is_status_1(cli, file, tmp_path):
    DiCoNet("convex_hull").save_pretrained(tmp_path / "untrained")
    path = file("".join(f"{i * i % 37},{i**3 % 41}\n" for i in range(60)))
    command = ("solve", "convex_hull", path, "--model", tmp_path / "untrained")
    assert cli(*command)[0] == 1 and cli(*command, "--refine")[0] == 0


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("solve nothing {}", "unknown task"),
        ("solve sorting missing.csv", "no file or folder"),
        ("solve convex_hull {} --columns lat,height", "no column 'height'"),
        ("solve clustering {}", "needs k"),
        ("solve knapsack {} --capacity much", "capacity must be a number"),
        ("solve convex_hull {} --limit elements=2", "--limit elements=N"),
        ("solve convex_hull {} --model sorting", "a model for sorting"),
        ("solve convex_hull {} --device quantum", "cannot be used"),
        ("solve convex_hull {} --recipe paper_flat", "ships no weights"),
        ("eval sorting --sizes ten", "each size must be"),
        ("train sorting", "--out"),
    ],
)
def test_bad_input_is_one_message_and_status_2(command, message, cli, file):
    status, out, err = cli(*command.format(file(SQUARE)).split())
    assert (status, out) == (2, "") and message in err and "Traceback" not in err


def test_a_users_task_trains_solves_and_evaluates(cli, file, tmp_path):
    graph, run = file("a b 2\nb c 1\nc a 1\n", "g.txt"), tmp_path / "run"
    assert cli("train", MAX_CUT, "--out", run, "--steps", 2, "--data", graph)[0] == 0
    found = json.loads(cli("solve", MAX_CUT, graph, "--model", run, "--json", "--samples", 40)[1])
    assert found["cost"] == 3
    out = cli("eval", MAX_CUT, "--model", run, "--sizes", 12, "--controls", 1, "--json")[1]
    assert json.loads(out.splitlines()[-1])["method"] == "greedy placement"


def test_fine_tuning_on_a_folder_adds_to_the_record(cli, file, tmp_path):
    file("p edge 4 3\ne 1 2\ne 2 3\ne 3 4\n", "g.col")
    command = ("train", "coloring", "--model", "coloring", "--data", tmp_path, "--steps", 2)
    assert cli(*command, "--out", tmp_path / "run")[0] == 0
    first, second = DiCoNet.from_pretrained(tmp_path / "run").runs
    assert second["steps"] == 2 and "--model coloring" in second["command"] and first["steps"] > 2
    status, _, err = cli(*command, "--out", tmp_path / "run")
    assert status == 2 and "already holds a run" in err


def test_tasks_lists_them_all(cli):
    assert set(TASKS) <= set(cli("tasks")[1].split())


def test_help_does_not_import_torch():
    command = [sys.executable, "-X", "importtime", "-m", "diconet_geo", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "reproduce" in done.stdout and "click" in done.stderr and "torch" not in done.stderr


def test_what_a_baseline_prints_natively_stays_out_of_the_results(capfd, monkeypatch):
    def noisy(instance):
        os.write(1, b"chatter\n")
        return [0]

    monkeypatch.setattr(Sorting, "baselines", lambda self, tries: {"noisy": noisy})
    main(["eval", "sorting", "--sizes", "1", "--instances", "1", "--json"])
    out, err = capfd.readouterr()
    assert "noisy" in out and "chatter" not in out and "chatter" in err


def test_a_terminal_is_told_what_happens_and_a_pipe_is_not(cli, file, monkeypatch):
    command = ("solve", "convex_hull", file(SQUARE))
    assert "..." not in cli(*command)[2]
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    _, out, err = cli(*command)
    assert re.findall(r"(\w+)[\w. ]*\.\.\.", err) == ["loading", "reading", "solving"]
    assert "valid" in out and not err.split("\r")[-2].strip()
