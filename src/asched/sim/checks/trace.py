"""What happened in a simulation. It is put into words only when somebody reads it."""

from collections import deque
from itertools import islice

from asched.base.instants import show
from asched.base.names import with_step
from asched.core.rows import Entry, JobState

KEPT = 200_000

Item = str | Entry | tuple[str, JobState | None, JobState | None]
"""A remark, a line of history, or a job's name with its state before and after."""


class Trace:
    def __init__(self) -> None:
        self._items: deque[tuple[int, str, Item]] = deque(maxlen=KEPT)

    def add(self, at: int, node: str, item: Item) -> None:
        self._items.append((at, node, item))

    def lines(self, last: int | None = None) -> list[str]:
        newest = list(islice(reversed(self._items), last))
        return [f"{show(at).removesuffix('+00:00')} {node}: {_words(item)}" for at, node, item in reversed(newest)]


def _words(item: Item) -> str:
    if isinstance(item, str):
        return item
    if isinstance(item, tuple):
        name, before, after = item
        return f"{name} {before or 'is made'} -> {after or 'is dropped'}"
    text = f"{with_step(item.job_name, item.step)} {item.operation}"
    if item.details:
        text += f" {item.status}, attempt {item.details.attempt} on {item.details.node}"
    if item.info:
        text += f" ({item.info})"
    return text
