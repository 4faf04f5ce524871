"""When a window is open."""

from asched.core.rows import Opening
from asched.instants import LAST_INSTANT
from asched.schedules import timetable


def closes_at(window: Opening, now: int) -> int | None:
    """When the opening that holds `now` closes; `None` if the window is shut."""
    table = timetable(window.repeat_interval, window.start, window.start_given, window.zone, window.named)
    opened = table.after(now - window.duration)
    if opened is None or opened > now:
        return None
    return min(table.latest(opened, now) + window.duration, LAST_INSTANT)
