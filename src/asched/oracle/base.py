"""What the procedures of DBMS_SCHEDULER share."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

from asched import Client, InvalidValueError, Job, NotFoundError, SchedulerError
from asched.errors import brief
from asched.oracle.error_codes import UNKNOWN_JOB, UNKNOWN_OBJECT, WRONG_KIND
from asched.oracle.reading import Reader
from asched.oracle.values import IN_SYS, identifier, identifiers

Kind = TypeVar("Kind")
STOP_ON_FIRST_ERROR = "STOP_ON_FIRST_ERROR"


class Package:
    def __init__(self, scheduler: Client) -> None:
        self._scheduler = scheduler
        self._reader = Reader(scheduler)

    async def _get(self, name: str, kind: type[Kind], connection: object) -> Kind:
        code = UNKNOWN_JOB if kind is Job else UNKNOWN_OBJECT
        try:
            found = await self._reader.get(identifier(name), connection)
        except NotFoundError as error:
            error.code = code
            raise
        if not isinstance(found, kind):
            raise NotFoundError(
                f"{found.name!r} is a {type(found).__name__}, and must be a {kind.__name__}.", WRONG_KIND
            )
        return found

    async def _modify(
        self, name: str, kind: type[Kind], change: Callable[[Kind], Mapping[str, Any]], connection: object
    ) -> None:
        await self._get(name, kind, connection)
        await self._scheduler.modify(identifier(name), change, connection=connection)

    async def _drop(self, names: str, kind: type, force: bool, connection: object) -> None:
        for name in identifiers(names):
            await self._get(name, kind, connection)
            await self._scheduler.drop(name, force, connection=connection)

    async def _each(
        self, names: str, commit_semantics: str, act: Callable[[str], Awaitable[object]], connection: object
    ) -> None:
        """Calls `act` for each name in a comma list, in which SYS.name stands for all the jobs of that class."""
        semantics = str(commit_semantics).strip().upper()
        listed = identifiers(names, str.strip)
        allowed = [STOP_ON_FIRST_ERROR, "ABSORB_ERRORS"]
        if len(listed) == 1:
            allowed.append("TRANSACTIONAL")
        if semantics not in allowed:
            raise InvalidValueError(
                f"commit_semantics={brief(commit_semantics)} is not supported. Pass {' or '.join(allowed)}."
            )
        expanded = []
        for item in listed:
            expanded += await self._expand(item, connection)
        errors = []
        for name in expanded:
            try:
                await act(name)
            except SchedulerError as error:
                if semantics != "ABSORB_ERRORS":
                    raise
                errors.append(error)
        if errors:
            raise errors[0].about(f"{len(errors)} of the names were refused, and the rest are done. The first")

    async def _expand(self, name: str, connection: object) -> list[str]:
        """The jobs of the class if `name` is SYS.class, and else just that name."""
        if not isinstance(name, str) or not IN_SYS.match(name):
            return [identifier(name)]
        wanted = identifier(name).casefold()
        classes = {each.name.casefold() for each in await self._reader.job_classes(connection)}
        if wanted != "default_job_class" and wanted not in classes:
            return [identifier(name)]  # A window, which Oracle also keeps in SYS.
        jobs = await self._reader.jobs(connection)
        return [job.name for job in jobs if (job.job_class or "default_job_class").casefold() == wanted]
