"""The examples, the manual's snippets and the wheel all run."""

import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib import import_module
from pathlib import Path

import pytest
from conftest import TASKS, quietly
from matplotlib.figure import Figure

from diconet_geo import DiCoNet
from diconet_geo.reproduce.harness import discover
from diconet_geo.solver.solving import Passes

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


@pytest.fixture
def brief(monkeypatch, tmp_path, few_monitored):
    """Runs in an empty folder, with every training run, evaluation and search cut short."""
    fit, evaluate, passes = DiCoNet.fit, DiCoNet.evaluate, Passes.of
    short = {"steps": 2, "minutes": None, "progress": False}
    few = {"instances": 1, "controls": 1}
    monkeypatch.setattr(DiCoNet, "fit", lambda *args, **given: fit(*args, **given | short))
    monkeypatch.setattr(DiCoNet, "evaluate", lambda *args, **given: evaluate(*args, **given | few))
    monkeypatch.setattr("diconet_geo.engines.sets.coloring._MOST_VERTICES", 1000)
    monkeypatch.setattr(Passes, "of", lambda way, usual, **rest: passes(way, min(usual, 2), **rest))
    savefig, rough = Figure.savefig, {"dpi": 20, "bbox_inches": None}
    monkeypatch.setattr(Figure, "savefig", lambda *args, **given: savefig(*args, **given | rough))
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
    if name in ("set_cover", "max_sat", "districts"):
        assert ", valid" in out
    elif name == "cluster_gcn":
        assert float(re.search(r"([\d.]+)%", out)[1]) > 80
    else:
        assert "untrained" in out if name.startswith("custom") else Path(f"{name}.png").exists()
    assert "False" not in out


def test_the_hull_example_takes_a_file_and_trains(brief, file, capsys):
    path = file("x,y\n0,0\n1,0\n0,1\n.2,.2\n")
    assert brief("examples/convex_hull.py", path) == 0
    assert "3 vertices of 4 points" in capsys.readouterr().out
    assert brief("examples/convex_hull.py", "--train", "--plot", "weak.png") == 1  # after 2 steps
    assert "exact check: passed" not in capsys.readouterr().out and Path("weak.png").exists()


@pytest.fixture
def shell(brief, cli, monkeypatch):
    """Runs a command of the manual on the small files of `fixtures/manual`.

    `make` and `pip` would install packages, so only what they name is checked.
    """
    shutil.copytree(ROOT / "tests" / "fixtures" / "manual", ".", dirs_exist_ok=True)
    Path("examples").symlink_to(ROOT / "examples")
    monkeypatch.syspath_prepend(ROOT)

    def run(words):
        match words:
            case ["diconet", "reproduce", *argv]:
                status, _, errors = cli("reproduce", *argv, "--instances", 1)
                assert status == 0, errors
            case ["diconet", *argv] | ["torchrun", _, _, "-m", "diconet_geo", *argv]:
                status, _, errors = cli(*argv, *["--seconds", 0.05] * ("--seconds" in argv))
                assert status == 0, errors
            case ["python", "-m", "benchmarks", *argv]:
                Path("DATA").mkdir(exist_ok=True)
                command = import_module("benchmarks.__main__")
                names = command.main.make_context("benchmarks", argv).params["names"]
                assert set(names) <= discover(*command.PACKAGES).keys()
            case ["make", "bench", arguments]:
                run(["python", "-m", "benchmarks", *shlex.split(arguments.removeprefix("ARGS="))])
            case ["make", target]:
                assert f"\n{target}:" in (ROOT / "Makefile").read_text()
            case ["pip", "install", requirement]:
                project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
                name, *extras = re.findall(r"[^][,]+", requirement)
                assert name in (".", project["name"])
                assert set(extras) <= project["optional-dependencies"].keys()
            case _:
                pytest.fail(f"no test runs the command {words}")

    return run


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_code_block_of_the_manual_runs(page, shell):
    names = {"__name__": "snippet"}
    for language, block in re.findall(r"```(\w*)\n(.*?)```", page.read_text(), re.S):
        assert language in ("python", "sh")
        if language == "python":
            quietly(exec, compile(block, str(page), "exec"), names)
        else:
            for line in block.replace("\\\n", " ").splitlines():
                quietly(shell, shlex.split(line, comments=True))


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_the_manuals_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


