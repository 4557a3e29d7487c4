"""Saved models open whole or are refused, and format 1 stays readable."""

import json
import os
import shutil
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import torch
from conftest import quietly, same_weights

from diconet_geo import DiCoNet
from diconet_geo.api.pretrained import get_task
from diconet_geo.reproduce.learning import MERGE_ALONE

FORMAT_1 = Path(__file__).parent / "fixtures" / "format1"
EXPECTED = json.loads((FORMAT_1 / "expected.json").read_text())


@pytest.fixture
def saved(tmp_path):
    DiCoNet("sorting").save_pretrained(tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", EXPECTED)
def test_format_1_models_open_and_solve(name):
    case, model = EXPECTED[name], DiCoNet.from_pretrained(FORMAT_1 / name)
    instance = case["input"]
    if name == "coloring":
        instance = nx.Graph(instance)
    solution = quietly(model.solve, instance, **case["arguments"])
    assert solution.valid == (
        model.task.check(solution.instance, torch.tensor(case["answer"])) is None
    )


def test_a_format_1_model_of_the_paper_keeps_its_recipe():
    model = DiCoNet.from_pretrained(FORMAT_1 / "paper", recipe="paper")
    found = quietly(model.solve, np.random.default_rng(0).random((30, 2)))
    assert model.recipe == "paper_small" and found.answer.tolist() == [1, 10, 5, 26, 25, 24]


def test_a_format_1_checkpoint_resumes(tmp_path, cli):
    shutil.copy(FORMAT_1 / "checkpoint.safetensors", tmp_path)
    assert cli("train", "sorting", "--out", tmp_path, "--resume", "--device", "cpu")[0] == 0
    resumed, finished = (DiCoNet.from_pretrained(each) for each in (tmp_path, FORMAT_1 / "sorting"))
    torch.testing.assert_close(resumed.state_dict(), finished.state_dict(), atol=1e-3, rtol=0)


def test_shipped_models_are_small_and_say_what_made_them(task):
    for folder in get_task(task).weights.iterdir():
        model = DiCoNet.from_pretrained(task, recipe=folder.name)
        for run in model.runs:
            assert run["command"].startswith(f"diconet train {task}") and run["steps"] > 0
            assert (f"--seed {run['seed']}" in run["command"]) == (run["seed"] != 0)
        later = MERGE_ALONE if folder.name == "paper" else {}
        assert model.settings == DiCoNet(task, folder.name, **later).settings
        assert model.runs
        assert (folder / "model.safetensors").stat().st_size < 2**20


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "newer than this release"),
        ({"settings": {"width": 10**9}}, "width must be a whole number from 1 to"),
        ({"settings": {"width": 9, "layers": 1}}, "do not match the model"),
        ({"settings": {"task": "x"}}, "unknown setting"),
        ({"settings": None}, "damaged"),
        ({"recipe": "bogosort"}, "unknown recipe"),
        ({"task": "evil.py:Evil", "task_class": "Evil"}, "pass task=Evil"),
        ({"sha256": "0"}, "does not match"),
    ],
)
def test_a_bad_config_is_refused(saved, change, message):
    config = saved / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(ValueError, match=message):
        DiCoNet.from_pretrained(saved)


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
@pytest.mark.parametrize("damage", [lambda raw: raw[:-9], lambda raw: raw[:-3] + b"\1\2\3"])
def test_a_damaged_file_is_refused(saved, name, damage):
    (saved / name).write_bytes(damage((saved / name).read_bytes()))
    with pytest.raises(ValueError, match="damaged"):
        DiCoNet.from_pretrained(saved)


@pytest.mark.parametrize("renames", [0, 1, 2])
def test_a_crash_while_saving_leaves_a_whole_model(saved, renames, monkeypatch):
    old, new = DiCoNet("sorting"), DiCoNet("sorting", width=5)
    allowed, replace = [None] * renames, os.replace

    def crashing(*paths):
        allowed.pop()
        replace(*paths)

    monkeypatch.setattr(os, "replace", crashing)
    for model in (new, old):  # and a second crash on top of the first
        with pytest.raises(IndexError):
            model.save_pretrained(saved)
        assert same_weights(DiCoNet.from_pretrained(saved), new if renames == 2 else old)
