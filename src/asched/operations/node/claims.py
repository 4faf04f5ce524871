"""Claims due jobs for a node."""

from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from asched.base.instants import FIRST_INSTANT
from asched.core.machine.inputs import Break, Offer, PassOn
from asched.core.rows import JobRow, JobSpec, NodeRow, Rank, Turn
from asched.core.rows.limits import class_of, key_gate, limit_key_of
from asched.core.rules.admission import Admission, FreeWorkers
from asched.core.rules.deadlines import passed_deadlines
from asched.core.rules.lanes import Fit
from asched.core.rules.limits import NO_LIMITS
from asched.core.rules.next_run import NEVER
from asched.core.rules.turns import in_order
from asched.errors import InvalidValueError
from asched.operations.catalog.relinking import without_stale
from asched.operations.effects.flush import flush
from asched.operations.limits import StoredClass, allowances, class_gates, classes_named
from asched.operations.node.keys import KeysInTurn, take_wakeups
from asched.operations.unit_of_work import UnitOfWork
from asched.stores.protocol import Versions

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
    classes: Mapping[str, int]
    """Those that had due jobs the last time, and likely have some again.

    With each comes the time at which this node last started one of its jobs with no key, which is their turn.
    """
    lock_classes: bool
    """Whether to lock them before they are counted, since the last claim was overtaken."""
    quiet_until: int | None
    """That of the last claim, unless the node has had other news since than the ends of its runs."""


class Claimed(Struct, gc=False):
    jobs: list[JobRow]
    classes: dict[str, int]
    next_due: int | None
    has_filled_slots: bool
    """Whether it took as many as it wanted, so that more may be due."""
    has_loose_ends: bool
    """Whether it changed something that may have made more due, such as by starting a chain."""
    quiet_until: int | None = None
    """Set if it has left nothing behind that waits for a slot or a limit. No claim finds anything before this time."""


class OvertakenError(Exception):
    """Another node has meanwhile used the room that a claim had counted on. Claim again."""


