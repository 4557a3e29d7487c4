"""What was released is kept: names, parameters and flags, and the answers of saved models."""

import inspect
import json
import pkgutil
import shutil
from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import torch
from conftest import quietly
from released_tasks import OWN, Districts, as_input
from safetensors.torch import load_file

from diconet_geo import DiCoNet, nn

FIXTURES = Path(__file__).parent / "fixtures"
RELEASED = json.loads((FIXTURES / "released.json").read_text())
ANSWERS = json.loads((FIXTURES / "format1" / "answers.json").read_text())
FORMAT_2 = json.loads((FIXTURES / "format2" / "answers.json").read_text())
#: Rounding in a compiled kernel may change these answers, so they are held to their cost.
BY_COST = ("partition", "max_cut", "coloring", "independent_set")
#: Today's names for the recipes that were called "default" in format 2.
SUPERSEDED = {"shipped/coloring.default": "gnn", "shipped/independent_set.default": "gnn"}
#: Its new recipe is for more kinds of input, and neither takes a user's `split=`.
RENAMED_RECIPES = {"shipped/tsp.default": "planar"}
#: A merge takes this argument by either name, which its signature does not show.
RENAMED = {"forest": "hierarchy"}


def test_released_names_take_the_released_calls():
    for name, released in RELEASED["names"].items():
        found = pkgutil.resolve_name(name)
        if released is None:
            continue
        now = dict(inspect.signature(found).parameters)
        positions = list(now)
        for position, (argument, kind, default) in enumerate(released):
            argument = RENAMED.get(argument, argument)
            parameter = now.pop(argument)
            assert parameter.kind.name == kind, (name, argument)
            if kind == "POSITIONAL_OR_KEYWORD":
                assert positions[position] == argument, (name, argument)
            if default == "optional":
                assert parameter.default is not parameter.empty, (name, argument)
            elif default != "required":
                assert repr(parameter.default) == default, (name, argument)
        for added in now.values():
            assert added.default is not added.empty or "VAR" in added.kind.name, (name, added)


@pytest.mark.parametrize(
    ("task", "recipe", "arguments"),
    [
        ("sorting", "quicksort", {}),
        ("convex_hull", "walk", {}),
        ("convex_hull", "paper", {}),
        ("knapsack", None, {"capacity": 2}),
        ("clustering", None, {"k": 2}),
        ("clustering", "flat", {"k": 2}),
        ("coloring", "dense", {}),
    ],
)
def test_a_released_merge_takes_its_hierarchy_as_forest(task, recipe, arguments):
    model = DiCoNet(task, recipe)
    instance = model.task.sample_test(12, np.random.default_rng(0))
    expected = quietly(model.solve, instance, **arguments).answer.tolist()
    model.engine.merge.register_forward_pre_hook(
        lambda _, args, named: ((), dict(zip(("forest", "run"), args))), with_kwargs=True
    )
    assert quietly(model.solve, instance, **arguments).answer.tolist() == expected


def test_released_flags_and_recipes_remain(cli):
    for command, flags in RELEASED["flags"].items():
        assert set(flags) <= set(cli(command, "--help")[1].replace(",", " ").split())
    for task, recipes in RELEASED["recipes"].items():
        assert [DiCoNet(task, recipe).recipe for recipe in recipes] == recipes


@pytest.mark.parametrize("name", ANSWERS)
def test_released_models_give_their_answers_also_when_saved_again(name, tmp_path):
    case, own = ANSWERS[name], OWN.get(name.removeprefix("own/"), ())
    model = DiCoNet.from_pretrained(FIXTURES / "format1" / name, *own)
    model.save_pretrained(tmp_path)
    for each in (model, DiCoNet.from_pretrained(tmp_path, *own)):
        solution = quietly(each.solve, as_input(case["input"]), **case["arguments"])
        assert solution.answer.tolist() == case["answer"] and solution.stats == case["stats"]
        assert solution.tree.labels(solution.tree.depth).tolist() == case["leaves"]


@pytest.mark.parametrize("name", FORMAT_2)
def test_models_of_format_2_open_whole(name):
    case, folder = FORMAT_2[name], FIXTURES / "format2" / name
    model = DiCoNet.from_pretrained(folder, *OWN.get(name.removeprefix("own/"), ()))
    config, weights = json.loads((folder / "config.json").read_text()), model.engine.state_dict()
    assert model.runs == config["training"]
    assert model.recipe == (SUPERSEDED | RENAMED_RECIPES).get(name, config["recipe"])
    assert config["settings"].get("options", {}).items() <= model.settings.options.items()
    for key, saved in load_file(folder / "model.safetensors").items():
        assert torch.equal(weights[key], saved), key
    solution = model.solve(as_input(case["input"]), **case["arguments"])
    assert solution.valid
    if Path(name).stem in BY_COST:
        assert model.task.sense * (solution.cost - case["cost"]) <= 0.05 * case["cost"]
    else:
        assert solution.answer.tolist() == case["answer"]


@pytest.mark.parametrize("name", SUPERSEDED)
def test_a_superseded_model_keeps_its_answer_under_a_users_recipe_and_saved_again(name, tmp_path):
    case, folder = FORMAT_2[name], FIXTURES / "format2" / name
    task = type(DiCoNet.from_pretrained(folder).task)

    class Own(task):
        def recipes(self):
            return {"default": replace(super().recipes()["default"], note="mine")}

    DiCoNet.from_pretrained(folder, Own).save_pretrained(tmp_path)
    solution = DiCoNet.from_pretrained(tmp_path, Own).solve(
        as_input(case["input"]), **case["arguments"]
    )
    assert solution.answer.tolist() == case["answer"]
    assert DiCoNet(Own, split=lambda channels: nn.SplitNetwork(channels, 4, 1, 0)).recipe == "gnn"


@pytest.mark.parametrize("saved_as", ["format1", "format2"])
def test_a_users_released_checkpoint_resumes(saved_as, tmp_path):
    shutil.copytree(FIXTURES / saved_as / "own" / "interrupted", tmp_path, dirs_exist_ok=True)
    model = DiCoNet(Districts, batch_size=2, width=4)
    history = model.fit(
        validation=[nx.path_graph(8)], k=2, out=tmp_path, resume=True, progress=False
    )
    assert [row["step"] for row in history] == [1, 2, 3, 4]
    assert DiCoNet.from_pretrained(tmp_path, Districts).solve(nx.path_graph(8), k=2).valid
