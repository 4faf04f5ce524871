"""Compares schedules with slow, simple models and with dateutil's rrule, and feeds the parsers arbitrary text."""

import calendar
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile
from zoneinfo import ZoneInfo

from dateutil import rrule
from hypothesis import given, settings
from hypothesis import strategies as st

from asched import InvalidValueError, describe, next_runs
from asched.base.instants import to_instant
from asched.schedules import timetable

DAYS = ["MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"]
STEP = timedelta(minutes=15)  # Every change of these zones, and every time below, is a multiple of it.
CLOCK_CHANGES = st.sampled_from(
    [
        ("Australia/Lord_Howe", "2019-04-06"),
        ("Australia/Lord_Howe", "2019-10-05"),
        ("America/Sao_Paulo", "2018-02-17"),
        ("America/Sao_Paulo", "2018-11-03"),
        ("Pacific/Apia", "2011-12-29"),
        ("Europe/Dublin", "2025-10-25"),
        ("Antarctica/Troll", "2025-03-29"),
        ("Asia/Kathmandu", "2024-02-28"),
    ]
)


def some(values, most=3):
    return st.lists(st.sampled_from(list(values)), max_size=most, unique=True)


HOURS, MINUTES = some([0, 1, 2, 3, 12, 23]), some([0, 15, 30, 45])


@st.composite
def stretches(draw):
    """A zone, and nine days of moments around one of its clock changes, a step apart."""
    zone, night = draw(CLOCK_CHANGES)
    start = datetime.fromisoformat(night).replace(tzinfo=UTC) + STEP * draw(st.integers(-200, 100))
    return ZoneInfo(zone), [start + STEP * n for n in range(96 * 9)]


def wall(moment, zone):
    return moment.astimezone(zone).replace(tzinfo=None, fold=0)


