"""The memory store's history: by id, by job, and by age within each class."""

from collections.abc import Iterable
from heapq import heappop, heappush

from asched.core.rows import Entry
from asched.stores.protocol import T

_ID_BITS = 48
_ID = (1 << _ID_BITS) - 1


class History:
    def __init__(self) -> None:
        self.entries: dict[int, Entry] = {}
        self.by_key: dict[str, dict[int, Entry]] = {}
        self.by_batch: dict[str, dict[int, Entry]] = {}
        self._ages: dict[str | None, list[int]] = {}  # Heaps of times and ids, packed. They may name deleted entries.
        self.last_id = 0

    def append(self, entry: Entry) -> None:
        self.last_id += 1
        self._add(self.last_id, entry)

    def _add(self, number: int, entry: Entry) -> None:
        self.entries[number] = self.by_key.setdefault(entry.key, {})[number] = entry
        if entry.batch is not None:
            self.by_batch.setdefault(entry.batch, {})[number] = entry
        heappush(self._ages.setdefault(entry.job_class, []), entry.at << _ID_BITS | number)

    def remove(self, numbers: Iterable[int]) -> dict[int, Entry]:
        removed = {number: self.entries.pop(number) for number in numbers}
        for number, entry in removed.items():
            _take_out(self.by_key, entry.key, number)
            if entry.batch is not None:
                _take_out(self.by_batch, entry.batch, number)
        return removed

    def restore(self, removed: dict[int, Entry]) -> None:
        everything = sorted((self.entries | removed).items())
        self.entries, self.by_key, self.by_batch, self._ages = {}, {}, {}, {}
        for number, entry in everything:
            self._add(number, entry)

    def classes(self) -> list[str | None]:
        for ages in self._ages.values():
            while ages and ages[0] & _ID not in self.entries:
                heappop(ages)
        return sorted((job_class for job_class, ages in self._ages.items() if ages), key=lambda key: key or "")

    def take_oldest(self, through: int, job_class: str | None, limit: int) -> list[int]:
        """Takes their ids off the heap, so the caller must remove them."""
        ages, numbers = self._ages.get(job_class, []), list[int]()
        while ages and ages[0] >> _ID_BITS <= through and len(numbers) < limit:
            if (number := heappop(ages) & _ID) in self.entries:
                numbers.append(number)
        return numbers


def _take_out(index: dict[str, dict[int, Entry]], key: str, number: int) -> None:
    del index[key][number]
    if not index[key]:
        del index[key]


def newest(rows: dict[int, T], before: int | None) -> Iterable[int]:
    """The ids under `before` in a dictionary that is in the order of its ids, highest first."""
    if before is None or not rows:
        return reversed(rows)
    first, last = next(iter(rows)), next(reversed(rows))
    if last - first < 8 * len(rows):  # Dense ids: counting down beats walking past all newer ones.
        return filter(rows.__contains__, range(min(before - 1, last), first - 1, -1))
    return filter(before.__gt__, reversed(rows))


def oldest(rows: dict[int, T], after: int) -> Iterable[int]:
    """The ids over `after` in a dictionary that is in the order of its ids, lowest first."""
    if not rows:
        return ()
    first, last = next(iter(rows)), next(reversed(rows))
    if last - first < 8 * len(rows):
        return filter(rows.__contains__, range(max(after + 1, first), last + 1))
    return filter(after.__lt__, rows)
