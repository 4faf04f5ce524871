"""The `asched` command."""

import sys
from typing import Annotated

import typer

from asched import SchedulerError
from asched.cli.copy import copy
from asched.cli.preview import preview
from asched.cli.run import run
from asched.cli.simulate import simulate

app = typer.Typer(
    help="A durable job scheduler for asyncio that you can fast-forward.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(run)
app.command()(simulate)
app.command("next")(preview)
app.command()(copy)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"asched {version('asched')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    pass


def main() -> None:
    try:
        app(prog_name="asched")
    except SchedulerError as error:
        print(f"asched: {error}", file=sys.stderr)
        sys.exit(2)
