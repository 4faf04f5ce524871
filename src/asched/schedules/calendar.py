"""Builds the days and times of one calendar rule, given those of the schedules that it names."""

from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from operator import and_

from asched.instants import SECOND
from asched.schedules import patterns, periods
from asched.schedules.calendar_text import STEP_UNITS, Reference, Rule, Weekday
from asched.schedules.days import (
    CYCLE_YEARS,
    EVERY_DAY,
    Days,
    date_of,
    new_year,
    recurring,
    union,
    weekday,
)
from asched.schedules.series import Elapsing, OnTheWall, Series
from asched.schedules.zones import DAY_SECONDS, Zone

_MONTH_SECONDS = 31 * DAY_SECONDS
DaysOf = Callable[[Reference], Days]


class Frame:
    """The periods that a named schedule opens. `first` is the day from which they count to `cycle`."""

    def __init__(self, openers: Days, first: int, cycle: int | None) -> None:
        self.openers, self.first, self.cycle = openers, first, cycle


def calendar_series(
    rule: Rule, start: int, start_given: bool, zone: Zone, days_of: DaysOf, frame: Frame | None
) -> Series:
    second, fraction = divmod(start, SECOND)
    first_day, time = divmod(second + zone.offset(second), DAY_SECONDS)
    clauses = {3600: rule.byhour, 60: rule.byminute, 1: rule.bysecond}
    given = {_MONTH_SECONDS: rule.bymonth, DAY_SECONDS: rule.picks_days, **clauses, 1: rule.bysecond or rule.bytime}
    finest = 0 if start_given else min((size for size, values in given.items() if values), default=0)
    if finest:  # With no start date, units finer than the finest clause are zero.
        second, time = second - time % finest, time - time % finest
    if finest or given[1]:
        fraction = 0

    unit = STEP_UNITS.get(rule.freq or "", DAY_SECONDS)
    times: Sequence[int] = rule.bytime or [0]
    for size, values in clauses.items():
        if size < unit and not rule.bytime:
            times = [at + size * value for at in times for value in values or [time // size % 60]]

    frames = _periods(rule, first_day, frame)
    days = _days(rule, first_day, finest == _MONTH_SECONDS, days_of, frames, frame)
    if unit < DAY_SECONDS:
        weekdays = range(7) if rule.include or not rule.byday else [each.day for each in rule.byday]
        return Elapsing(
            days=days,
            zone=zone,
            start=start,
            fraction=fraction,
            origin=second - time % unit,
            unit=unit,
            step=unit * rule.interval,
            offsets=times,
            filters={size: values for size, values in clauses.items() if size >= unit and values},
            weekdays=weekdays,
        )
    if not rule.bysetpos:
        return OnTheWall(days=days, zone=zone, start=start, fraction=fraction, times_on=lambda day: times)
    assert frames is not None
    picks = periods.Picks(days, frames, times, rule.bysetpos)
    return OnTheWall(days=picks.days, zone=zone, start=start, fraction=fraction, times_on=picks.times_on)


def _periods(rule: Rule, start: int, frame: Frame | None) -> periods.Periods | None:
    if frame is not None:
        return periods.opened_by(frame.openers, start)
    if rule.freq == "YEARLY":
        return periods.iso_years(start) if rule.byweekno else periods.calendar_years(start)
    return periods.calendar_months(start) if rule.freq == "MONTHLY" else None


def _days(
    rule: Rule, start: int, from_the_first: bool, days_of: DaysOf, frames: periods.Periods | None, frame: Frame | None
) -> Days:
    days = _by_clauses(rule)
    if frames is not None and frame is not None and rule.byday:
        days &= periods.within(frames, lambda p: patterns.weekdays_within(p.first, p.end - p.first, rule.byday))
    if not rule.picks_days and (frames is not None or rule.freq == "WEEKLY"):
        if rule.include:
            days = union([])
        elif not rule.intersect:
            days &= frame.openers if frame else _inherited(rule, start, from_the_first)
    if rule.include:
        days = union([days, *map(days_of, rule.include)])
        if rule.freq == "MONTHLY" and rule.bymonth:
            days &= recurring(lambda year: patterns.in_months(year, rule.bymonth))
    days = narrowed(days, rule, days_of)
    kept = _kept_periods(rule, start, frames, frame)
    if kept is None:
        return days
    # Most years of a long interval have no period, and most rules that never fire have no days.
    return kept & days if rule.interval > 100 else days & kept


def narrowed(days: Days, rule: Rule, days_of: DaysOf) -> Days:
    if rule.intersect:
        days &= union([days_of(each) for each in rule.intersect])
    return days - union([days_of(each) for each in rule.exclude]) if rule.exclude else days


@lru_cache(maxsize=4096)
def _by_clauses(rule: Rule) -> Days:
    """The days that match all of the rule's own day clauses, whatever its start."""

    def compute(year: int) -> int:
        length = new_year(year + 1) - new_year(year)
        masks = [-1]
        if rule.bymonth:
            masks.append(patterns.in_months(year, rule.bymonth))
        if rule.byweekno:
            masks.append(patterns.in_weeks(year, rule.byweekno))
        if rule.byyearday:
            masks.append(patterns.numbered(rule.byyearday, length))
        if rule.bymonthday:
            masks.append(patterns.on_month_days(year, rule.bymonthday))
        if rule.byday and (rule.freq == "MONTHLY" or (rule.bymonth and not rule.opens)):
            masks.append(patterns.on_weekdays_of_months(year, rule.byday))
        elif rule.byday and not rule.opens:
            masks.append(patterns.weekdays_within(new_year(year), length, rule.byday))
        return reduce(and_, masks)

    if not rule.bydate:
        return recurring(compute)
    yearly = [each for each in rule.bydate if each.year is None]
    dated = [each for each in rule.bydate if each.year is not None]
    years = {each.year + near for each in dated if each.year for near in range(-2, 3)}
    fixed = Days(lambda year: patterns.on_dates(year, dated) if year in years else 0, settled=max(years, default=0))
    return recurring(compute) & union([recurring(lambda year: patterns.on_dates(year, yearly)), fixed])


def _inherited(rule: Rule, start: int, from_the_first: bool) -> Days:
    began = date_of(start)
    if rule.freq == "WEEKLY":
        return _by_clauses(_plain(byday=(Weekday(0, weekday(start)),)))
    bymonth = (began.month,) if rule.freq == "YEARLY" and not rule.bymonth else ()
    return _by_clauses(_plain(bymonth=bymonth, bymonthday=(1 if from_the_first else began.day,)))


@lru_cache(maxsize=512)
def _plain(bymonth: tuple[int, ...] = (), bymonthday: tuple[int, ...] = (), byday: tuple[Weekday, ...] = ()) -> Rule:
    return Rule("", "DAILY", bymonth=bymonth, bymonthday=bymonthday, byday=byday)


def _kept_periods(rule: Rule, start: int, frames: periods.Periods | None, frame: Frame | None) -> Days | None:
    """The days of the periods that INTERVAL and BYPERIOD keep; `None` if that is all of them."""
    if rule.freq in STEP_UNITS or (rule.interval == 1 and frame is None):
        return None
    if frames is None:
        return periods.every_nth(start, 7 if rule.freq == "WEEKLY" else 1, rule.interval)
    # Periods are numbered from the one that holds the start, and cycles from the schedule's first date.
    lead = periods.count_between(frame.openers, frame.first, start + 1) - 1 if frame and rule.byperiod else 0
    cycle = frame.cycle if frame and frame.cycle else 1

    def pick(period: periods.Period) -> int:
        in_cycle = not rule.byperiod or (period.number + lead) % cycle + 1 in rule.byperiod
        return periods.whole(period) if period.number % rule.interval == 0 and in_cycle else 0

    years = rule.interval if rule.freq == "YEARLY" else 1 + rule.interval // 12
    return periods.within(frames, pick, frame.openers if frame else EVERY_DAY, patience=CYCLE_YEARS * years)
