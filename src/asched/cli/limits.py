"""`asched pause`, `resume`, `classes` and `batches`."""

from typing import TYPE_CHECKING, Annotated

import typer

from asched.base.names import key_of
from asched.cli.connecting import Json, Limit, Store, command_line, on_store
from asched.cli.output import records, say, say_if_truncated, table

if TYPE_CHECKING:
    from asched import BatchInfo, ClassLoad, Client

OneClass = Annotated[str | None, typer.Argument(metavar="[CLASS]", help="One class; everything by default.")]


def pause(job_class: OneClass = None, store: Store = None) -> None:
    """Let nothing start until `asched resume`. Runs in flight go on, and what falls due runs late."""

    async def change(client: "Client") -> None:
        await client.pause(job_class)
        await _say_pauses(client)
        resume = "resume" if job_class is None else "resume {}"
        say(f"Runs in flight go on. `{command_line(resume, job_class or '', store)}` ends this pause.")

    on_store(store, change)


def resume(job_class: OneClass = None, store: Store = None) -> None:
    """End the pause of a class, or that of everything. The one does not end the other."""

    async def change(client: "Client") -> None:
        paused = [name and key_of(name) for name in await client.paused()]
        await client.resume(job_class)
        what = "everything" if job_class is None else f"the class {job_class.strip()!r}"
        was_paused = (job_class and key_of(job_class.strip())) in paused
        say(f"Ended the pause of {what}." if was_paused else f"There was no pause of {what}.")
        await _say_pauses(client)

    on_store(store, change)


async def _say_pauses(client: "Client") -> None:
    from asched.ui.limits import pause_in_words

    for name, since in (await client.paused_since()).items():
        say(pause_in_words(name, since, client.now()))


def classes(
    store: Store = None,
    keys: Annotated[int, typer.Option(min=0, metavar="N", help="How many of the busiest keys of each class.")] = 5,
    as_json: Json = False,
) -> None:
    """List classes, with what runs and waits in each."""

    async def look(client: "Client") -> None:
        loads = await client.class_loads(keys=keys)
        if as_json:
            records(loads)
            return
        _classes_table(loads)
        if rows := [row for load in loads for row in _rows_of_keys(load)]:
            say("")
            table(("CLASS", "KEY", "RUNNING", "WAITING"), rows, "")
        await _say_pauses(client)

    on_store(store, look)


def _classes_table(loads: "list[ClassLoad]") -> None:
    from asched.ui.limits import in_whole_seconds, limits_in_words

    rows = [
        (
            load.job_class.name,
            f"{load.running:,}",
            f"{load.waiting:,}",
            in_whole_seconds(load.oldest_wait) if load.waiting else "",
            limits_in_words(load.job_class),
        )
        for load in loads
    ]
    table(("CLASS", "RUNNING", "WAITING", "OLDEST WAIT", "LIMITS"), rows, "No classes.")


def _rows_of_keys(load: "ClassLoad") -> list[tuple[str, str, str, str]]:
    counts = [(key.limit_key, key.running, key.waiting) for key in load.keys]
    running = load.running - sum(key.running for key in load.keys)
    waiting = load.waiting - sum(key.waiting for key in load.keys)
    if counts and (running or waiting):
        counts.append(("(the rest)", running, waiting))
    return [(load.job_class.name, key, f"{running:,}", f"{waiting:,}") for key, running, waiting in counts]


def batches(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="One batch; the newest by default.")] = None,
    store: Store = None,
    limit: Limit = 20,
    as_json: Json = False,
) -> None:
    """List batches, and how far each has come."""
    from asched.ui.advice import when

    async def look(client: "Client") -> "list[BatchInfo]":
        return await client.batches(limit=limit) if name is None else [await client.get_batch(name)]

    found = on_store(store, look)
    if as_json:
        records(found)
        return
    rows = [
        (
            each.name,
            *(f"{count:,}" for count in (each.total, each.pending, each.succeeded, each.failed)),
            when(each.created),
        )
        for each in found
    ]
    table(("BATCH", "ITEMS", "PENDING", "SUCCEEDED", "FAILED", "MADE"), rows, "No batches.")
    if name is None:
        say_if_truncated(len(found), limit)
