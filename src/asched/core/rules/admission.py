"""Which due jobs a node may start. Stores only find jobs and count claims."""

from collections.abc import Callable, Collection, Mapping, Sequence
from enum import StrEnum, auto

from msgspec import Struct
from msgspec.structs import replace

from asched.base.instants import FIRST_INSTANT
from asched.core.rows import Gate, JobRow, JobSpec, Lane, NodeRow, Pause
from asched.core.rows.limits import key_gate
from asched.core.rules.lanes import Fit, has_untried_version, serves, should_pass_on
from asched.core.rules.limits import UNLIMITED, Allowance, is_on


class Pool(StrEnum):
    """Where a task runs that is no coroutine."""

    THREADS = auto()
    PROCESSES = auto()


class FreeWorkers(Struct, frozen=True, gc=False):
    pools: Mapping[str | None, Pool]
    """By the key of each task that needs one."""
    free: dict[Pool, int]


class Admission:
    """For one claim by one node. `excluded` has the keys of declared jobs that it must not start."""

    def __init__(
        self,
        node: NodeRow,
        nodes: Sequence[NodeRow],
        excluded: Collection[str],
        may_start_suspect: bool,
        workers: FreeWorkers,
        pause: Pause | None,
    ) -> None:
        self._pools, self._free_workers = workers.pools, workers.free.copy()
        self._node, self._nodes, self._excluded = node, nodes, excluded
        self._may_start_suspect = may_start_suspect
        self._pause, self._is_paused = pause, is_on(pause)
        self._has_other_version: dict[Lane, bool] = {}
        self.classes: set[str] = set()
        """Those that `room` has been asked about."""
        self.class_pauses: dict[str, Pause | None] = {}
        self.allowances: dict[Gate, Allowance] = {}
        """A class has no room until it is in both of these."""

    @property
    def uncounted_classes(self) -> set[str]:
        return self.classes - self.class_pauses.keys()

    def room(self, lane: Lane) -> int:
        """How many more jobs of this lane may start, whatever their keys' own limits say."""
        if not serves(self._node, lane, self._nodes) or lane.declared_job in self._excluded:
            return 0
        if self._is_paused and not lane.ignores_pauses:
            return 0
        if lane.job_class is not None:
            self.classes.add(lane.job_class)
            if lane.job_class not in self.class_pauses:
                return 0
            if is_on(self.class_pauses[lane.job_class]) and not lane.ignores_pauses:
                return 0
        return self._shared_room(lane)

    def _shared_room(self, lane: Lane) -> int:
        """Lanes share the one place for a suspect, the workers, and the limits of a class."""
        if lane.suspect and not self._may_start_suspect:
            return 0
        room = self._free_workers[self._pools[lane.task]] if lane.task in self._pools else UNLIMITED
        if lane.job_class is None or lane.task is None:  # Of a chain, only the steps count.
            return room
        room = min(room, self.allowances[lane.job_class].room)
        return room if lane.keyed else min(room, self.allowances[key_gate(lane.job_class, None)].room)

    def room_without_key(self, lane: Lane) -> int:
        return 0 if lane.keyed else self.room(lane)

    def still_has_room(self, job: JobRow) -> bool:
        """For a job whose lane had room."""
        lane = job.lane
        if lane.job_class is None and not lane.suspect and lane.task not in self._pools:
            return True
        return self._shared_room(lane) > 0 and (job.gate is None or self.allowances[job.gate].room > 0)

    def admit(self, job: JobRow) -> None:
        lane = job.lane
        if lane.task in self._pools:
            self._free_workers[self._pools[lane.task]] -= 1
        if lane.suspect:
            self._may_start_suspect = False
        if lane.job_class is not None:
            self.allowances[lane.job_class].admit()
            self.allowances[job.gate or key_gate(lane.job_class, None)].admit()

    def resumed_at(self, lane: Lane) -> int:
        """When the last pause that held this lane ended."""
        pauses = (self._pause, self.class_pauses.get(lane.job_class or ""))
        return max((pause.until for pause in pauses if pause and pause.until is not None), default=FIRST_INSTANT)

    def next_opening(self) -> int | None:
        """When a class that has due jobs, and has used up a rate, may start one again. Keys have turns for that."""
        gates = (gate for key in self.classes for gate in (key, key_gate(key, None)))
        return min((at for gate in gates if (at := self.allowances[gate].opens_at) is not None), default=None)

    def version_to_pass_on(self, job: JobRow, fit_of: Callable[[JobSpec], Fit]) -> str | None:
        """This node's version of the job's task, if the job is better left to another version."""
        lane = job.lane
        if len(self._nodes) == 1 or not lane.task:
            return None
        version = self._node.task_versions[lane.task]
        tried = replace(lane, unfit_versions=(*lane.unfit_versions, version))
        if lane not in self._has_other_version:  # Mostly there is none, which spares the look at the arguments.
            self._has_other_version[lane] = has_untried_version(tried, self._nodes)
        if self._has_other_version[lane] and should_pass_on(fit_of(job.spec), tried, self._nodes):
            return version
        return None
