"""What a store keeps for the limits of classes, and for pauses."""

from asched.core.rows.jobs import Lane, Rank
from asched.core.rows.row import Row

Gate = str
"""Names what a limit is counted for: a whole class, one key in it, or its jobs that have no key."""


def key_gate(job_class: str, limit_key: str | None) -> Gate:
    """A class's own gate is its key. No name has a tab in it, so this is never that of a class."""
    return f"{job_class}\t{limit_key or ''}"


def class_of(gate: Gate) -> str:
    return gate.partition("\t")[0]


def limit_key_of(gate: Gate) -> str | None:
    return gate.partition("\t")[2] or None


class Turn(Row, frozen=True, array_like=True):
    """Stands for the waiting jobs of one key in one lane and rank. A claim goes by these, and not by the jobs."""

    gate: Gate
    lane: Lane
    rank: Rank
    at: int | None  # From when a claim should look at its jobs. None while it waits for one of its runs to end.
    set_at: int

    @property
    def queue(self) -> tuple[Gate, Lane, Rank]:
        return self.gate, self.lane, self.rank


class Wakeup(Row, frozen=True, array_like=True):
    """Asks a node to look at a key again. Whoever changes a job leaves one, and so never waits for the key's turn.

    With no lane it is for all turns of the gate, which may be that of a whole class.
    """

    gate: Gate
    lane: Lane | None = None
    rank: Rank | None = None
    due: int | None = None  # None means at once.


class Starts(Row, frozen=True, array_like=True):
    """The runs that one claim has started through a gate with a rate. Times are by the store's clock."""

    gate: Gate
    at: int
    count: int
    total: int  # With those before it. So the starts in a span are known from its first row and its last.
    expires: int
