"""A claim's part in the turns of keys. `asched.core.rules.turns` has the rules."""

from collections import Counter
from collections.abc import Mapping, Sequence

from asched.core.rows import Gate, JobRow, Rank, Turn
from asched.core.rows.limits import class_of
from asched.core.rules import turns
from asched.core.rules.admission import Admission
from asched.operations.limits import StoredClass, allowances
from asched.operations.unit_of_work import UnitOfWork

_WAKEUPS_A_CLAIM = 1_000


async def take_wakeups(work: UnitOfWork) -> bool:
    """Brings turns up to date with what has happened to their jobs. Says whether more may be left."""
    tx = work.tx
    taken = await tx.take_wakeups(_WAKEUPS_A_CLAIM)
    of_classes = dict.fromkeys(each.gate for each in taken if each.gate == class_of(each.gate))
    of_keys = [each for each in taken if each.gate not in of_classes]
    if of_keys:
        stored = await tx.turns_of(dict.fromkeys(each.gate for each in of_keys))
        await tx.save_turns(turns.woken(of_keys, stored, work.now), [])
    for job_class in of_classes:
        await tx.wake_class(job_class)
    return len(taken) == _WAKEUPS_A_CLAIM or bool(of_classes)


class KeysInTurn:
    """The keys whose turn has come in one claim. `first` has the turns by which they were found."""

    def __init__(self, work: UnitOfWork, admission: Admission, first: Sequence[Turn], limit: int) -> None:
        self._work, self._admission, self._limit = work, admission, limit
        self._asked: dict[Turn, int] = {}
        self._jobs: list[JobRow] = []
        self._found = Counter[turns.Queue | None]()
        self.times: dict[Gate, int] = {}
        for turn in first:
            self.times.setdefault(turn.gate, work.now if turn.at is None else turn.at)
        self.unread_from: Rank | None = first[-1].rank if len(first) == limit else None
        """The first rank in which more jobs than it has read may be ready to start."""

    async def read_jobs(self, classes: Mapping[str, StoredClass], last: Rank) -> list[JobRow]:
        """From all of a key's turns that have come, so that its jobs keep their order whatever their tasks."""
        work, admission = self._work, self._admission
        stored = await work.tx.turns_of(self.times)
        lane_rooms = {lane: admission.room(lane) for lane in {turn.lane for turn in stored}}
        come = [
            turn
            for turn in stored
            if turn.at is not None and turn.at <= work.now and turn.rank <= last and lane_rooms[turn.lane]
        ]
        admission.allowances |= await allowances(work, self.times, classes)
        shares = turns.shares(self._limit, come)
        rooms = {turn: min(admission.allowances[turn.gate].room, lane_rooms[turn.lane]) for turn in come}
        self._asked = {turn: min(room, shares[turn.rank]) for turn, room in rooms.items()}
        self._jobs = await work.tx.due_in_turns(work.now, {turn: count for turn, count in self._asked.items() if count})
        self._found = Counter(map(turns.queue_of, self._jobs))
        self._jobs, left_out = turns.within_shares(self._jobs, shares)
        unread = [turn.rank for turn, room in rooms.items() if self._found[turn.queue] == shares[turn.rank] < room]
        unread += [job.rank for job in left_out]
        self.unread_from = min(unread if self.unread_from is None else [self.unread_from, *unread], default=None)
        return self._jobs

    async def end_turns(self) -> bool:
        """Call it once the jobs are saved. Says whether another claim might start more."""
        work, admission, now = self._work, self._admission, self._work.now
        served = {job.gate for job in self._jobs if job.key in work.changed}
        order = {gate: index for index, gate in enumerate(self.times)}
        # A key that had jobs to start, and got no slot, keeps its place.
        ended = [turn for turn in self._asked if turn.gate in served or not self._found[turn.queue]]
        ended.sort(key=lambda turn: order[turn.gate])
        saved, deleted = [], []
        for turn, due in zip(ended, await work.tx.first_dues(ended) if ended else [], strict=True):
            if due is None:
                deleted.append(turn)
                continue
            is_locked = due <= now and self._asked[turn] > 0 and not self._found[turn.queue]
            at = turns.next_time(due, admission.allowances[turn.gate], now, is_locked=is_locked)
            saved.append(Turn(*turn.queue, at, now))
        await work.tx.save_turns(saved, deleted)
        is_ready_again = any(turn.at == now and admission.room(turn.lane) for turn in saved)
        has_found_nothing = not self._asked or not all(self._found[turn.queue] for turn in self._asked)
        return is_ready_again or has_found_nothing or self.unread_from is not None
