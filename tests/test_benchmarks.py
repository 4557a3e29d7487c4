"""The harness measures what a benchmark declares, and the commands write its tables."""

import json
import re
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from conftest import shipped

from diconet_geo.reproduce import harness
from diconet_geo.reproduce.harness import (
    Case,
    Column,
    Comparison,
    Lab,
    Method,
    by_case,
    by_method,
    discover,
    over_seeds,
    solver,
)
from diconet_geo.reproduce.processes import added_megabytes

ROOT = Path(__file__).parents[1]
CASES = [Case("small", [1, 2], [1, 1]), Case("large", [10, 30], [10, 10])]
SAME, DOUBLE = Method("same", lambda t: t.instance), Method("double", lambda t: 2 * t.instance)


@pytest.fixture
def command(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    return import_module("benchmarks.__main__")


def table(comparison, **options):
    rows = comparison.table(comparison.measure(Lab(**options)))
    return [[text for _, text in row] for row in rows]


def mean_ratio(runs):
    return runs.ratio.mean()


def test_a_row_names_a_method_a_case_or_both():
    methods, total = [SAME, DOUBLE], Column("all", lambda runs: runs["cost"].sum(), ".0f")
    columns = [*by_case(CASES, mean_ratio, ".1f"), total]
    assert table(Comparison(CASES, methods, columns, published={"theirs": [7]})) == [
        ["same", "1.5", "2.0", "43"],
        ["double", "3.0", "4.0", "86"],
        ["*theirs*", "7.0", "", ""],
    ]
    turned = Comparison(CASES, methods, by_method(methods, mean_ratio, ".1f"), "cases")
    assert table(turned) == [["small", "1.5", "3.0"], ["large", "2.0", "4.0"]]
    both = Comparison(CASES, methods, [total], "both", ["case", "method"])
    assert table(both, rows=["LARGE"], methods=["doub"]) == [["large", "double", "80"]]


def test_choosing_a_method_keeps_its_reference_and_runs_no_other():
    cases = [replace(CASES[1], references="double")]
    methods = [DOUBLE, SAME, Method("broken", lambda trial: 1 / 0)]
    comparison = Comparison(cases, methods, by_method(methods, mean_ratio, ".1f"), "cases")
    assert table(comparison, methods=["same"]) == [["large", "1.0", "0.5", ""]]


def test_methods_warm_up_take_turns_and_get_equal_time(monkeypatch):
    calls = []
    monkeypatch.setattr(harness, "timed", lambda run: (0.25, run()))

    def noted(name, **fields):
        return Method(name, lambda t: calls.append((name, t.instance, t.seconds)) or 0, **fields)

    methods = [noted("a"), noted("b", as_long_as="a")]
    Comparison([Case("", [1, 2], seconds=8)], methods, []).measure(Lab(scale=0.5))
    assert [name for name, _, seconds in calls[:2] if seconds < 0.25] == ["a", "b"]
    assert calls[2:] == [("a", 1, 4), ("b", 1, 0.25), ("a", 2, 4), ("b", 2, 0.25)]


@pytest.mark.parametrize(
    ("lead", "seeds", "is_bold"), [(1, 1, True), (1, 3, False), (9, 3, True), (-9, 3, False)]
)
def test_only_a_lead_that_the_intervals_separate_is_bold(lead, seeds, is_bold):
    methods = [Method("a", lambda t: 20 + t.seed), Method("b", lambda t: 20 + lead + t.seed)]
    columns = by_method(methods, over_seeds(np.mean), ".1f")
    race = Comparison([Case("x", [0], [1])], methods, columns, "cases", bold=min)
    ((_, first, second),) = table(race, seeds=seeds)
    assert ("**" in first, "**" in second) == (is_bold, lead < 0)
    assert seeds == 1 or first.endswith("<sub>18.5 to 23.5</sub>")


def test_untrained_seeds_give_a_median_and_a_best_row():
    method = Method("untrained, {}", lambda t: [5, 1, 9][t.seed], seeds=3, best=min)
    rows = table(Comparison(CASES[:1], [method], [Column("", mean_ratio, ".0f")]))
    assert rows == [["untrained, median of 3", "5"], ["untrained, best of 3", "1"]]


def test_a_figure_says_when_answers_behind_it_are_not_valid():
    points = list(np.random.default_rng(0).random((2, 30, 2)))
    untrained = Lab().untrained("convex_hull")
    methods = [solver("trained", shipped("convex_hull")), solver("untrained", untrained)]
    column = Column("", lambda runs: runs["valid"].size, ".0f")
    rows = table(Comparison([Case("", points)], methods, [column], warm_up=False))
    assert rows == [["trained", "2"], ["untrained", "2 (0 valid)"]]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forgets a peak")
def test_added_memory_is_not_hidden_by_an_earlier_peak():
    assert np.ones(200 << 20, np.uint8).all()
    added, result = added_megabytes(lambda: np.ones(80 << 20, np.uint8).all())
    assert result and 40 < added < 120


def test_a_new_file_is_found_and_its_table_written(command, monkeypatch, tmp_path):
    (tmp_path / "extra").mkdir()
    source = "from diconet_geo.reproduce.harness import benchmark\n"
    source += "@benchmark()\ndef a(lab):\n    yield {'new': r'\\1'}\n"
    (tmp_path / "extra" / "one.py").write_text(source)
    (page := tmp_path / "README.md").write_text("<!-- benchmarks a -->\n| old |\n\n| other |\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(command, "ROOT", tmp_path)
    monkeypatch.setattr(command, "PACKAGES", ["extra"])
    write = ["a", "--write", "--data", str(tmp_path)]
    for partial in ["--scale=0.1"], ["--methods=x"], ["--instances=1"]:
        assert CliRunner().invoke(command.main, write + partial).exit_code == 2
    assert "old" in page.read_text()
    assert CliRunner().invoke(command.main, write).exit_code == 0
    assert page.read_text() == "<!-- benchmarks a -->\n| new |\n| --- |\n| \\1 |\n\n| other |\n"

    (tmp_path / "extra" / "two.py").write_text(source)
    sys.path_importer_cache.pop(str(tmp_path / "extra"))
    with pytest.raises(ValueError, match="two benchmarks are named a"):
        discover("extra")


def test_every_marked_table_has_a_benchmark(command):
    manual = "".join(page.read_text() for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md")))
    marked = set(re.findall(r"^<!-- benchmarks (\w+) -->$", manual, re.M))
    assert "headline" in marked and marked <= discover(*command.PACKAGES).keys()


def test_the_manual_has_the_training_cost_of_the_shipped_models(command):
    printed = CliRunner().invoke(command.main, ["training_cost"]).stdout
    assert printed[printed.index("<!--") :] in (ROOT / "docs" / "results.md").read_text()


def test_reproduce_trains_reports_and_goes_on(cli, tmp_path):
    command = ("reproduce", "knapsack", "--out", tmp_path, "--minutes", 0.002, "--instances", 2)
    assert cli(*command)[0] == 0
    page, weights = (tmp_path / "results.md").read_text(), tmp_path / "models" / "knapsack.flat"
    assert "poster: DiCoNet" in page and (tmp_path / "learning-curves.png").exists()
    before = (weights / "model.safetensors").read_bytes()
    for lost in (tmp_path / "knapsack.json", weights / "config.json"):
        lost.unlink()
    assert cli(*command)[0] == 0
    assert (tmp_path / "results.md").read_text() == page
    assert (weights / "model.safetensors").read_bytes() == before


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("hull", "the default | 100.0"),
        ("4.1", "quicksort | 100.0"),
        ("clustering", "one pass | 1.0"),
    ],
)
def test_reproduce_evaluates_shipped_models(name, row, cli, tmp_path):
    assert cli("reproduce", name, "--out", tmp_path, "--pretrained", "--instances", 1)[0] == 0
    (section,) = json.loads((tmp_path / "results.json").read_text()).values()
    assert row in section["tables"][-1] and not (tmp_path / "models").exists()
