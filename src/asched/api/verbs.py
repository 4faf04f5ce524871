"""The public calls that change something. Each checks what it is given, and hands an operation to the session."""

import asyncio
import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, Literal, Unpack, cast, get_args, overload

from asched.api.base import Base, checked_name
from asched.base.instants import LAST_INSTANT, to_datetime, to_instant, to_micros
from asched.base.names import JobName, key_of
from asched.core.definitions import checks
from asched.core.definitions.attributes import check_attribute_names
from asched.core.definitions.batch_items import checked_items
from asched.core.definitions.chains import Chain
from asched.core.definitions.keywords import AnyAttributes, ItemAttributes, JobAttributes, SubmitAttributes
from asched.core.definitions.kinds import Definition, Job, JobClass, check_definitions
from asched.core.definitions.value_types import Action, Arguments, reference, references
from asched.core.machine import inputs
from asched.core.rows import Declaration, JobSpec
from asched.core.rules.batches import LONGEST_SUFFIX
from asched.core.values import payloads
from asched.engine.client import bulk, runs
from asched.engine.client.session import Session
from asched.engine.world import World
from asched.errors import AlreadyExistsError, InvalidValueError, JobError, brief
from asched.operations.calls import batches, chains, changing, creating, matching, pausing
from asched.operations.calls.creating import NAME_PREFIX, IfExists, Submitted
from asched.operations.calls.runs import begin_backfill, cancel_request, count_backfill, stop_run
from asched.operations.calls.signals import raise_event_for
from asched.operations.effects import events
from asched.operations.queries.history import run_details
from asched.operations.queries.records import RunDetails
from asched.stores.protocol import JobFilter
from asched.tasks.current_run import CURRENT
from asched.tasks.unawaited import watched

_DIGITS_IN_A_NAME = 19
_ITEMS_AT_A_TIME = 200
_IF_EXISTS = get_args(IfExists)


def _checked_if_exists(if_exists: object) -> IfExists:
    typed = if_exists.strip().lower() if isinstance(if_exists, str) else ""
    if typed not in _IF_EXISTS:
        raise InvalidValueError(f"if_exists={brief(if_exists)} is not allowed. Pass 'error', 'keep' or 'replace'.")
    return cast("IfExists", typed)


