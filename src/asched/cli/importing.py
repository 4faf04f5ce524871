"""`asched import`."""

import json
import logging
import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from asched.base.wording import counted, listed
from asched.cli.loading import is_jobs_file
from asched.cli.output import say
from asched.errors import InvalidValueError

if TYPE_CHECKING:
    from asched.importing.outcome import Finding, Outcome

_LINES_LISTED = 10


def import_jobs(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="An Oracle script or a crontab.")],
    timezone: Annotated[str, typer.Option(metavar="ZONE", help="The zone of the server that runs these jobs now.")],
    output: Annotated[Path, typer.Option(metavar="FILE", help="The jobs file to write.")] = Path("jobs.toml"),
    store: Annotated[
        str | None, typer.Option("--store", metavar="STORE", help="The store to name in it; jobs.db by default.")
    ] = None,
    as_of: Annotated[str | None, typer.Option(metavar="DATE", help="The value of SYSDATE; now by default.")] = None,
    system: Annotated[bool, typer.Option("--system", help="The crontab has a user column.")] = False,
    disabled: Annotated[bool, typer.Option("--disabled", help="Import every job disabled.")] = False,
    encoding: Annotated[str | None, typer.Option(metavar="NAME", help="Such as cp1252; detected by default.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Turn an Oracle script or a crontab into a jobs file. It runs nothing."""
    from asched.core.definitions.text import read_date
    from asched.engine.clock import SystemClock
    from asched.importing.conversion import Options, convert
    from asched.importing.text import read_text
    from asched.schedules.zones import tzinfo_named, zone_name

    zone, now = zone_name(timezone), SystemClock().now().replace(second=0, microsecond=0)
    moment = now if as_of is None else read_date("--as-of", as_of, tzinfo_named(zone), now)
    if not is_jobs_file(output.name):
        raise InvalidValueError(f"--output {output} does not end in .toml, so `asched run` would not take it.")
    if os.path.lexists(output):
        raise InvalidValueError(f"{output} exists, and is left as it is. Pass another --output.")
    logging.getLogger("asched").setLevel(logging.CRITICAL)  # The replay's log would read as if jobs were live.
    text = read_text(file, encoding)
    options = Options(
        zone=zone, as_of=moment, store=store, has_users=system, disabled=disabled, guessed_encoding=text.guess
    )
    outcome, written = convert(text.text, file.name, options)
    _write_new(output, written)
    if as_json:
        print(json.dumps(_as_json(outcome), indent=2))
        return
    if text.guess is not None:
        say(f"{file} was read as {text.guess}. If letters look wrong, pass --encoding.\n")
    _report(outcome, output)


def _write_new(path: Path, text: str) -> None:
    """Only its owner may read it, as with a crontab: commands and variables often hold secrets."""
    try:
        with open(path, "x", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(text)
    except OSError as error:
        raise InvalidValueError(f"{path} cannot be written: {error.strerror}. Pass another --output.") from None


def _as_json(outcome: "Outcome") -> dict[str, object]:
    jobs = []
    for job in outcome.jobs:
        times = [at.isoformat() for at in job.next_runs]
        jobs.append({"name": job.name, "line": job.line, "enabled": job.is_enabled, "next": times})
    return {
        "jobs": jobs,
        "ignored": [each._asdict() for each in outcome.ignored],
        "needs_a_person": [each._asdict() for each in outcome.needs_a_person],
        "procedures": sorted(outcome.procedures),
    }


def _report(outcome: "Outcome", output: Path) -> None:
    jobs, problems = outcome.jobs, outcome.needs_a_person
    say(f"Carried over: {counted(len(jobs), 'job')}")
    for job in jobs:
        say(f"  {job.name} (line {job.line}{'' if job.is_enabled else ', disabled'}): {job.words}")
        if job.next_runs:
            times = ", ".join(f"{at:%a %Y-%m-%d %H:%M:%S}".removesuffix(":00") for at in job.next_runs)
            say(f"    {times} ({job.next_runs[0].tzinfo})")
    for each in outcome.entries:
        if each.section != "jobs":
            say(f"  {each.name} (line {each.line}), among the {each.section}")
    if outcome.procedures:
        say("\nThe database must have these procedures:")
    for name, in_oracle in sorted(outcome.procedures.items()):
        is_renamed = len(in_oracle) > 1 or next(iter(in_oracle)).partition(" for ")[0] != name.upper()
        say(f"  {name}{f' (in Oracle: {listed(sorted(in_oracle))})' if is_renamed else ''}")
    _report_ignored(outcome.ignored)
    if problems:
        say("\nNeeds a person:")
    for line, why in problems:
        say(f"  line {line}: {why}")
    say(f"\nWrote {output}. To see the next month: asched simulate {shlex.quote(str(output))} --for 30d")


def _report_ignored(ignored: Sequence["Finding"]) -> None:
    lines_by_reason: dict[str, dict[int, None]] = {}
    for line, why in ignored:
        lines_by_reason.setdefault(why, {})[line] = None
    if ignored:
        say("\nIgnored as harmless:")
    for why, found in lines_by_reason.items():
        lines = [str(line) for line in found][:_LINES_LISTED]
        if len(found) > _LINES_LISTED:
            lines.append(f"{len(found) - _LINES_LISTED:,} more, which --json lists")
        say(f"  line{'s' if len(found) > 1 else ''} {listed(lines)}: {why}")
