"""Builds the days and times of one calendar rule, given those of the schedules that it names."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from asched.base.instants import SECOND
from asched.schedules.calendar import patterns, periods
from asched.schedules.calendar.parser import EVERY_WEEK, STEP_UNITS, DateSpan, Reference, Rule, Weekday
from asched.schedules.days import (
    CYCLE_YEARS,
    EVERY_DAY,
    WHOLE_YEAR,
    Days,
    date_of,
    new_year,
    recurring,
    union,
    weekday,
)
from asched.schedules.series import ElapsedTimeSeries, Series, WallClockSeries
from asched.schedules.zones import DAY_SECONDS, Zone

_MONTH_SECONDS = 31 * DAY_SECONDS
_LONG_INTERVAL = 100

DaysOf = Callable[[Reference], Days]
"""Gives the days of a schedule that the rule names."""


class NamedPeriods(NamedTuple):
    """What a rule with FREQ=name needs to know of that schedule."""

    openers: Days  # Each of these days begins a period.
    cycle_start: int  # BYPERIOD=1 is the first period that begins on or after this day.
    cycle_length: int | None  # The schedule's PERIODS.


def calendar_series(
    rule: Rule, start: int, start_given: bool, zone: Zone, days_of: DaysOf, named: NamedPeriods | None
) -> Series:
    second, fraction = divmod(start, SECOND)
    first_day, time = divmod(second + zone.offset(second), DAY_SECONDS)
    # What the rule leaves open comes from the start. With no start date, units finer than the finest clause are zero.
    finest = None if start_given else _finest_clause(rule)
    if finest is not None:
        excess = time % finest
        second -= excess
        time -= excess
    if finest is not None or rule.bysecond or rule.bytime:
        fraction = 0

    unit = STEP_UNITS.get(rule.freq or "", DAY_SECONDS)
    times = _times_within(unit, rule, time)
    rule_periods = _periods(rule, first_day, named)
    days = _days(rule, first_day, days_of, rule_periods, named, on_the_first=finest == _MONTH_SECONDS)
    if unit < DAY_SECONDS:
        weekdays = range(7) if rule.include or not rule.byday else [each.day for each in rule.byday]
        return ElapsedTimeSeries(
            days=days,
            zone=zone,
            start=start,
            fraction=fraction,
            origin=second - time % unit,
            unit=unit,
            step=unit * rule.interval,
            offsets=times,
            filters={size: values for size, values in _time_clauses(rule).items() if size >= unit and values},
            weekdays=weekdays,
        )
    if not rule.bysetpos:
        return WallClockSeries(days=days, zone=zone, start=start, fraction=fraction, times_on=lambda day: times)
    assert rule_periods is not None
    picked = periods.SetPositions(days, rule_periods, times, rule.bysetpos)
    return WallClockSeries(days=picked.days, zone=zone, start=start, fraction=fraction, times_on=picked.times_on)


def _finest_clause(rule: Rule) -> int | None:
    """The unit, in seconds, of the rule's finest BY clause."""
    if rule.bysecond or rule.bytime:
        return 1
    if rule.byminute:
        return 60
    if rule.byhour:
        return 3600
    if rule.picks_days:
        return DAY_SECONDS
    if rule.bymonth:
        return _MONTH_SECONDS
    return None


def _time_clauses(rule: Rule) -> dict[int, tuple[int, ...]]:
    """BYHOUR, BYMINUTE and BYSECOND, by their unit in seconds."""
    return {3600: rule.byhour, 60: rule.byminute, 1: rule.bysecond}


