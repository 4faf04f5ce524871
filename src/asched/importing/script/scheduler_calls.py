"""Replays the calls of DBMS_SCHEDULER."""

import inspect
import re
from datetime import datetime
from functools import cache
from typing import Any

from asched import Chain, InvalidValueError, Job, JobClass, Program, Schedule, Scheduler, SchedulerError, Window
from asched.errors import brief, suggest
from asched.importing.outcome import Entry, Outcome, first_line
from asched.importing.script.calls import Call
from asched.importing.script.constants import Unknown
from asched.importing.script.objects import SECTION_OF, STAND_IN, Action, Made, Objects
from asched.importing.script.sqlplus import Session
from asched.oracle import DbmsScheduler, unused, values
from asched.oracle.overloads import PARAMETERS_FOR, by_name
from asched.schedules import mentions
from asched.schedules.zones import zone_name

CREATES = {
    "create_job": Job,
    "create_program": Program,
    "create_schedule": Schedule,
    "create_chain": Chain,
    "create_job_class": JobClass,
    "create_window": Window,
}
CHANGES = (
    *("enable", "disable", "set_attribute", "set_attribute_null", "copy_job"),
    *("set_job_argument_value", "set_job_anydata_value", "define_program_argument"),
    *("define_chain_step", "define_chain_event_step", "define_chain_rule", "alter_chain"),
    *("drop_chain_step", "drop_chain_rule"),
)
DROPS = ("drop_job", "drop_program", "drop_schedule", "drop_chain", "drop_job_class", "drop_window")

_MOST_CHANGES_OF_A_CHAIN = 1_000  # Each one checks the whole chain again.
_REFERENCES = ("program_name", "schedule_name", "job_class")
_ACTIONS, _TYPES = ("job_action", "program_action"), ("job_type", "program_type")
_OF_A_TIMETABLE = ("start_date", "repeat_interval", "schedule_name", "duration")
_NO_EFFECT = {"auto_drop": "a job of a jobs file is kept when it ends", "job_style": "all jobs are alike"}
_EVENTS = 'It waited for an event of Oracle\'s. Give it an event = "NAME", and have your application raise that.'
_NOT_CARRIED = {
    "credential_name": "It ran under a credential, and would run as asched's own user.",
    "destination_name": "It ran on another machine or database. Run an asched there, or give it a database.",
    "queue_spec": _EVENTS,
    "event_spec": _EVENTS,
    "event_condition": _EVENTS,
}


@cache
def _parameters(procedure: str) -> list[str]:
    _, *names = inspect.signature(getattr(DbmsScheduler, procedure)).parameters
    return [name for name in names if name not in ("connection", "attributes")]


def bind(call: Call) -> dict[str, Any]:
    """The arguments by name. The first is that of what the call is about."""
    procedure = call.callee.procedure
    known = _parameters(procedure)
    names = PARAMETERS_FOR[procedure](call.positional).split() if procedure in PARAMETERS_FOR else known
    given = by_name(procedure, names, call.positional, call.named)
    for name in given:
        if name not in known:
            raise InvalidValueError(f"it has no parameter {brief(name)}.{suggest(name, known)}")
    return {known[0]: None} | given


