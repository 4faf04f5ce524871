"""The `asched` command."""

import sys
from typing import Annotated

import typer

from asched.cli import bulk, limits, managing, viewing
from asched.cli.backfill import backfill
from asched.cli.copy import backup, copy
from asched.cli.forecast.command import simulate
from asched.cli.importing import import_jobs
from asched.cli.output import plain
from asched.cli.preview import preview
from asched.cli.run import run
from asched.cli.submit import submit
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
app.command("import")(import_jobs)
for command in (
    viewing.jobs,
    viewing.show,
    viewing.runs,
    viewing.log,
    viewing.chains,
    limits.classes,
    limits.batches,
    viewing.nodes,
    viewing.check,
):
    app.command()(command)
app.command()(submit)
for change in (
    managing.enable,
    managing.disable,
    managing.run_job,
    managing.stop,
    limits.pause,
    limits.resume,
    backfill,
    bulk.retry,
    bulk.drop,
    managing.step,
):
    app.command()(change)
app.command("set")(managing.set_attributes)
app.command()(managing.purge)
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


# Error messages give their advice in terms of the Python API. These are the command line's words for the same things.
_COMMAND_LINE_WORDING = {
    "force=True": "--force",
    "wait=False": "--no-wait",
    "if_exists='keep' or 'replace'": "--if-exists keep or --if-exists replace",
    "Set one of them to None": "Leave one out, or clear it with ATTRIBUTE= and no value",
    "call stop_job": "use `asched stop`",
    "running_chains() lists": "`asched chains --running` lists",
    "with stop_job": "with `asched stop`",
    "Call run_job": "Use `asched run-job`",
    "job_classes() lists": "`asched classes` lists",
    "see batches()": "see `asched batches`",
    "job_log has": "`asched log` has",
}


def main() -> None:
    try:
        app(prog_name="asched")
    except SchedulerError as error:
        message = str(error)
        for in_python, typed in _COMMAND_LINE_WORDING.items():
            message = message.replace(in_python, typed)
        print(f"asched: {plain(message)}", file=sys.stderr)
        sys.exit(2)
