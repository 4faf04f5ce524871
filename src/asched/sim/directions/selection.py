"""Which declared jobs may start."""

from collections.abc import Iterable
from typing import Any

from asched.base.names import key_of
from asched.core.definitions import checks
from asched.core.definitions.kinds import Job
from asched.core.rows import JobSpec
from asched.engine.node.node import Node
from asched.errors import NotFoundError, brief, suggest
from asched.sim.directions.stand_ins import is_or_wraps


class Selection:
    """A job is given by its key, or by the function of its task."""

    def __init__(self) -> None:
        self._only: list[Any] | None = None
        self._without: list[Any] = []
        self._unmatched: list[Any] = []
        self._declared_names: dict[str, str] | None = None  # By key. None until a scheduler has joined.

    def copy(self) -> "Selection":
        copied = Selection()
        copied._only = self._only
        copied._without = self._without.copy()
        copied._unmatched = self._unmatched.copy()
        return copied

    def only(self, jobs: Iterable[object]) -> None:
        self._only = self._targets(jobs)
        self._without = []

    def without(self, jobs: Iterable[object]) -> None:
        self._without += self._targets(jobs)

    def _targets(self, jobs: Iterable[object]) -> list[Any]:
        names: list[Any] = [job.name if isinstance(job, Job) else job for job in jobs]
        targets: list[Any] = [each if callable(each) else key_of(checks.name("job", each)) for each in names]
        self._unmatched += targets
        return targets

    def excluded(self, node: Node) -> frozenset[str]:
        """The keys of the jobs that `node` declares and must not start."""
        jobs = {key: each for key, each in node.row.declares.items() if isinstance(each.spec, JobSpec)}
        self._declared_names = (self._declared_names or {}) | {key: each.name for key, each in jobs.items()}

        def keys(targets: list[Any]) -> set[str]:
            return {key for key in jobs for target in targets if _is_job(target, key, node)}

        self._unmatched = [target for target in self._unmatched if not keys([target])]
        allowed = set(jobs) if self._only is None else keys(self._only)
        return frozenset(jobs.keys() - (allowed - keys(self._without)))

    def check_names(self) -> None:
        """With a misspelt name, `only` would start nothing, in a test that may pass."""
        if self._unmatched and self._declared_names is not None:
            target = self._unmatched[0]
            name = target if isinstance(target, str) else getattr(target, "__name__", brief(target))
            raise NotFoundError(
                f"only() or without() was given {name!r}, but no scheduler in the simulation declares such a "
                f"job.{suggest(name, self._declared_names.values())}"
            )


def _is_job(target: Any, key: str, node: Node) -> bool:
    if isinstance(target, str):
        return target == key
    spec = node.row.declares[key].spec
    task = node.registry.tasks.get(key_of(spec.job_action)) if isinstance(spec, JobSpec) else None
    return task is not None and is_or_wraps(target, task.body.function)
