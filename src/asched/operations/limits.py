"""Counts what the limits of classes and keys go by."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

from asched.core.rows import ClassSpec, Gate, Pause
from asched.core.rows.limits import class_of, key_gate, limit_key_of
from asched.core.rules.limits import NO_LIMITS, Allowance, Limits, limits_of_class, limits_of_each_key
from asched.operations.unit_of_work import Reading


class StoredClass(NamedTuple):
    limits: Limits = NO_LIMITS
    key_limits: Limits = NO_LIMITS
    pause: Pause | None = None


async def classes_named(reading: Reading, keys: Collection[str]) -> dict[str, StoredClass]:
    """A class that has been dropped by force has no limits."""
    found = dict.fromkeys(keys, StoredClass())
    for key, row in (await reading.tx.definitions(keys)).items():
        if isinstance(row.spec, ClassSpec):
            found[key] = StoredClass(limits_of_class(row.spec), limits_of_each_key(row.spec), row.pause)
    return found


def class_gates(keys: Collection[str]) -> list[Gate]:
    """Those of the classes themselves, and of their jobs with no key."""
    return [gate for key in keys for gate in (key, key_gate(key, None))]


async def store_now(reading: Reading) -> int:
    clock = reading.caller.store_clock
    return await reading.tx.clock() if clock is None else clock()


async def allowances(
    reading: Reading, gates: Collection[Gate], classes: Mapping[str, StoredClass]
) -> dict[Gate, Allowance]:
    """It reads only what some limit needs."""
    limits = {gate: classes[gate].limits if gate in classes else classes[class_of(gate)].key_limits for gate in gates}
    running = await _running(reading, limits)
    now, recent = reading.now, {}
    if rates := {gate: each.rate for gate, each in limits.items() if each.rate is not None}:
        now = await store_now(reading)
        recent = await reading.tx.recent_starts({gate: now - rate.per for gate, rate in rates.items()})
    return {
        gate: Allowance(gate, each, running.get(gate, 0), recent.get(gate), reading.now, now)
        for gate, each in limits.items()
    }


async def _running(reading: Reading, limits: Mapping[Gate, Limits]) -> Counter[Gate]:
    running = Counter[Gate]()
    limited = [gate for gate, each in limits.items() if each.concurrency is not None]
    if any(limit_key_of(gate) is not None for gate in limited):
        running.update(await reading.tx.claims_by_gate())
    if any(limit_key_of(gate) is None for gate in limited):
        for lane, claims in (await reading.tx.claims_by_lane()).items():
            if lane.job_class is not None:
                running[lane.job_class] += claims
                running[key_gate(lane.job_class, None)] += 0 if lane.keyed else claims
    return running
