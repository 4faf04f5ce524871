from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asched import InvalidValueError, Job
from asched.instants import to_datetime, to_instant
from asched.schedules import timetable


def runs(text, start, count, zone="UTC", given=True):
    at = to_instant(datetime.fromisoformat(start).replace(tzinfo=ZoneInfo(zone)))
    table, found, at = timetable(text, at, given, zone), [], at - 1
    while len(found) < count and (at := table.after(at)) is not None:
        found.append(to_datetime(at).astimezone(ZoneInfo(zone)).isoformat(" ").removesuffix("+00:00"))
    return found


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("FREQ=YEARLY;INTERVAL=2", ["2030-01-31 09:17:43", "2032-01-31 09:17:43"]),
        ("FREQ=MONTHLY", ["2030-01-31 09:17:43", "2030-03-31 09:17:43"]),
        ("FREQ=WEEKLY;INTERVAL=2;BYDAY=MON,FRI", ["2030-02-01 09:17:43", "2030-02-11 09:17:43"]),
        (" freq = daily ;\r\n byhour = 18 , 06 ; ", ["2030-01-31 18:17:43", "2030-02-01 06:17:43"]),
        ("FREQ=HOURLY;INTERVAL=5;BYMINUTE=0;BYSECOND=0", ["2030-01-31 14:00:00", "2030-01-31 19:00:00"]),
        ("FREQ=MINUTELY;INTERVAL=2;BYMINUTE=4,5;BYDAY=SAT", ["2030-02-02 00:05:43", "2030-02-02 01:05:43"]),
        ("FREQ=DAILY;INTERVAL=7;BYDAY=MON", []),
    ],
)
def test_the_start_supplies_what_the_text_leaves_open(text, expected):
    assert runs(text, "2030-01-31 09:17:43", 2) == expected


def test_without_a_start_date_finer_units_are_zero():
    assert runs("FREQ=DAILY;BYHOUR=2", "2030-01-31 09:17:43.5", 1, given=False) == ["2030-02-01 02:00:00"]


@pytest.mark.parametrize(
    ("text", "start", "expected"),
    [
        ("FREQ=DAILY;BYHOUR=2;BYMINUTE=15,45", "2030-03-31", ["03-31 03:00:00+02:00", "04-01 02:15:00+02:00"]),
        ("FREQ=DAILY;BYHOUR=2", "2030-10-27", ["10-27 02:00:00+02:00", "10-28 02:00:00+01:00"]),
        ("FREQ=HOURLY", "2030-10-27 02:00", ["10-27 02:00:00+02:00", "10-27 02:00:00+01:00"]),
    ],
)
def test_clock_change_nights(text, start, expected):
    assert runs(text, start, 2, "Europe/Berlin") == [f"2030-{each}" for each in expected]


@given(st.sampled_from(["FREQ=DAILY;BYHOUR=1,2,23", "FREQ=HOURLY;BYDAY=SUN", "FREQ=MONTHLY"]), st.integers(0, 10**13))
def test_the_latest_occurrence_is_the_one_that_a_walk_finds(text, gap):
    start = to_instant(datetime(2030, 1, 31, tzinfo=UTC) + timedelta(microseconds=7))
    table = timetable(text, start, True, "Europe/Berlin")
    first = walked = table.after(start - 1)
    while (following := table.after(walked)) <= first + gap:
        walked = following
    assert table.latest(first, first + gap) == walked


def test_an_error_points_at_the_place():
    with pytest.raises(InvalidValueError) as refusal:
        Job("j", "work", repeat_interval="FREQ=WEEKLY;BYDAY=MO")
    assert str(refusal.value).splitlines()[1:] == ["    FREQ=WEEKLY;BYDAY=MO", " " * 22 + "^"]
    assert "Did you mean 'MON'?" in str(refusal.value)