def first_showings(moments, zone, matches):
    """Fires when the wall clock gets to, or jumps over, a matching time that it has not reached before."""
    reached = max(wall(moments[0] - STEP * n, zone) for n in range(1, 12))
    for moment in moments:
        passed = [reached + STEP * n for n in range(1, (wall(moment, zone) - reached) // STEP + 1)]
        reached = max([reached, *passed])
        if any(map(matches, passed)):
            yield moment


def check(text, zone, moments, expected, probe):
    """The series is right, and is the same from wherever one asks."""
    start, end = moments[0], moments[-1]
    for after in (start - STEP, start + timedelta(seconds=probe)):
        try:
            found = next_runs(text, start_date=start, after=after, timezone=zone)
        except InvalidValueError as error:
            found = [] if "can never fire" in str(error) else None
        in_utc = list(takewhile(lambda each: each <= end, (each.astimezone(UTC) for each in found)))
        assert in_utc == [each for each in expected if each > after]
    if len(expected) > 1:
        until = expected[0] + timedelta(seconds=probe)
        table = timetable(text, to_instant(start), True, zone.key)
        latest = max(each for each in expected if each <= until)
        assert table.latest(to_instant(expected[0]), to_instant(until)) >= to_instant(latest)


def text_of(freq, **clauses):
    return ";".join([f"FREQ={freq}", *(f"{k}={','.join(map(str, v))}" for k, v in clauses.items() if v)])


PROBES = st.integers(0, 4 * 86_400)


@given(stretches(), st.sampled_from(["DAILY", "WEEKLY"]), st.integers(1, 3), some(DAYS, 5), HOURS, MINUTES, PROBES)
def test_daily_rules_keep_to_the_wall_clock(stretch, freq, interval, days, hours, minutes, probe):
    zone, moments = stretch
    began = wall(moments[0], zone)

    def matches(at):
        apart = (at.date() - began.date()).days
        period = apart if freq == "DAILY" else (apart + began.weekday()) // 7
        if days:
            on_day = DAYS[at.weekday()] in days
        elif freq == "WEEKLY":
            on_day = apart % 7 == 0
        else:
            on_day = True
        return (
            period % interval == 0
            and on_day
            and at.hour in (hours or [began.hour])
            and at.minute in (minutes or [began.minute])
        )

    text = text_of(freq, INTERVAL=[interval], BYDAY=days, BYHOUR=hours, BYMINUTE=minutes)
    check(text, zone, moments, list(first_showings(moments, zone, matches)), probe)


@given(stretches(), st.booleans(), st.integers(1, 7), some(DAYS, 5), HOURS, MINUTES, PROBES)
def test_short_steps_count_elapsed_time(stretch, hourly, interval, days, hours, minutes, probe):
    zone, moments = stretch
    began = wall(moments[0], zone).minute

    def matches(number, at):
        if hourly:
            period, minute = divmod(number * 15 + began, 60)
            on_step = period % interval == 0 and minute in (minutes or [began])
        else:
            on_step = number % interval == 0 and at.minute in (minutes or range(60))
        return on_step and DAYS[at.weekday()] in (days or DAYS) and at.hour in (hours or range(24))

    freq, every = ("HOURLY", interval) if hourly else ("MINUTELY", 15 * interval)
    text = text_of(freq, INTERVAL=[every], BYDAY=days, BYHOUR=hours, BYMINUTE=minutes)
    check(text, zone, moments, [each for n, each in enumerate(moments) if matches(n, wall(each, zone))], probe)


@given(stretches(), MINUTES, HOURS, some([1, 4, 6, 7, 18, 30, "L"]), some(range(8)), PROBES)
def test_cron(stretch, minutes, hours, dates, weekdays, probe):
    zone, moments = stretch

    def matches(at):
        by_date = at.day in dates or ("L" in dates and at.day == calendar.monthrange(at.year, at.month)[1])
        by_weekday = at.isoweekday() % 7 in [each % 7 for each in weekdays]
        on_day = by_date or by_weekday or not (dates or weekdays)
        return on_day and at.hour in (hours or range(24)) and at.minute in (minutes or range(60))

    fields = [",".join(map(str, each)) for each in (minutes, hours, dates, [], weekdays)]
    text = " ".join([fields[0] or "*/15", *(field or "*" for field in fields[1:])])
    if minutes and hours:
        expected = list(first_showings(moments, zone, matches))
    else:  # With a wildcard, it fires each time that the clock shows a matching time.
        expected = [each for each in moments if matches(wall(each, zone))]
    check(text, zone, moments, expected, probe)


@st.composite
def shared_rules(draw):
    """Rules that mean the same in both languages."""
    freq = draw(st.sampled_from(["YEARLY", "MONTHLY", "WEEKLY", "DAILY"]))
    long = freq in ("YEARLY", "MONTHLY")
    number = draw(st.sampled_from([None, None, 1, 3, -1, -2] if long else [None]))
    clauses = {
        "interval": [draw(st.integers(1, 5))],
        "bymonth": draw(some(range(1, 13))),
        "bymonthday": [] if number else draw(some([1, 15, 28, -1, -3])),
        "byhour": draw(HOURS),
        "bysetpos": draw(some([1, -1], 2)) if long else [],
    }
    if freq == "YEARLY" and not (clauses["bymonth"] or clauses["bymonthday"] or number):
        clauses[draw(st.sampled_from(["byyearday", "byweekno"]))] = draw(some([2, 20, 51, -3]))
    return freq, clauses, [(number, day) for day in draw(some(range(7)))]


@given(shared_rules(), st.datetimes(datetime(1999, 1, 8), datetime(2101, 12, 1)).filter(lambda at: 7 < at.day < 25))
def test_it_agrees_with_rrule(rule, start):
    freq, clauses, days = rule
    start = start.replace(microsecond=0, tzinfo=UTC)
    text = text_of(freq, **clauses, BYDAY=[f"{number or ''}{DAYS[day]}" for number, day in days])
    with suppress(InvalidValueError):  # rrule would walk on to the year 9999.
        ours = list(islice(next_runs(text, start_date=start, after=start - timedelta(seconds=1)), 12))
        options = {name: values or None for name, values in clauses.items()} | {"interval": clauses["interval"][0]}
        weekdays = [rrule.weekday(day, number) for number, day in days] or None
        assert ours == list(islice(rrule.rrule(getattr(rrule, freq), start, byweekday=weekdays, **options), 12))


def random_text(*words):
    """Random sequences of the blank-separated pieces in `words`. An underscore stands for a blank."""
    return st.lists(st.sampled_from(" ".join(words).replace("_", "\x01").split()), max_size=14).map(
        lambda pieces: "".join(pieces).replace("\x01", " ")
    )


NUMBERS = "0 1 2 7 31 59 366 0229 9999 99991231 00010101 1e99 .5 \u0663 \u00b2"
CLAUSE = st.builds(
    ";{}={}".format,
    st.sampled_from(
        [
            "INTERVAL",
            "BYMONTH",
            "BYWEEKNO",
            "BYYEARDAY",
            "BYDATE",
            "BYMONTHDAY",
            "BYDAY",
            "BYHOUR",
            "BYSECOND",
            "BYTIME",
        ]
    )
    | st.sampled_from(["BYSETPOS", "INCLUDE", "EXCLUDE", "INTERSECT", "PERIODS", "BYPERIOD"]),
    st.sampled_from(f"{NUMBERS} -1 MON -1FRI a b+53W 1231^SPAN:53W 000000".split())
    | random_text(NUMBERS, "- + ^ , SPAN: D W a"),
)
CALENDAR = st.builds(
    lambda head, clauses: head + "".join(clauses),
    st.sampled_from(["FREQ=YEARLY", "FREQ=MONTHLY", "FREQ=WEEKLY", "FREQ=HOURLY", "FREQ=SECONDLY", "FREQ=a", "a,b+9D"]),
    st.lists(CLAUSE, max_size=3),
)
CRON = st.lists(st.just("*") | random_text(NUMBERS, "* ? , - / L W # fri jan @"), min_size=4, max_size=7).map(" ".join)
LEAVES = st.sampled_from(
    f"SYSDATE SYSDATE NULL '' 'MM' 'IYYY' 'W' 'J' 'FRI' 'x' 'day' '0' -1 3000000 {NUMBERS}".split()
)
CALLS = "TRUNC ROUND NEXT_DAY ADD_MONTHS LAST_DAY LEAST MOD TO_CHAR TO_DATE TO_NUMBER DECODE NUMTODSINTERVAL"
EXPRESSION = st.recursive(
    LEAVES,
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from(["+", "-", "*", "/", "||", "<", "AND"]), inner)
        | st.builds(
            "{}({})".format, st.sampled_from(CALLS.split()), st.lists(inner, min_size=1, max_size=3).map(",".join)
        )
        | st.builds("CASE WHEN {} THEN {} END".format, inner, inner)
        | st.builds(
            "INTERVAL '{}' {}".format, random_text(NUMBERS, "- : _"), st.sampled_from(["YEAR", "DAY TO SECOND", "HOUR"])
        )
    ),
    max_leaves=8,
)
TEXTS = st.text() | CALENDAR | CRON | EXPRESSION | EXPRESSION.map("SYSDATE+{}".format)
EDGES = st.sampled_from(
    [datetime(year, 6, 1, tzinfo=UTC) for year in (2030, 1, 9999)] + [datetime(9999, 12, 28, 23, tzinfo=UTC)]
)


@settings(max_examples=10 * settings().max_examples)
@given(TEXTS, st.sampled_from([1, 1, 1, 400]), EDGES, st.sampled_from(["UTC", "Pacific/Apia"]))
def test_no_text_raises_anything_else_and_times_only_rise(text, repeats, after, zone):
    named = {"a": "FREQ=YEARLY;BYDATE=0229,0801;PERIODS=2", "b": "FREQ=a;BYDAY=-1MON"}
    with suppress(InvalidValueError):
        assert describe(text * repeats)
        found = islice(next_runs(text * repeats, after=after, timezone=zone, schedules=named), 4)
        times = [after, *(each.astimezone(UTC) for each in found)]
        assert times == sorted(set(times))
