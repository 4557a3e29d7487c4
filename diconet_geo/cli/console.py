"""Printing, and the exit statuses."""

import os
import sys
from enum import IntEnum

import click


class Status(IntEnum):
    """The exit statuses; of several, the highest counts."""

    DONE = 0
    NOT_VALID = 1
    BAD_INPUT = 2
    INTERRUPTED = 130


def say(text: str, err: bool = False) -> bool:
    """Print a line, and return whether it was taken: a closed pipe is no error."""
    try:
        click.echo(text, err=err)
    except BrokenPipeError:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), (sys.stderr if err else sys.stdout).fileno())
        return False
    return True


def complain(error: BaseException, where: str = "") -> Status:
    """Print one message for bad input, unless `DICONET_TRACEBACK` asks for the traceback."""
    if os.environ.get("DICONET_TRACEBACK"):
        raise error
    say(f"error: {where}{str(error) or 'out of memory'}", err=True)
    return Status.BAD_INPUT
