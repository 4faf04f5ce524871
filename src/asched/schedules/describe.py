"""Says a schedule in words."""

from collections.abc import Callable, Sequence
from itertools import groupby, product

from asched.base.instants import SECOND
from asched.base.wording import counted, duration_words, listed, ordinal
from asched.schedules.calendar.parser import EVERY_WEEK, STEP_UNITS, DateSpan, Reference, Rule, Weekday
from asched.schedules.cron import Cron
from asched.schedules.expression import Expression
from asched.schedules.expression.formats import DAY_NAMES, MONTH_NAMES
from asched.schedules.languages import parse

_UNITS = {
    "YEARLY": "year",
    "MONTHLY": "month",
    "WEEKLY": "week",
    "DAILY": "day",
    "HOURLY": "hour",
    "MINUTELY": "minute",
    "SECONDLY": "second",
}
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
    phrases = _cron(parsed) if isinstance(parsed, Cron) else _calendar(parsed)
    words = ", ".join(phrase for phrase in phrases if phrase)
    return words[0].upper() + words[1:]


def _every(micros: int) -> str:
    words = duration_words(micros)
    if words.count(" ") == 1:  # It has a single unit, so "1 hour" can become "hour".
        words = words.removeprefix("1 ")
    return f"Every {words}"


def _runs(values: Sequence[int], name: Callable[[int], str] = str) -> list[str]:
    """1, 2, 3, 7 as '1 to 3' and '7'."""
    pieces = []
    for _, group in groupby(enumerate(values), lambda pair: pair[1] - pair[0]):
        names = [name(value) for _, value in group]
        if len(names) > 2:
            pieces.append(f"{names[0]} to {names[-1]}")
        else:
            pieces += names
    return pieces


def _phrase(lead: str, values: Sequence[int], name: Callable[[int], str] = str, tail: str = "") -> str:
    return f"{lead} {listed(_runs(values, name))}{tail}" if values else ""


def _month(number: int) -> str:
    return MONTH_NAMES[number - 1].capitalize()


def _weekdays(days: Sequence[Weekday], period: str) -> str:
    def name(day: int) -> str:
        return DAY_NAMES[day].capitalize()

    if not days:
        return ""
    weekly = _runs([day for number, day in days if number == EVERY_WEEK], name)
    numbered = [f"the {ordinal(number)} {name(day)} of the {period}" for number, day in days if number != EVERY_WEEK]
    return f"on {listed([*weekly, *numbered])}"


def _date(span: DateSpan) -> str:
    date = f"{span.day} {_month(span.month)}"
    if span.year:
        date += f" {span.year}"
    if span.length > 1:
        if span.offset == 0:
            place = "from"
        elif span.offset == 1 - span.length:
            place = "up to"
        else:
            place = "around"
        return f"the {span.length} days {place} {date}"
    if span.offset:
        return f"the day {counted(abs(span.offset), 'day')} {'after' if span.offset > 0 else 'before'} {date}"
    return date


def _names(lead: str, references: Sequence[Reference], word: str = "and") -> str:
    names = [f"{name} ({counted(shift, 'day')} later)" if shift else name for name, shift, _ in references]
    return f"{lead} {listed(names, word)}" if names else ""


def _clock(times: Sequence[int]) -> str:
    shows_seconds = any(time % 60 for time in times)
    texts = []
    for time in times:
        text = f"{time // 3600:02}:{time // 60 % 60:02}"
        texts.append(f"{text}:{time % 60:02}" if shows_seconds else text)
    return f"at {listed(texts)}"


def _times(hours: Sequence[int], minutes: Sequence[int], seconds: Sequence[int], *, whole_days: bool) -> list[str]:
    if whole_days and hours:
        minutes_shown = minutes or [0]
        seconds_shown = seconds or [0]
        if len(hours) * len(minutes_shown) * len(seconds_shown) <= _TIMES_SPELT_OUT:
            combinations = product(hours, minutes_shown, seconds_shown)
            return [_clock([hour * 3600 + minute * 60 + second for hour, minute, second in combinations])]
    return [_phrase("in hour", hours), _phrase("at minute", minutes), _phrase("at second", seconds)]


