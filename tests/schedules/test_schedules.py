"""The three languages, by example. Times are given as the wall clock shows them."""

from datetime import UTC, datetime, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

import pytest

from asched import InvalidValueError, describe, next_runs

NAMED = {
    "days_off": "FREQ=YEARLY;BYDATE=0201,0228,0304",
    "hr.pay-day": "FREQ=MONTHLY;BYMONTHDAY=25",
    "quarters": "FREQ=YEARLY;BYDATE=0201,0501,0801,1101;PERIODS=4",
    "mornings": "FREQ=WEEKLY;BYDAY=FRI;BYHOUR=8",
    "nights": "0 23 * * *",
    "lunch": "FREQ=MINUTELY;INTERVAL=30;BYHOUR=12",
    "loop": "FREQ=DAILY;EXCLUDE=pool",
    "pool": "FREQ=DAILY;INCLUDE=loop",
}
THURSDAY = "2030-01-31 09:17:43"


def runs(text, after=THURSDAY, count=3, zone="UTC", *, start=True):
    moment = datetime.fromisoformat(after)
    moment = moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(zone))
    found = next_runs(text, start_date=moment if start else None, after=moment, timezone=zone, schedules=NAMED)
    return [each.isoformat(" ").removesuffix("+00:00") for each in islice(found, count)]


def days(text):
    return " ".join(each[2:10] for each in runs(text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("FREQ=YEARLY;INTERVAL=2", "32-01-31 34-01-31 36-01-31"),
        ("FREQ=MONTHLY", "30-03-31 30-05-31 30-07-31"),
        ("FREQ=WEEKLY;INTERVAL=2;BYDAY=MON,FRI", "30-02-01 30-02-11 30-02-15"),
        ("FREQ=DAILY;INTERVAL=400", "31-03-07 32-04-10 33-05-15"),
        ("FREQ=YEARLY;BYMONTH=feb;BYMONTHDAY=29", "32-02-29 36-02-29 40-02-29"),
        ("FREQ=YEARLY;BYMONTHDAY=-2", "30-02-27 30-03-30 30-04-29"),
        ("FREQ=YEARLY;BYYEARDAY=60,-366", "30-03-01 31-03-01 32-01-01"),
        ("FREQ=YEARLY;BYWEEKNO=1;BYDAY=MON;INTERVAL=2", "31-12-29 34-01-02 35-12-31"),
        ("FREQ=YEARLY;BYWEEKNO=-1;BYDAY=SUN", "30-12-29 31-12-28 33-01-02"),
        ("FREQ=MONTHLY;BYDAY=-1 FRI,+1MON", "30-02-04 30-02-22 30-03-04"),
        ("FREQ=YEARLY;BYDAY=10THU", "30-03-07 31-03-06 32-03-04"),
        ("FREQ=YEARLY;BYMONTH=NOV;BYDAY=4THU", "30-11-28 31-11-27 32-11-25"),
        ("FREQ=YEARLY;BYDATE=0301-1D,20300601+OFFSET:2W", "30-02-28 30-06-15 31-02-28"),
        ("FREQ=YEARLY;BYDATE=0101^SPAN:2D", "30-12-31 31-01-01 31-01-02"),
        ("FREQ=DAILY;BYDATE=0302-SPAN:3D", "30-02-28 30-03-01 30-03-02"),
        ("FREQ=YEARLY;BYDATE=29990101", "99-01-01"),
        ("FREQ=MONTHLY;BYDAY=MON,TUE,WED,THU,FRI;BYSETPOS=-1;EXCLUDE=days_off", "30-02-27 30-03-29 30-04-30"),
        ("FREQ=MONTHLY;INTERVAL=2;BYMONTHDAY=1;INCLUDE=days_off", "30-03-01 30-03-04 30-05-01"),
        ("FREQ=MONTHLY;INTERSECT=acme.DAYS_OFF;EXCLUDE=hr.pay-day+3D", "30-02-01 30-03-04 31-02-01"),
        ('days_off, "hr.pay-day"+OFFSET:1D', "30-02-01 30-02-26 30-02-28"),
        ("FREQ=quarters", "30-02-01 30-05-01 30-08-01"),
        ("FREQ=quarters;BYDAY=-1THU;BYHOUR=12", "30-01-31 30-04-25 30-07-25"),
        ("FREQ=quarters;BYDAY=MON,TUE;BYSETPOS=2;BYPERIOD=1,4", "30-02-05 30-11-05 31-02-04"),
        ("FREQ=quarters;INTERVAL=2", "30-05-01 30-11-01 31-05-01"),
        ("0 0 * * fri-mon", "30-02-01 30-02-02 30-02-03"),
        ("0 0 13 * 5", "30-02-01 30-02-08 30-02-13"),
        ("0 0 */2 * 5", "30-02-01 30-02-15 30-03-01"),
        ("0 0 ? * friL", "30-02-22 30-03-29 30-04-26"),
        ("0 0 L,1 FEB ?", "30-02-01 30-02-28 31-02-01"),
        ("0 0 * * 7#2", "30-02-10 30-03-10 30-04-14"),
        ("0 0 1W,LW 3,6 *", "30-03-01 30-03-29 30-06-03"),
        ("0 0 5/10 * *", "30-02-05 30-02-15 30-02-25"),
        (" @Weekly\n", "30-02-03 30-02-10 30-02-17"),
    ],
)
def test_days(text, expected):
    assert days(text) == expected


