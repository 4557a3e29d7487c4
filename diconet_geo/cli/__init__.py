"""The `diconet` command's arguments. The work is in `commands`, which loads torch."""

import logging
import sys
import warnings
from collections.abc import Callable
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import click

from .console import Notes, Status, complain, doing, say

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def _options(*options: Decorator) -> Decorator:
    def apply(function: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            function = option(function)
        return function

    return apply


option, FILE = click.option, click.Path(path_type=Path, readable=False)
_common = _options(
    option("--model", metavar="DIR", help="A saved model, or a task's name for its shipped one."),
    option("--recipe", metavar="NAME", help="One of the task's recipes; see `diconet tasks`."),
    option("--device", help="A torch device, such as cuda; the CPU by default."),
    option("--seed", type=int, help="0 by default."),
    option("-k", "k", metavar="K", help="The number of clusters or parts."),
    option("--capacity", metavar="C", help="The knapsack's capacity, or a vehicle's; A,B for two."),
    option("--depot", metavar="ROW", help="The 0-based row or the name of the depot; A,B for two."),
    option("--vehicles", metavar="N", help="The most routes allowed."),
    option("--fleet", type=FILE, help="A table with a row for each kind of vehicle."),
    option("--speed", metavar="V", help="Distance in a unit of time; an hour with times as 08:30."),
    option("--durations", type=FILE, help="A matrix of travel times; minutes with times as 08:30."),
    option("--service", metavar="T", help="The time at each stop; minutes with times as 08:30."),
    option("--imbalance", type=float, help="How far a part may exceed its share, such as 0.03."),
    option("--pinned", type=FILE, help="Rows of node,label: vertices whose labels are fixed."),
    option("--min-weight", metavar="W", help="The least that a part weighs; or one for each part."),
    option("--max-weight", metavar="W", help="The most that a part weighs; or one for each part."),
    option("--connected", is_flag=True, default=None, help="Every part must be connected."),
    option("--previous", type=FILE, help="An earlier partition, from which few vertices move."),
    option("--move-cost", type=float, help="What a vertex pays to leave its part; 1 by default."),
    option("--node-weight", metavar="NAME", help="The attribute of vertex weights; A,B for two."),
    option("--edge-weight", metavar="NAME", help="The attribute of edge weights; false for none."),
    option("--resolution", type=float, help="Above 1 for smaller communities."),
    option("--metric", help="Such as haversine, or precomputed for a matrix; km1 for hypergraphs."),
    option("--ends", metavar="I,J", help="The 0-based rows at an open path's ends, or any."),
    option("--arg", "args", metavar="NAME=VALUE", multiple=True, help="Another task's argument."),
    option("--format", metavar="NAME", help="Such as csv, json, edgelist, adjlist or metis."),
    option("--encoding", metavar="NAME", help="The text's encoding, if misjudged."),
    option("--comments/--no-comments", default=True, help="Whether #, % and // start comments."),
    option("--columns", metavar="A,B", help="Names, 1-based numbers or ranges such as 1-32."),
    option("--header/--no-header", default=None, help="Whether the first row names the columns."),
    option("--delimiter", metavar="CHAR", help="The character between cells, if misjudged."),
    option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, if ambiguous."),
    option("--groups", is_flag=True, help="Rows are group,member; members of a group are joined."),
    option("--skip-bad-rows", is_flag=True, help="Leave out rows with a missing or bad cell."),
    option(
        "--limit",
        "limits",
        metavar="NAME=N",
        multiple=True,
        help="elements, edges, bytes, work, depth.",
    ),
)
_shares = option("--sizes", "shares", metavar="5,3,2", help="The parts' target shares.")
_solving = _options(
    option("--samples", default=1, help="Keep the best of the greedy answer and sampled ones."),
    option("--passes", type=click.IntRange(0), help="Re-split and solve again this many times."),
    option(
        "--seconds", type=click.FloatRange(0), help="Go on with passes this long, per instance."
    ),
    option("--refine", is_flag=True, help="Add the task's classical finish."),
    option("--json", "as_json", is_flag=True, help="Print one JSON object per line."),
)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="diconet-geo")
def diconet() -> None:
    """Divide and Conquer Networks. TASK is a name from `diconet tasks`, or file.py:ClassName.

    Exit status: 0 done, 1 an answer failed its check, 2 bad input, bad usage or a limit,
    130 interrupted.
    """


