"""Decides what becomes of each call of a script: it is replayed, ignored, or left to a person."""

from fractions import Fraction
from typing import Any

from asched import Job, Scheduler, SchedulerError, StateError
from asched.base.names import key_of
from asched.errors import brief
from asched.importing.outcome import Outcome
from asched.importing.script import job_calls, scheduler_calls
from asched.importing.script.blocks import Blocks, Reach
from asched.importing.script.calls import Call
from asched.importing.script.constants import Unknown
from asched.importing.script.objects import Made, Objects, short_key
from asched.importing.script.scheduler_calls import refusal
from asched.importing.script.sqlplus import Session
from asched.oracle import values
from asched.oracle.dbms_job import PREFIX, name_of

_HARMLESS = {
    **dict.fromkeys(("run_job", "run_chain", "run"), "an import runs nothing"),
    **dict.fromkeys(("stop_job", "alter_running_chain", "evaluate_running_chain", "purge_log"), "it defines nothing"),
    **dict.fromkeys(("open_window", "close_window", "end_detached_job_run", "auto_purge"), "it defines nothing"),
    **dict.fromkeys(("get_attribute", "get_scheduler_attribute", "user_export"), "it only reads"),
    **dict.fromkeys(("evaluate_calendar_string", "create_calendar_string", "analyze_chain"), "it only reads"),
    **dict.fromkeys(("disable1_calendar_check", "set_up_export", "full_export"), "it is for Oracle's own checks"),
}
_MAIL = 'asched sends no mail. For alerts, add a job with event = "job_failed".'
_NO_SUCH_THING = {
    "create_credential": "asched does not run commands as other users. Its password was left out.",
    "create_file_watcher": "asched watches no files. Poll for them in a job, or raise an event.",
    "create_event_schedule": "asched reads no queue of Oracle's. Have your application raise an event.",
    "create_resource": "asched has no resources. A class with max_concurrency does the same.",
    "set_resource_constraint": "asched has no resources. A class with max_concurrency does the same.",
    "create_incompatibility": "Put its jobs in a class with max_concurrency = 1.",
    "define_metadata_argument": "asched has no metadata arguments. A Python task can ask current_run().",
    "add_job_email_notification": _MAIL,
}
_ONLY_TELL_OF_A_JOB = ("add_job_email_notification", "remove_job_email_notification", "add_event_queue_subscriber")
_NAMING = ("job_name", "program_name", "object_name", "name", "file_watcher_name", "schedule_name", "credential_name")
_WHERE = {
    Reach.IN_STORED_CODE: "in stored code",
    Reach.IN_LOCAL_CODE: "in a procedure of its block",
    Reach.IN_LOOP: "in a loop",
}


