"""Which jobs have failed in the same way."""

import re
from functools import lru_cache

from asched.base.names import key_of
from asched.core.rows import JobRow

_LONGEST = 200  # Characters. Twice as many still fit in an entry of PostgreSQL's index.
_PARTICULARS = re.compile(r" (?:\[SQL: |DETAIL: ).*")  # What SQLAlchemy and PostgreSQL add.
_UUID = re.compile(r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", re.IGNORECASE)
_NUMBER = re.compile(r"\b(?:0x)?[0-9a-f]*[0-9][0-9a-f]*\b|[0-9]+", re.IGNORECASE)


@lru_cache(maxsize=1024)
def kind_of(error: str) -> str:
    """The start of an error, with # for each number or id. That of a kind is the kind itself."""
    printable = "".join(char if char.isprintable() else " " for char in error[: 2 * _LONGEST])
    general = _PARTICULARS.sub("", printable)
    without_numbers = _NUMBER.sub("#", _UUID.sub("#", general))
    return " ".join(without_numbers.split())[:_LONGEST].rstrip() or "?"


def failure_of(job: JobRow) -> str | None:
    """The kind of its last error, a tab, and the key of its task. `None` once it has succeeded, and for a step."""
    if job.last_error is None or job.step is not None:
        return None
    return f"{kind_of(job.last_error)}\t{key_of(job.spec.job_action)[:_LONGEST]}"
