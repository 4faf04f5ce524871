"""The HTML page of a forecast."""

from itertools import groupby
from typing import Any

from asched.instants import DAY, MINUTE, to_datetime, to_instant
from asched.schedules.zones import Zone
from asched.sim.forecast import Forecast
from asched.timeline import COLUMNS, NAMES, Axis, draw, templates

_COLLISIONS = 8


def render(result: Forecast, zone: Zone, title: str) -> str:
    start, end, spans = to_instant(result.start), to_instant(result.end), result.spans
    draw(spans, day := Axis(0, DAY, zone), period := Axis(start, end - start))
    ticks = (to_datetime(start + (end - start) * n // 6).astimezone(zone.info) for n in range(6))
    template = templates("asched.cli", ".", zone.info).get_template("page.html")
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
        names_shown=NAMES,
    )


def _collisions(day: Axis) -> list[dict[str, Any]]:
    """Times of day at which several runs meet, the most crowded first."""
    found: list[dict[str, Any]] = []
    for (peak, names), group in groupby(enumerate(day.columns), lambda pair: (pair[1].peak, sorted(pair[1].names))):
        if peak > 1:
            places = list(group)
            first, last = (n * DAY // COLUMNS // MINUTE for n in (places[0][0], places[-1][0] + 1))
            when = " to ".join(f"{minute // 60:02}:{minute % 60:02}" for minute in (first, last))
            found.append({"when": when, "peak": peak, "names": names, "example": places[0][1].at})
    return sorted(found, key=lambda each: -each["peak"])[:_COLLISIONS]