@diconet.command()
@click.argument("task")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=FILE)
@_solving
@_shares
@option("--start", type=FILE, help="Go on from the answers that --output wrote.")
@option("--output", type=FILE, help="Write .csv .tsv .json .jsonl .part .tour .sol or .iperm.")
@option("--plot", type=FILE, help="Draw the answers (.png, .svg, .pdf).")
@option("--plot-schedule", type=FILE, help="For routes: draw each vehicle's day.")
@_common
def solve(**arguments: Any) -> None:
    """Solve the instances in files or folders; - is standard input."""
    doing("loading")
    from ..solver.solving import endings_as_interrupts
    from . import commands

    with endings_as_interrupts():
        status = commands.solve(**arguments)
    if status:
        sys.exit(int(status))


@diconet.command()
@click.argument("task")
@option("--out", type=FILE, required=True, help="The folder for the model and its checkpoint.")
@option("--steps", type=int, help="By default the recipe's.")
@option("--minutes", type=float, help="Train for this long instead.")
@option("--data", type=FILE, help="Train on these instances, not on generated ones.")
@option("--validation", type=FILE, help="Keep the weights that do best on these instances.")
@option("--lr", type=float, help="The learning rate.")
@option("--set", "settings", metavar="NAME=VALUE", multiple=True, help="Change a setting.")
@_shares
@option("--resume", is_flag=True, help="Go on with the interrupted run in --out.")
@_common
def train(**arguments: Any) -> None:
    """Train a model from scratch, or fine-tune --model."""
    doing("loading")
    from . import commands

    commands.train(**arguments)


@diconet.command("eval")
@click.argument("task")
@option("--sizes", metavar="25,50", help="Sizes of generated instances.")
@option("--instances", default=20, help="Generated instances per size.")
@option("--data", type=FILE, help="Evaluate on these instances instead.")
@option("--controls", default=10, help="Untrained models to compare with.")
@_solving
@_common
def evaluate(**arguments: Any) -> None:
    """Compare a model with untrained ones and with classical methods."""
    doing("loading")
    from . import commands

    commands.evaluate(**arguments)


@diconet.command("compile")
@click.argument("names", metavar="[TASK...]", nargs=-1)
def compile_kernels(names: tuple[str, ...]) -> None:
    """Fill the cache of kernels for these tasks, or for all, as when an image is built."""
    doing("loading")
    from . import commands

    commands.compile_kernels(names)


@diconet.command()
def tasks() -> None:
    """List the registered tasks and their recipes."""
    doing("loading")
    from ..api.pretrained import get_task, task_names

    for task in map(get_task, task_names()):
        summary = (type(task).__doc__ or "").strip().split("\n")[0]
        say(f"{task.name}\n    {summary}\n    recipes: {', '.join(task.recipes())}")


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    say(f"warning: {message}", err=True)


def main(argv: list[str] | None = None) -> None:
    """Run the command line; bad input ends in one message and status 2."""
    for entry in entry_points(group="diconet_geo.commands"):
        diconet.add_command(entry.load(), entry.name)
    logger, handler = logging.getLogger("diconet_geo"), Notes()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    argv = sys.argv[1:] if argv is None else argv
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            diconet.main(argv, "diconet", standalone_mode=False, obj=argv)
    except click.ClickException as error:
        doing()
        error.show()
        sys.exit(int(Status.BAD_INPUT))
    except click.Abort:
        say("interrupted" + "; the run goes on with --resume" * (argv[:1] == ["train"]), err=True)
        sys.exit(int(Status.INTERRUPTED))
    except (ValueError, TypeError, OSError, MemoryError) as error:
        sys.exit(int(complain(error)))
    finally:
        doing()
        logger.removeHandler(handler)
