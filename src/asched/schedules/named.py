"""Puts calendar rules together with the named schedules that they mention."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from msgspec import Struct

from asched.base.instants import LAST_INSTANT, SECOND
from asched.base.names import key_of
from asched.errors import InvalidValueError, NotFoundError
from asched.schedules.calendar.parser import Reference, Rule, hint_for_unknown
from asched.schedules.calendar.series import NamedPeriods, calendar_series, narrowed
from asched.schedules.cron import Cron
from asched.schedules.days import Days, new_year, union, year_of
from asched.schedules.languages import parse
from asched.schedules.scanner import MAX_DEPTH, Scanner
from asched.schedules.series import Series, WallClockSeries
from asched.schedules.zones import DAY_SECONDS, Zone, zone_named

MAX_MEMBERS = 1_000


class Named(Struct, frozen=True, omit_defaults=True, gc=False):
    """A schedule that text may mention. What it leaves open comes from the schedule that mentions it."""

    name: str
    repeat_interval: str | int
    start_date: int | None = None
    end_date: int | None = None
    zone: str | None = None


class UnknownScheduleError(InvalidValueError, NotFoundError):
    """Text names a schedule that does not exist. It is an invalid value too, since it may be a misspelt frequency."""


def keys_for(name: str) -> list[str]:
    """The keys under which to look for a name: as it is written, then without a schema such as `hr.` in front."""
    return list(dict.fromkeys([key_of(name), key_of(name.rpartition(".")[2])]))


def unknown(rule: Rule, reference: Reference, known: Iterable[str]) -> UnknownScheduleError:
    kind = "neither a frequency nor a schedule" if reference is rule.freq_schedule else "no known schedule"
    problem = f"{reference.name!r} is {kind}.{hint_for_unknown(rule, reference, list(known))}"
    return UnknownScheduleError(str(Scanner(rule.text).error(problem, reference.position)), code=27412)


class _Start(Struct, frozen=True):
    """Where a schedule starts. A named schedule with no start or zone of its own inherits that of its user."""

    instant: int
    given: bool
    zone: Zone
    earliest: int  # No time before it counts. It differs from `instant` only for a backfill.
    # This is false for the schedule in FREQ=name: the period under way at an inherited start began on an earlier day.
    drops_earlier_days: bool = True

    def day(self, instant: int | None = None) -> int:
        """The day in this zone on which `instant` falls, or by default the start."""
        second = (self.instant if instant is None else instant) // SECOND
        return (second + self.zone.offset(second)) // DAY_SECONDS


class Builder:
    """Builds the series of a rule. Each named schedule is checked once, and built once for each start."""

    def __init__(self, schedules: Iterable[Named]) -> None:
        self._schedules: Mapping[str, Named] = {key_of(each.name): each for each in schedules}
        self._series: dict[tuple[str, _Start], list[Series]] = {}
        self._depths: dict[str, int] = {}
        self._has_times: dict[str, bool] = {}

    def build(self, parsed: Rule | Cron, start: int, start_given: bool, zone: Zone, earliest: int) -> list[Series]:
        if isinstance(parsed, Rule):
            self._check(parsed, [])
        return self._build(parsed, _Start(start, start_given, zone, earliest))

    def _find(self, rule: Rule, reference: Reference) -> tuple[Named, Rule | Cron]:
        named = next((self._schedules[key] for key in keys_for(reference.name) if key in self._schedules), None)
        if named is None:
            raise unknown(rule, reference, (each.name for each in self._schedules.values()))
        try:
            parsed = parse(named.repeat_interval) if isinstance(named.repeat_interval, str) else None
        except InvalidValueError as error:
            raise InvalidValueError(f"Schedule {named.name!r}: {error}") from None
        if not isinstance(parsed, Rule | Cron):
            raise _misused(rule, reference, "is neither calendar text nor cron, so other schedules cannot use it.")
        return named, parsed

    def _check(self, rule: Rule, path: list[str]) -> int:
        """Refuses cycles and wrong uses. Returns how many levels of named schedules lie below the rule.

        `path` has the names of the schedules that lead to this rule.
        """
        depth = 0
        for reference in rule.references:
            named, parsed = self._find(rule, reference)
            if named.name in path:
                cycle = " -> ".join([*path[path.index(named.name) :], named.name])
                raise InvalidValueError(f"Schedules cannot depend on each other in a cycle: {cycle}. Break it.")
            if named.name not in self._depths and len(path) < MAX_DEPTH:
                self._depths[named.name] = self._check(parsed, [*path, named.name]) if isinstance(parsed, Rule) else 0
                self._has_times[named.name] = self._picks_times(parsed)
            # A schedule has no recorded depth if the limit stopped the descent into it.
            depth = max(depth, 1 + self._depths.get(named.name, MAX_DEPTH))
            if len(path) + depth > MAX_DEPTH:
                raise _misused(rule, reference, f"nests schedules past the limit of {MAX_DEPTH} levels. Merge some.")
            if self._has_times[named.name] and reference not in rule.members:
                raise _misused(
                    rule, reference, "has times of day, but only its days would count here. Use one with days alone."
                )
            if reference is rule.freq_schedule and rule.byperiod:
                periods = parsed.periods if isinstance(parsed, Rule) else None
                if periods is None or periods < rule.byperiod[-1]:
                    raise _misused(rule, reference, f"needs PERIODS={rule.byperiod[-1]} or more for this BYPERIOD.")
        return depth

    def _picks_times(self, parsed: Rule | Cron) -> bool:
        """Whether it has times of day, itself or through its members, which must have been checked."""
        if isinstance(parsed, Cron) or parsed.picks_times:
            return True
        for member in parsed.members:
            named, _ = self._find(parsed, member)
            if self._has_times[named.name]:
                return True
        return False

    def _build(self, parsed: Rule | Cron, start: _Start) -> list[Series]:
        if isinstance(parsed, Cron):
            return [replace(parsed.series(start.instant, start.zone), start=start.earliest)]
        rule = parsed

        def days_of(reference: Reference) -> Days:
            return self._days(rule, reference, start)

        if not rule.members:
            periods = None if rule.freq_schedule is None else self._named_periods(rule, rule.freq_schedule, start)
            series = calendar_series(rule, start.instant, start.given, start.zone, days_of, periods)
            return [replace(series, start=start.earliest)]
        # A series that is reached through several names counts once.
        members = {id(each): each for reference in rule.members for each in self._member(rule, reference, start)}
        if len(members) > MAX_MEMBERS:
            raise _misused(rule, rule.members[0], f"and the rest combine over {MAX_MEMBERS:,} schedules. Merge some.")
        if not (rule.include or rule.intersect or rule.exclude):
            return list(members.values())
        added = [days_of(reference) for reference in rule.include]
        return [replace(each, days=narrowed(union([each.days, *added]), rule, days_of)) for each in members.values()]

    def _start_of(self, named: Named, outer: _Start) -> _Start:
        zone = zone_named(named.zone) if named.zone else outer.zone
        if named.start_date is None:
            return _Start(outer.instant, outer.given, zone, outer.earliest, outer.drops_earlier_days)
        return _Start(named.start_date, True, zone, named.start_date)

    def _series_of(self, named: Named, parsed: Rule | Cron, outer: _Start) -> list[Series]:
        """The series of a named schedule, cut to its start and its end."""
        start = self._start_of(named, outer)
        if (named.name, start) not in self._series:
            first_day = start.day(start.earliest) if start.drops_earlier_days else None
            last_day = None if named.end_date is None else start.day(named.end_date)
            end = LAST_INSTANT if named.end_date is None else named.end_date
            self._series[named.name, start] = [
                replace(
                    each,
                    days=each.days.between(first_day, last_day),
                    start=max(each.start, start.earliest),
                    end=min(each.end, end),
                )
                for each in self._build(parsed, start)
            ]
        return self._series[named.name, start]

    def _member(self, rule: Rule, reference: Reference, start: _Start) -> list[Series]:
        named, parsed = self._find(rule, reference)
        series = self._series_of(named, parsed, start)
        if not reference.shift:
            return series
        shifted: list[Series] = [each.shifted(reference.shift) for each in series if isinstance(each, WallClockSeries)]
        if len(shifted) < len(series):
            raise _misused(rule, reference, "steps by less than a day, so it cannot be shifted by days.")
        return shifted

    def _days(self, rule: Rule, reference: Reference, start: _Start) -> Days:
        named, parsed = self._find(rule, reference)
        days = union([each.days for each in self._series_of(named, parsed, start)])
        return days.shifted(reference.shift)

    def _named_periods(self, rule: Rule, reference: Reference, start: _Start) -> NamedPeriods:
        named, parsed = self._find(rule, reference)
        uncut = _Start(start.instant, start.given, start.zone, start.earliest, drops_earlier_days=False)
        openers = self._days(rule, reference, uncut)
        own = self._start_of(named, start)
        # With no start date at all, the cycle must not depend on the day on which the job was made.
        first = own.day() if own.given else new_year(year_of(own.day()))
        return NamedPeriods(openers, first, parsed.periods if isinstance(parsed, Rule) else None)


def _misused(rule: Rule, reference: Reference, problem: str) -> InvalidValueError:
    return Scanner(rule.text).error(f"the schedule {reference.name!r} {problem}", reference.position)
