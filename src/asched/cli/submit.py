"""`asched submit`."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

import asched
from asched.cli.connecting import Store, on_store
from asched.cli.managing import remark_on_pause, say_outcome
from asched.cli.output import records, remark, say
from asched.errors import InvalidValueError, NotFoundError, StateError, brief

if TYPE_CHECKING:
    from asched import Client, RunDetails

_ASSIGNMENT = re.compile(r"\s*([\w-]+)\s*=")
_NOT_ATTRIBUTES = {
    "name": "Pass --name.",
    "if_exists": "Pass --if-exists.",
    "max_delay": "Pass --max-delay.",
    "job_action": "TASK says what runs.",
    "program_name": "Give the program's name as TASK.",
    "next_run_date": "Write start_date=, or pass --delay.",
}


def submit(
    task: Annotated[str, typer.Argument(metavar="TASK", help="The name of a task, a program or a chain.")],
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="ARGUMENTS ATTRIBUTE=VALUE",
            help="""A JSON list or object, such as '{"user": 7}', and attributes, such as timeout=10m.""",
            show_default=False,
        ),
    ] = None,
    store: Store = None,
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="By default, a new one.")] = None,
    delay: Annotated[str | None, typer.Option(metavar="DURATION", help="Start after this long, such as 10m.")] = None,
    if_exists: Annotated[
        str, typer.Option(metavar="error|keep|replace", help="What to do if a job has that --name.")
    ] = "error",
    max_delay: Annotated[
        str | None, typer.Option(metavar="DURATION", help="How long replacing may put off a waiting job.")
    ] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for its end, and exit with 1 unless it succeeds.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print an object with name, created and run.")] = False,
) -> None:
    """Make a one-off job, and print its name."""
    naming = _read_naming(name, if_exists, max_delay)

    async def work(client: "Client") -> "RunDetails | None":
        attributes = _read_attributes(words or (), delay, client.now())
        if wait:
            _check_runs_once(attributes)
        job_name = await client.submit(task, **naming, **attributes)
        if not as_json:
            say(job_name)
            if not job_name.created:
                remark("A job of that name exists, and was kept as it is.")
        if wait:
            with suppress(NotFoundError):  # It has run already.
                await remark_on_pause(client, (await client.get_job(job_name)).job_class)
        run = await _wait_for(client, job_name) if wait else None
        if as_json:
            records({"name": str(job_name), "created": job_name.created, "run": run})
        elif run is not None:
            say_outcome(run)
        return run

    run = on_store(store, work)
    if wait and (run is None or run.status != "SUCCEEDED"):
        raise typer.Exit(1)


def _read_naming(name: str | None, if_exists: str, max_delay: str | None) -> dict[str, Any]:
    from asched.core.definitions.text import read_duration

    policy = if_exists.strip().lower()
    if policy not in ("error", "keep", "replace"):
        raise InvalidValueError(f"--if-exists {brief(if_exists)} is not allowed. Write error, keep or replace.")
    if max_delay is not None and (name is None or policy != "replace"):
        raise InvalidValueError("--max-delay is for a job that is replaced. Pass --name and --if-exists replace.")
    if name is None and policy != "error":
        raise InvalidValueError(f"--if-exists {policy} goes by the job's name. Pass --name.")
    longest = None if max_delay is None else read_duration("--max-delay", max_delay)
    return {"name": name, "if_exists": policy, "max_delay": longest}


def _read_attributes(words: Sequence[str], delay: str | None, now: datetime) -> dict[str, Any]:
    """With `arguments` and `delay` among them."""
    from asched.cli.assignments import read_assignments
    from asched.core.definitions.attributes import check_attribute_names
    from asched.core.definitions.text import read_duration
    from asched.core.definitions.typed import attribute_name

    assignments, others = [], []
    for word in words:
        if (found := _ASSIGNMENT.match(word)) is None:
            others.append(word)
        elif (attribute := attribute_name(found[1])) in _NOT_ATTRIBUTES:
            raise InvalidValueError(f"{attribute}= cannot be given here. {_NOT_ATTRIBUTES[attribute]}")
        else:
            assignments.append(word)
    try:
        check_attribute_names(asched.Job, [attribute_name(word.partition("=")[0]) for word in assignments])
    except InvalidValueError as error:
        raise InvalidValueError(f"""{error} A task's arguments are JSON, such as '{{"user": 7}}'.""") from None
    attributes = read_assignments(assignments, asched.Job, None, now)
    if others:
        if "arguments" in attributes:
            raise InvalidValueError("ARGUMENTS and arguments= are both given. Leave one out.")
        attributes["arguments"] = _read_arguments(others)
    if delay is not None:
        if "delay" in attributes:
            raise InvalidValueError("--delay and delay= are both given. Leave one out.")
        attributes["delay"] = read_duration("--delay", delay)
    for other in ("start_date", "schedule_name"):
        if attributes.get("delay") is not None and attributes.get(other) is not None:
            raise InvalidValueError(f"--delay and {other}= both say when the job starts. Leave one out.")
    return attributes


def _read_arguments(words: Sequence[str]) -> object:
    from asched.core.definitions.text import read_arguments

    if len(words) > 1:
        raise InvalidValueError(
            f"{brief(words[1])} is not ATTRIBUTE=VALUE, and ARGUMENTS is one word. "
            """Put all the arguments in one quoted list or object, such as '[7, "eu"]'."""
        )
    arguments = read_arguments(f"ARGUMENTS {brief(words[0])}", words[0])
    if not isinstance(arguments, list | dict):
        raise InvalidValueError(f"ARGUMENTS {brief(words[0])} is one value. Put it in a list, such as '[7]'.")
    return arguments


def _check_runs_once(attributes: Mapping[str, Any]) -> None:
    if attributes.get("enabled") is False:
        raise InvalidValueError("A disabled job does not run, so --wait would never end. Leave one of them out.")
    for attribute in ("repeat_interval", "schedule_name", "event"):
        if attributes.get(attribute) is not None:
            raise InvalidValueError(f"--wait is for a job that runs once, and {attribute}= repeats it. Leave one out.")


async def _wait_for(client: "Client", name: str) -> "RunDetails | None":
    """`None` if the job has ended without a run."""
    if not any(node.live and node.execute for node in await client.nodes()):
        remark("No live node runs jobs, so this waits for one. `asched run` starts one.")
    try:
        return await client.wait_job(name)
    except StateError:
        remark(f"{name} has ended without a run. `asched log` says what became of it.")
        return None