class SchedulerCalls:
    def __init__(self, scheduler: Scheduler, session: Session, objects: Objects, outcome: Outcome) -> None:
        self._scheduler, self._session, self._objects, self._outcome = scheduler, session, objects, outcome
        self._dbms = DbmsScheduler(scheduler)

    async def create(self, call: Call, written: str, given: dict[str, Any]) -> Made:
        procedure, kind = call.callee.procedure, CREATES[call.callee.procedure]
        name = self._objects.full_name(written, kind)
        made = Made(kind, Entry(SECTION_OF[kind], name, call.line), Action(line=call.line))
        arguments = {}
        for key, value in given.items():
            if (carried := self._carried(made, call, key, value)) is not None:
                arguments[key] = carried
        base = self._base_arguments(made, call, arguments)
        create = getattr(self._dbms, procedure)
        try:
            await create(**base, **arguments)
        except SchedulerError:
            await self._create_piecemeal(made, call, base, arguments)
        self._objects.add(made)
        return made

    def _base_arguments(self, made: Made, call: Call, arguments: dict[str, Any]) -> dict[str, Any]:
        """Those that it cannot be made without. They are taken out of `arguments`."""
        base: dict[str, Any] = {_parameters(call.callee.procedure)[0]: made.name}
        if made.kind is Program:
            base |= {"program_type": "STORED_PROCEDURE", "program_action": STAND_IN}
        elif made.kind is Job and "program_name" in arguments:
            base |= {"program_name": arguments.pop("program_name"), "auto_drop": False}
        elif made.kind is Job:
            base |= {"job_action": self._runs(made, call), "auto_drop": False}
        return base

    def _runs(self, made: Made, call: Call) -> str:
        if made.action.type != "CHAIN" or made.action.text is None:
            return STAND_IN
        chain = self._objects.find(made.action.text)
        if chain is not None and chain.kind is Chain:
            return chain.name
        made.flag(call, f"This file has not made the chain {brief(made.action.text)} by then.")
        return STAND_IN

    async def _create_piecemeal(self, made: Made, call: Call, base: dict[str, Any], arguments: dict[str, Any]) -> None:
        """So that an argument which is refused costs only itself."""
        if made.kind in (Schedule, Window):
            base = base | {key: arguments.pop(key) for key in _OF_A_TIMETABLE if key in arguments}
        await getattr(self._dbms, call.callee.procedure)(**base)
        for key in sorted(arguments, key=lambda each: (each == "enabled", each != "start_date")):
            try:
                if key != "enabled":
                    await self._dbms.set_attribute(made.name, key, arguments[key])
                elif values.flag(key, arguments[key]) is not False:
                    await self._dbms.enable(made.name)
            except SchedulerError as error:
                made.flag(call, refusal(error))

    def _carried(self, made: Made, call: Call, key: str, value: Any) -> Any:
        """The value to hand on, or `None`. What is left out is reported."""
        try:
            if key in unused.UNUSED:
                self._ignore(call, key, value, unused.why_harmless(key, "?" if isinstance(value, Unknown) else value))
            elif key in _NO_EFFECT:
                self._ignore(call, key, value, _NO_EFFECT[key])
            elif isinstance(value, Unknown):
                made.flag(call, f"{key}: {value.why}.", holds=key != "comments")
            elif key in _ACTIONS or key in _TYPES:
                self._set_action(made, call, key, value)
            elif key == "start_date":
                made.start = self.moment(key, value)
                return made.start
            elif not values.is_null(value):
                return self._translated(made, call, key, value)
        except SchedulerError as error:
            made.flag(call, refusal(error))
        return None

    def _ignore(self, call: Call, key: str, value: object, why: str) -> None:
        if not values.is_null(value):
            self._outcome.ignore(call.line, f"{key}: {why}")

    def _set_action(self, made: Made, call: Call, key: str, value: object) -> None:
        if key in _ACTIONS:
            made.action.text, made.action.line = None if value is None else str(value), call.line
        else:
            made.action.type = None if value is None else values.action_type(key, value)

    def _translated(self, made: Made, call: Call, key: str, value: Any) -> Any:
        if key in _NOT_CARRIED:
            made.flag(call, _NOT_CARRIED[key])
            return None
        if key == "end_date":
            return self.moment(key, value)
        if key in _REFERENCES:
            return self._reference(made, call, key, value)
        if key == "repeat_interval" and isinstance(value, str):
            return None if value.strip().upper() == "NULL" else self._with_full_names(value)
        return str(value) if key == "comments" else value

    def moment(self, key: str, value: object) -> datetime | None:
        if isinstance(value, str):
            value = values.date(key, value, self._session.zone, self._scheduler.now())
        if value is not None and not isinstance(value, datetime):
            raise InvalidValueError(f"{key}={brief(value)} is not a date.")
        return value if value is None or value.tzinfo else value.replace(tzinfo=self._session.zone)

    def _reference(self, made: Made, call: Call, key: str, value: object) -> str | None:
        if key == "job_class" and values.job_class(key, value) is None:
            return None
        if (other := self._objects.find(value)) is not None:
            return other.name
        made.flag(call, f"{key}: this file has not made {brief(value)} by then. Add it, or leave it out.")
        return None

    def _with_full_names(self, text: str) -> str:
        """A schedule that calendar text mentions may have got a schema in front of its name."""
        for mention in sorted(mentions(text), key=lambda each: -each.position):
            found = self._objects.find(mention.name)
            written = re.compile(rf'"?{re.escape(mention.name)}"?').match(text, mention.position)
            if found is not None and written is not None and "." in found.name and "." not in mention.name:
                text = f'{text[: written.start()]}"{found.name}"{text[written.end() :]}'
        return text

    async def change(self, call: Call, made: Made, given: dict[str, Any]) -> None:
        procedure = call.callee.procedure
        made.changes += 1
        if made.kind is Chain and made.changes > _MOST_CHANGES_OF_A_CHAIN:
            made.flag(call, f"It takes more than the limit of {_MOST_CHANGES_OF_A_CHAIN:,} calls. Split it.")
        elif procedure in ("set_attribute", "set_attribute_null"):
            await self._set_attribute(made, call, str(given.get("attribute")).strip().lower(), given.get("value"))
        elif unknown := next((each for each in given.values() if isinstance(each, Unknown)), None):
            made.flag(call, f"{unknown.why}.")
        elif procedure == "copy_job":
            await self._copy(made, call, str(given.get("new_job")))
        elif procedure == "define_chain_event_step":
            made.flag(call, _EVENTS)
            event = given.get("event_schedule_name") or given.get("queue_spec")
            await self._dbms.define_chain_event_step(made.name, given.get("step_name", ""), event)
        elif procedure == "define_chain_step":
            program = self._reference(made, call, "program_name", given.get("program_name"))
            await self._dbms.define_chain_step(made.name, given.get("step_name", ""), program or STAND_IN)
        else:
            given.pop("commit_semantics", None)
            method = getattr(self._dbms, procedure)
            try:
                inspect.signature(method).bind(made.name, **given)
            except TypeError as error:
                raise InvalidValueError(f"{error}.") from None
            await method(made.name, **given)

    async def _set_attribute(self, made: Made, call: Call, key: str, value: Any) -> None:
        carried = self._carried(made, call, key, value)
        if key in _ACTIONS or key in _TYPES:
            if made.kind is Job and made.action.text is not None:
                await self._scheduler.set_attribute(made.name, job_action=self._runs(made, call), program_name=None)
        elif key == "program_name" and made.kind is Job:
            action = None if carried else STAND_IN
            await self._scheduler.set_attribute(made.name, job_action=action, program_name=carried)
        elif key in unused.UNUSED or key in _NO_EFFECT or key in _NOT_CARRIED:
            return
        elif carried is not None or values.is_null(value) or key == "job_class":
            await self._dbms.set_attribute(made.name, key, carried)

    async def _copy(self, old: Made, call: Call, written: str) -> None:
        name = self._objects.full_name(written, Job)
        await self._dbms.copy_job(old.name, name)
        action = Action(old.action.type, old.action.text, old.action.line)
        entry = Entry("jobs", name, call.line, problems=list(old.entry.problems))
        self._objects.add(Made(Job, entry, action, old.start, old.is_dbms_job, old.is_held))

    async def drop(self, call: Call, made: Made) -> None:
        """Never by force, which would leave its users naming what is gone."""
        await getattr(self._dbms, call.callee.procedure)(made.name)

    def set_scheduler_attribute(self, call: Call) -> None:
        given = by_name("set_scheduler_attribute", ["attribute", "value"], call.positional, call.named)
        attribute, value = str(given.get("attribute")).strip().lower(), given.get("value")
        if attribute != "default_timezone" or not isinstance(value, str):
            self._outcome.flag(call.line, f"The scheduler's attribute {brief(attribute)} is not carried over.")
        elif (zone := zone_name(value)) == zone_name(self._scheduler.timezone):
            self._outcome.ignore(call.line, "default_timezone: it is the file's zone")
        else:
            self._outcome.flag(call.line, f"The scheduler's zone was {zone}. Import again with --timezone {zone}.")


def refusal(error: SchedulerError) -> str:
    """Without Oracle's number and the name, which the report has already."""
    return re.sub(r"""^(?:ORA-\d+: )?(?:[A-Z]\w+ (['"]).*?\1: )?""", "", first_line(error))