@pytest.mark.parametrize(
    ("text", "with_start", "without"),
    [
        (" freq = daily ;\r\n byhour = 18 , 06 ; ", "01-31 18:17:43", "01-31 18:00:00"),
        ("FREQ=HOURLY;INTERVAL=5;BYMINUTE=0", "01-31 14:00:43", "01-31 14:00:00"),
        ("FREQ=MINUTELY;INTERVAL=5;BYHOUR=11", "01-31 11:02:43", "01-31 11:00:00"),
        ("FREQ=YEARLY;BYMONTH=MAR", "03-31 09:17:43", "03-01 00:00:00"),
        ("FREQ=HOURLY;BYTIME=3015", "01-31 09:30:15", "01-31 09:30:15"),
        ("FREQ=MONTHLY;BYDAY=FRI;BYHOUR=9,17;BYSETPOS=-2", "02-22 09:17:43", "02-22 09:00:00"),
        ("mornings,nights,lunch", "01-31 12:17:43", "01-31 12:00:00"),
        ("mornings+1D", "02-02 08:17:43", "02-02 08:00:00"),
    ],
)
def test_what_the_text_leaves_open(text, with_start, without):
    assert runs(text, count=1) + runs(text, count=1, start=False) == [f"2030-{with_start}", f"2030-{without}"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("SYSDATE + 4 / 24", "2030-01-31 13:17:43"),
        ("1/24 + sysdate -- hourly", "2030-01-31 10:17:43"),
        ("trunc(sysdate + 1) + 1/7;", "2030-02-01 03:25:43"),
        ("NEXT_DAY(TRUNC(SYSDATE), ''Thursdays'') + 15/24", "2030-02-07 15:00:00"),
        ("TRUNC\uff08SYSDATE\uff0c\u2018HH\u2019\uff09\uff0b1", "2030-02-01 09:00:00"),
        ("'TRUNC(SYSDATE + 1, ''HH'')';", "2030-02-01 09:00:00"),
        ("ADD_MONTHS(SYSDATE, 1)", "2030-02-28 09:17:43"),
        ("ADD_MONTHS(LAST_DAY(SYSDATE + 1), 1.9)", "2030-03-31 09:17:43"),
        ("ROUND(SYSDATE, 'MM')", "2030-02-01 00:00:00"),
        ("ROUND(SYSDATE + 15, 'Q') + 90", "2030-04-01 00:00:00"),
        ("ROUND(SYSDATE + 16, 'Q')", "2030-04-01 00:00:00"),
        ("ROUND(SYSDATE, 'DAY')", "2030-02-03 00:00:00"),
        ("TRUNC(SYSDATE + 7, 'IW') + ROUND(1.25, 1) - TRUNC(-1.39, 1)", "2030-02-06 14:24:00"),
        ("ADD_MONTHS(TRUNC(SYSDATE, 'CC'), 1200)", "2101-01-01 00:00:00"),
        ("GREATEST(SYSDATE + 1/24, TRUNC(SYSDATE) + 0.5) + MOD(-7, 4) / -1440", "2030-01-31 12:03:00"),
        ("SYSTIMESTAMP + INTERVAL '1 2:03:04' DAY(3) TO SECOND * 2", "2030-02-02 13:23:51"),
        ("SYSDATE + NUMTOYMINTERVAL(1, 'year') - INTERVAL '-0-2' YEAR TO MONTH", "2031-03-31 09:17:43"),
        ("SYSDATE + DECODE(TO_CHAR(SYSDATE, 'Dy'), 'THU', 1, 'Thu', 2, 3)", "2030-02-02 09:17:43"),
        ("SYSDATE + CASE TO_CHAR(SYSDATE, 'DAY') WHEN 'THURSDAY' THEN 1 ELSE 2 END", "2030-02-02 09:17:43"),
        ("SYSDATE + CASE TO_CHAR(SYSDATE, 'fmDAY') WHEN 'THURSDAY' THEN 1 ELSE 2 END", "2030-02-01 09:17:43"),
        (
            "CASE WHEN EXTRACT(HOUR FROM SYSDATE) NOT BETWEEN 8 AND 17 OR NOT TO_CHAR(SYSDATE, 'D') IN (2, 5) "
            "THEN SYSDATE + 1/0.5 WHEN NULL IS NULL AND 1 <> 2 THEN SYSDATE + (SYSDATE - TRUNC(SYSDATE)) END",
            "2030-01-31 18:35:26",
        ),
        ("TO_DATE(TO_CHAR(SYSDATE + 1, 'DD-Mon-YY') || ' 12:30 am', 'dd-mon-rr hh:mi pm')", "2030-02-01 00:30:00"),
        ("TO_DATE(EXTRACT(YEAR FROM SYSDATE) + 1 || '0203', 'YYYYMMDD')", "2031-02-03 00:00:00"),
        ("NVL(NULL + 1, DATE '2031-02-03')", "2031-02-03 00:00:00"),
    ],
)
def test_date_expressions(text, expected):
    assert runs(text, count=1) == [expected]


