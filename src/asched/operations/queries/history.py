"""The views of history."""

import re

from asched.base.instants import to_datetime, to_timedelta
from asched.base.names import key_of
from asched.core.rows import Entry
from asched.core.values import payloads
from asched.errors import NotFoundError
from asched.operations.queries.records import LogEntry, RunDetails, StepRun
from asched.operations.unit_of_work import Reading
from asched.stores.protocol import Having

_PAGE = 200
_SKIPPED = re.compile(r"step (.+) counts as succeeded without a run")


async def runs_page(
    reading: Reading, key: str | None, batch: str | None, status: str | None, before: int | None, size: int
) -> list[tuple[int, RunDetails]]:
    tx, having = reading.tx, None if status is None else Having("status", status)
    if batch is not None:
        entries = await tx.runs_of_batch(batch, before, size, having)
    elif status in ("FAILED", "STOPPED"):
        entries = await tx.setbacks(key, status, before, size)
    else:
        entries = await tx.history(key, True, before, size, having)
    return [(log_id, run_details(log_id, entry)) for log_id, entry in entries]


async def log_page(
    reading: Reading, key: str | None, operation: str | None, before: int | None, size: int
) -> list[tuple[int, LogEntry]]:
    having = None if operation is None else Having("operation", operation)
    entries = await reading.tx.history(key, False, before, size, having)
    return [(log_id, _log_entry(log_id, entry)) for log_id, entry in entries]


async def get_run(reading: Reading, log_id: int) -> RunDetails:
    for found, entry in await reading.tx.scan_history(log_id - 1, 1):
        if found == log_id and entry.details is not None:
            return run_details(log_id, entry)
    raise NotFoundError(f"The history has no attempt {log_id}. It may have expired.")


async def step_runs(reading: Reading, key: str) -> list[StepRun]:
    """A run's lines end with that of the chain itself, and reach back to that of the run before."""
    job = (await reading.tx.jobs([key])).get(key)
    is_in_run = job is not None and job.chain_run is not None
    found: dict[str, StepRun] = {}
    before = None
    while page := await reading.tx.history(key, False, before, _PAGE):
        for log_id, entry in reversed(page):
            ends_a_run = entry.step is None and entry.details is not None
            if (ends_a_run and is_in_run) or (job is not None and entry.job != job.id):
                return list(found.values())[::-1]
            is_in_run = is_in_run or ends_a_run
            if is_in_run and (step := _step_run(log_id, entry)) is not None:
                found.setdefault(key_of(step.step_name), step)
        before = page[0][0]
    return list(found.values())[::-1]


def _step_run(log_id: int, entry: Entry) -> StepRun | None:
    if entry.operation == "CHAIN_SKIP" and (skipped := _SKIPPED.fullmatch(entry.info or "")):
        path = skipped[1] if entry.step is None else f"{entry.step}.{skipped[1]}"
        return StepRun(step_name=path, status="SKIPPED", attempt=None)
    if entry.step is None or entry.details is None:
        return None
    attempt = run_details(log_id, entry)
    return StepRun(step_name=entry.step, status=attempt.status, attempt=attempt)


def run_details(log_id: int, entry: Entry) -> RunDetails:
    details = entry.details
    assert details is not None
    assert entry.status is not None
    return RunDetails(
        log_id=log_id,
        job_name=entry.job_name,
        step_name=entry.step,
        output=details.output,
        status=entry.status,
        req_start_date=to_datetime(details.scheduled_at),
        actual_start_date=to_datetime(details.started),
        run_duration=to_timedelta(details.duration),
        attempt=details.attempt,
        run_key=details.run_key,
        error_code=details.error_code,
        error=details.error,
        result=None if details.result is None else payloads.decode(details.result),
        node=details.node,
        summary=entry.info,
    )


def _log_entry(log_id: int, entry: Entry) -> LogEntry:
    return LogEntry(
        log_id=log_id,
        log_date=to_datetime(entry.at),
        job_name=entry.job_name,
        step_name=entry.step,
        operation=entry.operation,
        status=entry.status,
        additional_info=entry.info,
    )
