"""Claims due jobs for a node."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from asched.core.machine.inputs import Break, Offer, PassOn
from asched.core.rows import JobRow, JobSpec, NodeRow, Rank
from asched.core.rules.admission import Admission, FreeWorkers
from asched.core.rules.deadlines import passed_deadlines
from asched.core.rules.lanes import Fit
from asched.errors import InvalidValueError
from asched.operations.catalog.relinking import without_stale
from asched.operations.effects.flush import flush
from asched.operations.unit_of_work import UnitOfWork

_WITHOUT_SLOTS = 100  # How many chains to start or wake at a time when no slot is free.


class ClaimingNode(Protocol):
    row: NodeRow
    excluded: frozenset[str]

    def offer(self, now: int) -> Offer: ...

    def fit(self, spec: JobSpec) -> Fit: ...

    def heartbeat_time(self) -> int | None: ...


class Wanted(Struct, gc=False):
    slots: int
    workers: FreeWorkers
    may_start_suspect: bool
    classes: set[str]
    """Those that had due jobs the last time, and likely have some again."""


class Claimed(Struct, gc=False):
    jobs: list[JobRow]
    classes: set[str]
    has_filled_slots: bool
    """Whether it took as many as it wanted, so that more may be due."""
    has_loose_ends: bool
    """Whether it changed something that may have made more due, such as by starting a chain."""


async def claim(
    work: UnitOfWork, node: ClaimingNode, nodes: Sequence[NodeRow], wanted: Wanted, *, may_be_stale: bool
) -> Claimed:
    admission = Admission(node.row, nodes, node.excluded, wanted.may_start_suspect, wanted.workers)
    limit, last = (wanted.slots, Rank.PRIORITY_5) if wanted.slots else (_WITHOUT_SLOTS, Rank.WITHOUT_SLOT)
    uncounted = wanted.classes
    while True:
        if uncounted:
            claims = await work.tx.claims_by_lane()
            admission.count_classes(uncounted, await work.tx.definitions(uncounted), claims)
        due = await work.tx.due_jobs(work.now, admission.room, limit, last)
        uncounted = admission.uncounted_classes
        if not uncounted:
            break

    candidates = await without_stale(work, due) if may_be_stale and due else due
    started = []
    for job in _ready_to_offer(candidates, work.now):
        if not admission.still_has_room(job.lane):
            continue
        if (version := admission.version_to_pass_on(job, node.fit)) is not None:
            work.apply(job, PassOn(version))
            continue
        try:
            after = work.apply(job, node.offer(work.now))
        except InvalidValueError as error:  # Such as a window in a zone that this machine does not know.
            after = work.apply(job, Break(str(error).splitlines()[0]))
        if after is not None and after.claim is not None and after.claim.node is not None:
            started.append(after)
            admission.admit(job.lane)

    delivered_before = work.events_delivered
    await flush(work)
    has_loose_ends = len(started) < len(due) or work.events_delivered > delivered_before
    return Claimed(started, admission.classes, len(due) == limit, has_loose_ends)


def _ready_to_offer(due: Sequence[JobRow], now: int) -> Sequence[JobRow]:
    """Leaves to the next cycle those that the ones before them may stop or overtake."""
    if not due or due[0].rank is not Rank.WITHOUT_SLOT:
        return due
    if any(job.is_held for job in due):  # A job that comes back from a blackout may be first in line.
        due = [job for job in due if job.rank is Rank.WITHOUT_SLOT]
    ready = []
    out_of_time: set[str] = set()  # The keys of outermost jobs.
    for job in due:
        root = job.key if job.step is None else job.step.root_key
        if root in out_of_time:
            continue
        ready.append(job)
        if job.chain_run is not None and job.claim is not None and passed_deadlines(job.claim, now):
            out_of_time.add(root)
    return ready
