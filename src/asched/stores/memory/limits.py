"""The memory store's turns, wakeups, starts and pause."""

from bisect import bisect_right
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from itertools import count, islice
from operator import attrgetter
from typing import NamedTuple

from asched.base.system_time import system_now
from asched.core.rows import Gate, Lane, Pause, Rank, Starts, Turn, Wakeup
from asched.core.rows.limits import class_of
from asched.core.rules import turns
from asched.core.rules.limits import RecentStarts
from asched.stores.memory.queue import Queue
from asched.stores.memory.undo import Undoable
from asched.stores.protocol import Room


class _QueuedTurn(NamedTuple):
    id: int  # It rises with each turn that is saved.
    due: int | None
    lane: Lane
    rank: Rank
    turn: Turn


class LimitTables(Undoable):
    def __init__(self) -> None:
        super().__init__()
        self._wakeups = deque[Wakeup]()
        self._turns: dict[Gate, dict[turns.Queue, _QueuedTurn]] = {}
        self._timed_turns: dict[int, _QueuedTurn] = {}  # By id, those that have a time.
        self._turn_queue = Queue(self._timed_turns)
        self._turn_ids = count(1)
        self._starts: dict[Gate, list[Starts]] = {}
        self.latest_pause: Pause | None = None

    async def add_wakeups(self, wakeups: Sequence[Wakeup]) -> None:
        self._wakeups.extend(wakeups)
        self._undo_by(lambda: [self._wakeups.pop() for _ in wakeups])

    async def take_wakeups(self, limit: int) -> list[Wakeup]:
        taken = [self._wakeups.popleft() for _ in range(min(limit, len(self._wakeups)))]
        if taken:
            self._undo_by(lambda: self._wakeups.extendleft(reversed(taken)))
        return taken

    async def wake_class(self, job_class: str) -> None:
        in_class = await self.turns_of([gate for gate in self._turns if class_of(gate) == job_class])
        await self.add_wakeups([Wakeup(*turn.queue) for turn in in_class])

    async def wake_turns_set_after(self, instant: int) -> None:
        if late := [each.turn for each in self._timed_turns.values() if each.turn.set_at > instant]:
            await self.add_wakeups([Wakeup(*turn.queue) for turn in late])

    async def turns_of(self, gates: Collection[Gate]) -> list[Turn]:
        return [each.turn for gate in gates for each in self._turns.get(gate, {}).values()]

    async def due_turns(self, now: int, room: Room, limit: int, last: Rank) -> list[Turn]:
        return [each.turn for each in self._turn_queue.due(now, room, limit, last)]

    async def next_turn(self, now: int) -> int | None:
        return self._turn_queue.next_due(now)

    async def save_turns(self, saved: Sequence[Turn], deleted: Sequence[Turn]) -> None:
        for turn in saved:
            new = _QueuedTurn(next(self._turn_ids), turn.at, turn.lane, turn.rank, turn)
            self._undo_by(partial(self._replace_turn, turn.queue, self._replace_turn(turn.queue, new)))
        for turn in deleted:
            self._undo_by(partial(self._replace_turn, turn.queue, self._replace_turn(turn.queue, None)))

    def _replace_turn(self, queue: turns.Queue, new: _QueuedTurn | None) -> _QueuedTurn | None:
        """Gives the one that was there."""
        of_gate = self._turns.setdefault(queue[0], {})
        old = of_gate.pop(queue, None)
        if old is not None and old.due is not None:
            self._turn_queue.remove(self._timed_turns.pop(old.id))
        if new is not None:
            of_gate[queue] = new
            if new.due is not None:
                self._timed_turns[new.id] = new
                self._turn_queue.add(new)
        if not of_gate:
            del self._turns[queue[0]]
        return old

    async def lock_classes(self, keys: Collection[str]) -> None:
        """There is one write at a time."""

    async def clock(self) -> int:
        return system_now()

    async def recent_starts(self, after: Mapping[Gate, int]) -> dict[Gate, RecentStarts]:
        found = {}
        for gate, instant in after.items():
            if rows := self._starts.get(gate):
                index = bisect_right(rows, instant, key=attrgetter("at"))
                found[gate] = RecentStarts(rows[index] if index < len(rows) else None, rows[-1])
        return found

    async def add_starts(self, starts: Sequence[Starts]) -> None:
        for row in starts:
            if row.gate not in self._starts:
                self._put(self._starts, row.gate, [])
            self._starts[row.gate].append(row)
            self._undo_by(self._starts[row.gate].pop)

    async def scan_starts(self, after: Starts | None, limit: int) -> list[Starts]:
        order = attrgetter("gate", "at", "total")
        rows = (row for gate in sorted(self._starts) for row in self._starts[gate])
        return list(islice((row for row in rows if after is None or order(row) > order(after)), limit))

    async def purge_starts(self, now: int, made_after: int, limit: int) -> int:
        """All at once, since each call looks at every row."""
        deleted = 0
        for gate, rows in list(self._starts.items()):
            kept = [row for row in rows if row.expires > now and row.at <= made_after]
            if len(kept) < len(rows):
                self._put(self._starts, gate, kept or None)
                deleted += len(rows) - len(kept)
        return deleted

    async def expiry_of_starts(self) -> tuple[int, int] | None:
        times = [row.expires for rows in self._starts.values() for row in rows]
        return (min(times), max(times)) if times else None

    async def pause(self) -> Pause | None:
        return self.latest_pause

    async def put_pause(self, pause: Pause) -> None:
        self._set("latest_pause", pause)
