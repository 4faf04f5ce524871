"""Tells a script from a crontab, and converts it."""

import asyncio
import re
from dataclasses import dataclass
from datetime import datetime

from asched import InvalidValueError
from asched.importing.cron.crontab import VARIABLE, read_crontab
from asched.importing.cron.timing import ENTRY
from asched.importing.outcome import Outcome, doubt_of_letters
from asched.importing.previews import add_previews
from asched.importing.script.reading import read_script
from asched.importing.script.statements import CALL
from asched.importing.script.walk import SQL_WORD
from asched.importing.writing import jobs_file
from asched.schedules.zones import tzinfo_named
from asched.stores.address import Url, store_address

_DEFAULT_STORE = "jobs.db"


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    zone: str
    as_of: datetime
    store: str | None = None
    has_users: bool = False
    disabled: bool = False
    guessed_encoding: str | None = None


def convert(text: str, source: str, options: Options) -> tuple[Outcome, str]:
    """Gives what was found, and the text of the jobs file. `source` is the name of the file that was read."""
    as_of = options.as_of.astimezone(tzinfo_named(options.zone)).replace(microsecond=0)
    store = options.store or _DEFAULT_STORE
    is_postgres = "${" in store or isinstance(store_address(store), Url)
    try:
        if not _is_script(text):
            outcome = read_crontab(text, options.zone, as_of, has_users=options.has_users)
            for job in outcome.jobs:
                if (doubt := doubt_of_letters(job, options.guessed_encoding)) is not None:
                    job.flag(job.line, doubt)
        elif options.has_users:
            raise InvalidValueError("it is an Oracle script, and --system is for a crontab. Leave that out.")
        else:
            outcome = asyncio.run(read_script(text, options.zone, as_of, options.guessed_encoding))
    except InvalidValueError as error:
        raise error.about(source) from None
    if not is_postgres and any("sql" in each.values for each in outcome.entries):
        outcome.defaults["database"] = "${DATABASE_URL}"
        outcome.reasons["database"] = "the PostgreSQL database that has the procedures"
    if options.disabled:
        for job in outcome.jobs:
            job.values["enabled"] = False
    outcome.ignored.sort(key=lambda each: each.line)
    add_previews(outcome, options.zone, as_of)
    return outcome, jobs_file(outcome, source, store, options.zone)


def _is_script(text: str) -> bool:
    """A crontab's command may well call DBMS_SCHEDULER, and a script's comment may look like a crontab's line."""
    has_cron_jobs = has_sql = has_cron_lines = False
    for found in re.finditer(r"\S.*", text):
        line = found[0].rstrip()
        if (entry := ENTRY.match(line)) and entry["rest"] and (entry["rest"].strip("* /")):
            has_cron_jobs = True
        elif line.startswith("#") or (VARIABLE.match(line) and "=>" not in line):
            has_cron_lines = True
        elif CALL.search(line):
            return True
        elif SQL_WORD.fullmatch(line.split(maxsplit=1)[0].upper()):
            has_sql = True
    if not (has_cron_jobs or has_sql or has_cron_lines):
        raise InvalidValueError("it has neither a statement of Oracle's nor a line of a crontab. Name another file.")
    return has_sql and not has_cron_jobs
