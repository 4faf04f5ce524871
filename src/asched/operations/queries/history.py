"""The views of history."""

from asched.base.instants import to_datetime, to_timedelta
from asched.core.rows import Entry
from asched.core.values import payloads
from asched.operations.queries.records import LogEntry, RunDetails
from asched.operations.unit_of_work import Reading


async def runs_page(
    reading: Reading, key: str | None, batch: str | None, status: str | None, before: int | None, size: int
) -> list[tuple[int, RunDetails]]:
    if batch is None:
        entries = await reading.tx.history(key, True, before, size, status)
    else:
        entries = await reading.tx.runs_of_batch(batch, before, size, status)
    return [(log_id, run_details(log_id, entry)) for log_id, entry in entries]


async def log_page(reading: Reading, key: str | None, before: int | None, size: int) -> list[tuple[int, LogEntry]]:
    return [(log_id, _log_entry(log_id, entry)) for log_id, entry in await reading.tx.history(key, False, before, size)]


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
