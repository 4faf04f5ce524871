"""Stand-ins for stored rows that cannot be read, so that one such row harms no other.

Each function takes a row's columns, with its JSON last, and keeps all of it that can be read.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from asched.core.checks import MAX_DURATION
from asched.core.rows import Claim, ClassSpec, DefinitionRow, Details, Entry, JobRow, JobState, NodeRow, Run, Spec
from asched.instants import to_micros

T = TypeVar("T")
_KEPT_CHARACTERS = 200_000

logger = logging.getLogger("asched")


def _read(kind: type[T], data: str, stand_in: Callable[[str], T]) -> T:
    try:
        return msgspec.json.decode(data, type=kind)
    except msgspec.DecodeError as error:
        return stand_in(f"its stored row cannot be read: {error}")


def _parsed(data: str) -> dict[str, Any]:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(data, type=dict[str, Any])
    return {}


def _readable_fields(kind: type[msgspec.Struct], stored: object) -> dict[str, Any]:
    found = {}
    for field in msgspec.structs.fields(kind):
        if isinstance(stored, dict) and field.name in stored:
            with suppress(msgspec.ValidationError):
                found[field.name] = msgspec.convert(stored[field.name], field.type, str_keys=True)
    return found


def job(number: int, key: str, lane: str, priority: int, due: int | None, node: int | None, data: str) -> JobRow:
    """It shows as BROKEN, and is stored so by the next transaction that touches it."""

    def stand_in(reason: str) -> JobRow:
        lost = Spec(refusal=f"{reason}. Replace the job, or drop it.", comments=data[:_KEPT_CHARACTERS])
        fields: dict[str, Any] = {"name": key.replace("\n", "."), "spec": lost, "created": 0}
        fields |= _readable_fields(JobRow, _parsed(data))
        fields.update(id=number, key=key, lane=lane, priority=priority, due=due)
        row = JobRow(**fields)
        if node is not None and row.claim is None:
            row = replace(row, claim=Claim(Run("", 0, 0), "", node, "an unknown node", 0))
        return replace(row, status=JobState.BROKEN, state=JobState.BROKEN, last_error=reason, unreadable=reason)

    return _read(JobRow, data, stand_in)


def entry(at: int, key: str, is_run: int, data: str) -> Entry:
    def stand_in(reason: str) -> Entry:
        stored = _parsed(data)
        fields: dict[str, Any] = {
            "at": at,
            "job_name": key,
            "key": key,
            "job": 0,
            "operation": "UPDATE",
            "info": reason,
        }
        if is_run:
            known = replace(Details("", at, at, 0, error_code=1), **_readable_fields(Details, stored.get("details")))
            fields |= {"operation": "RUN", "status": "FAILED", "details": known}
        return Entry(**fields | _readable_fields(Entry, stored))

    return _read(Entry, data, stand_in)


def definition(number: int, key: str, data: str) -> DefinitionRow:
    """A strict class stands in: its jobs run one at a time and keep their history, and nothing else can name it."""

    def stand_in(reason: str) -> DefinitionRow:
        logger.error("Drop the definition %r and make it again: %s", key, reason)
        spec = ClassSpec(max_concurrency=1, log_history=to_micros(MAX_DURATION), comments=reason)
        return DefinitionRow(number, key, key, spec, 0)

    return _read(DefinitionRow, data, stand_in)


def node(number: int, data: str) -> NodeRow:
    return _read(NodeRow, data, lambda reason: NodeRow(number, reason, False, frozenset(), {}))
