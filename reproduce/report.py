"""Measuring the tables that are still missing, and writing the results page."""

import csv
import io
import json
import math
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from diconet_geo.base.storage import write_atomically

from . import (
    clustering,
    coloring,
    coloring_timed,
    cuts,
    hull,
    hull_paper,
    independent_set,
    knapsack,
    own_costs,
    own_tasks,
    passes,
    sorting,
    tsp,
)
from .lab import Lab
from .table import Table

SECTIONS = {
    "hull": hull.our_model,
    "hull-paper": hull_paper.tables,
    "sorting": sorting.tables,
    "coloring": coloring.tables,
    "coloring-timed": coloring_timed.graphs,
    "timetables-timed": coloring_timed.timetables,
    "independent-set": independent_set.tables,
    "independent-set-timed": independent_set.timed,
    "fine-tuning": coloring.fine_tuning,
    "knapsack": knapsack.tables,
    "clustering": clustering.tables,
    "passes": passes.tables,
    "own-passes": passes.own_tasks,
    "partition": cuts.partition,
    "max-cut": cuts.max_cut,
    "tsp": tsp.tables,
    "own-costs": own_costs.tables,
    "own-tasks": own_tasks.tables,
}
INTRODUCTION = """# Results

Written by `diconet reproduce`. Figures are the network's alone unless a row says otherwise. Small
print is a 95% interval over instances, not over training runs. Rows in italics are published
figures, from the thesis and the poster on Divide and Conquer Networks. Instances come from seeds
that training never uses.
"""
CURVES = """### Learning curves

The cost of sampled answers to each step's new instances, averaged over ever longer spans. For the
knapsack and the cut, higher is better.

![Training cost by step](learning-curves.png)
"""


def measure(lab: Lab, section: str) -> None:
    """Write `section`.json, unless it is there already for the same options."""
    path = lab.out / f"{section}.json"
    options = {"pretrained": lab.pretrained, "instances": lab.most, "data": lab.data is not None}
    if path.exists() and json.loads(path.read_text())["options"] == options:
        return
    lab.used.clear()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*self-loops")
        tables = [asdict(table) for table in SECTIONS[section](lab)]
    write_atomically(path, json.dumps({"options": options, "models": lab.used, "tables": tables}))


def write_page(out: Path) -> Path:
    """Gather the measured sections into results.json, results.md and learning-curves.png."""
    paths = [out / f"{section}.json" for section in SECTIONS]
    sections = {path.stem: json.loads(path.read_text()) for path in paths if path.exists()}
    models = {name: run for each in sections.values() for name, run in each["models"].items()}
    parts = [INTRODUCTION, "## Quality\n"]
    if caps := {each["options"]["instances"] for each in sections.values()} - {None}:
        parts.append(f"**A quick run: at most {min(caps)} instances stand behind a figure.**\n")
    parts += [Table(**table).markdown() for each in sections.values() for table in each["tables"]]
    budgets = Table(
        "Budgets", "Each model is named task.recipe.seed.", ["steps", "minutes"], [0, 1]
    )
    budgets.rows = {
        f"`{name}`": [{"value": run["steps"]}, {"value": run["seconds"] / 60}]
        for name, run in models.items()
    }
    parts += ["## Training\n", budgets.markdown()]
    metrics = {name: out / "models" / name / "metrics.csv" for name in models}
    if metrics := {name: path for name, path in metrics.items() if path.exists()}:
        write_atomically(out / "learning-curves.png", _curves(metrics))
        parts.append(CURVES)
    write_atomically(out / "results.json", json.dumps(sections, indent=1))
    write_atomically(out / "results.md", "\n".join(parts))
    return out / "results.md"


def _curves(metrics: dict[str, Path]) -> bytes:
    """Plot the training cost; models share a panel if their costs mean the same."""
    panels: dict[str, dict[str, Any]] = {}
    for name, path in metrics.items():
        task, recipe = name.split(".")[:2]
        kind = (
            "paper"
            if recipe.startswith("paper")
            else recipe
            if task in ("sorting", "coloring")
            else ""
        )
        with path.open() as file:
            cost = np.array([float(row["cost"] or "nan") for row in csv.DictReader(file)])
        panels.setdefault(f"{task} {kind}", {})[name.partition(".")[2]] = cost
    down = math.ceil(len(panels) / 4)
    figure = Figure(figsize=(14, 2.8 * down), layout="constrained")
    for place, (title, curves) in enumerate(panels.items(), 1):
        ax = figure.add_subplot(down, 4, place, title=title, xlabel="step", ylabel="training cost")
        for label, cost in curves.items():
            ends = np.geomspace(min(8, len(cost)), len(cost), 14).round().astype(int)
            spans = np.split(np.arange(len(cost)), np.unique(ends)[:-1])
            ax.plot([s.mean() + 1 for s in spans], [cost[s].mean() for s in spans], label=label)
        ax.set_xscale("log")
        ax.legend(fontsize=7)
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=80)
    return content.getvalue()
