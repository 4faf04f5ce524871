"""Keeps small the one-off jobs that will wait a good while, of which there may be millions.

A row and its spec have a place for each of some ninety fields. JSON leaves out those that are at their defaults.
"""

from typing import ClassVar

from msgspec import Struct, json
from msgspec.structs import replace

from asched.base.instants import MINUTE
from asched.core.rows import JobRow, JobState, Lane, Rank

_A_GOOD_WHILE = MINUTE
_NO_LANE = JobRow(0, "", "", 0).lane  # The default, which JSON leaves out.
_ENCODE, _DECODE = json.Encoder().encode, json.Decoder(JobRow).decode


class PackedJob(Struct, frozen=True, gc=False):
    """It has the fields that the store searches by, and the rest of the row as JSON."""

    id: int
    key: str
    due: int
    lane: Lane
    rank: Rank
    gate: str | None
    state: JobState
    rest: bytes

    step: ClassVar[None] = None
    clock_mark: ClassVar[None] = None


Kept = JobRow | PackedJob


def packed(job: JobRow) -> Kept:
    """For a job that has just been made."""
    if job.due is None or job.due - job.created < _A_GOOD_WHILE or job.repeats or job.step is not None:
        return job
    if job.last_error is not None or job.claim is not None:  # It has been copied from another store.
        return job
    rest = _ENCODE(replace(job, id=0, key="", due=None, lane=_NO_LANE))
    return PackedJob(job.id, job.key, job.due, job.lane, job.rank, job.gate, job.state, rest)


def unpacked(job: Kept) -> JobRow:
    if isinstance(job, JobRow):
        return job
    return replace(_DECODE(job.rest), id=job.id, key=job.key, due=job.due, lane=job.lane)
