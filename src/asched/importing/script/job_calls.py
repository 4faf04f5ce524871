"""Replays the calls of DBMS_JOB, and of DBMS_IJOB, which exports use."""

from collections.abc import Callable
from datetime import datetime
from itertools import count
from typing import Any

from asched import InvalidValueError, Job, Scheduler, SchedulerError
from asched.errors import brief
from asched.importing.outcome import Entry
from asched.importing.script.calls import Call
from asched.importing.script.constants import Unknown
from asched.importing.script.objects import STAND_IN, Action, Made, Objects
from asched.importing.script.scheduler_calls import refusal
from asched.oracle import DbmsJob
from asched.oracle.dbms_job import NEVER, name_of
from asched.oracle.overloads import by_name
from asched.oracle.unused import check_harmless

CREATES = ("submit", "isubmit")
PARAMETERS = {
    "submit": "job what next_date interval no_parse instance force",
    "isubmit": "job what next_date interval no_parse",
    "change": "job what next_date interval instance force",
    "what": "job what",
    "next_date": "job next_date",
    "interval": "job interval",
    "instance": "job instance force",
    "broken": "job broken next_date",
    "remove": "job",
}
_EXPORTED = "job luser puser cuser next_date interval broken what cs_lab cs_hi cs_lo nlsenv env"
_CARRIED = ("what", "next_date", "interval", "broken")


def bind(call: Call) -> dict[str, Any]:
    names = (_EXPORTED if call.callee == ("ijob", "submit") else PARAMETERS[call.callee.procedure]).split()
    given = by_name(call.callee.procedure, names, call.positional, call.named)
    if unknown := [name for name in given if name not in names]:
        raise InvalidValueError(f"it has no parameter {brief(unknown[0])}.")
    return {"job": None} | given


class JobCalls:
    def __init__(
        self, scheduler: Scheduler, objects: Objects, moment: Callable[[str, object], datetime | None]
    ) -> None:
        self._scheduler, self._objects, self._moment = scheduler, objects, moment
        self._dbms = DbmsJob(scheduler)
        self._numbers = count(1)

    def free_number(self) -> int:
        return next(number for number in self._numbers if self._objects.find(name_of(number)) is None)

    async def create(self, call: Call, number: int, given: dict[str, Any]) -> Made:
        await self._dbms.isubmit(number, STAND_IN, auto_drop=False)
        entry = Entry("jobs", name_of(number), call.line)
        made = Made(Job, entry, Action("PLSQL_BLOCK", line=call.line), self._scheduler.now(), is_dbms_job=True)
        await self.change(call, made, number, given)
        self._objects.add(made)
        return made

    async def change(self, call: Call, made: Made, number: int, given: dict[str, Any]) -> None:
        """One argument at a time, so that one which is refused costs only itself."""
        for key in ("instance", *_CARRIED):
            value = given.get(key)
            try:
                if isinstance(value, Unknown):
                    made.flag(call, f"{key}: {value.why}.")
                elif value is not None or key == call.callee.procedure == "interval":
                    await self._set(call, made, number, key, value)
            except SchedulerError as error:
                made.flag(call, refusal(error))
        if call.callee.procedure == "broken" and given.get("broken") is False and given.get("next_date") is None:
            made.start = self._scheduler.now()

    async def _set(self, call: Call, made: Made, number: int, key: str, value: Any) -> None:
        if key == "instance":
            check_harmless(instance=value)
        elif key == "what":
            made.action.text, made.action.line = str(value), call.line
        elif key == "interval":
            await self._dbms.interval(number, value)
        elif key == "broken":
            await self._dbms.broken(number, value)
        else:  # DBMS_JOB would move a past date to now, where the job would run at once. So it is kept aside.
            made.start = self._moment(key, value)
            if made.start is not None and made.start.year >= NEVER.year:
                made.start = None
                await self._dbms.broken(number, True)

    async def remove(self, number: int) -> None:
        await self._dbms.remove(number)
