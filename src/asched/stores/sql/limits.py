"""Turns, wakeups, starts and the pause, in both SQL stores."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from operator import attrgetter, itemgetter

from msgspec import json
from msgspec.structs import astuple

from asched.core.rows import Gate, JobRow, Lane, Pause, Rank, Starts, Turn, Wakeup
from asched.core.rules.limits import RecentStarts
from asched.stores.protocol import Lock, Room, Waiting
from asched.stores.sql.codec import json_text, lane_id, lane_text, read_lane
from asched.stores.sql.statements import Statements

_FEW_TURNS = 64
_LANES = json.Decoder(list[tuple[Rank, int, str]])  # With the time of a turn in each.
_TURNS = json.Decoder(list[Turn])
_SAVED_TURNS = json.Decoder(list[tuple[int, Turn]])
_DUES = json.Decoder(list[tuple[int, int | None]])
_RECENT = json.Decoder(list[tuple[Starts | None, Starts | None]])
_STARTS = json.Decoder(list[Starts])
_WAITING = json.Decoder(list[tuple[str, int, int]])


def _queue_columns(turn: Turn) -> tuple[str, str, int, int]:
    lane = lane_text(turn.lane)
    return turn.gate, lane, lane_id(lane), int(turn.rank)


def _queues(turns: Iterable[Turn]) -> str:
    return json_text([_queue_columns(turn) for turn in turns])


def _gates_in(job_class: str) -> dict[str, str]:
    """The bounds of its keys' gates. A line feed is the character after the tab."""
    return {"first": f"{job_class}\t", "end": f"{job_class}\n"}


class SqlLimits(Statements):
    gate_locks: int | None = None
    """The first number of the advisory locks on gates, if this transaction takes them."""

    async def add_wakeups(self, wakeups: Sequence[Wakeup]) -> None:
        rows = [
            (each.gate, each.lane and lane_text(each.lane), None if each.rank is None else int(each.rank), each.due)
            for each in wakeups
        ]
        await self._insert("add_wakeups", rows)

    async def wake_class(self, job_class: str) -> None:
        await self._write("wake_class", **_gates_in(job_class))

    async def wake_turns_set_after(self, instant: int) -> None:
        await self._write("wake_turns_set_after", instant=instant)

    async def turns_of(self, gates: Collection[Gate]) -> list[Turn]:
        return _TURNS.decode(await self._list("turns_of", gates=json_text(list(gates))))

    async def due_turns(self, now: int, room: Room, limit: int, last: Rank) -> list[Turn]:
        rooms = await self._lanes_with_room(now, room, limit, last)
        if not rooms:
            return []
        lanes = json_text([(lane_id(lane_text(lane)), rank) for lane, rank in rooms])
        most = min(limit, max(rooms.values()))
        found = await self._list("turns_in_lanes", lanes=lanes, now=now, limit=most, locks=self.gate_locks)
        chosen, taken = [], Counter[Lane]()
        for _, turn in sorted(_SAVED_TURNS.decode(found), key=lambda pair: (pair[1].rank, pair[1].at, pair[0])):
            if taken[turn.lane] < rooms[turn.lane, turn.rank]:
                taken[turn.lane] += 1
                chosen.append(turn)
        return chosen[:limit]

    async def _lanes_with_room(self, now: int, room: Room, limit: int, last: Rank) -> dict[tuple[Lane, Rank], int]:
        """The first `limit` of those in which a turn has come."""
        heads = _LANES.decode(await self._list("first_turns", now=now, limit=_FEW_TURNS))
        if len(heads) == _FEW_TURNS:  # There may be any number in one lane, so look lane by lane.
            heads = _LANES.decode(await self._list("first_turn_of_each_lane", now=now))
        rooms: dict[tuple[Lane, Rank], int] = {}
        for rank, _, text in sorted(heads):
            lane = read_lane(text)
            if rank <= last and len(rooms) < limit and (lane, rank) not in rooms and (most := room(lane)) > 0:
                rooms[lane, rank] = most
        return rooms

    async def next_turn(self, now: int) -> int | None:
        at: int | None = await self.value("next_turn", now=now)
        return at

    async def save_turns(self, saved: Sequence[Turn], deleted: Sequence[Turn]) -> None:
        await self._insert("put_turns", [(*_queue_columns(turn), turn.at, turn.set_at) for turn in saved])
        if deleted:
            await self._write("delete_turns", queues=_queues(deleted))

    async def due_in_turns(self, now: int, counts: Mapping[Turn, int]) -> list[JobRow]:
        jobs = []
        for count in set(counts.values()):
            queues = _queues(turn for turn, each in counts.items() if each == count)
            jobs += await self._jobs("due_in_turns", Lock.EXCLUSIVE_IF_FREE, queues=queues, now=now, limit=count)
        return jobs

    async def first_dues(self, turns: Sequence[Turn]) -> list[int | None]:
        found = _DUES.decode(await self._list("first_dues", queues=_queues(turns)))
        return [due for _, due in sorted(found, key=itemgetter(0))]

    async def claims_by_gate(self) -> dict[Gate, int]:
        return json.decode(await self.value("claims_by_gate"), type=dict[str, int])

    async def recent_starts(self, after: Mapping[Gate, int]) -> dict[Gate, RecentStarts]:
        found = _RECENT.decode(await self._list("recent_starts", gates=json_text(list(after.items()))))
        return {last.gate: RecentStarts(first, last) for first, last in found if last is not None}

    async def add_starts(self, starts: Sequence[Starts]) -> None:
        await self._insert("add_starts", [astuple(each) for each in starts])

    async def scan_starts(self, after: Starts | None, limit: int) -> list[Starts]:
        gate, at, total = ("", 0, 0) if after is None else (after.gate, after.at, after.total)
        found = await self._list("scan_starts", gate=gate, at=at, total=total, limit=limit)
        return sorted(_STARTS.decode(found), key=attrgetter("gate", "at", "total"))

    async def purge_starts(self, now: int, made_after: int, limit: int) -> int:
        return await self._write("purge_starts", now=now, made_after=made_after, limit=limit)

    async def expiry_of_starts(self) -> tuple[int, int] | None:
        [(first, last)], _ = await self.execute(self.queries["expiry_of_starts"], {})
        return None if first is None else (first, last)

    async def waiting_by_lane(self, now: int) -> dict[Lane, Waiting]:
        found = _WAITING.decode(await self._list("waiting_by_lane", now=now))
        return {read_lane(lane): Waiting(jobs, since) for lane, jobs, since in found}

    async def waiting_by_gate(self, now: int, job_class: str, limit: int) -> dict[Gate, Waiting]:
        found = _WAITING.decode(await self._list("waiting_by_gate", now=now, limit=limit, **_gates_in(job_class)))
        return {gate: Waiting(jobs, since) for gate, jobs, since in found}

    async def pause(self) -> Pause | None:
        rows, _ = await self.execute(self.queries["pause"], {})
        return next((Pause(*row) for row in rows), None)

    async def put_pause(self, pause: Pause) -> None:
        await self._write("put_pause", since=pause.since, until=pause.until)
