"""The options that choose jobs."""

from typing import Annotated, Any, NamedTuple

import typer

from asched.errors import InvalidValueError

State = Annotated[str | None, typer.Option("--state", metavar="STATE", help="Such as failed or broken.")]
Task = Annotated[str | None, typer.Option("--task", metavar="TASK", help="The task that they run.")]
Class = Annotated[str | None, typer.Option("--class", metavar="CLASS", help="Their job class.")]
Batch = Annotated[str | None, typer.Option("--batch", metavar="BATCH", help="The batch that they are items of.")]
Prefix = Annotated[str | None, typer.Option("--prefix", metavar="TEXT", help="The start of a name.")]
Search = Annotated[str | None, typer.Option("--search", metavar="TEXT", help="Part of a name.")]

_OPTIONS = ("--state", "--task", "--class", "--batch", "--prefix", "--search")


class Filters(NamedTuple):
    state: str | None
    task: str | None
    job_class: str | None
    batch: str | None
    prefix: str | None
    search: str | None

    def keywords(self) -> dict[str, Any]:
        """As `jobs`, `retry_jobs` and `drop_jobs` take them."""
        return {name: value for name, value in self._asdict().items() if value is not None}

    def given(self) -> dict[str, str]:
        """By the name of the option."""
        return {option: value for option, value in zip(_OPTIONS, self, strict=True) if value is not None}

    def check_beside(self, name: str | None) -> None:
        """A command that changes jobs takes either a name or filters."""
        given = self.given()
        if name is not None and given:
            raise InvalidValueError(f"NAME is one job, and {', '.join(given)} is for many. Pass a name or filters.")
        if name is None and not given:
            raise InvalidValueError(f"No job is chosen. Pass a NAME, or some of {', '.join(_OPTIONS)}.")
        for option, value in given.items():
            if not value.strip():  # As from a shell variable that is not set.
                raise InvalidValueError(f"{option} is empty, so every job would match it. Give it a value.")
