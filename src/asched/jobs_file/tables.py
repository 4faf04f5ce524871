"""The tables of a jobs file. Each knows where it is, so that a mistake can name its place."""

import json
import re
import tomllib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from asched.core.definitions.attributes import suggest_attribute
from asched.core.definitions.typed import attribute_name
from asched.errors import InvalidValueError, SchedulerError, brief
from asched.jobs_file.files import read_bytes, with_line_feeds
from asched.schedules.scanner import MAX_DEPTH

# tomllib takes time by the square of the number of a key's parts.
_KEY_PART = r"""(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+"""
_LONG_KEY = re.compile(rf"(?:^|[{{,])[ \t\[]*+(?:{_KEY_PART}){{{MAX_DEPTH}}}", re.MULTILINE)
_PLACE = re.compile(r"\(at line (\d+), column \d+\)")
_HEADER = re.compile(r"\s*(\[.*\])")
_KEY = re.compile(r"\s*([\w.-]+)\s*=")


class Table:
    def __init__(self, file: Path, path: tuple[str, ...], values: Mapping[str, Any]) -> None:
        self.file, self.path, self.written = file, path, values

    @property
    def name(self) -> str:
        return self.path[-1]

    def __str__(self) -> str:
        parts = [each if re.fullmatch(r"[\w-]+", each) else json.dumps(each, ensure_ascii=False) for each in self.path]
        return f"[{'.'.join(parts)}]"

    def place(self, key: str | None) -> str:
        return ", ".join([str(self.file), *([str(self)] if self.path else []), *([key] if key else [])])

    def error(self, key: str | None, problem: str) -> InvalidValueError:
        return InvalidValueError(f"{self.place(key)}: {problem}")

    @contextmanager
    def at(self, key: str) -> Iterator[None]:
        try:
            yield
        except SchedulerError as error:
            raise self.error(key, str(error)) from None

    def blamed(self, error: SchedulerError) -> InvalidValueError:
        """For an error about the whole definition. It names the key that the message speaks of first."""
        problem = re.sub(r"""^[A-Z]\w+ (['"]).*?\1: """, "", str(error))
        places = {}
        for key, value in self.written.items():
            signs = [rf"\b{re.escape(attribute_name(key))}\b", re.escape(brief(value))]
            if found := re.search("|".join(signs), problem):
                places[key] = found.start()
        return self.error(min(places, key=places.__getitem__, default=None), problem)

    def settings(self, known: Collection[str]) -> dict[str, Any]:
        """Its values, under keys in their normal form."""
        values = {}
        for written, value in self.written.items():
            key = attribute_name(written)
            if key in values:
                raise self.error(written, "it is set twice. Leave one out.")
            if key not in known:
                hint = suggest_attribute(key, known) or f" The keys here are {', '.join(known)}."
                if isinstance(value, dict) and len(self.path) == 2:
                    hint += " A name with a dot in it goes in double quotes."
                raise self.error(written, f"there is no such key.{hint}")
            values[key] = value
        return values

    def table(self, key: str, values: object) -> "Table":
        inner = Table(self.file, (*self.path, key), values if isinstance(values, dict) else {})
        if not isinstance(values, dict):
            raise self.error(key, f"it must be a table. Write {inner} on a line of its own, and its keys below.")
        return inner

    def named_tables(self, key: str, values: object) -> list["Table"]:
        """Those of a section such as [jobs.NAME]."""
        if not isinstance(values, dict):
            example = Table(self.file, (*self.path, key, "NAME"), {})
            raise self.error(key, f"each needs a table under its own name. Write {example}, with single brackets.")
        section = self.table(key, values)
        return [section.table(name, each) for name, each in values.items()]


def read_tables(file: Path) -> Table:
    try:
        text = with_line_feeds(read_bytes(file).decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InvalidValueError(f"{file} is not UTF-8, as TOML must be. Save it as UTF-8.") from None
    too_deep = InvalidValueError(f"{file} is nested past the limit of {MAX_DEPTH} levels. Simplify it.")
    if _LONG_KEY.search(text):
        raise too_deep
    try:
        values = tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise InvalidValueError(f"{file}{_place_of(str(error), text)}: this is not TOML. {error}.") from None
    level: list[Any] = [values]
    for _ in range(MAX_DEPTH + 1):
        containers = [each for each in level if isinstance(each, dict | list)]
        level = [inner for each in containers for inner in (each.values() if isinstance(each, dict) else each)]
    if level:
        raise too_deep
    return Table(file, (), values)


def _place_of(message: str, text: str) -> str:
    """The table and the key of the line that tomllib's message names."""
    if (line := _PLACE.search(message)) is None:
        return ""
    *earlier, last = text.split("\n")[: int(line[1])]
    header = next((found for each in reversed([*earlier, last]) if (found := _HEADER.match(each))), None)
    return "".join(f", {found[1]}" for found in (header, _KEY.match(last)) if found)
