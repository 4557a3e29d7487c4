"""The arguments of `diconet reproduce`. Importing this does not load torch."""

from pathlib import Path

import click

from diconet_geo.cli import doing, say

#: The thesis numbers its tables; the poster's three are hull-paper, clustering and knapsack.
_ALIASES = {"4.1": "sorting", "4.2": "hull-paper"}
_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command()
@click.argument("table", required=False)
@click.option("--out", type=_FOLDER, required=True, help="The folder for models and results.")
@click.option(
    "--minutes", type=click.FloatRange(0, min_open=True), help="Train each model this long."
)
@click.option("--pretrained", is_flag=True, help="Evaluate only the shipped models.")
@click.option("--data", type=_FOLDER, help="The folder of public benchmark files.")
@click.option("--instances", type=click.IntRange(1), help="At most this many per figure.")
@click.option("--device", help="A torch device. By default the GPU, if there is one.")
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
    timetables-timed, independent-set, independent-set-timed, fine-tuning, knapsack, clustering,
    passes, own-passes, partition, max-cut, tsp, own-costs or own-tasks; by default all. Run it
    again to go on after an interruption: models and tables already in --out are kept.
    """
    doing("loading")
    from diconet_geo.cli.commands import pick_device

    from .lab import Lab
    from .report import SECTIONS, measure, write_page

    sections = list(SECTIONS) if table is None else [_ALIASES.get(table, table)]
    if sections[0] not in SECTIONS:
        raise ValueError(f"unknown table {table!r}; use one of {', '.join([*SECTIONS, *_ALIASES])}")
    if data is not None and not data.is_dir():
        raise ValueError(f"there is no data folder {data}")
    lab = Lab(out, pretrained, minutes, instances, data, pick_device(device))
    out.mkdir(parents=True, exist_ok=True)
    for section in sections:
        say(f"{section} ...", err=True)
        measure(lab, section)
        page = write_page(out)
    click.echo(page)
