"""`asched retry` and `asched drop`, which take one job by its name or many by filters."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

import asched
from asched.base.wording import counted
from asched.cli.asking import Yes, confirm
from asched.cli.connecting import Store, command_line, on_store
from asched.cli.filters import Batch, Class, Filters, Prefix, Search, State, Task
from asched.cli.managing import change_and_advise
from asched.cli.output import paragraph, say
from asched.errors import InvalidValueError, StateError

if TYPE_CHECKING:
    from asched import Client, JobInfo

OneName = Annotated[str | None, typer.Argument(metavar="[NAME]", help="In place of filters.", show_default=False)]


class _Wording(NamedTuple):
    verb: str
    done: str
    which: str
    why_fewer: str


_RETRY = _Wording(
    "Retry",
    "Retried",
    "Only failed, stopped and broken jobs count.",
    "The rest have changed meanwhile, have no occurrence left, or lack something that they need. "
    "`asched retry NAME` says which.",
)
_DROP = _Wording(
    "Drop",
    "Dropped",
    "Running and declared jobs do not count.",
    "The rest have started, changed or gone since they were counted.",
)


def retry(
    name: OneName = None,
    store: Store = None,
    state: State = None,
    task: Task = None,
    job_class: Class = None,
    batch: Batch = None,
    prefix: Prefix = None,
    search: Search = None,
    yes: Yes = False,
) -> None:
    """Start failed, stopped and broken jobs again.

    A one-off job is due at once, and a repeating one at its next time. With filters, it says how many match, and asks.
    """
    filters = Filters(state, task, job_class, batch, prefix, search)
    filters.check_beside(name)
    if name is None:
        _change_matching(
            store, lambda client, dry_run: client.retry_jobs(**filters.keywords(), dry_run=dry_run), _RETRY, yes
        )
    else:
        change_and_advise(store, name, lambda client: _retry_one(client, name, store), f"Retried {name}.")


async def _retry_one(client: "Client", name: str, store: str | None) -> None:
    from asched.ui.advice import runs_once

    job = await client.get_job(name)
    if job.state in ("FAILED", "STOPPED", "BROKEN"):
        await client.enable(name)
    elif job.state == "RETRY SCHEDULED" and runs_once(job):
        await client.reschedule(name, client.now())
    else:
        raise StateError(f"Job {job.name!r} is {job.state}, so it cannot be retried. {_instead_of_retry(job, store)}")


def _instead_of_retry(job: "JobInfo", store: str | None) -> str:
    if job.state == "DISABLED":
        return f"`{command_line('enable {}', job.name, store)}` lets it run."
    if job.state in ("RUNNING", "CHAIN_STALLED"):
        return f"`{command_line('show {}', job.name, store)}` says what it is doing."
    return f"`{command_line('run-job {}', job.name, store)}` runs it now."


def drop(
    name: OneName = None,
    store: Store = None,
    force: Annotated[bool, typer.Option("--force", help="With NAME: even if it is running or in use.")] = False,
    missing_ok: Annotated[bool, typer.Option("--missing-ok", help="With NAME: it need not exist.")] = False,
    state: State = None,
    task: Task = None,
    job_class: Class = None,
    batch: Batch = None,
    prefix: Prefix = None,
    search: Search = None,
    yes: Yes = False,
) -> None:
    """Delete a job or a definition, or many jobs. History stays.

    With filters, it says how many match, and asks. It leaves running and declared jobs.
    """
    filters = Filters(state, task, job_class, batch, prefix, search)
    filters.check_beside(name)
    if name is not None:
        say(on_store(store, lambda client: _drop_one(client, name, force, missing_ok)))
        return
    if force:
        raise InvalidValueError("--force is for one NAME, since filters never drop a running job. Leave it out.")
    _change_matching(store, lambda client, dry_run: client.drop_jobs(**filters.keywords(), dry_run=dry_run), _DROP, yes)


async def _drop_one(client: "Client", name: str, force: bool, missing_ok: bool) -> str:
    """Returns what to print."""
    try:
        await client.drop(name, force)
    except asched.NotFoundError:
        if not missing_ok:
            raise
        return f"Nothing is named {name}, so nothing was dropped."
    return f"Dropped {name}."


def _change_matching(
    store: str | None, change: Callable[["Client", bool], Awaitable[int]], wording: _Wording, yes: bool
) -> None:
    """`change` takes `dry_run`. The store is not kept open while a person thinks."""
    matched = on_store(store, lambda client: change(client, True))
    if not matched:
        say(f"No job matches. {wording.which}")
        return
    say(f"{counted(matched, 'job')} {'matches' if matched == 1 else 'match'}. {wording.which}")
    if not yes:
        confirm(f"{wording.verb} {'it' if matched == 1 else 'them'}?")
    changed = on_store(store, lambda client: change(client, False))
    if changed < matched:
        paragraph(f"{wording.done} {changed:,} of {counted(matched, 'job')}. {wording.why_fewer}")
    elif changed > matched:
        say(f"{wording.done} {counted(changed, 'job')}. More came to match after they were counted.")
    else:
        say(f"{wording.done} {counted(changed, 'job')}.")
