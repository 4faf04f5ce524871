"""What an operation knows of the process that it runs for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from asched.core.definitions.call_checks import Tasks
from asched.core.definitions.kinds import Definition
from asched.core.rows import AnySpec, Declaration, JobSpec
from asched.core.rules.liveness import IsLive


class Code(Tasks, Protocol):
    """The caller's tasks, as far as they decide whether a job can work."""

    def stored(
        self, definition: Definition, default_zone: str | None = None, *, check_arguments: bool = True
    ) -> Declaration:
        """The stored form of a definition."""

    def programs_named(self, definitions: Sequence[Definition]) -> set[str]:
        """The keys of what they give arguments to, and is none of the caller's tasks."""

    def check_program_arguments(self, definitions: Sequence[Definition], stored: Mapping[str, AnySpec]) -> None:
        """Refuses values that would change on their way through a program or a chain. `stored` has those, by key."""


@dataclass(frozen=True, slots=True)
class Caller:
    code: Code
    task_names: Mapping[str, str]
    """Tasks that are sure to exist, by key. They spare most calls a look at the store's list."""
    salt: int
    """For the jobs that it makes."""
    is_live: IsLive
    store_clock: Callable[[], int] | None = None
    """It stands in for the store's own clock, in a simulation and in memory."""
    task_defaults: Mapping[str, JobSpec] = field(default_factory=dict)
    """Of those of its tasks that have any."""
    runs_jobs: bool = False
    """If not, a task of its own that has no defaults may be a stub, and so takes those in the store."""
    declared: Mapping[str, Declaration] = field(default_factory=dict)
    """What a caller that is no node declares, but for jobs. It makes such a definition when a job needs it."""
