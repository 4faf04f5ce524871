"""What an import has found."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple


class Finding(NamedTuple):
    line: int
    why: str


@dataclass(slots=True)
class Entry:
    """A table of the jobs file."""

    section: str
    name: str
    line: int
    values: dict[str, Any] = field(default_factory=dict)
    """By their keys in the file. A chain's `steps` are a dict of such values."""
    source: str = ""
    """The crontab's line."""
    remarks: list[str] = field(default_factory=list)
    """The comments that stood above it."""
    problems: list[Finding] = field(default_factory=list)
    originals: list[str] = field(default_factory=list)
    """Text that could not be carried over."""
    words: str = ""
    """When it runs."""
    next_runs: list[datetime] = field(default_factory=list)

    @property
    def is_enabled(self) -> bool:
        return self.values.get("enabled", True) is True

    def flag(self, line: int, why: str, *, disables: bool = True) -> None:
        self.problems.append(Finding(line, why))
        if disables and self.section == "jobs":
            self.values["enabled"] = False


@dataclass(slots=True)
class Outcome:
    entries: list[Entry] = field(default_factory=list)
    defaults: dict[str, Any] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)
    """Why a default is there, by its key."""
    ignored: list[Finding] = field(default_factory=list)
    problems: list[Finding] = field(default_factory=list)
    """Those that belong to no entry."""
    originals: dict[int, str] = field(default_factory=dict)
    """The text of jobs that could not be made at all, by line."""
    procedures: dict[str, set[str]] = field(default_factory=dict)
    """Those that the database must have, each with the names that it had in Oracle."""
    owners: dict[str, str] = field(default_factory=dict)
    """The first OWNER.PACKAGE.NAME that has become each of them."""

    @property
    def jobs(self) -> list[Entry]:
        return [each for each in self.entries if each.section == "jobs"]

    @property
    def needs_a_person(self) -> list[Finding]:
        found = list(self.problems)
        for entry in self.entries:
            found += [Finding(line, f"{entry.name}: {why}") for line, why in entry.problems]
        return sorted(dict.fromkeys(found), key=lambda each: each.line)

    def ignore(self, line: int, why: str) -> None:
        self.ignored.append(Finding(line, why))

    def flag(self, line: int, why: str) -> None:
        self.problems.append(Finding(line, why))


def first_line(error: Exception) -> str:
    """Without the lines that point at a place in the text."""
    return str(error).partition("\n")[0]


def doubt_of_letters(entry: Entry, guess: str | None) -> str | None:
    """`guess` is the encoding that the file was read in, if that is not certain."""
    if guess is None or all(str(value).isascii() for key, value in entry.values.items() if key != "comments"):
        return None
    return f"It has letters outside ASCII, and {guess} is only a guess. Check them, or pass --encoding."
