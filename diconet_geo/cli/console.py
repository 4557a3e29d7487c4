"""Printing, and the exit statuses."""

import logging
import os
import shutil
import sys
from enum import IntEnum

import click

#: No longer than the notice of compiling, which is written over it.
_DOING_WIDTH = 50


class Status(IntEnum):
    """The exit statuses; of several, the highest counts."""

    DONE = 0
    NOT_VALID = 1
    BAD_INPUT = 2
    INTERRUPTED = 130


def doing(what: str = "") -> None:
    """On a terminal, show what the command is doing until something else is printed."""
    if sys.stderr is not None and sys.stderr.isatty():
        width = min(_DOING_WIDTH, shutil.get_terminal_size().columns - 1)
        text = " ".join(what.split())[: width - 3] + "..." * bool(what)
        print(f"\r{text:<{width}}\r", end="", file=sys.stderr, flush=True)


class Notes(logging.Handler):
    """Prints the library's log."""

    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage(), err=True)


def say(text: str, err: bool = False) -> bool:
    """Print a line, and return whether it was taken: a closed pipe is no error."""
    doing()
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