def test_a_date_expression_that_gives_null_ends_and_one_that_stalls_says_so():
    assert runs("CASE WHEN TO_CHAR(SYSDATE, 'MM') = 1 THEN SYSDATE + 1 END") == ["2030-02-01 09:17:43"]
    assert runs("TRUNC(SYSDATE) + 19/24", count=1) == ["2030-01-31 19:00:00"]
    with pytest.raises(InvalidValueError, match="no future time"):
        runs("TRUNC(SYSDATE) + 19/24", count=2)


@pytest.mark.parametrize(
    ("text", "after", "expected"),
    [
        ("FREQ=DAILY;BYHOUR=2;BYMINUTE=15,45", "03-31 00:00", "03-31 03:00+02, 04-01 02:15+02"),
        ("FREQ=DAILY;BYHOUR=2", "10-27 00:00", "10-27 02:00+02, 10-28 02:00+01"),
        ("FREQ=HOURLY", "10-27 01:00", "10-27 02:00+02, 10-27 02:00+01"),
        ("30 2 * * *", "03-31 00:00", "03-31 03:00+02, 04-01 02:30+02"),
        ("*/30 2 * * *", "03-31 00:00", "04-01 02:00+02, 04-01 02:30+02"),
        ("10 * * * *", "10-27 02:30", "10-27 02:10+01, 10-27 03:10+01"),
        ("SYSDATE + 1/24", "10-27 01:30", "10-27 02:30+02, 10-27 02:30+01"),
        ("SYSDATE + 1", "03-30 02:30", "03-31 03:00+02, 04-01 03:00+02"),
        ("TRUNC(SYSDATE, 'MI') + 1/144", "10-27 02:05+01:00", "10-27 02:15+01, 10-27 02:25+01"),
        (timedelta(days=1), "03-30 12:00", "03-31 13:00+02, 04-01 13:00+02"),
    ],
)
def test_clock_change_nights(text, after, expected):
    found = runs(text, f"2030-{after}", 2, "Europe/Berlin")
    assert ", ".join(each[5:16] + each[19:22] for each in found) == expected


