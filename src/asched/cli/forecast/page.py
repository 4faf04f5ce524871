"""The HTML page of a forecast."""

from itertools import groupby
from typing import Any

from asched.base.instants import DAY, MINUTE, to_datetime, to_instant
from asched.schedules.zones import Zone
from asched.sim.forecast.dry_run import Forecast
from asched.ui.timeline import COLUMNS, NAMES_SHOWN, Axis, draw, templates

_COLLISIONS_SHOWN = 8
_PERIOD_TICKS = 6


def render(result: Forecast, zone: Zone, title: str) -> str:
    start, end = to_instant(result.start), to_instant(result.end)
    spans = result.spans
    day = Axis(0, DAY, zone)
    period = Axis(start, end - start)
    draw(spans, day, period)
    tick_instants = [start + (end - start) * tick // _PERIOD_TICKS for tick in range(_PERIOD_TICKS)]
    ticks = [to_datetime(instant).astimezone(zone.info) for instant in tick_instants]
    template = templates("asched.cli.forecast", ".", zone.info).get_template("page.html")
    return template.render(
        title=title,
        zone=zone.name,
        start=start,
        end=end,
        runs=len(spans),
        failed=sum(span.status == "FAILED" for span in spans),
        broken=[job.name for job in result.jobs if job.state == "BROKEN"],
        collisions=_collisions(day),
        day=day,
        period=period,
        day_ticks=[f"{hour:02}:00" for hour in range(0, 24, 2)],
        period_ticks=[f"{tick:%m-%d %H:%M}" for tick in ticks],
        names_shown=NAMES_SHOWN,
    )


def _collisions(day: Axis) -> list[dict[str, Any]]:
    """Times of day at which several runs meet, the most crowded first."""
    found: list[dict[str, Any]] = []
    first = 0
    for (peak, names), group in groupby(day.columns, lambda column: (column.peak, sorted(column.names))):
        columns = list(group)
        end = first + len(columns)
        if peak > 1:
            when = f"{_time_of_day(first)} to {_time_of_day(end)}"
            found.append({"when": when, "peak": peak, "names": names, "example": columns[0].peak_at})
        first = end
    return sorted(found, key=lambda each: -each["peak"])[:_COLLISIONS_SHOWN]


def _time_of_day(column: int) -> str:
    hour, minute = divmod(column * DAY // COLUMNS // MINUTE, 60)
    return f"{hour:02}:{minute:02}"