def _calendar(rule: Rule) -> list[str]:
    """A phrase for each clause. Those of clauses that the rule lacks are empty."""
    period = "period" if rule.freq_schedule else _UNITS.get(rule.freq or "", "")
    weekdays_count_in = "month" if rule.bymonth and not rule.freq_schedule else period
    has_own_days = rule.picks_days or rule.members or rule.freq == "DAILY" or rule.freq in STEP_UNITS
    return [
        _frequency(rule),
        _phrase("in period", rule.byperiod),
        _phrase("in", rule.bymonth, _month),
        _phrase("in the", rule.byweekno, ordinal, " week"),
        _phrase("on the", rule.byyearday, ordinal, " day of the year"),
        f"on {listed(map(_date, rule.bydate))}" if rule.bydate else "",
        _phrase("on the", rule.bymonthday, ordinal, " day of the month"),
        _weekdays(rule.byday, weekdays_count_in),
        _names("also on the days of" if has_own_days else "only on the days of", rule.include),
        _names("only on the days of", rule.intersect, "or"),
        _names("except on the days of", rule.exclude),
        *_calendar_times(rule),
        _phrase("but only the", rule.bysetpos, ordinal, f" of these in each {period}"),
        f"in cycles of {counted(rule.periods, 'period')}" if rule.periods else "",
    ]


def _frequency(rule: Rule) -> str:
    if rule.freq is not None:
        unit = _UNITS[rule.freq]
        return f"every {unit}" if rule.interval == 1 else f"every {counted(rule.interval, unit)}"
    if rule.freq_schedule is not None:
        unit = f"period of {rule.freq_schedule.name}"
        return f"every {unit}" if rule.interval == 1 else f"every {ordinal(rule.interval)} {unit}"
    return _names("at the times of", rule.members)


def _calendar_times(rule: Rule) -> list[str]:
    if not rule.bytime:
        return _times(rule.byhour, rule.byminute, rule.bysecond, whole_days=rule.freq not in STEP_UNITS)
    if rule.freq == "HOURLY":
        times = [f"{time // 60:02}:{time % 60:02}" for time in rule.bytime]
        return [f"at {listed(times)} (minutes and seconds) past the hour"]
    return [_clock(rule.bytime)]


def _cron(cron: Cron) -> list[str]:
    hours = _unless_all(cron.hours, 24)
    gap = 60 // len(cron.minutes)
    evenly_spaced = [*cron.minutes, 60] == list(range(0, 61, gap))
    if len(cron.minutes) > 2 and evenly_spaced:
        times = ["every minute" if gap == 1 else f"every {gap} minutes", _phrase("in hour", hours)]
    else:
        times = ["" if hours else "every hour", *_times(hours, cron.minutes, (), whole_days=True)]
    days = _cron_days(cron)
    if hours and not days:
        days = "every day"
    zone = "" if cron.zone is None else f"by the clock of {cron.zone}"
    return [*times, days, _phrase("in", _unless_all(cron.months, 12), _month), zone]


def _cron_days(cron: Cron) -> str:
    """It is empty if the line fires on every day."""
    dates = [
        _phrase("on the", _unless_all(cron.month_days, 31), ordinal, " day of the month"),
        _phrase("on the weekday nearest the", cron.near_month_days, ordinal, " day of the month"),
    ]
    by_date = " and ".join(phrase for phrase in dates if phrase)
    weekly = [each for each in cron.weekdays if each.number == EVERY_WEEK]
    by_weekday = _weekdays(cron.weekdays, "month") if len(weekly) < 7 else ""
    if by_date and by_weekday:
        return f"{by_date} and also {by_weekday}" if cron.either_day else f"{by_date} if that is {by_weekday}"
    if cron.either_day:  # One of the fields matches every day, and one is enough.
        return ""
    return by_date or by_weekday


def _unless_all(values: Sequence[int], possible: int) -> Sequence[int]:
    """A field that has every possible value is not worth a mention."""
    return values if len(values) < possible else ()
