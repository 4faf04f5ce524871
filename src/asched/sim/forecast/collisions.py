"""Which jobs of a forecast are in flight together."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, islice
from operator import itemgetter

from asched.ui.timeline.axis import Span

MOST_SETS = 50_000
_DEPTH = 8  # How many sets are noted at one moment, beside that of all jobs in flight.
_GENERATED = re.compile(r"^(?:JOB\$_|RUN_CHAIN\$.{1,8}_)[0-9]+")
_ITEM = re.compile(r"\[[0-9]+\](?=$|\.)")


@dataclass(slots=True)
class Collision:
    names: tuple[str, ...]
    first: int
    times: int = 0
    longest: int = 0


def shared_name(name: str) -> str:
    """The items of a batch go by one name, as do the jobs that nobody has named."""
    return _ITEM.sub("[…]", _GENERATED.sub("(one-off jobs)", name))


def collisions(spans: Iterable[Span]) -> list[Collision]:
    """Each set of names once, up to `MOST_SETS`. Those that meet for longest come first."""
    found: dict[tuple[str, ...], Collision] = {}
    for names, start, end in _meetings(spans):
        if names not in found and len(found) < MOST_SETS:
            found[names] = Collision(names, start)
        if (collision := found.get(names)) is not None:
            collision.times, collision.longest = collision.times + 1, max(collision.longest, end - start)
    return sorted(found.values(), key=lambda each: (-each.longest, -len(each.names), each.first))


def _meetings(spans: Iterable[Span]) -> Iterator[tuple[tuple[str, ...], int, int]]:
    """A set meets from when its last job starts until its first ends. So a brief job does not hide a long meeting."""
    since: dict[str, int] = {}  # In the order of their starts.
    for at, changes in groupby(_changes(spans), itemgetter(0)):
        names = [name for _, name in changes]
        ending = {name for name in names if name in since}
        if ending and len(since) > 1:
            yield from ((together, start, at) for together, start in _sets_with(ending, since))
        for name in names:
            if name in ending:
                del since[name]
            else:
                since[name] = at


def _sets_with(ending: set[str], since: dict[str, int]) -> Iterator[tuple[tuple[str, ...], int]]:
    """The jobs in flight that had started by each of their starts, as far as one that is ending is among them."""
    names, starts = list(since), list(since.values())
    first = max(1, next(place for place, name in enumerate(names) if name in ending))
    lasts = (place for place in range(first, len(names) - 1) if starts[place] < starts[place + 1])
    for last in (*islice(lasts, _DEPTH), len(names) - 1):
        yield tuple(sorted(names[: last + 1])), starts[last]


def _changes(spans: Iterable[Span]) -> list[tuple[int, str]]:
    """When each name starts and ends, in order. Its runs count as one where they overlap or touch."""
    joined: dict[str, list[int]] = {}
    for span in sorted(spans, key=lambda span: span.start):
        times = joined.setdefault(span.name, [])
        if times and span.start <= times[-1]:
            times[-1] = max(times[-1], span.end)
        else:
            times += [span.start, span.end]
    return sorted((at, name) for name, times in joined.items() for at in times)