@pytest.mark.parametrize(
    ("text", "place", "message"),
    [
        ("FREQ=WEEKLY;BYDAY=MO", "MO", "Did you mean 'MON'?"),
        ("FREQ=WEEKLY;BYDAY=Thursday", "Thursday", "Did you mean 'THU'?"),
        ("FREQ=DAYLY", "DAYLY", "Did you mean 'DAILY'?"),
        ("daily", "daily", "Did you mean 'FREQ=DAILY'?"),
        ("every day at noon", "day at", "A schedule reads like"),
        ("BYHOUR=2;FREQ=DAILY", "BYHOUR", "expected the first clause (FREQ)"),
        ("FREQ=DAILY;BYHOURS=2", "BYHOURS", "Did you mean 'BYHOUR'?"),
        ("FREQ=DAILY;BYHOUR=1 2", "2", "expected ';' or ','"),
        ("FREQ=DAILY;BYHOUR=1;byhour=2", "byhour", "given twice"),
        ("FREQ=DAILY;BYTIME=0230", "0230", "hhmmss"),
        ("FREQ=DAILY;BYHOUR=2;BYTIME=023000", "BYTIME", "cannot go with BYHOUR"),
        ("FREQ=YEARLY;BYDATE=0230", "0230", "a date that exists"),
        ("FREQ=MONTHLY;EXCLUDE=days_off", "EXCLUDE", "Add BYDAY or BYMONTHDAY"),
        ("FREQ=DAILY;EXCLUDE=days_of", "days_of", "Did you mean 'days_off'?"),
        ("FREQ=DAILY;EXCLUDE=mornings", "mornings", "has times of day"),
        ("FREQ=quarters;BYPERIOD=5", "quarters", "needs PERIODS=5"),
        ("lunch+1D", "lunch", "cannot be shifted"),
        ("0 25 * * *", "25", "an hour from 0 to 23"),
        ("0 0 * * tuez", "tuez", "Did you mean 'TUE'?"),
        ("*/15 0 9 * * mon-fri", "mon", "FREQ=DAILY;BYDAY=MON,TUE,WED,THU,FRI;BYHOUR=9;BYMINUTE=0;BYSECOND=0,15,30,45"),
        ("0 2 * * * backup.sh", "backup", "Leave out the command"),
        ("0 2 * * * /usr/bin/backup.sh", "/usr", "Leave out the command"),
        ("0 0 12 ? * 6L", "6L", "in Quartz it is Sunday"),
        ("FREQ=DAILY,BYHOUR=2", ",", "expected ';', but"),
        ("@dayly", "@dayly", "Did you mean '@daily'?"),
        ("SYSDAT + 1", "SYSDAT", "Did you mean 'SYSDATE'?"),
        ("my_pkg.next_slot(SYSDATE)", "my_pkg", "functions of your own"),
        ("TRUNC(SYSDATE + 1", "", "expected ')'"),
        ("CASE WHEN 1 = 2 THEN TRUNC(SYSDATE, 'HOUR') END", "TRUNC", "expected a unit"),
        ("SYSDATE + 1 / (1 - 1)", "/", "divides by zero"),
        ("SYSDATE + SYSDATE", "+", "expected a number, but got a date"),
        ("SYSDATE + INTERVAL '1' MONTH", "+", "Use ADD_MONTHS"),
    ],
)
def test_an_error_points_at_the_place(text, place, message):
    with pytest.raises(InvalidValueError) as refusal:
        runs(text)
    problem, shown, pointer = str(refusal.value).splitlines()
    assert message in problem
    assert shown[pointer.index("^") :].startswith(place)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("FREQ=YEARLY;BYMONTH=2;BYMONTHDAY=30", "can never fire"),
        ("FREQ=DAILY;INTERVAL=7;BYDAY=MON", "can never fire"),
        ("FREQ=SECONDLY;INTERVAL=2;BYSECOND=0", "can never fire"),
        ("FREQ=MONTHLY;BYDAY=MON;BYSETPOS=6", "can never fire"),
        ("FREQ=DAILY;INTERSECT=days_off;EXCLUDE=days_off", "can never fire"),
        ("0 0 31 2 *", "can never fire"),
        ("loop", "loop -> pool -> loop"),
        ("SYSDATE - 1", "no future time"),
        ("TO_CHAR(SYSDATE, 'YYYY')", "not a date"),
        (" ; ", "is empty"),
        ("(" * 51 + "SYSDATE" + ")" * 51, "50 levels"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(InvalidValueError, match=message):
        runs(text)


def test_periods_do_not_depend_on_the_day_on_which_a_job_is_made():
    for made in ("2030-01-15", "2030-06-15"):
        assert runs("FREQ=quarters;BYPERIOD=3", made, 1, start=False) == ["2030-08-01 00:00:00"]


def test_a_rule_that_meets_its_filter_only_in_summer():
    assert runs("FREQ=HOURLY;INTERVAL=2;BYHOUR=12", count=1, zone="Europe/Berlin") == ["2030-03-31 12:17:43+02:00"]
    with pytest.raises(InvalidValueError, match="can never fire"):
        runs("FREQ=HOURLY;INTERVAL=2;BYHOUR=12;BYMONTH=1", zone="Europe/Berlin")


def test_text_and_names_up_to_the_limits_work():
    assert runs("(" * 50 + "SYSDATE" + ")" * 50 + "+1-1" * 900 + "+1", count=1) == ["2030-02-01 09:17:43"]
    tower = {"s0": "FREQ=YEARLY;BYDATE=0301"} | {f"s{n + 1}": f"s{n},s{n};EXCLUDE=s0+1D" for n in range(50)}
    after = datetime(2030, 1, 1, tzinfo=UTC)
    assert next(next_runs("s49", after=after, schedules=tower)) == datetime(2030, 3, 1, tzinfo=UTC)
    with pytest.raises(InvalidValueError, match="50 levels"):
        next_runs("s50", after=after, schedules=tower)


async def test_the_zone_and_the_moment_have_defaults(sim):
    start = datetime(2020, 1, 1, 8, tzinfo=ZoneInfo("Asia/Tokyo"))
    assert next(next_runs("FREQ=DAILY", start_date=start)).isoformat() == "2030-01-02T08:00:00+09:00"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (timedelta(minutes=90), "Every 1 hour 30 minutes"),
        ("FREQ=DAILY;BYHOUR=2", "Every day, at 02:00"),
        ("FREQ=MINUTELY;INTERVAL=5;BYHOUR=9,10,11,15", "Every 5 minutes, in hour 9 to 11 and 15"),
        (
            "FREQ=MONTHLY;BYDAY=MON,TUE,WED,THU,FRI;BYSETPOS=-1;EXCLUDE=holidays",
            "Every month, on Monday to Friday, except on the days of holidays, "
            "but only the last of these in each month",
        ),
        ("FREQ=YEARLY;BYMONTH=NOV;BYDAY=4THU", "Every year, in November, on the 4th Thursday of the month"),
        ("a,b+2W", "At the times of a and b (14 days later)"),
        ("30 2 * * mon-fri", "At 02:30, on Monday to Friday"),
        ("*/15 * * * *", "Every 15 minutes"),
        ("0 0 13 * 5", "At 00:00, on the 13th day of the month and also on Friday"),
        ("SYSDATE+1/24", "Every hour, counted from the start of each run"),
        ("TRUNC(SYSDATE+1)+3/24", "At the beginning of the day of (the start of a run plus 1 day) plus 3 hours"),
    ],
)
def test_words(text, words):
    assert describe(text) == words


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("30 1 * * Sunday", "2030-02-03T01:30Z"),
        ("30 1 * Sept,december Tues-Thurs", "2030-09-03T01:30Z"),
        ("CRON_TZ=Asia/Tokyo 45 9 * * *", "2030-02-01T00:45Z"),
    ],
)
def test_cron_lines_as_crontabs_have_them(text, first):
    after = datetime.fromisoformat("2030-01-31T10:00Z")
    assert next(
        next_runs(text, after=after, timezone="Europe/Paris" if "TZ" in text else "UTC")
    ) == datetime.fromisoformat(first)


def test_a_cron_step_past_its_range_is_refused():
    with pytest.raises(InvalidValueError, match="would use only the first value"):
        next_runs("0 */48 * * *")