def _times_within(unit: int, rule: Rule, start_time: int) -> Sequence[int]:
    """When the rule fires within a day, an hour or a minute, in seconds from its beginning."""
    if rule.bytime:
        return rule.bytime
    times = [0]
    for size, given in _time_clauses(rule).items():
        if size < unit:
            values = given or [start_time // size % 60]
            times = [time + size * value for time in times for value in values]
    return times


def _periods(rule: Rule, start: int, named: NamedPeriods | None) -> periods.Periods | None:
    """The periods of the rule's frequency. It is `None` for WEEKLY and shorter, whose periods have a fixed length."""
    if named is not None:
        return periods.opened_by(named.openers, start)
    if rule.freq == "YEARLY":
        return periods.iso_years(start) if rule.byweekno else periods.calendar_years(start)
    if rule.freq == "MONTHLY":
        return periods.calendar_months(start)
    return None


def _days(
    rule: Rule,
    start: int,
    days_of: DaysOf,
    rule_periods: periods.Periods | None,
    named: NamedPeriods | None,
    *,
    on_the_first: bool,
) -> Days:
    days = _by_clauses(rule)
    if rule_periods is not None and named is not None and rule.byday:
        days &= periods.within(
            rule_periods, lambda period: patterns.weekdays_within(period.first, period.end - period.first, rule.byday)
        )
    periods_exceed_a_day = rule_periods is not None or rule.freq == "WEEKLY"
    if periods_exceed_a_day and not rule.picks_days:  # No BY clause says which days of a period to take.
        if rule.include:
            days = union([])  # Only the included days count.
        elif not rule.intersect:
            days &= named.openers if named is not None else _days_like_start(rule, start, on_the_first)
    if rule.include:
        days = union([days, *map(days_of, rule.include)])
        if rule.freq == "MONTHLY" and rule.bymonth:
            days &= recurring(lambda year: patterns.in_months(year, rule.bymonth))
    days = narrowed(days, rule, days_of)
    kept = _kept_periods(rule, start, rule_periods, named)
    if kept is None:
        return days
    # The order is only for speed: the set that is more often empty goes first. With a long interval, most years have
    # no period. Otherwise, the long searches are those for rules that have no days at all.
    return kept & days if rule.interval > _LONG_INTERVAL else days & kept


def narrowed(days: Days, rule: Rule, days_of: DaysOf) -> Days:
    """Applies INTERSECT and EXCLUDE."""
    if rule.intersect:
        days &= union([days_of(each) for each in rule.intersect])
    if rule.exclude:
        days -= union([days_of(each) for each in rule.exclude])
    return days


@lru_cache(maxsize=4096)
def _by_clauses(rule: Rule) -> Days:
    """The days that match all of the rule's own day clauses, whatever its start."""

    def compute(year: int) -> int:
        length = new_year(year + 1) - new_year(year)
        bits = WHOLE_YEAR
        if rule.bymonth:
            bits &= patterns.in_months(year, rule.bymonth)
        if rule.byweekno:
            bits &= patterns.in_weeks(year, rule.byweekno)
        if rule.byyearday:
            bits &= patterns.numbered(rule.byyearday, length)
        if rule.bymonthday:
            bits &= patterns.on_month_days(year, rule.bymonthday)
        if rule.byday and rule.freq_schedule is None:  # With FREQ=name, `_days` applies BYDAY to each period.
            if rule.freq == "MONTHLY" or rule.bymonth:
                bits &= patterns.on_weekdays_of_months(year, rule.byday)
            else:
                bits &= patterns.weekdays_within(new_year(year), length, rule.byday)
        return bits

    days = recurring(compute)
    return days & _by_dates(rule.bydate) if rule.bydate else days


def _by_dates(dates: Sequence[DateSpan]) -> Days:
    yearly = [each for each in dates if each.year is None]
    dated = [each for each in dates if each.year is not None]
    # An offset or a span may carry a date up to two years away.
    years = {each.year + near for each in dated if each.year for near in range(-2, 3)}
    once = Days(
        lambda year: patterns.on_dates(year, dated) if year in years else 0, regular_after=max(years, default=0)
    )
    return union([recurring(lambda year: patterns.on_dates(year, yearly)), once])


def _days_like_start(rule: Rule, start: int, on_the_first: bool) -> Days:
    """The days of a rule that names none: those with the weekday, the day of the month or the date of its start."""
    began = date_of(start)
    if rule.freq == "WEEKLY":
        return _by_clauses(_daily_rule(byday=(Weekday(EVERY_WEEK, weekday(start)),)))
    bymonth = (began.month,) if rule.freq == "YEARLY" and not rule.bymonth else ()
    return _by_clauses(_daily_rule(bymonth=bymonth, bymonthday=(1 if on_the_first else began.day,)))


@lru_cache(maxsize=512)
def _daily_rule(
    bymonth: tuple[int, ...] = (), bymonthday: tuple[int, ...] = (), byday: tuple[Weekday, ...] = ()
) -> Rule:
    """Rules compare by identity. This gives the same object each time, so that the cache of `_by_clauses` finds it."""
    return Rule("", "DAILY", bymonth=bymonth, bymonthday=bymonthday, byday=byday)


def _kept_periods(
    rule: Rule, start: int, rule_periods: periods.Periods | None, named: NamedPeriods | None
) -> Days | None:
    """The days of the periods that INTERVAL and BYPERIOD keep; `None` if that is all of them."""
    if rule.freq in STEP_UNITS or (rule.interval == 1 and named is None):
        return None
    if rule_periods is None:
        return periods.every_nth(start, 7 if rule.freq == "WEEKLY" else 1, rule.interval)
    # Periods are numbered from the one that holds the start, but BYPERIOD counts from the start of the cycle.
    periods_before_start = 0
    cycle_length = 1
    if named is not None and rule.byperiod:
        periods_before_start = periods.count_between(named.openers, named.cycle_start, start + 1) - 1
        cycle_length = named.cycle_length or 1

    def pick(period: periods.Period) -> int:
        if period.number % rule.interval != 0:
            return 0
        if rule.byperiod and (period.number + periods_before_start) % cycle_length + 1 not in rule.byperiod:
            return 0
        return periods.whole(period)

    source = EVERY_DAY if named is None else named.openers
    years = rule.interval if rule.freq == "YEARLY" else 1 + rule.interval // 12
    return periods.within(rule_periods, pick, source, search_years=CYCLE_YEARS * years)
