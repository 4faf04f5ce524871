"""The commands that change a live store."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

import asched
from asched.base.names import key_of
from asched.base.wording import counted
from asched.cli.connecting import AnyName, Json, Name, Store, on_store
from asched.cli.output import paragraph, records, remark, say

if TYPE_CHECKING:
    from asched import Client, RunDetails


def change_and_advise(store: str | None, name: str, change: Callable[["Client"], Awaitable[object]], done: str) -> None:
    """Makes the change, then prints `done` and what the job will do next."""
    from asched.ui.advice import advise

    async def work(client: "Client") -> None:
        await change(client)
        try:
            why = (await advise(client, await client.get_job(name))).why
        except asched.NotFoundError:  # The name is not a job's, or the job has ended and is gone.
            why = ""
        paragraph(f"{done} {why}".strip())

    on_store(store, work)


def enable(name: Name, store: Store = None) -> None:
    """Let a disabled or broken job run again."""
    change_and_advise(store, name, lambda client: client.enable(name), f"Enabled {name}.")


def disable(name: Name, store: Store = None) -> None:
    """Keep a job from starting. A run in flight goes on."""
    change_and_advise(store, name, lambda client: client.disable(name), f"Disabled {name}.")


def stop(name: Name, store: Store = None) -> None:
    """Cancel a job's run, and give up its backfill. JOB.STEP names one step of a chain."""

    async def work(client: "Client") -> None:
        left = 0
        with suppress(asched.NotFoundError):  # It may be a step.
            left = (await client.get_job(name)).backfill_left
        await client.stop_job(name)
        say(f"Told {name} to stop." + (f" Its backfill is given up, with {counted(left, 'run')} left." if left else ""))

    on_store(store, work)


async def remark_on_pause(client: "Client", job_class: str | None) -> None:
    """For a command that is about to wait for a run."""
    from asched.ui.limits import pause_in_words

    for name, since in (await client.paused_since()).items():
        if name is None or key_of(name) == key_of(job_class or ""):
            remark(f"{pause_in_words(name, since, client.now())} The run waits for that to end.")


def say_outcome(run: "RunDetails") -> None:
    from asched.ui.advice import how_long

    outcome = f"{run.job_name} {run.status} in {how_long(run.run_duration)}."
    say("\n".join(filter(None, (run.output, run.error, outcome))))


def run_job(
    name: Name,
    store: Store = None,
    force: Annotated[
        bool, typer.Option("--force", help="Even if it is broken or paused. A success re-enables it.")
    ] = False,
    wait: Annotated[bool, typer.Option(help="Wait for the run, and exit with 1 unless it succeeds.")] = True,
    as_json: Json = False,
) -> None:
    """Run a job now, on a live node."""

    async def work(client: "Client") -> "RunDetails | None":
        if wait and not force:
            await remark_on_pause(client, (await client.get_job(name)).job_class)
        return await client.run_job(name, force=force, wait=wait)

    run = on_store(store, work)
    if as_json:
        records([run] if run else [])
    elif run is None:
        say(f"Asked for a run of {name}.")
    else:
        say_outcome(run)
    raise typer.Exit(0 if run is None or run.status == "SUCCEEDED" else 1)


def set_attributes(
    name: Name,
    assignments: Annotated[
        list[str],
        typer.Argument(
            metavar="ATTRIBUTE=VALUE...",
            help="Such as timeout=10m. No value restores the task's default, or else asched's.",
        ),
    ],
    store: Store = None,
) -> None:
    """Change attributes, all or none. next_run_date moves the next run alone."""
    from asched.cli.assignments import read_assignments

    async def change(client: "Client") -> None:
        definition = await client.get(name)
        zone = getattr(definition, "timezone", None)
        if isinstance(definition, asched.Job):
            zone = (await client.get_job(name)).zone
        attributes = read_assignments(assignments, type(definition), zone, client.now())
        if "next_run_date" in attributes:
            await client.reschedule(name, attributes.pop("next_run_date"), **attributes)
        else:
            await client.set_attribute(name, **attributes)

    change_and_advise(store, name, change, f"Changed {name}.")


def purge(
    older_than: Annotated[str, typer.Option(metavar="DURATION", help="Such as 7d; 0s for all.")],
    name: AnyName = None,
    store: Store = None,
) -> None:
    """Delete history."""
    from asched.core.definitions.text import read_duration

    age = read_duration("--older-than", older_than)
    say(f"Lines of history deleted: {on_store(store, lambda client: client.purge_log(age, name)):,}")


class StepAction(StrEnum):
    GO = "go"
    PAUSE = "pause"
    SKIP = "skip"
    REDO = "redo"
    SUCCEED = "succeed"
    FAIL = "fail"


_ALTERATIONS: dict[StepAction, dict[str, Any]] = {
    StepAction.GO: {"pause": False, "pause_before": False},
    StepAction.PAUSE: {"pause_before": True},
    StepAction.SKIP: {"skip": True},
    StepAction.REDO: {"state": "NOT_STARTED"},
    StepAction.SUCCEED: {"state": "SUCCEEDED"},
    StepAction.FAIL: {"state": "FAILED"},
}


def step(
    name: Annotated[str, typer.Argument(metavar="JOB")],
    step_name: Annotated[str, typer.Argument(metavar="STEP")],
    action: Annotated[StepAction, typer.Argument(case_sensitive=False)],
    store: Store = None,
) -> None:
    """Alter one step of a running chain, for this run.

    pause holds a step before it starts, and go releases it. skip passes over it when it would next start. redo starts
    one again, and succeed and fail say how it has ended.
    """
    alteration = _ALTERATIONS[action]
    change_and_advise(
        store,
        name,
        lambda client: client.alter_running_chain(name, step_name, **alteration),
        f"Step {step_name} is told to {action}.",
    )