class Claimer:
    """One claim. A node counts a class's room with no lock. It takes one only to `confirm`, just before it commits."""

    def __init__(
        self, work: UnitOfWork, node: ClaimingNode, nodes: Sequence[NodeRow], wanted: Wanted, versions: Versions
    ) -> None:
        self._work, self._node, self._wanted, self._versions = work, node, wanted, versions
        self._admission = Admission(
            node.row, nodes, node.excluded, wanted.may_start_suspect, wanted.workers, versions.pause
        )
        self._classes: dict[str, StoredClass] = {}
        self._has_keys = versions.has_turns or versions.has_wakeups

    async def claim(self) -> Claimed:
        work, slots = self._work, self._wanted.slots
        limit, last = (slots, Rank.PRIORITY_5) if slots else (_WITHOUT_SLOTS, Rank.WITHOUT_SLOT)
        has_loose_ends = self._versions.has_wakeups and await take_wakeups(work)
        due, first_turns = await self._find(limit, last)
        if not due and not first_turns:
            return await self._outcome([], False, has_loose_ends)
        keys = None
        if first_turns:
            keys = KeysInTurn(work, self._admission, first_turns, limit)
            due = self._in_order(due + await keys.read_jobs(self._classes, last), keys)

        candidates = await without_stale(work, due) if self._versions.has_changed_definitions and due else due
        started, offered = self._offer(_ready_to_offer(candidates, work.now))
        delivered_before = work.events_delivered
        await flush(work)
        has_free_slot = len(started) < limit
        if keys is not None and await keys.end_turns() and has_free_slot:
            has_loose_ends = True
        if offered > len(started) or (has_free_slot and len(started) < len(due)):
            has_loose_ends = True
        has_loose_ends = has_loose_ends or work.events_delivered > delivered_before
        return await self._outcome(started, len(due) >= limit, has_loose_ends)

    async def _find(self, limit: int, last: Rank) -> tuple[list[JobRow], list[Turn]]:
        """The first due jobs with no key, and the first turns. A class is counted once it turns out to have any."""
        tx, now, admission = self._work.tx, self._work.now, self._admission
        uncounted: Collection[str] = self._wanted.classes
        while True:
            if uncounted:
                await self._count(uncounted)
            due = await tx.due_jobs(now, admission.room_without_key, limit, last)
            first_turns = await tx.due_turns(now, admission.room, limit, last) if self._has_keys else []
            uncounted = admission.uncounted_classes if admission.classes else ()
            if not uncounted:
                return due, first_turns

    async def _count(self, keys: Collection[str]) -> None:
        if self._wanted.lock_classes:
            await self._work.tx.lock_classes(keys)
        classes = await classes_named(self._work, keys)
        self._classes |= classes
        self._admission.class_pauses |= {key: each.pause for key, each in classes.items()}
        self._admission.allowances |= await allowances(self._work, class_gates(keys), classes)

    def _in_order(self, jobs: list[JobRow], keys: KeysInTurn) -> list[JobRow]:
        """It leaves out those that would overtake a job of a higher priority, which the next claim reads."""
        if keys.unread_from is not None:
            jobs = [job for job in jobs if job.rank <= keys.unread_from]
        without_key = {key_gate(key, None): self._wanted.classes.get(key, FIRST_INSTANT) for key in self._classes}
        return in_order(jobs, keys.times | without_key)

    def _offer(self, jobs: Sequence[JobRow]) -> tuple[list[JobRow], int]:
        """Gives those that have started, and how many it has changed in any way."""
        work, node, admission = self._work, self._node, self._admission
        started: list[JobRow] = []
        offered = 0
        for job in jobs:
            if started and len(started) == self._wanted.slots:
                break
            if not admission.still_has_room(job):
                continue
            offered += 1
            if (version := admission.version_to_pass_on(job, node.fit)) is not None:
                work.apply(job, PassOn(version))
                continue
            offer = node.offer(work.now)
            if job.retry is not None:
                offer = replace(offer, resumed_at=admission.resumed_at(job.lane))
            try:
                after = work.apply(job, offer)
            except InvalidValueError as error:  # Such as a window in a zone that this machine does not know.
                after = work.apply(job, Break(str(error).splitlines()[0]))
            if after is not None and after.claim is not None and after.claim.node is not None:
                started.append(after)
                admission.admit(job)
        return started, offered

    def _turns_without_key(self) -> dict[str, int]:
        admission, earlier = self._admission, self._wanted.classes
        times = {}
        for key in sorted(admission.classes):
            has_started = admission.allowances[key_gate(key, None)].admitted > 0
            times[key] = self._work.now if has_started else earlier.get(key, FIRST_INSTANT)
        return times

    async def _outcome(self, started: list[JobRow], has_filled_slots: bool, has_loose_ends: bool) -> Claimed:
        tx, now = self._work.tx, self._work.now
        due = await tx.next_due(now)
        if self._has_keys or self._admission.classes:
            times = [due, self._admission.next_opening(), await tx.next_turn(now) if self._has_keys else None]
            due = min((at for at in times if at is not None), default=None)
            return Claimed(started, self._turns_without_key(), due, has_filled_slots, has_loose_ends)
        if has_filled_slots or has_loose_ends or not self._wanted.slots or self._versions.has_tallies:
            return Claimed(started, {}, due, has_filled_slots, has_loose_ends)
        return _quiet(started, NEVER if due is None else due)

    async def confirm(self) -> bool:
        """Records the starts that rates count, and says whether there are any. It comes last in its transaction."""
        tx = self._work.tx
        used = {gate: each for gate, each in self._admission.allowances.items() if each.admitted}
        current = dict(used)
        of_classes = [gate for gate, each in used.items() if limit_key_of(gate) is None and each.limits != NO_LIMITS]
        if of_classes and tx.overlaps:
            await tx.lock_classes(set(map(class_of, of_classes)))
            current |= await allowances(self._work, of_classes, self._classes)
            for gate in of_classes:  # This claim's own jobs count as running by now, but its starts do not.
                if current[gate].room_by_concurrency < 0 or current[gate].room_by_rate < used[gate].admitted:
                    raise OvertakenError
        starts = [row for gate, each in used.items() if (row := current[gate].starts(each.admitted)) is not None]
        if starts:
            await tx.add_starts(starts)
        return bool(starts)


def needless_claim(work: UnitOfWork, quiet_until: int) -> Claimed | None:
    """What a claim would give after the results in `work`, if it is sure to find nothing."""
    if work.has_jobs_in_classes or work.has_tallied:
        return None
    for job in work.changed.values():
        if job is not None and job.due is not None and job.due < quiet_until:
            quiet_until = job.due
    return _quiet([], quiet_until) if work.now < quiet_until else None


def _quiet(started: list[JobRow], until: int) -> Claimed:
    return Claimed(started, {}, None if until == NEVER else until, False, False, until)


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
