"""Which due jobs a node may start. Stores only find jobs and count claims."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from enum import StrEnum, auto
from typing import NamedTuple

from msgspec.structs import replace

from asched.core.rows import ClassSpec, DefinitionRow, JobRow, JobSpec, Lane, NodeRow
from asched.core.rules.lanes import Fit, has_untried_version, serves, should_pass_on

UNLIMITED = 2**31


class Pool(StrEnum):
    """Where a task runs that is no coroutine."""

    THREADS = auto()
    PROCESSES = auto()


class FreeWorkers(NamedTuple):
    pools: Mapping[str | None, Pool]
    """By the key of each task that needs one."""
    free: Mapping[Pool, int]


class Admission:
    """For one claim by one node. `excluded` has the keys of declared jobs that it must not start."""

    def __init__(
        self,
        node: NodeRow,
        nodes: Sequence[NodeRow],
        excluded: Collection[str],
        may_start_suspect: bool,
        workers: FreeWorkers,
    ) -> None:
        self._pools, self._free_workers = workers.pools, dict(workers.free)
        self._node, self._nodes, self._excluded = node, nodes, excluded
        self._may_start_suspect = may_start_suspect
        self._room_in_class: dict[str, int] = {}
        self._has_other_version: dict[Lane, bool] = {}
        self.classes: set[str] = set()
        """Those that `room` has been asked about."""

    @property
    def uncounted_classes(self) -> set[str]:
        """They have no room until they are counted."""
        return self.classes - self._room_in_class.keys()

    def count_classes(
        self, keys: Collection[str], definitions: Mapping[str, DefinitionRow], claims: Mapping[Lane, int]
    ) -> None:
        """`claims` has the number that all nodes hold in each lane."""
        running = Counter[str | None]()
        for lane, number in claims.items():
            running[lane.job_class] += number
        for key in keys:
            spec = definitions[key].spec if key in definitions else None
            if isinstance(spec, ClassSpec) and spec.max_concurrency is not None:
                self._room_in_class[key] = max(0, spec.max_concurrency - running[key])
            else:
                self._room_in_class[key] = UNLIMITED

    def room(self, lane: Lane) -> int:
        """How many more jobs of this lane may start."""
        if not serves(self._node, lane, self._nodes) or lane.declared_job in self._excluded:
            return 0
        if lane.suspect and not self._may_start_suspect:
            return 0
        room = self._free_workers[self._pools[lane.task]] if lane.task in self._pools else UNLIMITED
        if lane.job_class is None:
            return room
        self.classes.add(lane.job_class)
        return min(room, self._room_in_class.get(lane.job_class, 0))

    def still_has_room(self, lane: Lane) -> bool:
        """For a lane that had room. Lanes share a class's limit, the workers, and the one place for a suspect."""
        return (lane.job_class is None and not lane.suspect and lane.task not in self._pools) or self.room(lane) > 0

    def admit(self, lane: Lane) -> None:
        if lane.task in self._pools:
            self._free_workers[self._pools[lane.task]] -= 1
        if lane.suspect:
            self._may_start_suspect = False
        if lane.job_class is not None:
            self._room_in_class[lane.job_class] -= 1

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