class Replay:
    def __init__(
        self, scheduler: Scheduler, session: Session, objects: Objects, blocks: Blocks, outcome: Outcome
    ) -> None:
        self._objects, self._blocks, self._outcome = objects, blocks, outcome
        self._scheduler_calls = scheduler_calls.SchedulerCalls(scheduler, session, objects, outcome)
        self._job_calls = job_calls.JobCalls(scheduler, objects, self._scheduler_calls.moment)
        self._too_early: dict[str, list[tuple[Call, str]]] = {}  # Changes to what has not been made, by its key.
        self._in_use_when_dropped: dict[str, tuple[Call, Made]] = {}
        self._last_clearing: Call | None = None  # If nothing is made after it, it was not meant to clear the way.

    async def take(self, call: Call) -> None:
        procedure = call.callee.procedure
        try:
            if call.reach is Reach.IN_STORED_CODE:
                self._flag(call, "it is in stored code, so it defines no job here. Port it with that code.")
            elif call.reach is Reach.NEVER:
                self._ignore(call, "its branch is not taken")
            elif procedure in _HARMLESS:
                self._ignore(call, _HARMLESS[procedure])
            elif call.callee == ("scheduler", "set_scheduler_attribute"):
                self._scheduler_calls.set_scheduler_attribute(call)
            elif call.callee.package != "scheduler" and procedure in job_calls.PARAMETERS:
                await self._take_for_dbms_job(call, job_calls.bind(call))
            elif procedure in (*scheduler_calls.CREATES, *scheduler_calls.CHANGES, *scheduler_calls.DROPS):
                await self._take_for_dbms_scheduler(call, scheduler_calls.bind(call))
            else:
                self._report_unsupported(call)
        except SchedulerError as error:
            self._flag_with_text(call, refusal(error))

    async def finish(self) -> None:
        if (clearing := self._last_clearing) is not None:
            for job in (each for each in self._objects.made.values() if each.kind is Job):
                job.flag(clearing, f"Whether {clearing.callee} reaches it is known only when the script runs.")
        for call, made in reversed(list(self._in_use_when_dropped.values())):  # Its users may have gone since.
            try:
                await self._drop(call, made, is_forced=False)
            except StateError:
                made.flag(call, "It is dropped by force while it is in use, which disables its jobs.")
        for changes in self._too_early.values():
            for call, name in changes:
                self._flag(call, f"this file does not make {brief(name)}. Put the script that does in front of it.")

    def _flag(self, call: Call, why: str) -> None:
        self._outcome.flag(call.line, f"{call.callee}: {why}")

    def _flag_with_text(self, call: Call, why: str) -> None:
        self._flag(call, why)
        if call.callee.procedure in (*scheduler_calls.CREATES, *job_calls.CREATES):
            self._outcome.originals[call.line] = call.text

    def _ignore(self, call: Call, why: str) -> None:
        self._outcome.ignore(call.line, f"{call.callee}: {why}")

    async def _take_for_dbms_scheduler(self, call: Call, given: dict[str, Any]) -> None:
        subject = given.pop(next(iter(given)))
        if call.callee.procedure in scheduler_calls.CREATES:
            if self._may_create(call, subject):
                self._note_made(call, await self._scheduler_calls.create(call, subject, given))
            return
        for name in values.identifiers(subject, str.strip):
            if (made := self._target(call, name)) is None:
                continue
            try:
                if _is_drop(call):
                    await self._drop(call, made, is_forced=given.get("force") is True)
                else:
                    await self._scheduler_calls.change(call, made, dict(given))
            except SchedulerError as error:
                made.flag(call, refusal(error))

    async def _drop(self, call: Call, made: Made, *, is_forced: bool) -> None:
        try:
            await self._scheduler_calls.drop(call, made)
        except StateError:
            if not is_forced:
                raise
            self._in_use_when_dropped[made.name] = (call, made)
        else:
            self._in_use_when_dropped.pop(made.name, None)
            self._note_dropped(call, made)

    async def _take_for_dbms_job(self, call: Call, given: dict[str, Any]) -> None:
        number = given.pop("job")
        if call.callee.procedure in job_calls.CREATES:
            if call.callee == ("job", "submit") or not isinstance(number, int):
                number = self._job_calls.free_number()
            if self._may_create(call, name_of(number)):
                self._note_made(call, await self._job_calls.create(call, number, given))
                if call.job_variable is not None:
                    self._blocks.assign(call.job_variable, Fraction(number))
        elif made := self._target(call, number if isinstance(number, Unknown | None) else name_of(number)):
            number = int(made.name.removeprefix(PREFIX) if made.is_dbms_job else number)
            if _is_drop(call):
                await self._job_calls.remove(number)
                self._note_dropped(call, made)
            else:
                await self._job_calls.change(call, made, number, given)

    def _may_create(self, call: Call, name: object) -> bool:
        kind = scheduler_calls.CREATES.get(call.callee.procedure)
        if call.reach in _WHERE:
            self._flag_with_text(call, f"it is {_WHERE[call.reach]}, so it defines no job here. Write out each one.")
        elif not isinstance(name, str) or not name.strip():
            self._flag_with_text(call, f"{name.why}." if isinstance(name, Unknown) else "it gives no name.")
        elif (first := self._objects.made.get(key_of(self._objects.full_name(name, kind) if kind else name))) is None:
            return True
        elif call.reach is Reach.AFTER_ERROR:
            self._ignore(call, "it runs only after an error")
        else:
            first.flag(call, f"It is made again, which Oracle refuses. That of line {first.entry.line} stands.")
        return False

    def _note_made(self, call: Call, made: Made) -> None:
        if call.reach is not Reach.ALWAYS:
            made.flag(call, "It is made under a condition that is known only when the script runs.")
        self._forgive(made.name)
        self._last_clearing = None

    def _forgive(self, name: str) -> None:
        """Changes before a drop or a create were meant for an earlier version."""
        for call, _ in self._too_early.pop(short_key(name), ()):
            self._ignore(call, "it is for an earlier version, which this file replaces")

    def _note_dropped(self, call: Call, made: Made) -> None:
        self._objects.remove(made)
        self._outcome.ignore(made.entry.line, f"{made.name}, which is dropped again at line {call.line}")

    def _target(self, call: Call, name: object) -> Made | None:
        """What the call is to be applied to. If there is none, it reports why."""
        made = self._objects.find(name)
        clears_the_way = _is_drop(call) or call.callee.procedure == "disable"
        if call.reach is Reach.AFTER_ERROR:
            self._ignore(call, "it runs only after an error")
        elif made is not None and call.reach is not Reach.ALWAYS:
            made.flag(call, f"Whether {call.callee} reaches it is known only when the script runs.")
        elif made is not None:
            return made
        elif isinstance(name, str) and _is_drop(call):
            self._ignore(call, "this file has not made what it drops")
            self._forgive(name)
        elif isinstance(name, str) and self._objects.was_left_out(name):
            self._ignore(call, "what it changes is not carried over")
        elif isinstance(name, str):
            self._too_early.setdefault(short_key(name), []).append((call, name))
        elif clears_the_way:
            self._last_clearing = call
            self._ignore(call, "it clears away jobs that are known only when the script runs")
        else:
            self._flag(call, f"{name.why}." if isinstance(name, Unknown) else "it names nothing.")
        return None

    def _report_unsupported(self, call: Call) -> None:
        """It shows none of the arguments, since one may be a password."""
        procedure = call.callee.procedure
        why = _NO_SUCH_THING.get(procedure, "asched has no such procedure.")
        names = _names_in(call)
        if procedure.startswith("create_") and names:
            self._objects.leave_out(names[0])
        concerned = [made for made in map(self._objects.find, names) if made and procedure != "create_credential"]
        if procedure.startswith("drop_") and not concerned:
            self._ignore(call, "what it drops is not carried over")
        elif not concerned:
            self._flag(call, why)
        for made in concerned:
            made.flag(call, f"{call.callee}: {why}", holds=procedure not in _ONLY_TELL_OF_A_JOB)


def _names_in(call: Call) -> list[str]:
    """Those of what a call is about, for a procedure whose parameters are not known."""
    subjects = [*call.positional, *(call.named[key] for key in _NAMING if key in call.named)]
    count = 2 if call.callee.procedure == "create_incompatibility" else 1  # Its jobs follow its own name.
    return [name for each in subjects[:count] if isinstance(each, str) for name in values.identifiers(each, str.strip)]


def _is_drop(call: Call) -> bool:
    return call.callee.procedure in (*scheduler_calls.DROPS, "remove")
