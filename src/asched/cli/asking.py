"""Asks before a change to many jobs."""

import sys
from typing import Annotated

import typer

from asched.cli.output import say
from asched.errors import InvalidValueError

Yes = Annotated[bool, typer.Option("-y", "--yes", help="Go on without asking.")]


def confirm(question: str) -> None:
    """Exits with 1 unless the answer is yes."""
    print(f"{question} [y/N] ", end="", flush=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not answer or not sys.stdin.isatty():
        say("")  # No terminal has echoed the end of the line.
    if not answer:
        raise InvalidValueError("No answer came, so nothing was changed. Pass --yes to go on without the question.")
    if answer.strip().lower() not in ("y", "yes"):
        say("Nothing was changed.")
        raise typer.Exit(1)
