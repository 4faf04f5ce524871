"""Sees to it that an imported job runs when it did, and that nothing old fires."""

import re
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import islice

from asched import InvalidValueError, next_runs
from asched.importing.outcome import Entry, Outcome, first_line
from asched.importing.script.objects import Made
from asched.importing.script.rhythm import rhythm_of
from asched.schedules import is_expression, mentions

_RUNS_TRIED = 400
_SOME_OTHER_TIME = timedelta(days=37, hours=5, minutes=7, seconds=11)


def settle_timing(made: Made, as_of: datetime, outcome: Outcome, *, has_ended: bool) -> None:
    job, values = made.entry, made.entry.values
    text, start = values.get("repeat_interval"), values.get("start_date")
    if has_ended:
        job.flag(job.line, "It has no run left: its end_date has passed.")
    elif text is None and "schedule_name" not in values:
        if job.is_enabled and not made.is_held and (start is None or start <= as_of):
            job.flag(job.line, "It is to run once, and its time has come or passed. Enable it to run it now.")
    elif isinstance(text, str) and is_expression(text):
        _settle_expression(made, text, as_of, outcome)
    elif isinstance(text, str):
        settle_start(values, as_of)


def _settle_expression(made: Made, text: str, as_of: datetime, outcome: Outcome) -> None:
    job, values = made.entry, made.entry.values
    start = values.get("start_date", as_of)
    if start <= values.get("end_date", start):
        values["start_date"] = start
    if (problem := _why_it_stops(text, max(start, as_of), values.get("timezone"))) is not None:
        job.flag(job.line, f"Its interval stops advancing: {problem}")
        job.originals.append(f"repeat_interval: {values.pop('repeat_interval')}")  # At some hours it would not load.
    elif start == as_of and "start_date" in values:
        # Left as it is, it would run at once if asched were started in a minute.
        first = next(next_runs(text, after=as_of, timezone=values.get("timezone") or start.tzinfo), start)
        values["start_date"] = first if first <= values.get("end_date", first) else start
    elif start < as_of:
        _keep_rhythm(job, text, start, outcome)


def _keep_rhythm(job: Entry, text: str, start: datetime, outcome: Outcome) -> None:
    """After a date that has passed, an interval counts from when asched starts. That may be any hour of any day."""
    rhythm = rhythm_of(text, start)
    if not rhythm.depends_on_start:
        outcome.ignore(job.line, "a first run that has passed")
    elif rhythm.calendar is None:
        why = "Its first run has passed, so its times will depend on when asched starts. Give it a later start_date."
        job.flag(job.line, why)
    else:
        job.values |= {"repeat_interval": rhythm.calendar, "start_date": rhythm.start}
        job.remarks.append(f"Its interval was {text}. This schedule keeps its times, whenever asched starts.")
        outcome.ignore(job.line, "a first run that has passed, which still gives the hour and the day")


@lru_cache(maxsize=1024)
def _why_it_stops(text: str, start: datetime, zone: str | None) -> str | None:
    try:
        for _ in islice(next_runs(text, after=start, timezone=zone or start.tzinfo), _RUNS_TRIED):
            pass
    except InvalidValueError as error:
        return first_line(error)
    return None


def settle_start(values: dict[str, object], as_of: datetime) -> None:
    """A schedule that starts now takes its hour or its day from now. Only then does the file need that date."""
    text = values["repeat_interval"]
    start = values.setdefault("start_date", as_of)
    assert isinstance(start, datetime)
    end = values.get("end_date")
    has_ended = isinstance(end, datetime) and end < start
    if has_ended or (isinstance(text, str) and start == as_of and not _takes_from_start(text, start)):
        del values["start_date"]


@lru_cache(maxsize=1024)
def _takes_from_start(text: str, start: datetime) -> bool:
    has_year = re.search("[0-9]{8}", text)  # Without a start, it would be refused once that date has passed.
    if mentions(text) or has_year or "INTERVAL" in text.upper():
        return True
    try:
        for after in (start, start + _SOME_OTHER_TIME):
            with_start = next_runs(text, start_date=start, after=after, timezone=start.tzinfo)
            if list(islice(with_start, 3)) != list(islice(next_runs(text, after=after, timezone=start.tzinfo), 3)):
                return True
    except InvalidValueError:
        return True
    return False
