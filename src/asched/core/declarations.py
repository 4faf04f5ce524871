"""Chooses among the versions of a declared job that live nodes bring.

A version is newer than another if the store saw it later for the first time. So old code that
restarts during a rolling deploy changes nothing, and a rollback applies once the new code is gone.
"""

from collections.abc import Sequence
from hashlib import blake2b

import msgspec

from asched.core.rows import Declaration, Declared

_VERSIONS_KEPT = 50


def _fingerprint(declaration: Declaration) -> str:
    return blake2b(msgspec.json.encode((declaration.spec, declaration.enabled)), digest_size=8).hexdigest()


def choose(current: Declared | None, offered: Sequence[Declaration]) -> Declared:
    """`offered` holds what live nodes declare, in the order in which they joined."""
    by_version = {_fingerprint(declaration): declaration for declaration in offered}
    versions = list(dict.fromkeys([*(current.versions if current else ()), *by_version]))
    newest = max(by_version, key=versions.index)
    recent = versions[-_VERSIONS_KEPT:]
    return Declared(by_version[newest], tuple(each for each in versions if each in recent or each in by_version))
