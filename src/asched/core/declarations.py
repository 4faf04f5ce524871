"""Chooses among the versions of a declared job that live nodes bring.

A version is newer than another if the store saw it later for the first time. So old code that
restarts during a rolling deploy changes nothing, and a rollback applies once the new code is gone.
"""

from collections.abc import Iterable, Sequence
from hashlib import blake2b
from typing import Any

import msgspec
from msgspec.structs import replace

from asched.core.rows import AnySpec, Declaration, Declared
from asched.core.specs import definition_of
from asched.errors import InvalidValueError
from asched.instants import MINUTE
from asched.schedules.zones import is_offset

_VERSIONS_KEPT = 50
_TOGETHER = [{"start_date", "start_zone"}]
_MAY_CLASH = {"repeat_interval", "start_date", "start_zone", "end_date", "schedule_name", "event", "jitter"}
_MAY_CLASH |= {"job_action", "program_name", "steps", "rules", "evaluation_interval"}


def _fingerprint(declaration: Declaration) -> str:
    return blake2b(msgspec.json.encode((declaration.spec, declaration.enabled)), digest_size=8).hexdigest()


def keep_start(new: Declaration, earlier: Iterable[Declaration]) -> Declaration:
    """A start_date such as `now + 7 days` differs at each deploy, and yet is no change. It keeps its first value."""
    spec: Any = new.spec
    for old in earlier:
        old_spec: Any = old.spec
        if new.start_in is None or type(old_spec) is not type(spec) or old_spec.start_date is None:
            continue
        if old.start_in is not None and abs(old.start_in - new.start_in) <= MINUTE:
            return replace(new, spec=replace(spec, start_date=old_spec.start_date), start_in=old.start_in)
        if old_spec.start_date == spec.start_date:  # So it is a fixed date.
            if old_spec.start_zone is None and is_offset(spec.start_zone):  # Stored before an offset gave a zone.
                spec = replace(spec, start_zone=None)
            return replace(new, spec=spec, start_in=None)
    return new


def choose(current: Declared | None, offered: Sequence[Declaration]) -> Declared:
    """`offered` holds what live nodes declare, in the order in which they joined."""
    by_version = {_fingerprint(declaration): declaration for declaration in offered}
    versions = list(dict.fromkeys([*(current.versions if current else ()), *by_version]))
    newest = max(by_version, key=versions.index)
    recent = versions[-_VERSIONS_KEPT:]
    return Declared(by_version[newest], tuple(each for each in versions if each in recent or each in by_version))


def merge(current: AnySpec, old: Declared | None, new: Declared) -> AnySpec:
    """What differs from the last declaration wins; the rest stays as an operator may have set it."""
    wanted = new.applied.spec
    if old is None or type(old.applied.spec) is not type(wanted):
        return wanted
    edited = {name for name in wanted.__struct_fields__ if getattr(wanted, name) != getattr(old.applied.spec, name)}
    for group in _TOGETHER:
        if edited & group:
            edited |= group & set(wanted.__struct_fields__)
    merged = replace(current, **{name: getattr(wanted, name) for name in edited})
    try:
        definition_of(new.applied.name, merged, new.applied.enabled)
    except InvalidValueError:  # The operator's values are at odds with the new ones.
        return replace(merged, **{name: getattr(wanted, name) for name in _MAY_CLASH & set(wanted.__struct_fields__)})
    return merged
