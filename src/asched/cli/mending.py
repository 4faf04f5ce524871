"""The commands that change a live store."""

from collections.abc import Awaitable, Callable
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

import asched
from asched.cli.live import AnyName, Json, Name, Store, on_store
from asched.cli.output import paragraph, records, say

if TYPE_CHECKING:
    from asched import RunDetails, Scheduler


def _change(store: str | None, name: str, change: Callable[["Scheduler"], Awaitable[object]], done: str) -> None:
    """Says what was done, and how a job stands afterwards."""
    from asched.advice import advise

    async def work(scheduler: "Scheduler") -> None:
        await change(scheduler)
        try:
            why = (await advise(scheduler, await scheduler.get_job(name))).why
        except asched.NotFoundError:  # It was no job, or has ended.
            why = ""
        paragraph(f"{done} {why}".strip())

    on_store(store, work)


def enable(name: Name, store: Store = None) -> None:
    """Let a disabled or broken job run again."""
    _change(store, name, lambda s: s.enable(name), f"Enabled {name}.")


def disable(name: Name, store: Store = None) -> None:
    """Keep a job from starting. A run in flight goes on."""
    _change(store, name, lambda s: s.disable(name), f"Disabled {name}.")


def stop(name: Name, store: Store = None) -> None:
    """Cancel a job's run. JOB.STEP names one step of a chain."""
    on_store(store, lambda s: s.stop_job(name))
    say(f"Told {name} to stop.")


def drop(
    name: Name,
    store: Store = None,
    force: Annotated[bool, typer.Option("--force", help="Even if it is running or in use.")] = False,
) -> None:
    """Delete a job or a definition. A job's history stays."""
    on_store(store, lambda s: s.drop(name, force))
    say(f"Dropped {name}.")


def run_job(
    name: Name,
    store: Store = None,
    force: Annotated[bool, typer.Option("--force", help="Even if it is broken; success then mends it.")] = False,
    wait: Annotated[bool, typer.Option(help="Wait for the run, and exit with 1 unless it succeeds.")] = True,
    as_json: Json = False,
) -> None:
    """Run a job now, on a live node."""
    from asched.advice import how_long

    async def work(scheduler: "Scheduler") -> "RunDetails | None":
        return await scheduler.run_job(name, force=force, wait=wait)

    run = on_store(store, work)
    if as_json:
        records([run] if run else [])
    elif run is None:
        say(f"Asked for a run of {name}.")
    else:
        outcome = f"{run.job_name} {run.status} in {how_long(run.run_duration)}."
        say("\n".join(filter(None, (run.output, run.error, outcome))))
    raise typer.Exit(0 if run is None or run.status == "SUCCEEDED" else 1)


def set_attributes(
    name: Name,
    assignments: Annotated[
        list[str],
        typer.Argument(metavar="ATTRIBUTE=VALUE...", help="Such as timeout=10m. No value restores the default."),
    ],
    store: Store = None,
) -> None:
    """Change attributes, all or none. next_run_date moves the next run alone."""
    from asched.cli.assignments import read_assignments

    async def change(scheduler: "Scheduler") -> None:
        definition = await scheduler.get(name)
        zone = (await scheduler.get_job(name)).zone if isinstance(definition, asched.Job) else None
        attributes = read_assignments(assignments, definition, zone, scheduler.now())
        if "next_run_date" in attributes:
            await scheduler.reschedule(name, attributes.pop("next_run_date"), **attributes)
        else:
            await scheduler.set_attribute(name, **attributes)

    _change(store, name, change, f"Changed {name}.")


def purge(
    older_than: Annotated[str, typer.Option(metavar="DURATION", help="Such as 7d; 0s for all.")],
    name: AnyName = None,
    store: Store = None,
) -> None:
    """Delete history."""
    from asched.typed import read_duration

    age = read_duration("--older-than", older_than)
    say(f"Lines of history deleted: {on_store(store, lambda s: s.purge_log(age, name)):,}")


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

    pause holds a step before it starts, and go lets it on. skip passes over it when it would next start. redo starts
    one again, and succeed and fail say how it has ended.
    """
    alteration = _ALTERATIONS[action]
    _change(
        store,
        name,
        lambda s: s.alter_running_chain(name, step_name, **alteration),
        f"Step {step_name} is told to {action}.",
    )
