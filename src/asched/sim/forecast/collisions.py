"""Which runs of a forecast are in flight together."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from asched.ui.timeline.axis import Span

_GENERATED = re.compile(r"^(?:JOB\$_|RUN_CHAIN\$.{1,8}_)[0-9]+")
_ITEM = re.compile(r"\[[0-9]+\](?=$|\.)")


class Overlap(NamedTuple):
    """A time in which no run starts or ends."""

    start: int
    end: int
    at_once: int
    names: frozenset[str] | None
    """Set if a start has led to it and an end follows, so that no run is missing that meets these."""


@dataclass(slots=True)
class Collision:
    names: list[str]
    first: int
    times: int = 0
    at_once: int = 0
    longest: int = 0


def shared_name(name: str) -> str:
    """The items of a batch go by one name, as do the jobs that nobody has named."""
    return _ITEM.sub("[…]", _GENERATED.sub("(one-off jobs)", name))


def overlaps(spans: Iterable[Span]) -> Iterator[Overlap]:
    changes = sorted(each for span in spans for each in ((span.start, +1, span.name), (span.end, -1, span.name)))
    running = Counter[str]()
    at_once = since = last_change = 0
    for at, change, name in changes:
        if at_once and at > since:
            yield Overlap(since, at, at_once, frozenset(running) if last_change > change else None)
        running[name] += change
        if not running[name]:
            del running[name]
        at_once, since, last_change = at_once + change, at, change


def collisions(found: Iterable[Overlap]) -> list[Collision]:
    """Each set of names once. Those that meet for longest come first."""
    by_names: dict[frozenset[str], Collision] = {}
    for start, end, at_once, names in found:
        if names is not None and at_once > 1:
            if names not in by_names:
                by_names[names] = Collision(sorted(names), start)
            collision = by_names[names]
            collision.times += 1
            collision.at_once, collision.longest = max(collision.at_once, at_once), max(collision.longest, end - start)
    return sorted(by_names.values(), key=lambda each: (-each.longest, -each.at_once, each.first))
