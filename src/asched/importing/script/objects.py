"""What a script has made so far, with all that the store does not keep about it."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from asched import Job, JobClass, Window
from asched.base.names import key_of
from asched.importing.outcome import Entry
from asched.importing.script.calls import Call
from asched.importing.script.sqlplus import Session
from asched.jobs_file.definitions import SECTIONS
from asched.oracle.values import identifier

STAND_IN = "asched$action"
"""The one task of the replay. The real actions are kept here, and translated at the end."""
SECTION_OF = {kind: section for section, kind in SECTIONS.items()}


@dataclass(slots=True)
class Action:
    type: str | None = None
    text: str | None = None
    line: int = 0


@dataclass(slots=True)
class Made:
    kind: Any
    entry: Entry
    action: Action = field(default_factory=Action)
    start: datetime | None = None
    """As the script gave it: in its own zone, and perhaps in the past."""
    is_dbms_job: bool = False
    is_held: bool = False
    """Whether it would not work as it did, so that the jobs that use it must not run."""
    changes: int = 0
    """How many calls have changed it since it was made."""

    @property
    def name(self) -> str:
        return self.entry.name

    def hold(self, line: int, why: str) -> None:
        self.entry.flag(line, why, disables=False)
        self.is_held = True

    def flag(self, call: Call, why: str, *, holds: bool = True) -> None:
        """It keeps the text of the call."""
        self.entry.flag(call.line, why, disables=False)
        self.is_held |= holds
        if call.text not in self.entry.originals[-1:]:
            self.entry.originals.append(call.text)


class Objects:
    """A script may write one name with its schema here, and without it there."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.made: dict[str, Made] = {}
        """By key, in the order in which they were made."""
        self.left_out: set[str] = set()
        """The keys of what asched has no kind for, such as credentials."""
        self._by_last_part: dict[str, dict[str, Made]] = {}
        self._actions: set[str] = set()

    def full_name(self, written: str, kind: type) -> str:
        name = str(identifier(written))
        is_in_sys = kind in (JobClass, Window) or written.strip().upper().startswith(("SYS.", '"SYS".'))
        return name if "." in name or is_in_sys or self._session.schema is None else f"{self._session.schema}.{name}"

    def find(self, written: object) -> Made | None:
        if not isinstance(written, str):
            return None
        name = str(identifier(written))
        for key in (key_of(self.full_name(written, Job)), key_of(name), _last_part(name)):
            if key in self.made:
                return self.made[key]
        alike = self._by_last_part.get(key_of(name), {})
        return next(iter(alike.values())) if len(alike) == 1 and self._session.schema is None else None

    def exists(self, text: str) -> bool:
        return self.find(text) is not None or key_of(text.strip()) in self._actions

    def add(self, made: Made) -> None:
        self.made[key_of(made.name)] = made
        self._by_last_part.setdefault(_last_part(made.name), {})[key_of(made.name)] = made
        if made.is_dbms_job and made.action.text:
            self._actions.add(key_of(made.action.text.strip()))

    def remove(self, made: Made) -> None:
        del self.made[key_of(made.name)], self._by_last_part[_last_part(made.name)][key_of(made.name)]
        self._actions.discard(key_of((made.action.text or "").strip()))

    def leave_out(self, written: str) -> None:
        self.left_out.add(short_key(written))

    def was_left_out(self, written: str) -> bool:
        return short_key(written) in self.left_out


def short_key(written: str) -> str:
    """The key of a name as a script writes it, without its schema."""
    return _last_part(str(identifier(written)))


def _last_part(name: str) -> str:
    return key_of(name.rpartition(".")[2])