SOLVE_WITH_EVERY_MODEL = """
import gc, sys
gc.disable()
from diconet_geo import cli, tasks
from diconet_geo.api.pretrained import get_task, task_names

assert tasks.__file__.startswith(sys.argv[1])
points, numbers, edges, qubo, stops = sys.argv[2:]
options = {"clustering": ["-k", "2"], "knapsack": ["--capacity", "5"], "cvrp": ["--capacity", "5"]}
for task in map(get_task, task_names()):
    file = edges if task.graph else numbers if task.width == 1 else points
    file = {"qubo": qubo, "cvrp": stops}.get(task.name, file)
    for folder in task.weights.iterdir():
        argv = ["solve", task.name, file, "--model", str(folder), "--json"]
        try:
            cli.main([*argv, *options.get(task.name, [])])
        except SystemExit as stop:
            assert not stop.code, argv
"""


def lend_compiled_kernels(site):
    """Numba trusts a cache whose source has the same date. `test_compiling` starts from none."""
    for ours in (*ROOT.glob("diconet_geo/**/*kernels.py"), *ROOT.glob("tasks/**/*kernels.py")):
        theirs = site / "diconet_geo" / str(ours.relative_to(ROOT)).removeprefix("diconet_geo/")
        shutil.copystat(ours, theirs)
        (theirs.parent / "__pycache__").mkdir(exist_ok=True)
        for cached in ours.parent.glob(f"__pycache__/{ours.stem}.*.nb[ic]"):
            shutil.copy(cached, theirs.parent / "__pycache__")


def test_a_wheel_from_a_git_url_solves_files_with_every_shipped_model(tmp_path, file):
    source, site = tmp_path / "source", tmp_path / "site"
    caches = ".*_cache", "__pycache__"
    unwanted = shutil.ignore_patterns(".git", ".venv", "runs", "build", "*.egg-info", *caches)
    shutil.copytree(ROOT, source, ignore=unwanted)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "all"]):
        subprocess.run(["git", *command], cwd=source, check=True, capture_output=True)
    build = ["wheel", "--no-deps", "--no-build-isolation", "--no-index", f"git+{source.as_uri()}"]
    subprocess.run(
        [sys.executable, "-m", "pip", *build], cwd=tmp_path, check=True, capture_output=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    assert list(site.glob("diconet_geo/engines/multilevel/weights/groups/*.safetensors"))
    assert (site / "diconet_geo" / "py.typed").exists() and not (site / "tasks").exists()

    lend_compiled_kernels(site)
    files = {
        "points.csv": "1,2\n4,1\n3,5\n2,2\n",
        "numbers.csv": "3\n1\n2\n",
        "edges.csv": "a,b\nb,c\n",
        "two.sparse": "2 2\n1 1 -1\n1 2 3\n",
        "stops.csv": "x,y,demand\n1,2,0\n4,1,3\n3,5,4\n",
    }
    paths = [file(content, name) for name, content in files.items()]
    command = [sys.executable, "-c", SOLVE_WITH_EVERY_MODEL, site, *paths]
    lines = subprocess.check_output(
        command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)}
    )
    answers = [json.loads(line) for line in lines.splitlines()]
    assert len(answers) == len(list(ROOT.glob("tasks/**/*.safetensors")))
    assert all(each["valid"] for each in answers) and {each["task"] for each in answers} == {
        *TASKS,
        "qubo",
        "cvrp",
        "dissection",
    }
