"""What the procedures of DBMS_SCHEDULER share."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

from asched import InvalidValueError, Job, NotFoundError, Scheduler, SchedulerError
from asched.errors import brief
from asched.oracle.numbers import UNKNOWN_JOB, UNKNOWN_OBJECT
from asched.oracle.values import IN_SYS, identifier, identifiers

Kind = TypeVar("Kind")
STOP_ON_FIRST_ERROR = "STOP_ON_FIRST_ERROR"


class Package:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler

    async def _get(self, name: str, kind: type[Kind]) -> Kind:
        code = UNKNOWN_JOB if kind is Job else UNKNOWN_OBJECT
        try:
            found = await self._scheduler.get(identifier(name))
        except NotFoundError as error:
            error.code = code
            raise
        if not isinstance(found, kind):
            raise NotFoundError(
                f"{found.name!r} is a {type(found).__name__}, and must be a {kind.__name__}.", UNKNOWN_JOB
            )
        return found

    async def _modify(self, name: str, kind: type[Kind], change: Callable[[Kind], Mapping[str, Any]]) -> None:
        await self._get(name, kind)
        await self._scheduler.modify(identifier(name), change)

    async def _drop(self, names: str, kind: type, force: bool) -> None:
        for name in identifiers(names):
            await self._get(name, kind)
            await self._scheduler.drop(name, force)

    async def _each(self, names: str, commit_semantics: str, act: Callable[[str], Awaitable[object]]) -> None:
        """For a comma list, in which SYS.name stands for all the jobs of that class."""
        semantics, listed = str(commit_semantics).strip().upper(), identifiers(names, str.strip)
        allowed = (STOP_ON_FIRST_ERROR, "ABSORB_ERRORS", *(["TRANSACTIONAL"] if len(listed) == 1 else ()))
        if semantics not in allowed:
            raise InvalidValueError(
                f"commit_semantics={brief(commit_semantics)} is not supported. Pass {' or '.join(allowed)}."
            )
        errors = []
        for name in [each for item in listed for each in await self._members(item)]:
            try:
                await act(name)
            except SchedulerError as error:
                if semantics != "ABSORB_ERRORS":
                    raise
                errors.append(error)
        if errors:
            raise errors[0].about(f"{len(errors)} of the names were refused, and the rest are done. The first")

    async def _members(self, name: str) -> list[str]:
        if not isinstance(name, str) or not IN_SYS.match(name):
            return [identifier(name)]
        wanted = identifier(name).casefold()
        if wanted not in ("default_job_class", *(each.name.casefold() for each in await self._scheduler.job_classes())):
            return [identifier(name)]  # A window, which Oracle also keeps in SYS.
        jobs = await self._scheduler.jobs()
        return [job.name for job in jobs if (job.job_class or "default_job_class").casefold() == wanted]
