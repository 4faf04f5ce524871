"""Checks limits, pauses and batches on each commit to a simulated store. It counts for itself, from the transitions."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from asched.base.names import key_of
from asched.core.machine import inputs
from asched.core.rows import ENDED, ClassSpec, JobRow, JobState, Pause, RateLimit
from asched.operations.unit_of_work import Transition
from asched.stores.protocol import Transaction


@dataclass
class _Batch:
    open_items: set[int] = field(default_factory=set)
    succeeded: int = 0
    failed: int = 0
    has_been_followed: bool = False


def _has_begun(before: JobRow, after: JobRow | None) -> bool:
    return before.claim is None and after is not None and after.claim is not None


def _class_and_key(job: JobRow) -> tuple[str, str | None]:
    return key_of(job.spec.job_class or ""), job.spec.limit_key


def _is_on(pause: Pause | None) -> bool:
    return pause is not None and pause.until is None


class LimitChecker:
    """For one store."""

    def __init__(self) -> None:
        # The latest starts under each rate: that of a class, or that of a class and a key.
        self._starts: dict[tuple[object, ...], tuple[RateLimit, deque[int]]] = {}
        self._batches: dict[str, _Batch] = {}
        self._claimed_under: dict[int, tuple[str, str | None]] = {}  # The class and key of each attempt, by job.

    def forget_starts(self) -> None:
        """The store's clock has been stepped, so spans by it mean nothing."""
        self._starts.clear()

    async def problems(self, transitions: Sequence[Transition], now: int | None, tx: Transaction) -> list[str]:
        """`now` is the store's time, if that is known."""
        found, started = [], []
        for before, input, after, journal in transitions:
            if after is None or after.claim is None:
                self._claimed_under.pop(before.id, None)
            if before.item is not None:
                self._see_item(before, input, after, any(entry.status == "SUCCEEDED" for entry in journal.entries))
            elif before.after_batch is not None and before.step is None:
                found += [f"job {before.name!r} {each}" for each in self._see_follower(before, input, after)]
            if after is not None and _has_begun(before, after) and after.claim and after.claim.node is not None:
                started.append(after)
        if not started:
            return found
        pause = await tx.pause()
        keys = {key_of(job.spec.job_class) for job in started if job.spec.job_class is not None}
        if pause is None and not keys:
            return found
        classes = await tx.definitions(keys)
        self._claimed_under |= {job.id: _class_and_key(job) for job in started if job.spec.job_class is not None}
        by_class: dict[str, list[str | None]] = {}
        for job_class, key in self._claimed_under.values():
            by_class.setdefault(job_class, []).append(key)
        for job in started:
            row = classes.get(key_of(job.spec.job_class or ""))
            if (_is_on(pause) or (row is not None and _is_on(row.pause))) and not await _is_forced(job, tx):
                found.append(f"job {job.name!r} started during a pause")
            if row is not None and isinstance(row.spec, ClassSpec):
                broken = self._broken_limits(job, row.id, row.spec, by_class.get(row.key, []), now)
                found += [f"job {job.name!r} started over the {name} of its class" for name in broken]
        return found

    def _broken_limits(
        self, job: JobRow, class_id: int, spec: ClassSpec, running: list[str | None], now: int | None
    ) -> Iterator[str]:
        """`running` has the key of each attempt in flight in the class, with this one."""
        key = job.spec.limit_key
        if spec.max_concurrency is not None and len(running) > spec.max_concurrency:
            yield "max_concurrency"
        if spec.key_concurrency is not None and running.count(key) > spec.key_concurrency:
            yield "key_concurrency"
        if now is not None and self._is_too_soon((class_id,), spec.rate, now):
            yield "rate"
        if now is not None and self._is_too_soon((class_id, key), spec.key_rate, now):
            yield "key_rate"

    def _is_too_soon(self, whose: tuple[object, ...], rate: RateLimit | None, now: int) -> bool:
        if rate is None:
            self._starts.pop(whose, None)
            return False
        if whose not in self._starts or self._starts[whose][0] != rate:
            self._starts[whose] = (rate, deque(maxlen=rate.count))
        latest = self._starts[whose][1]
        is_too_soon = len(latest) == rate.count and now - latest[0] < rate.per
        latest.append(now)
        return is_too_soon

    def _see_item(self, before: JobRow, input: inputs.Input, after: JobRow | None, has_succeeded: bool) -> None:
        assert before.item is not None
        if isinstance(input, inputs.Create):
            self._batches.setdefault(before.item.batch, _Batch()).open_items.add(before.id)
        batch = self._batches.get(before.item.batch)
        is_over = after is None or after.status in ENDED or after.status is JobState.BROKEN
        if batch is None or before.id not in batch.open_items or not is_over:
            return
        batch.open_items.remove(before.id)
        was_scheduled = before.claim is not None and not before.claim.run.manual and not before.repeats
        if has_succeeded and was_scheduled:
            batch.succeeded += 1
        else:
            batch.failed += 1

    def _see_follower(self, before: JobRow, input: inputs.Input, after: JobRow | None) -> Iterator[str]:
        counts = before.after_batch
        assert counts is not None
        if isinstance(input, inputs.Create):
            self._batches[counts.name] = _Batch()
        batch = self._batches.get(counts.name)
        if batch is None:  # It was made before the simulation began.
            return
        if isinstance(input, inputs.Enable | inputs.Replace | inputs.Reschedule | inputs.Update):
            batch.has_been_followed = False
        if after is None or after.claim is None or not _has_begun(before, after):
            return
        if batch.open_items:
            yield "started before the items of its batch had ended"
        elif (counts.succeeded, counts.failed, counts.pending) != (batch.succeeded, batch.failed, 0):
            yield "was given wrong counts of its batch"
        run = after.claim.run
        if run.attempt == 1 and not (run.manual or before.repeats or before.backoff_at):
            if batch.has_been_followed:
                yield "followed its batch twice"
            batch.has_been_followed = True


async def _is_forced(job: JobRow, tx: Transaction) -> bool:
    root = job if job.step is None else (await tx.jobs([job.step.root_key])).get(job.step.root_key)
    return root is not None and root.claim is not None and root.claim.run.forced
