"""Time zones, over whole seconds: from 1970 UTC for an instant, from 1970 on the wall for a wall time."""

from bisect import bisect_left
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, available_timezones

from asched.errors import InvalidValueError, brief, suggest

DAY_SECONDS = 86_400
WALL_EPOCH = datetime(1970, 1, 1)
_SECOND = timedelta(seconds=1)


class Zone:
    def __init__(self, name: str) -> None:
        self.name = name
        self.info = ZoneInfo(name)
        self._is_utc = name == "UTC"

    def offset(self, instant: int) -> int:
        """How far the wall clock is ahead of UTC."""
        if self._is_utc:
            return 0
        offset = self.info.fromutc((WALL_EPOCH + _SECOND * instant).replace(tzinfo=self.info)).utcoffset()
        assert offset is not None
        return offset.days * DAY_SECONDS + offset.seconds

    def instant(self, wall: int) -> int:
        """When the wall clock first shows `wall`; for a time that it skips, the end of the gap."""
        if self._is_utc:
            return wall
        assumed = self.info.utcoffset(WALL_EPOCH + _SECOND * wall)
        assert assumed is not None
        instant = wall - (assumed.days * DAY_SECONDS + assumed.seconds)
        actual = self.offset(instant)
        return instant if instant + actual == wall else self.change(wall - actual, instant)

    def instants(self, wall: int) -> list[int]:
        """Each time that the wall clock shows `wall`: none in a gap, two in a repeated hour."""
        if self._is_utc:
            return [wall]
        shown = WALL_EPOCH + _SECOND * wall
        first, second = (wall - (self.info.utcoffset(shown.replace(fold=n)) or timedelta()) // _SECOND for n in (0, 1))
        return [first] if first == second else [first, second] if first < second else []

    def change(self, before: int, after: int) -> int:
        """The instant at which the offset changes, given one on each side of it."""
        old = self.offset(before)
        return before + bisect_left(range(before, after), True, key=lambda at: self.offset(at) != old)


@cache
def _names() -> dict[str, str]:
    return {name.casefold(): name for name in available_timezones()}


def zone_name(value: object) -> str:
    """The proper name of a zone that is given as a `ZoneInfo` or by its name in any letter case."""
    if value is UTC or value == "UTC":
        return "UTC"
    typed = value.key if isinstance(value, ZoneInfo) else value
    if isinstance(typed, str) and (name := _names().get(typed.strip().replace(" ", "_").casefold())):
        return name
    hint = ""
    if isinstance(typed, str):
        by_city = [name for key, name in _names().items() if key.endswith(f"/{typed.strip().casefold()}")]
        hint = f" Did you mean {min(by_city)!r}?" if by_city else suggest(typed, _names().values())
    raise InvalidValueError(
        f"timezone={brief(value)} is no known time zone.{hint} Pass an IANA name such as 'Europe/Berlin'."
    )


@lru_cache(maxsize=1024)
def zone_named(name: str) -> Zone:
    return Zone(zone_name(name))
