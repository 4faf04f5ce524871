"""What happened in a simulation. It is put into words only when somebody reads it."""

from collections import deque
from itertools import islice

from msgspec import Struct

from asched.base.instants import show
from asched.base.names import with_step
from asched.core.rows import Entry, JobState, StepOf

KEPT = 200_000


class Line(Struct, gc=False):
    """The garbage collector would otherwise visit all of them, again and again."""

    at: int
    node: str


class Remark(Line):
    text: str

    def __str__(self) -> str:
        return self.text


class Logged(Line):
    entry: Entry

    def __str__(self) -> str:
        entry = self.entry
        text = f"{with_step(entry.job_name, entry.step)} {entry.operation}"
        if entry.details:
            text += f" {entry.status}, attempt {entry.details.attempt} on {entry.details.node}"
        if entry.info:
            text += f" ({entry.info})"
        return text


class Moved(Line):
    name: str
    step: StepOf | None
    before: JobState | None
    after: JobState | None

    def __str__(self) -> str:
        name = with_step(self.name, self.step.path if self.step else None)
        return f"{name} {self.before or 'is made'} -> {self.after or 'is dropped'}"


class Trace:
    def __init__(self) -> None:
        self._lines: deque[Line] = deque(maxlen=KEPT)
        self.add = self._lines.append

    def lines(self, last: int | None = None) -> list[str]:
        newest = list(islice(reversed(self._lines), last))
        return [f"{show(line.at).removesuffix('+00:00')} {line.node}: {line}" for line in reversed(newest)]
