"""Turns the named queries into what is sent to the server."""

import re
from functools import cache, lru_cache

from asched.stores.address import DEFAULT_SCHEMA

_COMMENT = re.compile(r"--.*\n")
_NAMED = re.compile(r"(?<!:):([a-z_]+)")
_NUMBERED = re.compile(r"\$([0-9]+)")


@lru_cache(maxsize=4_096)
def in_schema(schema: str, statement: str) -> str:
    """Every statement is written for the default schema."""
    return statement if schema == DEFAULT_SCHEMA else re.sub(r"\basched\.", f'"{schema}".', statement)


@cache
def compiled(statement: str) -> tuple[str, list[str]]:
    """With numbered parameters, and their names. A statement that changes rows gives their count."""
    text = _COMMENT.sub("", statement)
    names = list(dict.fromkeys(_NAMED.findall(text)))
    text = _NAMED.sub(lambda found: f"${names.index(found[1]) + 1}", text)
    if text.startswith(("INSERT", "UPDATE", "DELETE")):
        text = f"WITH changed AS ({text} RETURNING 1) SELECT count(*) FROM changed"
    return text, names


@cache
def as_one(writes: tuple[str, ...]) -> str:
    """For writes that touch different rows. It takes the numbered parameters of each in turn.

    It gives the number of rows that were written, and the version that those which it has updated now have.
    """
    parts, versions, parameters = [], [], 0
    for number, write in enumerate(writes):
        text = _COMMENT.sub("", write)
        version = "xmin::text" if text.startswith("UPDATE") else "NULL::text"
        parts.append(f"part_{number} AS ({_shifted(text, parameters)} RETURNING {version} AS version)")
        versions.append(f"SELECT version FROM part_{number}")
        parameters += len(set(_NUMBERED.findall(text)))
    return f"WITH {', '.join(parts)} SELECT count(*), max(version) FROM ({' UNION ALL '.join(versions)}) AS written"


def _shifted(statement: str, by: int) -> str:
    return _NUMBERED.sub(lambda found: f"${int(found[1]) + by}", statement)
