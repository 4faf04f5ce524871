"""The `asched` command."""

import sys
from typing import Annotated

import typer

from asched.cli import looking, mending
from asched.cli.copy import backup, copy
from asched.cli.output import plain
from asched.cli.preview import preview
from asched.cli.run import run
from asched.cli.simulate import simulate
from asched.cli.web import web
from asched.errors import SchedulerError

app = typer.Typer(
    help="A durable job scheduler for asyncio that you can fast-forward.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(run)
app.command()(simulate)
app.command("next")(preview)
for command in (looking.jobs, looking.show, looking.runs, looking.log, looking.chains, looking.nodes, looking.check):
    app.command()(command)
for change in (mending.enable, mending.disable, mending.run_job, mending.stop, mending.drop, mending.step):
    app.command()(change)
app.command("set")(mending.set_attributes)
app.command()(mending.purge)
app.command()(web)
app.command()(copy)
app.command()(backup)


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


_AS_TYPED = {
    "force=True": "--force",
    "wait=False": "--no-wait",
    "call stop_job": "use `asched stop`",
    "running_chains() lists": "`asched chains --running` lists",
    "job_log has": "`asched log` has",
}


def main() -> None:
    try:
        app(prog_name="asched")
    except SchedulerError as error:
        message = str(error)
        for in_python, typed in _AS_TYPED.items():
            message = message.replace(in_python, typed)
        print(f"asched: {plain(message)}", file=sys.stderr)
        sys.exit(2)
