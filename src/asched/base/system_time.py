"""The time that all processes share, whatever clock a scheduler has been given."""

from datetime import UTC, datetime

from asched.base.instants import to_instant


def system_now() -> int:
    return to_instant(datetime.now(UTC))  # noqa: TID251
