"""Says a schedule in words."""

from collections.abc import Callable, Sequence
from itertools import groupby

from asched.instants import SECOND
from asched.schedules.calendar_text import STEP_UNITS, DateSpan, Reference, Rule, Weekday
from asched.schedules.cron import Cron
from asched.schedules.expression import Expression
from asched.schedules.expression.formats import DAY_NAMES, MONTH_NAMES
from asched.schedules.languages import parse
from asched.schedules.wording import counted, duration_words, listed, ordinal

_UNITS = {"DAILY": "day", "MINUTELY": "minute"}
_TIMES_SPELT_OUT = 8


def in_words(repeat_interval: str | int) -> str:
    if isinstance(repeat_interval, int):
        return _every(repeat_interval)
    parsed = parse(repeat_interval)
    if isinstance(parsed, Expression):
        if parsed.step is not None and parsed.step > 0:
            return f"{_every(parsed.step * SECOND)}, counted from the start of each run"
        if parsed.term.constant and parsed.term.words.upper() == "NULL":
            return "Once"
        return f"At {parsed.term.words}"
    words = ", ".join(filter(None, _cron(parsed) if isinstance(parsed, Cron) else _calendar(parsed)))
    return words[0].upper() + words[1:]


def _every(micros: int) -> str:
    words = duration_words(micros)
    return f"Every {words.removeprefix('1 ') if words.count(' ') == 1 else words}"


def _runs(values: Sequence[int], name: Callable[[int], str] = str) -> list[str]:
    """1, 2, 3, 7 as '1 to 3' and '7'."""
    pieces = []
    for _, group in groupby(enumerate(values), lambda pair: pair[1] - pair[0]):
        names = [name(value) for _, value in group]
        pieces += [f"{names[0]} to {names[-1]}"] if len(names) > 2 else names
    return pieces


def _phrase(lead: str, values: Sequence[int], name: Callable[[int], str] = str, tail: str = "") -> str:
    return f"{lead} {listed(_runs(values, name))}{tail}" if values else ""


def _month(number: int) -> str:
    return MONTH_NAMES[number - 1].capitalize()


def _weekdays(days: Sequence[Weekday], period: str) -> str:
    def name(day: int) -> str:
        return DAY_NAMES[day].capitalize()

    numbered = [f"the {ordinal(number)} {name(day)} of the {period}" for number, day in days if number]
    return f"on {listed([*_runs([day for number, day in days if not number], name), *numbered])}" if days else ""


def _date(span: DateSpan) -> str:
    date = f"{span.day} {_month(span.month)}{f' {span.year}' if span.year else ''}"
    if span.length > 1:
        place = "from" if span.offset == 0 else "up to" if span.offset == 1 - span.length else "around"
        return f"the {span.length} days {place} {date}"
    if span.offset:
        return f"the day {counted(abs(span.offset), 'day')} {'after' if span.offset > 0 else 'before'} {date}"
    return date


def _names(lead: str, references: Sequence[Reference], word: str = "and") -> str:
    names = [f"{name} ({counted(shift, 'day')} later)" if shift else name for name, shift, _ in references]
    return f"{lead} {listed(names, word)}" if names else ""


def _clock(seconds: Sequence[int]) -> str:
    shown = 3 if any(each % 60 for each in seconds) else 2
    times = [":".join(f"{part:02}" for part in (at // 3600, at // 60 % 60, at % 60)[:shown]) for at in seconds]
    return f"at {listed(times)}"


def _times(hours: Sequence[int], minutes: Sequence[int], seconds: Sequence[int], *, whole_days: bool) -> list[str]:
    if whole_days and hours and len(hours) * len(minutes or [0]) * len(seconds or [0]) <= _TIMES_SPELT_OUT:
        return [_clock([h * 3600 + m * 60 + s for h in hours for m in minutes or [0] for s in seconds or [0]])]
    return [_phrase("in hour", hours), _phrase("at minute", minutes), _phrase("at second", seconds)]


def _calendar(rule: Rule) -> list[str]:
    unit = f"period of {rule.opens.name}" if rule.opens else _UNITS.get(rule.freq or "", (rule.freq or "")[:-2].lower())
    every = f"every {unit}" if rule.interval == 1 else f"every {ordinal(rule.interval)} {unit}"
    if rule.interval > 1 and not rule.opens:
        every = f"every {counted(rule.interval, unit)}"
    period = "period" if rule.opens else "month" if rule.bymonth else unit
    times = _times(rule.byhour, rule.byminute, rule.bysecond, whole_days=rule.freq not in STEP_UNITS)
    if rule.bytime:
        past = f"at {listed(f'{at // 60:02}:{at % 60:02}' for at in rule.bytime)} (minutes and seconds) past the hour"
        times = [past if rule.freq == "HOURLY" else _clock(rule.bytime)]
    only_included = not (rule.picks_days or rule.members or rule.freq == "DAILY" or rule.freq in STEP_UNITS)
    return [
        _names("at the times of", rule.members) or every,
        _phrase("in period", rule.byperiod),
        _phrase("in", rule.bymonth, _month),
        _phrase("in the", rule.byweekno, ordinal, " week"),
        _phrase("on the", rule.byyearday, ordinal, " day of the year"),
        f"on {listed(map(_date, rule.bydate))}" if rule.bydate else "",
        _phrase("on the", rule.bymonthday, ordinal, " day of the month"),
        _weekdays(rule.byday, period),
        _names(f"{'only' if only_included else 'also'} on the days of", rule.include),
        _names("only on the days of", rule.intersect, "or"),
        _names("except on the days of", rule.exclude),
        *times,
        _phrase("but only the", rule.bysetpos, ordinal, f" of these in each {'period' if rule.opens else unit}"),
        f"in cycles of {counted(rule.periods, 'period')}" if rule.periods else "",
    ]


def _cron(cron: Cron) -> list[str]:
    hours = cron.hours if len(cron.hours) < 24 else ()
    gap = 60 // len(cron.minutes)
    if len(cron.minutes) > 2 and [*cron.minutes, 60] == [*range(0, 61, gap)]:
        times = ["every minute" if gap == 1 else f"every {gap} minutes", _phrase("in hour", hours)]
    else:
        times = ["" if hours else "every hour", *_times(hours, cron.minutes, (), whole_days=True)]
    dates = [
        _phrase("on the", cron.month_days if len(cron.month_days) < 31 else (), ordinal, " day of the month"),
        _phrase("on the weekday nearest the", cron.near_month_days, ordinal, " day of the month"),
    ]
    by_date = " and ".join(filter(None, dates))
    by_weekday = _weekdays(cron.weekdays, "month") if sum(not each.number for each in cron.weekdays) < 7 else ""
    if by_date and by_weekday:
        days = f"{by_date} and also {by_weekday}" if cron.either_day else f"{by_date} if that is {by_weekday}"
    else:
        days = "" if cron.either_day else by_date or by_weekday
    months = _phrase("in", cron.months if len(cron.months) < 12 else (), _month)
    return [*times, days or ("every day" if hours else ""), months]
