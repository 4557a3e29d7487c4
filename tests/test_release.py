"""Models and checkpoints of every released format open whole, solve and resume."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import networkx as nx
import pytest
import torch
from conftest import probed, quietly
from released_tasks import OWN, Districts, as_input
from safetensors.torch import load_file

from diconet_geo import DiCoNet

FIXTURES = Path(__file__).parent / "fixtures"
ANSWERS = json.loads((FIXTURES / "format1" / "answers.json").read_text())
FORMAT_2 = json.loads((FIXTURES / "format2" / "answers.json").read_text())
#: Its inputs are those of format 2.
FORMAT_3 = json.loads((FIXTURES / "format3" / "answers.json").read_text())
#: Today's names for the recipes that were called "default" in format 2.
SUPERSEDED = {"shipped/coloring.default": "gnn", "shipped/independent_set.default": "gnn"}
#: Its new recipe is for more kinds of input, and neither takes a user's `split=`.
RENAMED_RECIPES = {"shipped/tsp.default": "planar"}


def own_parts(name):
    """Returns the task and the split that open a user's model, and nothing for a shipped one."""
    task, split = OWN.get(name.removeprefix("own/"), (None, None))
    return task and probed(task), split


def holds(model, folder):
    saved, weights = load_file(folder / "model.safetensors"), model.engine.state_dict()
    return all(torch.equal(weights[key], value) for key, value in saved.items())


def is_as_good(model, case):
    solution = quietly(model.solve, as_input(case["input"]), **case["arguments"])
    task, saved = model.task, torch.tensor(case["answer"], dtype=torch.long)
    if task.check(solution.instance, saved) is not None:  # a model that had barely been trained
        return len(solution.answer) > 0
    before = task.checked_cost(solution.instance, saved)
    return solution.valid and task.sense * (solution.cost - before) <= 0.05 * abs(before)


@pytest.mark.parametrize("name", ANSWERS)
def test_models_of_format_1_open_whole_also_when_saved_again(name, tmp_path):
    folder, own = FIXTURES / "format1" / name, own_parts(name)
    model = DiCoNet.from_pretrained(folder, *own)
    model.save_pretrained(tmp_path)
    for each in (model, DiCoNet.from_pretrained(tmp_path, *own)):
        assert holds(each, folder) and is_as_good(each, ANSWERS[name])


@pytest.mark.parametrize("name", FORMAT_2)
def test_models_of_format_2_open_whole(name):
    case, folder = FORMAT_2[name], FIXTURES / "format2" / name
    model = DiCoNet.from_pretrained(folder, *own_parts(name))
    config = json.loads((folder / "config.json").read_text())
    assert model.runs == config["training"]
    assert model.recipe == (SUPERSEDED | RENAMED_RECIPES).get(name, config["recipe"])
    assert config["settings"].get("options", {}).items() <= model.settings.options.items()
    assert holds(model, folder) and is_as_good(model, case)


@pytest.mark.parametrize("name", FORMAT_3)
def test_models_of_format_3_open_whole_also_when_saved_again(name, tmp_path):
    folder, own = FIXTURES / "format3" / name, own_parts(name)
    model = DiCoNet.from_pretrained(folder, *own)
    model.save_pretrained(tmp_path)
    for each in (model, DiCoNet.from_pretrained(tmp_path, *own)):
        assert holds(each, folder) and is_as_good(each, FORMAT_2[name] | FORMAT_3[name])


@pytest.mark.parametrize("name", SUPERSEDED)
def test_a_superseded_model_opens_under_a_users_recipe_and_saved_again(name, tmp_path):
    case, folder = FORMAT_2[name], FIXTURES / "format2" / name
    task = type(DiCoNet.from_pretrained(folder).task)

    class Own(task):
        def recipes(self):
            return {"default": replace(super().recipes()["default"], note="mine")}

    DiCoNet.from_pretrained(folder, Own).save_pretrained(tmp_path)
    again = DiCoNet.from_pretrained(tmp_path, Own)
    assert holds(again, folder) and is_as_good(again, case)


@pytest.mark.parametrize("saved_as", ["format1", "format2", "format3"])
def test_a_users_released_checkpoint_resumes(saved_as, tmp_path):
    shutil.copytree(FIXTURES / saved_as / "own" / "interrupted", tmp_path, dirs_exist_ok=True)
    model = DiCoNet(probed(Districts), batch_size=2, width=4)
    history = model.fit(
        validation=[nx.path_graph(8)], k=2, out=tmp_path, resume=True, progress=False
    )
    assert [row["step"] for row in history] == [1, 2, 3, 4]
    assert DiCoNet.from_pretrained(tmp_path, model.task).solve(nx.path_graph(8), k=2).valid
