"""Limits and pauses in words."""

from datetime import datetime, timedelta

from asched import JobClass, Rate
from asched.base.instants import to_micros
from asched.base.wording import duration_words


def in_whole_seconds(duration: timedelta) -> str:
    return duration_words(max(0, round(to_micros(duration), -6)))


def pause_in_words(job_class: str | None, since: datetime, now: datetime) -> str:
    what = "Everything" if job_class is None else f"The class {job_class!r}"
    return f"{what} is paused, and has been for {in_whole_seconds(now - since)}."


def _in_words(concurrency: int | None, rate: Rate | None) -> str:
    parts = [] if concurrency is None else [f"{concurrency:,} at once"]
    if rate is not None:
        parts.append(str(rate))
    return ", ".join(parts)


def limits_in_words(job_class: JobClass) -> str:
    of_class = _in_words(job_class.max_concurrency, job_class.rate)
    of_key = _in_words(job_class.key_concurrency, job_class.key_rate)
    return "; ".join(filter(None, [of_class, of_key and f"each key {of_key}"]))
