"""The time that all processes share, whatever clock a scheduler has been given."""

import time


def system_now() -> int:
    return time.time_ns() // 1_000  # noqa: TID251
