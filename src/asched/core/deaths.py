"""Which run to blame when a node dies.

A run that has died twice is a suspect, and fails if it dies again. A node starts suspects a lease apart. So if several
die together they differ in age, and the likely cause is the one that has died at the same age as before.
"""

from collections.abc import Sequence

from asched.core.inputs import Ending, Finish
from asched.core.rows import JobRow, Run

MAX_DEATHS = 3


def is_suspect(run: Run | None) -> bool:
    return run is not None and run.deaths >= MAX_DEATHS - 1


def cut_short(jobs: Sequence[JobRow], ending: Ending, now: int) -> list[tuple[JobRow, Finish]]:
    """The end of each attempt that a node held. The death counts for all, but fails only the likeliest suspect."""
    claims = [(job, job.claim) for job in jobs if job.claim is not None]
    age_changes = {
        job.id: abs(now - claim.started - (job.last_duration or 0)) for job, claim in claims if is_suspect(claim.run)
    }
    blamed = min(age_changes, key=age_changes.__getitem__, default=None)
    return [(job, Finish(claim.token, ending, spared=job.id != blamed)) for job, claim in claims]