@watched
class Verbs(Base):
    async def create(self, *definitions: Definition, if_exists: IfExists = "error", connection: object = None) -> None:
        """Stores all of the definitions or none; with `connection`, as part of its transaction."""
        check_definitions(definitions)
        policy = _checked_if_exists(if_exists)
        async with self._call(connection) as session:
            planned: dict[str, Declaration] = {}
            for each in definitions:
                if (key := key_of(each.name)) in planned:
                    raise AlreadyExistsError(
                        f"The name {each.name!r} is given twice in one call. Rename one of the two."
                    )
                planned[key] = self._registry.stored(each)
            await self._check_program_arguments(session, definitions)
            await bulk.change_definitions(
                session, creating.create, planned, policy, self._origin(), connection=connection
            )

    async def _check_program_arguments(self, session: Session, definitions: Sequence[Definition]) -> None:
        """In a read of its own, since it may call the application's validators."""
        if self._registry.programs_named(definitions):
            await session.read(creating.check_program_arguments, definitions)

    async def submit(
        self,
        action: Action,
        arguments: Arguments = (),
        *,
        delay: timedelta | None = None,
        name: str | None = None,
        if_exists: IfExists = "error",
        max_delay: timedelta | None = None,
        connection: object = None,
        **attributes: Unpack[SubmitAttributes],
    ) -> JobName:
        """Makes a one-off job and returns its name. With `connection`, it exists only if that commits.

        However often a waiting job is replaced, it starts at most `max_delay` after the first of those calls.
        """
        check_attribute_names(Job, attributes, given="job_action")
        policy = _checked_if_exists(if_exists)
        if delay is not None and attributes.get("start_date") is not None:
            raise InvalidValueError("delay and start_date both say when the job starts. Pass one of them.")
        if max_delay is not None and (name is None or policy != "replace"):
            raise InvalidValueError("max_delay is for a job that is replaced. Pass a name and if_exists='replace'.")
        wait = None if delay is None else to_micros(checks.duration("delay", delay))
        longest = None if max_delay is None else to_micros(checks.duration("max_delay", max_delay))
        job = Job("(unnamed)" if name is None else name, action, arguments=arguments, **cast("Any", attributes))
        async with self._call(connection, is_quick=True) as session:
            if wait is not None:
                job = dataclasses.replace(job, start_date=to_datetime(min(session.now() + wait, LAST_INSTANT)))
            new = Submitted(self._registry.stored(job), self._origin())
            if job.arguments:
                await self._check_program_arguments(session, [job])
            if name is not None:
                named = JobName(job.name)
                named.created = await session.write(creating.submit_named, new, policy, longest, connection=connection)
                return named
            outcome: str | Exception
            if connection is None and self._submits.is_worth_it:
                outcome = await self._submits.add(new)
            else:
                [outcome] = await session.write(creating.submit_unnamed, [new], connection=connection)
        if isinstance(outcome, Exception):
            raise outcome
        return JobName(outcome)

    async def submit_batch(
        self,
        calls: Iterable[Action],
        *,
        then: Action | None = None,
        name: str | None = None,
        connection: object = None,
        **attributes: Unpack[ItemAttributes],
    ) -> str:
        """Makes a job with these attributes for each call, all or none, and returns the batch's name.

        `then` runs once, when each of them has ended, broken or been dropped.
        """
        name = None if name is None else checks.name("name", name, checks.MAX_NAME - LONGEST_SUFFIX)
        actions = checked_items(calls, attributes)
        async with self._call(connection) as session:
            jobs, items = [], []
            for index, action in enumerate(actions):
                jobs.append(Job(f"calls[{index}]", action, **cast("Any", attributes)))
                items.append(self._registry.stored(jobs[-1]))
                if index % _ITEMS_AT_A_TIME == 0:
                    await asyncio.sleep(0)
            follower = None
            if then is not None:
                jobs.append(Job("then", then))
                follower = self._registry.stored(jobs[-1])
            await self._check_program_arguments(session, jobs)
            return await session.write(
                batches.submit_batch, name, items, follower, self._origin(), connection=connection
            )

    async def generate_job_name(self, prefix: str = NAME_PREFIX, *, connection: object = None) -> str:
        """`prefix` and a number that this store has not given out before."""
        checked = "" if prefix == "" else checks.name("prefix", prefix, checks.MAX_NAME - _DIGITS_IN_A_NAME)
        async with self._call(connection) as session:
            [(_, name)] = await session.write(creating.free_names, checked, 1, connection=connection, wake=False)
        return name

    async def set_attribute(self, name: str, *, connection: object = None, **attributes: Unpack[AnyAttributes]) -> None:
        """Changes all of the attributes or none, from the next run on. `None` restores a default."""
        async with self._call(connection) as session:
            await bulk.change_definitions(
                session, changing.modify, checked_name(name), attributes, connection=connection
            )

    async def modify(self, name: str, change: Callable[[Any], Mapping[str, Any]], *, connection: object = None) -> None:
        """Sets the attributes that `change` returns for the definition as it stands, in one transaction."""
        async with self._call(connection) as session:
            await bulk.change_definitions(session, changing.modify, checked_name(name), change, connection=connection)

    async def enable(self, name: str, *, connection: object = None) -> None:
        """Starts a disabled, broken or ended job again, with `failure_count` at 0."""
        async with self._call(connection) as session:
            await bulk.change_definitions(
                session, changing.set_enabled, checked_name(name), True, connection=connection
            )

    async def disable(self, name: str, *, connection: object = None) -> None:
        """Keeps the job from starting. A run in flight goes on."""
        async with self._call(connection) as session:
            await bulk.change_definitions(
                session, changing.set_enabled, checked_name(name), False, connection=connection
            )

    async def break_job(self, name: str, reason: str = "broken by hand", *, connection: object = None) -> None:
        """Makes the job BROKEN. A run in flight goes on."""
        order = inputs.Break(checks.name("reason", reason))
        async with self._call(connection) as session:
            await session.write(changing.apply_to_job, checked_name(name), order, connection=connection)

    async def drop(
        self,
        name: str,
        force: bool = False,
        *,
        defer: bool = False,
        missing_ok: bool = False,
        connection: object = None,
    ) -> None:
        """Deletes it; a job's history stays. `force` stops a run in flight, and `defer` lets that end first."""
        name, missing_ok = checked_name(name), checks.flag("missing_ok", missing_ok)
        force, defer = checks.flag("force", force), checks.flag("defer", defer)
        if force and defer:
            raise InvalidValueError("force stops the run and defer lets it end. Pass one of them.")
        async with self._call(connection) as session:
            if connection is None:
                await session.on_own_loop(runs.drop(session, name, force, defer, missing_ok))
            else:
                await session.write(changing.drop, name, force, defer, missing_ok, connection=connection)

    async def retry_jobs(
        self,
        state: str | None = None,
        *,
        search: str = "",
        task: Action | None = None,
        job_class: str | JobClass | None = None,
        batch: str | None = None,
        prefix: str = "",
        error: str | None = None,
        dry_run: bool = False,
        connection: object = None,
    ) -> int:
        """Starts the failed, stopped and broken jobs that match, and says how many. `dry_run` only counts them."""
        wanted = self._filter(state, search, task, job_class, prefix, batch, error)
        return await self._change_matching(matching.RETRY, wanted, dry_run, connection)

    async def drop_jobs(
        self,
        state: str | None = None,
        *,
        search: str = "",
        task: Action | None = None,
        job_class: str | JobClass | None = None,
        batch: str | None = None,
        prefix: str = "",
        error: str | None = None,
        dry_run: bool = False,
        connection: object = None,
    ) -> int:
        """Drops those that match and are neither running nor declared, and says how many. `dry_run` only counts."""
        wanted = self._filter(state, search, task, job_class, prefix, batch, error)
        return await self._change_matching(matching.DROP, wanted, dry_run, connection)

    async def _change_matching(
        self, change: matching.BulkChange, wanted: JobFilter, dry_run: bool, connection: object
    ) -> int:
        if wanted._replace(prefix=wanted.prefix.strip()) == JobFilter():
            raise InvalidValueError(
                "No filter is given, so every job would match. "
                "Pass state, task, job_class, batch, prefix, error or search."
            )
        async with self._call(connection) as session:
            return await bulk.change_matching(session, change, wanted, connection, checks.flag("dry_run", dry_run))

    async def pause(self, job_class: str | JobClass | None = None, *, connection: object = None) -> None:
        """Lets nothing start, in that class or at all, until `resume`. Attempts in flight go on."""
        await self._set_paused(job_class, True, connection)

    async def resume(self, job_class: str | JobClass | None = None, *, connection: object = None) -> None:
        """Ends the pause of that class, or that of everything. The one does not end the other."""
        await self._set_paused(job_class, False, connection)

    async def _set_paused(self, job_class: str | JobClass | None, paused: bool, connection: object) -> None:
        name = None if job_class is None else reference("job_class", job_class)
        async with self._call(connection) as session:
            await session.write(pausing.set_paused, name, paused, connection=connection)

    async def backfill(
        self, name: str, start: datetime, end: datetime, *, dry_run: bool = False, connection: object = None
    ) -> int:
        """Runs the job once for each occurrence from `start` to `end`, in order, and says how many those are.

        It returns at once. `dry_run` only counts them.
        """
        span = to_instant(checks.moment("start", start)), to_instant(checks.moment("end", end))
        async with self._call(connection) as session:
            if checks.flag("dry_run", dry_run):
                return await bulk.look(session, connection, count_backfill, checked_name(name), *span)
            return await session.write(begin_backfill, checked_name(name), *span, connection=connection)

    async def reschedule(
        self, name: str, at: datetime, *, connection: object = None, **attributes: Unpack[JobAttributes]
    ) -> None:
        """Moves the next run alone, after setting any `attributes` in the same transaction."""
        run = CURRENT.get(None)
        move = inputs.Reschedule(to_instant(checks.moment("at", at)), None if run is None else run.run_key)
        async with self._call(connection) as session:
            await session.write(changing.reschedule, checked_name(name), attributes, move, connection=connection)

    @overload
    async def run_job(
        self, name: str, *, force: bool = False, wait: Literal[True] = True, counted: bool = True, raises: bool = False
    ) -> RunDetails: ...

    @overload
    async def run_job(
        self, name: str, *, force: bool = False, wait: bool, counted: bool = True, connection: object = None
    ) -> RunDetails | None: ...

    async def run_job(
        self,
        name: str,
        *,
        force: bool = False,
        wait: bool = True,
        counted: bool = True,
        raises: bool = False,
        connection: object = None,
    ) -> RunDetails | None:
        """Runs the job now, beside its schedule. Unless it is `counted`, the run shows only in the history.

        Its error is in the record. With `raises` it is raised: as it was if it ran here, else as a `JobError`.
        """
        name, force, counted = checked_name(name), checks.flag("force", force), checks.flag("counted", counted)
        if checks.flag("wait", wait) and connection is not None:
            raise InvalidValueError("With connection, the run cannot start before you commit. Pass wait=False.")
        async with self._call(connection) as session:
            request = inputs.Request(session.new_run_key(), force, counted)
            if not wait:
                await runs.request_run(session, name, request, needs_node=False, connection=connection)
                return None
            (log_id, entry), error = await session.on_own_loop(runs.run_and_wait(session, name, request))
        run = run_details(log_id, entry)
        if not raises or run.status == "SUCCEEDED":
            return run
        if isinstance(error, Exception) and run.status == "FAILED":
            raise error
        raise JobError(f"{run.job_name} {run.status}: {entry.info}", run.error_code or 1)

    async def wait_job(self, name: str) -> RunDetails:
        """Waits until the job has ended, broken or been dropped, and returns its last attempt."""
        async with self._call() as session:
            return run_details(*await session.on_own_loop(runs.wait_for_job(session, checked_name(name))))

    async def stop_job(self, name: str, *, connection: object = None) -> None:
        """Cancels the job's run, which is recorded as STOPPED and not retried, and gives up its backfill.

        `job.step` names one step.
        """
        async with self._call(connection) as session:
            if connection is None:
                await session.on_own_loop(runs.stop_job(session, checked_name(name)))
            else:
                await session.write(stop_run, checked_name(name), connection=connection)

    async def cancel_run(self, name: str, *, connection: object = None) -> None:
        """Takes back a run that `run_job` has asked for, if that has not started. It stops nothing else."""
        async with self._call(connection) as session:
            await session.write(cancel_request, checked_name(name), connection=connection)

    async def raise_event(
        self, name: str, payload: object = None, *, job_name: str | None = None, connection: object = None
    ) -> None:
        """Gives an event to every job and step that listens for it, or to the job `job_name` alone.

        A chain's job keeps it until a step waits for it, or the run ends.
        """
        name, stored = checked_name(name), None if payload is None else payloads.encode("payload", payload)
        async with self._call(connection) as session:
            if job_name is None:
                await session.write(events.raise_event, name, stored, connection=connection)
            else:
                await session.write(
                    raise_event_for, checks.name("job_name", job_name), name, stored, connection=connection
                )

    async def run_chain(
        self,
        chain: str | Chain,
        start_steps: str | Sequence[str] | None = None,
        job_name: str | None = None,
        *,
        arguments: Mapping[str, Any] | None = None,
        connection: object = None,
    ) -> str:
        """Runs a chain once, as a job whose name it returns. Given `start_steps`, it starts just those.

        Each step gets those of the `arguments` that its task has a parameter for.
        """
        steps = None if start_steps is None else references("start_steps", start_steps)
        if steps is not None and not steps:
            raise InvalidValueError("start_steps is empty, so nothing would start. Name a step, or pass None.")
        name = None if job_name is None else checks.name("job_name", job_name)
        chain = reference("chain", chain)
        job = Job(name or chain, chain, arguments=() if arguments is None else arguments)
        async with self._call(connection) as session:
            spec = self._registry.stored(job, check_arguments=False).spec
            assert isinstance(spec, JobSpec)
            await self._check_program_arguments(session, [job])
            return await session.write(chains.run_chain, spec, steps, name, self._origin(), connection=connection)

    async def alter_running_chain(
        self, /, job_name: str, step: str | None, *, connection: object = None, **changes: Any
    ) -> None:
        """Sets `pause`, `pause_before`, `skip` or `state` for this run, on one step or on all, and evaluates it."""
        alteration = chains.Alteration.read(None if step is None else checks.name("step", step), changes)
        async with self._call(connection) as session:
            if session.node is None:
                offer = inputs.Offer(session.new_run_key(), None, "a client")
            else:
                offer = session.node.offer(session.now())
            await session.write(
                chains.alter_running_chain, checked_name(job_name), alteration, offer, connection=connection
            )

    async def purge_log(self, older_than: timedelta, job_name: str | None = None, *, connection: object = None) -> int:
        """Deletes history that is at least that old, and returns the number of rows."""
        age = to_micros(checks.duration("older_than", older_than))
        async with self._call(connection) as session:
            return await bulk.purge_log(session, age, None if job_name is None else checked_name(job_name), connection)

    async def backup(self, path: str | os.PathLike[str]) -> None:
        """Writes the store, as it is at one instant, to a SQLite file. An earlier backup there is replaced."""
        from asched.engine.transfer.backup import back_up

        work = back_up(self.store, path)
        if asyncio._get_running_loop() is not None:
            await work
            return
        lent = World.current.lend_loop("asched backup")  # A blocking call has none.
        try:
            World.current.run_on_loop(lent.loop, work)
        finally:
            lent.stop()
