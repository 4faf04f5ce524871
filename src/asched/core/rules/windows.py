"""When a window is open."""

from asched.base.instants import FIRST_INSTANT, LAST_INSTANT
from asched.core.rows import LinkedWindow
from asched.schedules import timetable
from asched.schedules.named import Named


def closes_at(window: LinkedWindow, now: int) -> int | None:
    """When the opening that holds `now` closes; `None` if the window is shut."""
    if not window.enabled:
        return None
    table = timetable(window.repeat_interval, window.start, window.start_given, window.zone, window.named)
    opened = table.after(now - window.duration)
    if opened is None or opened > now:
        return None
    return min(table.latest(opened, now) + window.duration, LAST_INSTANT)


def blackout_ends_at(blackouts: tuple[LinkedWindow, ...], now: int) -> int | None:
    """When the last of those that are open at `now` closes; `None` if all are shut."""
    return max((end for window in blackouts if (end := closes_at(window, now)) is not None), default=None)


def backdated(repeat_interval: str | int, made: int, duration: int, zone: str, named: tuple[Named, ...]) -> int:
    """The start of a window with no start_date. One that is made within its hours is open at once."""

    def openings(start: int) -> list[int | None]:
        table, found = timetable(repeat_interval, start, False, zone, named), list[int | None]([made - 1])
        while found[-1] is not None and len(found) < 4:
            found.append(table.after(found[-1]))
        return found

    earlier = max(made - duration, FIRST_INSTANT)
    if openings(earlier) != openings(made):  # Its times are counted from its start, so that must not move.
        return made
    return earlier
