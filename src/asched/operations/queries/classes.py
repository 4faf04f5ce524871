"""The views of pauses, and of how busy each class is."""

from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from typing import cast

from asched.base.instants import to_datetime, to_timedelta
from asched.core.definitions.kinds import JobClass, definition_of
from asched.core.rows import ClassSpec, Gate, Pause
from asched.core.rows.limits import class_of, limit_key_of
from asched.core.rules.limits import is_on
from asched.operations.queries.records import ClassLoad, KeyLoad
from asched.operations.unit_of_work import Reading


def _since(pause: Pause | None) -> datetime | None:
    return to_datetime(pause.since) if pause is not None and is_on(pause) else None


async def pauses(reading: Reading) -> dict[str | None, datetime]:
    found: dict[str | None, Pause | None] = {None: await reading.tx.pause()}
    found |= {row.name: row.pause for row in await reading.tx.list_definitions(ClassSpec)}
    return {name: since for name, pause in found.items() if (since := _since(pause)) is not None}


async def class_loads(reading: Reading, keys: int) -> list[ClassLoad]:
    tx, now = reading.tx, reading.now
    rows = await tx.list_definitions(ClassSpec)
    if not rows:
        return []
    running, waiting, oldest = Counter[str | None](), Counter[str | None](), dict[str | None, int]()
    has_keys: set[str | None] = set()
    for lane, claims in (await tx.claims_by_lane()).items():
        running[lane.job_class] += claims
        has_keys.add(lane.job_class if lane.keyed else None)
    for lane, (jobs, since) in (await tx.waiting_by_lane(now)).items():
        waiting[lane.job_class] += jobs
        oldest[lane.job_class] = min(since, oldest.get(lane.job_class, now))
        has_keys.add(lane.job_class if lane.keyed else None)
    claims_by_gate = await tx.claims_by_gate() if keys else {}
    return [
        ClassLoad(
            job_class=cast("JobClass", definition_of(row.name, row.spec, row.enabled)),
            paused_since=_since(row.pause),
            running=running[row.key],
            waiting=waiting[row.key],
            oldest_wait=to_timedelta(now - oldest.get(row.key, now)),
            keys=await _busiest(reading, row.key, claims_by_gate, keys) if keys and row.key in has_keys else (),
        )
        for row in rows
    ]


async def _busiest(reading: Reading, job_class: str, running: Mapping[Gate, int], limit: int) -> tuple[KeyLoad, ...]:
    """Those with the most waiting, and then those with the most running."""
    waiting = await reading.tx.waiting_by_gate(reading.now, job_class, limit)
    gates = set(waiting)
    if len(waiting) < limit:
        gates |= {gate for gate in running if class_of(gate) == job_class}
    loads = [
        KeyLoad(
            limit_key=limit_key_of(gate) or "",
            running=running.get(gate, 0),
            waiting=waiting[gate].jobs if gate in waiting else 0,
        )
        for gate in gates
    ]
    return tuple(sorted(loads, key=lambda load: (-load.waiting, -load.running, load.limit_key))[:limit])
