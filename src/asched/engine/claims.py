"""Chooses the due jobs that a node starts."""

from collections import Counter
from collections.abc import Sequence

from asched.core.inputs import Break, PassOn
from asched.core.lanes import Lane, has_untried_version, read_lane, serves, should_pass_on
from asched.core.rows import ClassSpec, JobRow, NodeRow
from asched.engine.batch import Batch
from asched.engine.node import Node
from asched.errors import InvalidValueError

_UNLIMITED = 2**31
_WITHOUT_SLOTS = 100  # How many chains to start or wake at a time when no slot is free.


class Claims:
    """`classes` are those that had due jobs the last time, which likely have some again."""

    def __init__(self, node: Node, slots: int, take_suspect: bool, classes: set[str]) -> None:
        self._node, self._slots, self._take_suspect, self._expected = node, slots, take_suspect, classes
        self._room: dict[str, int] = {}
        self._nodes: Sequence[NodeRow] = ()
        self._has_other_version: dict[Lane, bool] = {}
        self.classes: set[str] = set()
        self.claimed: list[JobRow] = []
        self.more_due = False
        self.filled = False  # Whether the only sign of more is that every slot was used.

    def _room_in(self, text: str) -> int:
        lane = read_lane(text)
        if not serves(self._node.row, lane, self._nodes) or (lane.suspect and not self._take_suspect):
            return 0
        if not lane.job_class:
            return _UNLIMITED
        self.classes.add(lane.job_class)
        return self._room.get(lane.job_class, 0)

    async def _count(self, batch: Batch, classes: set[str]) -> None:
        running = Counter[str]()
        for lane, count in (await batch.tx.claims_by_lane()).items():
            running[read_lane(lane).job_class] += count
        rows = await batch.tx.definitions(classes)
        for key in classes:
            limit = spec.max_concurrency if key in rows and isinstance(spec := rows[key].spec, ClassSpec) else None
            self._room[key] = _UNLIMITED if limit is None else max(0, limit - running[key])

    def _is_for_another_version(self, job: JobRow, lane: Lane) -> bool:
        if len(self._nodes) == 1 or not lane.task:
            return False
        tried = lane._replace(unfit=(*lane.unfit, self._node.row.task_versions[lane.task]))
        if lane not in self._has_other_version:  # Mostly there is none, which spares the look at the arguments.
            self._has_other_version[lane] = has_untried_version(tried, self._nodes)
        return self._has_other_version[lane] and should_pass_on(self._node.fit(job.spec), tried, self._nodes)

    def _offer(self, batch: Batch, job: JobRow) -> JobRow | None:
        try:
            return batch.apply(job, self._node.offer(batch.now))
        except InvalidValueError as error:  # Such as a window in a zone that this machine does not know.
            return batch.apply(job, Break(str(error).splitlines()[0]))

    async def take(self, batch: Batch, nodes: Sequence[NodeRow]) -> None:
        self._nodes = nodes
        limit, lowest = (self._slots, 5) if self._slots else (_WITHOUT_SLOTS, 0)
        unknown = self._expected
        while True:
            if unknown:
                await self._count(batch, unknown)
            due = await batch.tx.due_jobs(batch.now, self._room_in, limit, lowest)
            if not (unknown := self.classes - self._room.keys()):
                break
        for job in due:
            lane = read_lane(job.lane)
            if (lane.job_class or lane.suspect) and not self._room_in(job.lane):
                continue
            if self._is_for_another_version(job, lane):
                batch.apply(job, PassOn(self._node.row.task_versions[lane.task]))
                continue
            offered = self._offer(batch, job)
            if offered is not None and offered.claim is not None and offered.claim.node:
                self.claimed.append(offered)
                self._take_suspect = self._take_suspect and not lane.suspect
                if lane.job_class:
                    self._room[lane.job_class] -= 1
        delivered = batch.delivered
        await batch.flush()
        # A start may also have raised an event that a handler or a step waits for.
        unfinished = len(self.claimed) < len(due) or batch.delivered > delivered
        self.more_due, self.filled = unfinished or len(due) == limit, not unfinished
