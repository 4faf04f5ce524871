"""Which due jobs a pause or a limit holds back, and which are late for no such reason."""

from collections.abc import Collection, Sequence
from typing import Self

from asched.base.instants import show, to_timedelta
from asched.base.wording import counted
from asched.core.definitions.value_types import Rate
from asched.core.rows import Gate, JobRow, Lane, Pause, Rank
from asched.core.rows.limits import key_gate, limit_key_of
from asched.core.rules.lanes import gate_of, serves
from asched.core.rules.limits import NO_LIMITS, Allowance, is_on
from asched.operations.limits import StoredClass, allowances, class_gates, classes_named
from asched.operations.lookup import live_nodes
from asched.operations.unit_of_work import Reading


class Holds:
    """It reads a class or a key once, when it is first asked to `load` that."""

    def __init__(self, reading: Reading, pause: Pause | None) -> None:
        self._reading, self._pause = reading, pause
        self.classes: dict[str, StoredClass] = {}
        self.allowances: dict[Gate, Allowance] = {}

    @classmethod
    async def on(cls, reading: Reading, jobs: Sequence[JobRow]) -> Self:
        holds = cls(reading, await reading.tx.pause() if jobs else None)
        await holds.load_classes({job.lane.job_class for job in jobs if job.lane.job_class is not None})
        await holds.load_gates({gate for job in jobs if (gate := gate_of(job)) is not None})
        return holds

    async def load_classes(self, keys: Collection[str]) -> None:
        if keys:
            self.classes |= await classes_named(self._reading, keys)
            await self.load_gates(class_gates(keys))

    async def load_gates(self, gates: Collection[Gate]) -> None:
        new = [gate for gate in gates if gate not in self.allowances]
        self.allowances |= await allowances(self._reading, new, self.classes)

    def pause_of(self, lane: Lane) -> Pause | None:
        """The one that holds it. That of everything comes first."""
        if lane.ignores_pauses:
            return None
        of_class = self.classes[lane.job_class].pause if lane.job_class in self.classes else None
        return next(filter(is_on, (self._pause, of_class)), None)

    def by_pause(self, job: JobRow) -> str | None:
        if (pause := self.pause_of(job.lane)) is None:
            return None
        whose = "everything" if pause is self._pause else f"its class {job.spec.job_class!r}"
        return f"the end of the pause of {whose}, which began at {show(pause.since)}"

    def by_limit(self, job: JobRow) -> str | None:
        """If several hold it: the rate that opens last, or else a limit on concurrency."""
        gate, job_class = gate_of(job), job.lane.job_class
        if gate is None or job_class is None or job.lane.task is None:
            return None
        key = limit_key_of(gate)
        in_class = f"its class {job.spec.job_class!r}"
        whose = f"the jobs with no key in {in_class}" if key is None else f"its key {key!r} in {in_class}"
        of_key, of_class = self.allowances[gate], self.allowances[job_class]
        openings = [
            (each.opens_at, f"{name}, {Rate(each.limits.rate.count, to_timedelta(each.limits.rate.per))}")
            for each, name in ((of_key, f"the key_rate of {whose}"), (of_class, f"the rate of {in_class}"))
            if each.opens_at is not None and each.limits.rate is not None
        ]
        if openings:
            at, rate = max(openings)
            return f"{rate}, which allows the next start at {show(at)}"
        for each, name in ((of_key, f"key_concurrency of {whose}"), (of_class, f"max_concurrency of {in_class}")):
            if each.limits.concurrency is not None and each.room_by_concurrency <= 0:
                return f"the end of a run, since the {name} is {counted(each.limits.concurrency, 'run')}"
        return None


async def overdue_jobs(reading: Reading, overdue: int, limit: int) -> list[JobRow]:
    """The first that have been due for that long, though no pause or limit holds them."""
    tx, since = reading.tx, reading.now - overdue
    holds, nodes = Holds(reading, await tx.pause()), await live_nodes(reading)
    unread: set[str] = set()

    def is_limited(gate: Gate) -> bool:
        # A rate opens again and again, for a moment. A backlog behind it is not late in those moments.
        return holds.allowances[gate].room == 0 or holds.allowances[gate].has_been_in_use(overdue)

    def is_held(lane: Lane, gate: Gate | None) -> bool:
        if lane.job_class is not None and lane.job_class not in holds.classes:
            unread.add(lane.job_class)
            return True
        if holds.pause_of(lane) is not None:
            return True
        if lane.job_class is None or lane.task is None or not any(serves(node, lane, nodes) for node in nodes):
            return False
        return is_limited(lane.job_class) or (gate is not None and is_limited(gate))

    def goes_by_turns(lane: Lane) -> bool:
        """Whether each of its keys may be held on its own. Then a look at the turns spares one at all their jobs."""
        if not lane.keyed or lane.job_class not in holds.classes:
            return False
        has_key_limits = holds.classes[lane.job_class].key_limits != NO_LIMITS
        return has_key_limits and any(serves(node, lane, nodes) for node in nodes)

    def room_for_jobs(lane: Lane) -> int:
        gate = None if lane.job_class is None or lane.keyed else key_gate(lane.job_class, None)
        return 0 if is_held(lane, gate) or goes_by_turns(lane) else limit

    def room_for_turns(lane: Lane) -> int:
        return limit if goes_by_turns(lane) and not is_held(lane, None) else 0

    jobs = await tx.due_jobs(since, room_for_jobs, limit)
    while unread:
        await holds.load_classes(unread)
        unread.clear()
        jobs = await tx.due_jobs(since, room_for_jobs, limit)
    if holds.classes and (turns := await tx.due_turns(since, room_for_turns, limit, Rank.PRIORITY_5)):
        await holds.load_gates({turn.gate for turn in turns})
        for turn in turns:
            if len(jobs) < limit and holds.allowances[turn.gate].room:
                jobs += await tx.due_in_turns(since, {turn: limit - len(jobs)})
    return jobs
