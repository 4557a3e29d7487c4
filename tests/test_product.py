"""The examples, the manual's snippets, the benchmarks and the wheel all run."""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from conftest import quietly

from diconet_geo import DiCoNet

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture
def brief(monkeypatch, tmp_path):
    """Runs in an empty folder, with every training run and evaluation cut short."""
    fit, evaluate = DiCoNet.fit, DiCoNet.evaluate
    short = {"steps": 2, "minutes": None, "progress": False}
    few = {"instances": 1, "controls": 1}
    monkeypatch.setattr(DiCoNet, "fit", lambda *args, **given: fit(*args, **given | short))
    monkeypatch.setattr(DiCoNet, "evaluate", lambda *args, **given: evaluate(*args, **given | few))
    monkeypatch.chdir(tmp_path)

    def run(path, *argv):
        monkeypatch.setattr(sys, "argv", [path, *map(str, argv)])
        try:
            quietly(runpy.run_path, str(ROOT / path), run_name="__main__")
        except SystemExit as stop:
            return stop.code
        return 0

    return run


@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("examples/*.py")))
def test_examples_run(name, brief, capsys):
    assert brief(f"examples/{name}.py") == 0
    out = capsys.readouterr().out
    assert "untrained" in out if name.startswith("custom") else Path(f"{name}.png").exists()
    assert "False" not in out


def test_the_hull_example_takes_a_file_and_trains(brief, file, capsys):
    path = file("x,y\n0,0\n1,0\n0,1\n.2,.2\n")
    assert brief("examples/convex_hull.py", path) == 0
    assert "3 vertices of 4 points" in capsys.readouterr().out
    assert brief("examples/convex_hull.py", "--train", "--plot", "weak.png") == 1  # after 2 steps
    assert "exact check: passed" not in capsys.readouterr().out and Path("weak.png").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manuals_snippets_run_and_its_links_lead_somewhere(page, brief):
    text, names = page.read_text(), {"__name__": "snippet"}
    for snippet in re.findall(r"```python\n(.*?)```", text, re.S):
        quietly(exec, compile(snippet, str(page), "exec"), names)
    for link in re.findall(r"\]\((?!http|#)([^)#]+)", text):
        assert (page.parent / link).exists()


def test_benchmarks_run(monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT)
    parts = ["hull", "sorting", "coloring", "clustering", "knapsack"]
    monkeypatch.setattr(sys, "argv", ["benchmarks", *parts, "--scale=0.001", "--repeats=1"])
    runpy.run_module("benchmarks", run_name="__main__")
    assert "exact: True" in capsys.readouterr().out


def test_the_wheel_solves_outside_the_checkout(tmp_path, file):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "runs", "build", "*.egg-info")
    )
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, source]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    assert (site / "diconet_geo" / "py.typed").exists() and not (site / "tasks").exists()
    assert len(list(site.rglob("*.safetensors"))) == len(list(ROOT.glob("tasks/**/*.safetensors")))
    script = "from diconet_geo import cli, tasks; print(tasks.__file__); cli.main()"
    command = [sys.executable, "-c", script, "solve", "sorting", file("3\n1\n2\n"), "--json"]
    environment = os.environ | {"PYTHONPATH": str(site)}
    home, answer = subprocess.check_output(command, cwd=tmp_path, env=environment).splitlines()
    assert home.startswith(bytes(site)) and json.loads(answer)["indices"] == [1, 2, 0]
