"""How keys take turns.

A key has a `Turn` for each lane and rank in which it has waiting jobs. A claim takes the turns that have come, and
reads only their jobs. So it never reads past a key that is at its limit, however many jobs wait behind that.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, groupby, zip_longest
from math import ceil
from operator import attrgetter

from asched.base.instants import FIRST_INSTANT, SECOND
from asched.core.rows import Gate, JobRow, Lane, Rank, Turn, Wakeup
from asched.core.rules.lanes import gate_of
from asched.core.rules.limits import Allowance

Queue = tuple[Gate, Lane, Rank]

_AFTER_A_LOCK = SECOND
_place = attrgetter("rank", "due", "id")


def queue_of(job: JobRow | None) -> Queue | None:
    """That of its turn, if it is waiting and has a key."""
    if job is None or job.due is None or job.gate is None:
        return None
    return job.gate, job.lane, job.rank


def _gate_in_use(job: JobRow | None) -> Gate | None:
    return None if job is None or job.claim is None else job.gate


def wakeups_for(changes: Iterable[tuple[JobRow | None, JobRow | None]]) -> list[Wakeup]:
    """For jobs before and after: one for each queue that has changed, and each key that has one run fewer."""
    earliest: dict[Queue, int] = {}
    freed: dict[Gate, None] = {}
    for old, new in changes:
        left, joined = queue_of(old), queue_of(new)
        due_before, due = None if old is None else old.due, None if new is None else new.due
        if joined is not None and due is not None and (joined, due) != (left, due_before):
            earliest[joined] = min(due, earliest.get(joined, due))
        if left is not None and left != joined and _gate_in_use(new) is None:  # Its turn may have no job left.
            earliest[left] = FIRST_INSTANT
        if (gate := _gate_in_use(old)) is not None and gate != _gate_in_use(new):
            freed[gate] = None
    return [
        *(Wakeup(*queue, None if due == FIRST_INSTANT else due) for queue, due in earliest.items()),
        *map(Wakeup, freed),
    ]


def woken(wakeups: Iterable[Wakeup], turns: Iterable[Turn], now: int) -> list[Turn]:
    """The turns that these wakeups make or bring forward. None goes before those that have come already."""
    by_gate: dict[Gate, dict[Queue, Turn]] = {}
    for turn in turns:
        by_gate.setdefault(turn.gate, {})[turn.queue] = turn
    changed: dict[Queue, Turn] = {}
    for wakeup in wakeups:
        known = by_gate.setdefault(wakeup.gate, {})
        if wakeup.lane is None or wakeup.rank is None:
            queues = [queue for queue, turn in known.items() if turn.at is None]
        else:
            queues = [(wakeup.gate, wakeup.lane, wakeup.rank)]
        at = now if wakeup.due is None else max(now, wakeup.due)
        for queue in queues:
            if queue not in known or _is_brought_forward(known[queue], wakeup, at):
                known[queue] = changed[queue] = Turn(*queue, at, now)
    return list(changed.values())


def _is_brought_forward(turn: Turn, wakeup: Wakeup, at: int) -> bool:
    if turn.at is None:
        return wakeup.due is None  # One more job is no news to a key that waits for a run to end.
    return at < turn.at


def in_order(jobs: Iterable[JobRow], turn_times: Mapping[Gate, int]) -> list[JobRow]:
    """By rank and due time. But the jobs of the gates in `turn_times` share out their places, each gate in its turn."""
    ordered = []
    for _, group in groupby(sorted(jobs, key=_place), attrgetter("rank")):
        gated = [(job, gate_of(job)) for job in group]
        queues: dict[Gate, list[JobRow]] = {gate: [] for gate in sorted(turn_times, key=turn_times.__getitem__)}
        for job, gate in gated:
            if gate in queues:
                queues[gate].append(job)
        one_of_each = chain.from_iterable(zip_longest(*filter(None, queues.values())))
        taking_turns = (job for job in one_of_each if job is not None)
        ordered += [next(taking_turns) if gate in queues else job for job, gate in gated]
    return ordered


def next_time(first_due: int, allowance: Allowance, now: int, *, is_locked: bool) -> int | None:
    """The next turn of a key that has had one. With `is_locked`, an open transaction kept all of its due jobs."""
    if allowance.room_by_concurrency <= 0:
        return None
    return max(first_due, allowance.opens_at or now, now + _AFTER_A_LOCK if is_locked else now)


def shares(slots: int, turns: Sequence[Turn]) -> dict[Rank, int]:
    """How many jobs each key may start in one claim, in each rank."""
    keys = Counter(rank for rank, _ in {(turn.rank, turn.gate) for turn in turns})
    return {rank: ceil(slots / count) for rank, count in keys.items()}


def within_shares(jobs: Iterable[JobRow], share_of: Mapping[Rank, int]) -> tuple[list[JobRow], list[JobRow]]:
    """Each key's first jobs up to its share, and the rest. A key with several tasks gets no more than one with one."""
    kept, left_out, taken = [], [], Counter[tuple[Gate | None, Rank]]()
    for job in sorted(jobs, key=_place):
        taken[job.gate, job.rank] += 1
        if taken[job.gate, job.rank] <= share_of[job.rank]:
            kept.append(job)
        else:
            left_out.append(job)
    return kept, left_out
