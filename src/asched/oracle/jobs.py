"""DBMS_SCHEDULER's procedures for jobs, programs and their arguments."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from asched import UNDEFINED, Chain, FailureLimitError, InvalidValueError, Job, Program, StateError
from asched.core.definitions.attributes import check_attribute_names
from asched.core.definitions.value_types import Action
from asched.errors import brief
from asched.oracle import values
from asched.oracle.base import STOP_ON_FIRST_ERROR, Package
from asched.oracle.error_codes import (
    CANNOT_BE_NULL,
    INVALID_ARGUMENT_NAME,
    INVALID_NAME,
    NO_ARGUMENT_NAME_OR_POSITION,
    UNDEFINED_ARGUMENT,
    numbered,
)
from asched.oracle.overloads import overloaded
from asched.oracle.unused import UNUSED, check_harmless
from asched.oracle.values import identifier, is_null

logger = logging.getLogger("asched")


def event_name(event_condition: str | None, *sources: str | None) -> Any:
    """The name of the first queue or event schedule that is given.

    asched's events have only a name, so the only condition that it takes is one that is always true.
    """
    is_always_true = is_null(event_condition) or "".join(str(event_condition).upper().split()) in ("TRUE", "1=1")
    if not is_always_true:
        values.refuse_given(event_condition=event_condition)
    for source in sources:
        if not is_null(source):
            return values.identifiers(source)[0]
    return None


class Jobs(Package):
    async def _check_type(self, what: str, given: object, action: object, connection: object) -> None:
        """The type follows from the action, so it can only be confirmed."""
        wants_chain = values.action_type(what, given) == "CHAIN"
        is_chain = isinstance(action, Chain)
        if isinstance(action, str):
            is_chain = await self._reader.is_chain(action, connection)
        if wants_chain != is_chain:
            raise InvalidValueError(
                f"{what}={brief(given)} does not fit the action, which is {'a' if is_chain else 'no'} chain. "
                "Set the action, and the type follows."
            )

    @numbered
    @overloaded
    async def create_job(
        self,
        job_name: str,
        job_type: str | None = None,
        job_action: Action | None = None,
        number_of_arguments: int | str = 0,
        start_date: datetime | str | None = None,
        repeat_interval: str | timedelta | None = None,
        end_date: datetime | str | None = None,
        job_class: str | None = None,
        enabled: bool | str = False,
        auto_drop: bool | str | None = None,
        comments: str | None = None,
        credential_name: str | None = None,
        destination_name: str | None = None,
        *,
        program_name: str | None = None,
        schedule_name: str | None = None,
        event_condition: str | None = None,
        queue_spec: str | None = None,
        job_style: str = "REGULAR",
        connection: object = None,
        **attributes: Any,
    ) -> None:
        """Takes any other attribute of a `Job` too. What is left out is the task's default, or else Oracle's."""
        check_harmless(**{name: attributes.pop(name) for name in UNUSED & attributes.keys()})
        check_attribute_names(Job, attributes)
        if str(job_style).strip().upper() not in ("REGULAR", "LIGHTWEIGHT"):
            values.refuse_given(job_style=job_style)
        given = values.read_all(
            self._scheduler,
            job_action=job_action,
            program_name=program_name,
            start_date=start_date,
            repeat_interval=repeat_interval,
            end_date=end_date,
            schedule_name=schedule_name,
            job_class=job_class,
            enabled=False if is_null(enabled) else enabled,
            auto_drop=auto_drop,
            comments=comments,
            credential_name=credential_name,
            destination_name=destination_name,
            **{"event": event_name(event_condition, queue_spec), **attributes},
        )
        if given["job_action"] is None and given["program_name"] is None:
            raise InvalidValueError(
                f"Job {job_name!r} needs a job_action or a program_name. Pass one.", code=CANNOT_BE_NULL
            )
        if not is_null(job_type):
            await self._check_type("job_type", job_type, given["job_action"], connection)
        if count := values.position("number_of_arguments", number_of_arguments or 0, low=0):
            given["arguments"] = values.resized(given.get("arguments") or (), count)
        await self._scheduler.create(Job(identifier(job_name), **given), connection=connection)

    @numbered
    async def copy_job(self, old_job: str, new_job: str, *, connection: object = None) -> None:
        await self._scheduler.create(
            replace(await self._get(old_job, Job, connection), name=identifier(new_job), enabled=False),
            connection=connection,
        )

    @numbered
    async def run_job(
        self, job_name: str, use_current_session: bool | str = True, *, connection: object = None
    ) -> None:
        """By default it waits, raises the job's own error, and changes none of the job's counters."""
        waits = values.flag("use_current_session", use_current_session)
        if not isinstance(waits, bool):
            raise InvalidValueError(f"use_current_session={brief(waits)} is not a flag. Pass True or False.")
        if waits and connection is not None:
            raise InvalidValueError(
                "With connection, the run cannot start before you commit. Pass use_current_session=False."
            )
        for name in values.identifiers(job_name):
            await self._get(name, Job, connection)
            try:
                if waits:
                    await self._scheduler.run_job(name, counted=False, raises=True)
                else:
                    await self._scheduler.run_job(name, wait=False, connection=connection)
            except FailureLimitError as refusal:
                logger.warning("run_job did nothing. %s", refusal)

    @numbered
    async def stop_job(
        self,
        job_name: str,
        force: bool = False,
        commit_semantics: str = STOP_ON_FIRST_ERROR,
        *,
        connection: object = None,
    ) -> None:
        """There is one way to stop a run, so `force` adds nothing. `job.step` names a step."""

        async def stop(name: str) -> None:
            if "." not in name:
                await self._get(name, Job, connection)
            is_named_by_class = name not in values.identifiers(job_name)
            if is_named_by_class:
                job = await self._reader.get_job(name, connection)
                if job.state not in ("RUNNING", "CHAIN_STALLED"):
                    return
            await self._scheduler.stop_job(name, connection=connection)

        await self._each(job_name, commit_semantics, stop, connection)

    @numbered
    async def drop_job(
        self,
        job_name: str,
        force: bool = False,
        defer: bool = False,
        commit_semantics: str = STOP_ON_FIRST_ERROR,
        *,
        connection: object = None,
    ) -> None:
        async def drop(name: str) -> None:
            await self._get(name, Job, connection)
            await self._scheduler.drop(
                name, values.flag("force", force), defer=values.flag("defer", defer), connection=connection
            )

        await self._each(job_name, commit_semantics, drop, connection)

    @numbered
    async def generate_job_name(self, prefix: str | None = "JOB$_", *, connection: object = None) -> str:
        if prefix and prefix[-1].isdigit():
            raise InvalidValueError(
                f"prefix={prefix!r} ends in a digit, which would run into the number. Add _.", code=INVALID_NAME
            )
        return await self._scheduler.generate_job_name(prefix or "", connection=connection)

    @numbered
    async def set_job_argument_value(
        self,
        job_name: str,
        argument_position: int | str | None = None,
        argument_value: Any = None,
        *,
        argument_name: str | None = None,
        connection: object = None,
    ) -> None:
        """The second parameter takes a position or a name, as in Oracle."""
        place = values.number("argument_position", argument_position) if argument_name is None else argument_name
        if place is None:
            raise InvalidValueError(
                "Neither argument_position nor argument_name is given. Pass one.", code=NO_ARGUMENT_NAME_OR_POSITION
            )
        job = await self._get(job_name, Job, connection)
        if argument_value == "":
            argument_value = None
        names = []
        if job.program_name:
            program = await self._get(job.program_name, Program, connection)
            names = [str(each).casefold() for each in program.argument_names]
        if isinstance(place, str) and identifier(place).casefold() in names:
            place = names.index(identifier(place).casefold()) + 1
        elif isinstance(place, str) and names:
            raise InvalidValueError(
                f"Program {job.program_name!r} has no argument named {place!r}. Define it.", code=INVALID_ARGUMENT_NAME
            )

        def change(current: Job) -> Mapping[str, Any]:
            old = current.arguments
            if not isinstance(place, str):
                return {"arguments": _with_argument(old, values.position("argument_position", place), argument_value)}
            if isinstance(old, Mapping):
                return {"arguments": {**old, identifier(place): argument_value}}
            if any(each is not UNDEFINED for each in old):
                raise InvalidValueError(
                    f"Job {job.name!r} has its arguments by position. Pass a position.", code=INVALID_ARGUMENT_NAME
                )
            return {"arguments": {identifier(place): argument_value}}

        await self._scheduler.modify(job.name, change, connection=connection)

    set_job_anydata_value = set_job_argument_value

    @numbered
    async def create_program(
        self,
        program_name: str,
        program_type: str,
        program_action: Action,
        number_of_arguments: int | str = 0,
        enabled: bool | str = False,
        comments: str | None = None,
        *,
        connection: object = None,
    ) -> None:
        given = values.read_all(
            self._scheduler, program_action=program_action, enabled=enabled or False, comments=comments
        )
        await self._check_type("program_type", program_type, given["program_action"], connection)
        arguments = values.resized((), values.position("number_of_arguments", number_of_arguments or 0, low=0))
        program = Program(identifier(program_name), arguments=arguments, **given)
        if program.enabled:
            check_defined(program)
        await self._scheduler.create(program, connection=connection)

    @numbered
    async def define_program_argument(
        self,
        program_name: str,
        argument_position: int | str,
        argument_name: str | None = None,
        argument_type: str | None = None,
        default_value: Any = UNDEFINED,
        out_argument: bool = False,
        *,
        connection: object = None,
    ) -> None:
        """As in Oracle, `argument_type` is not checked: the task's annotation decides."""
        values.refuse_given(out_argument=values.flag("out_argument", out_argument) or None)
        at = values.position("argument_position", argument_position)

        def change(program: Program) -> Mapping[str, Any]:
            if at > len(program.arguments):
                raise InvalidValueError(
                    f"Program {program.name!r} has {len(program.arguments)} argument(s), so there is no position {at}. "
                    "Raise its number_of_arguments."
                )
            names = list(program.argument_names)
            while len(names) < at:
                names.append(None)
            names[at - 1] = identifier(argument_name) or f"ARGUMENT_{at}"
            return {"arguments": _with_argument(program.arguments, at, default_value), "argument_names": names}

        await self._modify(program_name, Program, change, connection)

    @numbered
    async def drop_program(self, program_name: str, force: bool = False, *, connection: object = None) -> None:
        await self._drop(program_name, Program, values.flag("force", force), connection)


def _with_argument(arguments: Any, at: int, value: object) -> list[Any]:
    """A copy of `arguments` with `value` at position `at`, counted from 1."""
    if isinstance(arguments, Mapping):
        raise InvalidValueError(
            "These arguments go by name, so they have no positions. Pass a name.", code=INVALID_ARGUMENT_NAME
        )
    changed: list[Any] = values.resized(arguments, max(at, len(arguments)))
    changed[at - 1] = value
    return changed


def check_defined(program: Program) -> None:
    names = [*program.argument_names, *[None] * len(program.arguments)]
    for at, (default, name) in enumerate(zip(program.arguments, names, strict=False), 1):
        if default is UNDEFINED and name is None:
            raise StateError(
                f"Argument {at} of program {program.name!r} is not defined. Call define_program_argument, then enable.",
                code=UNDEFINED_ARGUMENT,
            )
