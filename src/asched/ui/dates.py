"""The end of a backfill, as people type it."""

import re
from datetime import datetime, time, timedelta, tzinfo

from asched.core.definitions.text import read_date
from asched.errors import InvalidValueError, brief


def read_end(option: str, text: str, zone: tzinfo, now: datetime) -> datetime:
    """A date alone includes that day."""
    moment = read_date(option, text, zone, now)
    has_time_of_day = moment.time() != time.min or re.search(r"\d(:\d|\s*am\b|t\d)", text.lower())
    if moment > now:
        raise InvalidValueError(
            f"{option} {brief(text)} is in the future, where the job runs by itself. Write now, or a past date."
        )
    if has_time_of_day:
        return moment
    is_whole_date = len(re.findall(r"\d+|[a-z]+", text.lower())) > 2 or re.search(r"\d{8}|day", text.lower())
    if moment.day == 1 and not is_whole_date:
        raise InvalidValueError(
            f"{option} {brief(text)} may be a whole month or year. Write its last day, as in 2030-01-31."
        )
    return min(moment + timedelta(days=1) - timedelta(microseconds=1), now)
