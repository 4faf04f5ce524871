"""Chooses among the versions of a declared job that live nodes bring.

A version is newer than another if the store saw it later for the first time. So old code that
restarts during a rolling deploy changes nothing, and a rollback applies once the new code is gone.
"""

from collections.abc import Iterable, Sequence
from hashlib import blake2b
from typing import Any

import msgspec
from msgspec.structs import replace

from asched.base.instants import MINUTE
from asched.core.definitions.attributes import attributes_of
from asched.core.definitions.kinds import KINDS, definition_of
from asched.core.rows import AnySpec, Declaration, Declared, JobSpec
from asched.errors import InvalidValueError
from asched.schedules.zones import is_offset

_VERSIONS_KEPT = 50
_START = {"start_date", "start_zone"}  # Together they are one attribute.


def _fingerprint(declaration: Declaration) -> str:
    parts: list[object] = [declaration.spec, declaration.enabled]
    if declaration.task_defaults is not None:
        parts.append(declaration.task_defaults)
    return blake2b(msgspec.json.encode(parts), digest_size=8).hexdigest()


def keep_start(new: Declaration, earlier: Iterable[Declaration]) -> Declaration:
    """Keeps the first value of a start_date such as `now + 7 days`, which differs at each deploy but is not a change.

    `start_in` is how far ahead the date lay when it was declared. If that is the same as before, the date is relative.
    """
    spec: Any = new.spec
    for old in earlier:
        old_spec: Any = old.spec
        if new.start_in is None or type(old_spec) is not type(spec) or old_spec.start_date is None:
            continue
        if old.start_in is not None and abs(old.start_in - new.start_in) <= MINUTE:
            return replace(new, spec=replace(spec, start_date=old_spec.start_date), start_in=old.start_in)
        if old_spec.start_date == spec.start_date:  # The date is the same at another distance, so it is fixed.
            # In a job that came from format 1, the offset of start_date gives no zone. It keeps its times.
            if old_spec.start_zone is None and is_offset(spec.start_zone):
                spec = replace(spec, start_zone=None)
            return replace(new, spec=spec, start_in=None)
    return new


def choose(current: Declared | None, offered: Sequence[Declaration]) -> Declared:
    """Picks the newest of `offered`, which holds what live nodes declare, in the order in which they joined."""
    by_version = {_fingerprint(declaration): declaration for declaration in offered}
    seen_before = current.versions if current else ()
    versions = list(dict.fromkeys([*seen_before, *by_version]))
    newest = max(by_version, key=versions.index)
    recent = versions[-_VERSIONS_KEPT:]
    return Declared(by_version[newest], tuple(each for each in versions if each in recent or each in by_version))


def merge(current: AnySpec, old: Declared | None, new: Declared) -> AnySpec:
    """Applies what changed since the last declaration. Other attributes stay as an operator may have set them."""
    wanted = new.applied.spec
    if old is None or type(old.applied.spec) is not type(wanted):
        return wanted
    edited = {name for name in wanted.__struct_fields__ if getattr(wanted, name) != getattr(old.applied.spec, name)}
    if isinstance(wanted, JobSpec) and isinstance(old.applied.spec, JobSpec):
        # Spelling out asched's default, or no longer doing so, changes no value. So an operator's stays.
        respelled = set(wanted.explicit) ^ set(old.applied.spec.explicit)
        edited.discard("explicit")
        edited |= {name for name in respelled if getattr(current, name) == getattr(wanted, name)}
    merged = _with_fields_of(wanted, current, edited)
    try:
        definition_of(new.applied.name, merged, new.applied.enabled)
    except InvalidValueError:  # The operator's values are at odds with the new ones.
        attributes = attributes_of(KINDS[type(wanted)])
        return _with_fields_of(wanted, merged, {name for name in attributes if attributes[name].checked_together})
    return merged


def _with_fields_of(source: AnySpec, target: AnySpec, names: set[str]) -> AnySpec:
    if names & _START:
        names = names | _START
    values = {name: getattr(source, name) for name in names}
    if isinstance(source, JobSpec) and isinstance(target, JobSpec):
        values["explicit"] = tuple(sorted((set(target.explicit) - names) | (set(source.explicit) & names)))
    return replace(target, **values)
