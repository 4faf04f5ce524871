"""Stand-ins for stored rows that cannot be read, so that one such row harms no other.

Each function takes a row's columns and keeps all of it that can be read.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from asched.base.instants import to_micros
from asched.core.definitions.checks import MAX_DURATION
from asched.core.rows import (
    Claim,
    ClassSpec,
    DefinitionRow,
    Details,
    Entry,
    JobRow,
    JobSpec,
    JobState,
    NodeRow,
    Rank,
    Run,
)
from asched.stores.sql.codec import StoredDefinition, read_lane, with_definition

T = TypeVar("T")
_KEPT_CHARACTERS = 200_000

logger = logging.getLogger("asched")


def _read(kind: type[T], data: str, stand_in: Callable[[str], T]) -> T:
    try:
        return msgspec.json.decode(data, type=kind)
    except msgspec.DecodeError as error:
        return stand_in(unreadable_because(error))


def unreadable_because(error: Exception) -> str:
    return f"its stored row cannot be read: {error}"


def parsed(data: str) -> dict[str, Any]:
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


def job(
    job_id: int, key: str, lane: str, rank: int, due: int | None, node: int | None, runtime: str, definition: str | None
) -> JobRow:
    fields, reasons = _readable_fields(JobRow, parsed(runtime)), []
    try:
        msgspec.json.decode(runtime, type=JobRow)
    except msgspec.DecodeError as error:
        reasons.append(unreadable_because(error))
    row = replace(JobRow(job_id, key, key, 0), **fields | {"id": job_id, "key": key})
    try:
        row = with_definition(row, msgspec.json.decode(definition or "", type=StoredDefinition))
    except msgspec.DecodeError as error:
        reasons.append(unreadable_because(error))
        row = replace(row, spec=_lost_spec(reasons[-1], definition or ""))
    if not reasons:
        return row
    return _broken(replace(row, lane=read_lane(lane), rank=Rank(rank), due=due), node, reasons[0])


def job_from_fields(job_id: int, key: str, node: int | None, stored: dict[str, Any], text: str, reason: str) -> JobRow:
    """For a row of an older format, whose fields have been converted as far as they could be."""
    fields = _readable_fields(JobRow, stored) | {"id": job_id, "key": key}
    return _broken(replace(JobRow(job_id, key, key, 0, _lost_spec(reason, text)), **fields), node, reason)


def _lost_spec(reason: str, text: str) -> JobSpec:
    return JobSpec(refusal=f"{reason}. Replace the job, or drop it.", comments=text[:_KEPT_CHARACTERS])


def _broken(row: JobRow, node: int | None, reason: str) -> JobRow:
    """It shows as BROKEN, and is stored so by the next transaction that touches it."""
    if node is not None and row.claim is None:
        row = replace(row, claim=Claim(Run("", 0, 0), "", "an unknown node", 0, node=node))
    return replace(row, status=JobState.BROKEN, state=JobState.BROKEN, last_error=reason, unreadable=reason)


def entry(at: int, key: str, is_run: int, data: str) -> Entry:
    def stand_in(reason: str) -> Entry:
        stored = parsed(data)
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
