"""Print the benchmarks as Markdown tables, or write them into the manual."""

import re
from pathlib import Path
from typing import Any

import click
import torch

from diconet_geo.base.storage import write_atomically
from diconet_geo.reproduce.harness import Lab, discover

ROOT = Path(__file__).parents[1]
PACKAGES = ("benchmarks", "diconet_geo.reproduce")
_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
_PROGRAM = click.Path(exists=True, dir_okay=False, executable=True, path_type=Path)
_COUNT = click.IntRange(1)


def write(name: str, lines: list[str]) -> None:
    """Replace the table below `<!-- benchmarks NAME -->`, on whichever page has that line."""
    marked = re.compile(rf"^(<!-- benchmarks {name} -->\n)(?:\|.*\n)*", re.M)
    table = "".join(f"{line}\n" for line in lines)
    for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md")):
        if marked.search(text := page.read_text("utf-8")):
            write_atomically(page, marked.sub(lambda found: found[1] + table, text))


@click.command()
@click.argument("names", nargs=-1)
@click.option("--data", type=_FOLDER, help="The folder of public benchmark files.")
@click.option("--device", default="cpu", help="A torch device.")
@click.option("--seeds", type=_COUNT, help="Repeat comparisons over so many seeds.")
@click.option("--repeats", type=_COUNT, default=3, help="Times are medians of so many runs.")
@click.option("--rows", multiple=True, help="Only the cases with this in their name.")
@click.option("--methods", multiple=True, help="Only the methods with this in their name.")
@click.option("--instances", "most", type=_COUNT, help="At most this many per figure.")
@click.option(
    "--scale", type=click.FloatRange(0, min_open=True), default=1.0, help="Shrink inputs and times."
)
@click.option("--beside", type=_PROGRAM, help="Another installation's Python, for `compiling`.")
@click.option("--write", "writes", is_flag=True, help="Put the tables into the manual.")
def main(names: tuple[str, ...], **options: Any) -> None:
    """Measure the tables NAMES, each named as in the manual's source; by default all."""
    lab, benchmarks = Lab(out=ROOT / "runs" / "benchmarks", **options), discover(*PACKAGES)
    if unknown := set(names) - set(benchmarks):
        raise click.UsageError(f"unknown table {unknown.pop()}; use any of {', '.join(benchmarks)}")
    if lab.writes and (lab.data is None or lab.scale != 1 or lab.most or lab.rows or lab.methods):
        raise click.UsageError("--write needs --data, the full scale, and whole tables")
    click.echo(f"torch {torch.__version__}, {lab.device}")
    for name in names or benchmarks:
        click.echo(f"\n<!-- benchmarks {name} -->")
        lines = []
        for line in benchmarks[name].lines(lab):
            click.echo(line)
            lines.append(line)
        if not lines:
            click.echo("nothing was measured; see --data, --rows and --methods", err=True)
        elif lab.writes:
            write(name, lines)


if __name__ == "__main__":
    main()
