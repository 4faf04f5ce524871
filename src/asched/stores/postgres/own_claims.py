"""The rows that a connection has written as it claimed them, so that their results need no read and no lock.

Each comes with its version, which is PostgreSQL's `xmin`. The write of a result checks that, and if anybody has changed
the row meanwhile, its transaction is run again with a read.
"""

from collections.abc import Collection, Sequence

from asched.core.rows import JobRow
from asched.stores.protocol import Change


class StaleClaimError(Exception):
    """A row is not as it was remembered."""


class OwnClaims:
    def __init__(self) -> None:
        self._rows: dict[str, tuple[JobRow, str]] = {}

    def note(self, changes: Sequence[Change], version: str | None) -> None:
        for old, new in changes:
            if old is None:
                continue
            if old.claim is None and new is not None and new.claim is not None and new.claim.node and version:
                self._rows[new.key] = (new, version)
            else:
                self._rows.pop(old.key, None)

    def take(self, keys: Collection[str]) -> list[tuple[JobRow, str]]:
        return [self._rows.pop(key) for key in keys if key in self._rows]

    def forget(self) -> None:
        self._rows.clear()
