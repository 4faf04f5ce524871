"""A forecast as HTML: a page of its own, or the findings alone for the dashboard."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from asched.base.instants import DAY, SECOND, to_datetime, to_instant
from asched.schedules.zones import Zone
from asched.sim.forecast.collisions import MOST_SETS, collisions, shared_name
from asched.sim.forecast.dry_run import Forecast
from asched.ui.advice import in_zone
from asched.ui.timeline.axis import COLUMNS, Axis, Span
from asched.ui.timeline.chart import Bars, Chart, Row
from asched.ui.timeline.templates import templates

_ROWS_SHOWN = 60


def render(template: str, result: Forecast, zone: Zone, **values: Any) -> str:
    start, end = to_instant(result.start), to_instant(result.end)
    # A run that takes no time counts as a second long, so that those at one instant are seen to meet.
    spans = [
        span._replace(name=shared_name(span.name), end=span.end if span.end > span.start else span.start + SECOND)
        for span in result.spans
    ]
    spans.sort(key=lambda span: (span.start, span.name))
    rows, concurrency = _rows(spans), list(_concurrency(spans))
    environment = templates("asched.sim.forecast", ".")
    environment.filters["local"] = lambda instant: f"{to_datetime(instant).astimezone(zone.info):%a %Y-%m-%d %H:%M}"
    return environment.get_template(template).render(
        zone=zone.name,
        start=start,
        end=end,
        runs=len(spans),
        failed=sum(span.status == "FAILED" for span in spans),
        broken=[job.name for job in result.jobs if job.state == "BROKEN"],
        stalled=[job.name for job in result.jobs if job.state == "CHAIN_STALLED"],
        collisions=collisions(spans),
        most_sets=MOST_SETS,
        waits=sorted(result.waits.values(), key=lambda wait: -wait.longest),
        held=Counter(in_zone(job.waiting_for, zone.info) for job in result.jobs if job.waiting_for).most_common(),
        day=_chart(Axis(0, DAY, zone), zone, spans, rows, concurrency),
        period=_chart(Axis(start, max(end - start, SECOND)), zone, spans, rows, concurrency),
        **values,
    )


def _chart(
    axis: Axis, zone: Zone, spans: Sequence[Span], rows: dict[str, str], concurrency: Sequence[tuple[int, int, int]]
) -> Chart:
    chart, lates, peaks = Chart(axis, zone.info), [0] * COLUMNS, [0] * COLUMNS
    for span in spans:
        axis.add(rows[span.name], span)
        [column] = axis.covered(span.start, span.start)
        lates[column] = max(lates[column], span.late)
    for start, end, at_once in concurrency:
        for column in axis.covered(start, end):
            peaks[column] = max(peaks[column], at_once)
    chart.totals = [
        Bars(
            f"At once: up to {max(peaks):,}", chart.bars(peaks, max(peaks), "load", lambda at: f"{peaks[at]:,} at once")
        ),
        chart.lateness(lates),
    ]
    chart.sections[""] = [Row(name, chart.marks(name)) for name in dict.fromkeys(rows.values())]
    return chart


def _concurrency(spans: Sequence[Span]) -> Iterator[tuple[int, int, int]]:
    """Each time in which no run starts or ends, with how many are in flight then."""
    at_once = since = 0
    for at, change in sorted(each for span in spans for each in ((span.start, +1), (span.end, -1))):
        if at_once and at > since:
            yield since, at, at_once
        at_once, since = at_once + change, at


def _rows(spans: Sequence[Span]) -> dict[str, str]:
    """The row of each name, in the order of the rows. Those that fail come first, and then those that run most."""
    runs, failing = Counter(span.name for span in spans), {span.name for span in spans if span.status == "FAILED"}
    names = sorted(runs, key=lambda name: (name not in failing, -runs[name]))
    others = f"({len(names) - _ROWS_SHOWN:,} others)"
    return {name: name if place < _ROWS_SHOWN else others for place, name in enumerate(names)}
