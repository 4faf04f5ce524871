"""Time zones, in whole seconds.

An instant counts from the start of 1970 in UTC. A wall time is what the zone's clocks show, counted from the moment
when they showed the start of 1970.
"""

import re
from bisect import bisect_left
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from asched.errors import InvalidValueError, brief, suggest

DAY_SECONDS = 86_400
LOCAL = "localtime"  # Some systems list their own zone under this name.
WALL_EPOCH = datetime(1970, 1, 1)
_SECOND = timedelta(seconds=1)
_OFFSET = re.compile(r"(?:utc|gmt)?([+-])([01]?[0-9])(?::?([0-5][0-9]))?")


class Zone:
    def __init__(self, name: str) -> None:
        self.name = name
        self.info = tzinfo_named(name)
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
        first = wall - (self.info.utcoffset(shown) or timedelta()) // _SECOND
        second = wall - (self.info.utcoffset(shown.replace(fold=1)) or timedelta()) // _SECOND
        if first == second:
            return [first]
        if first < second:
            return [first, second]
        return []

    def change(self, before: int, after: int) -> int:
        """The instant at which the offset changes, given one on each side of it."""
        old = self.offset(before)
        return before + bisect_left(range(before, after), True, key=lambda at: self.offset(at) != old)


@cache
def _names() -> dict[str, str]:
    return {name.casefold(): name for name in available_timezones()}


def zone_names() -> list[str]:
    return sorted(name for key, name in _names().items() if key != LOCAL)


class StoredZone(str):
    """The name of a zone that is refused for new jobs, but which a stored job keeps."""


def is_offset(name: str | None) -> bool:
    return name is not None and name.startswith(("+", "-"))


def _offset_name(offset: timedelta) -> str:
    return timezone(offset).tzname(None).removeprefix("UTC") or "UTC"


def tzinfo_named(name: str) -> tzinfo:
    """The `tzinfo` for a name that `zone_name` gave."""
    if is_offset(name):
        return datetime.strptime(name, "%z").tzinfo or UTC
    return ZoneInfo(name)


def zone_name(value: object) -> str:
    """The proper name of a zone that is given as a `ZoneInfo`, by its name in any letter case, or as an offset."""
    if isinstance(value, StoredZone):
        return str(value)
    if value == "UTC":
        return "UTC"
    if isinstance(value, timezone):
        return _offset_name(value.utcoffset(None))
    typed = value.key if isinstance(value, ZoneInfo) else value
    hint = ""
    if isinstance(typed, str):
        key = typed.strip().replace(" ", "_").casefold()
        if key == LOCAL:
            raise InvalidValueError(
                "timezone='localtime' is each machine's own zone, so nodes could disagree. "
                "Pass an IANA name such as 'Europe/Berlin'."
            )
        if name := _names().get(key):
            return name
        if offset := _OFFSET.fullmatch(key.replace("_", "")):
            ahead = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
            return _offset_name(ahead if offset[1] == "+" else -ahead)
        by_city = [name for each, name in _names().items() if each.endswith(f"/{key}")]
        hint = f" Did you mean {min(by_city)!r}?" if by_city else suggest(typed, _names().values())
    raise InvalidValueError(
        f"timezone={brief(value)} is not a known time zone.{hint} "
        "Pass an IANA name such as 'Europe/Berlin', or an offset such as '+03:00'."
    )


def zone_of_start(start: datetime, default: str) -> str | None:
    """The zone that a start_date gives its schedule, if any.

    A fixed offset gives no zone if it is 0, or if the `default` zone has the same offset at that time. The default
    is then the better choice, since it also knows about daylight saving.
    """
    region = getattr(start.tzinfo, "key", None) or getattr(start.tzinfo, "zone", None)  # The second is pytz's.
    if isinstance(region, str) and region.casefold() in _names():
        return zone_name(region)
    offset = start.utcoffset()
    if not offset or offset == start.astimezone(tzinfo_named(default)).utcoffset():
        return None
    return _offset_name(offset)


@lru_cache(maxsize=1024)
def zone_named(name: str) -> Zone:
    """The `Zone` for a name that `zone_name` gave, perhaps on another machine."""
    try:
        return Zone(name)
    except ZoneInfoNotFoundError:
        raise InvalidValueError(f"this machine does not know the time zone {name!r}. Upgrade tzdata.") from None
