"""Which run to blame when a node dies.

A run whose node has died twice in a row is a suspect, and fails if that happens again. A node starts suspects a lease
apart. So if several die together they differ in age, and the likely cause is the one that has died at the same age as
it did before.
"""

from collections.abc import Iterable

from asched.core.rows import JobRow

MAX_DEATHS = 3


def is_suspect(job: JobRow) -> bool:
    """It goes by the run that is in flight, or else by the one that comes next."""
    run = (job.request or job.retry) if job.claim is None else job.claim.run
    if run is None and job.backfill is not None:
        run = job.backfill.retry
    return run is not None and run.deaths >= MAX_DEATHS - 1


def suspect_to_blame(jobs: Iterable[JobRow], now: int) -> JobRow | None:
    """Among the jobs that a dead node held. The death counts for all of them, but fails only this one."""

    def change_in_age(job: JobRow) -> int:
        assert job.claim is not None
        return abs(now - job.claim.started - (job.last_duration or 0))

    return min(filter(is_suspect, jobs), key=change_in_age, default=None)
