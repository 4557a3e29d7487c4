"""`diconet reproduce`: measure the missing tables, and write their page.

Importing this does not load torch, so that `diconet --help` stays quick.
"""

import io
import json
import math
from pathlib import Path
from typing import Any

import click

from diconet_geo.cli import doing, say

#: The thesis numbers its tables; the poster's three are hull-paper, clustering and knapsack.
_ALIASES = {"4.1": "sorting", "4.2": "hull-paper"}
_FOLDER = click.Path(file_okay=False, path_type=Path)
#: A section that was saved in another format is measured again.
_FORMAT = 2
_INTRODUCTION = """# Results

Written by `diconet reproduce`. Figures are the network's alone unless a row says otherwise. Small
print is a 95% interval over instances or seeds, not over training runs. Rows in italics are
published figures, such as those of the thesis and the poster on Divide and Conquer Networks.
Instances come from seeds that training never uses.

## Quality
"""
_BUDGETS = """## Training

Each model is named task.recipe.seed.

| model | steps | minutes |
| --- | --- | --- |"""
_CURVES = """
### Learning curves

The cost of sampled answers to each step's new instances, averaged over ever longer spans. For the
knapsack and the cut, higher is better.

![Training cost by step](learning-curves.png)"""


@click.command()
@click.argument("table", required=False)
@click.option("--out", type=_FOLDER, required=True, help="The folder for models and results.")
@click.option(
    "--minutes", type=click.FloatRange(0, min_open=True), help="Train each model this long."
)
@click.option("--pretrained", is_flag=True, help="Evaluate only the shipped models.")
@click.option("--data", type=_FOLDER, help="The folder of public benchmark files.")
@click.option("--instances", type=click.IntRange(1), help="At most this many per figure.")
@click.option("--device", help="A torch device. By default the CPU.")
def reproduce(
    table: str | None,
    out: Path,
    minutes: float | None,
    pretrained: bool,
    data: Path | None,
    instances: int | None,
    device: str | None,
) -> None:
    """Train and measure the results tables, beside the published figures.

    TABLE is hull, hull-paper (or 4.2), sorting (or 4.1), coloring, coloring-timed,
    timetables-timed, independent-set, independent-set-timed, knapsack, clustering, passes,
    own-passes, partition, max-cut, tsp, own-costs or own-tasks; by default all. Run it again to
    go on after an interruption: models and tables already in --out are kept.
    """
    doing("loading")
    from diconet_geo.base.storage import write_atomically
    from diconet_geo.cli.commands import pick_device

    from .harness import Lab, discover

    benchmarks = discover(__package__).values()
    known = list(dict.fromkeys(each.section for each in benchmarks if each.section))
    sections = known if table is None else [_ALIASES.get(table, table)]
    if sections[0] not in known:
        raise ValueError(f"unknown table {table!r}; use one of {', '.join([*known, *_ALIASES])}")
    if data is not None and not data.is_dir():
        raise ValueError(f"there is no data folder {data}")
    trains: Any = "none" if pretrained else "all"
    lab = Lab(
        data, str(pick_device(device)), most=instances, trains=trains, out=out, minutes=minutes
    )
    options = {
        "format": _FORMAT,
        "pretrained": pretrained,
        "instances": instances,
        "data": bool(data),
    }
    out.mkdir(parents=True, exist_ok=True)
    for section in sections:
        say(f"{section} ...", err=True)
        if _saved(out, section).get("options") != options:
            lab.used.clear()
            lines = {b.caption: "\n".join(b.lines(lab)) for b in benchmarks if b.section == section}
            tables = [f"### {caption}\n\n{body}\n" for caption, body in lines.items() if body]
            measured = {"options": options, "models": lab.used, "tables": tables}
            write_atomically(out / f"{section}.json", json.dumps(measured))
        files = _report(out, {name: saved for name in known if (saved := _saved(out, name))})
        for name, content in files.items():
            write_atomically(out / name, content)
    click.echo(out / "results.md")


def _saved(out: Path, section: str) -> dict[str, Any]:
    """Return what an earlier run measured of a section, or nothing."""
    path = out / f"{section}.json"
    saved = json.loads(path.read_text()) if path.exists() else {"options": {}}
    return saved if saved["options"].get("format") == _FORMAT else {}


def _report(out: Path, sections: dict[str, Any]) -> dict[str, str | bytes]:
    """Return the files that gather the measured sections, by name."""
    models = {name: run for each in sections.values() for name, run in each["models"].items()}
    parts, files = [_INTRODUCTION], dict[str, str | bytes]()
    if caps := {each["options"]["instances"] for each in sections.values()} - {None}:
        parts.append(f"**A quick run: at most {min(caps)} instances stand behind a figure.**\n")
    parts += [*(table for each in sections.values() for table in each["tables"]), _BUDGETS]
    parts += [
        f"| `{n}` | {run['steps']:,} | {run['seconds'] / 60:.1f} |" for n, run in models.items()
    ]
    metrics = {name: out / "models" / name / "metrics.csv" for name in models}
    if metrics := {name: path for name, path in metrics.items() if path.exists()}:
        files["learning-curves.png"] = _curves(metrics)
        parts.append(_CURVES)
    page = "\n".join(parts) + "\n"
    return files | {"results.json": json.dumps(sections, indent=1), "results.md": page}


def _curves(metrics: dict[str, Path]) -> bytes:
    """Plot the training cost; models share a panel if their costs mean the same."""
    import numpy as np
    import pandas as pd
    from matplotlib.figure import Figure

    panels: dict[str, dict[str, Any]] = {}
    for name, path in metrics.items():
        task, recipe = name.split(".")[:2]
        kind = recipe if task in ("sorting", "coloring") else "paper" * recipe.startswith("paper")
        cost = pd.read_csv(path)["cost"].to_numpy()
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
