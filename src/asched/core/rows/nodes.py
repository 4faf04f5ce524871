"""Nodes and their leases."""

from asched.core.rows.row import Row
from asched.core.rows.specs import Declaration


class NodeRow(Row, frozen=True):
    """A scheduler that has joined the store, and what it can do. Tasks and declarations go by key."""

    id: int
    name: str
    executes: bool
    tasks: frozenset[str]
    declares: dict[str, Declaration]
    labels: frozenset[str] = frozenset()
    task_versions: dict[str, str] = {}
    max_concurrency: int | None = None


class Lease(Row, frozen=True):
    """A node's sign of life. Others watch `heartbeats` change, so no two clocks are compared for it."""

    node: int
    name: str
    length: int
    heartbeats: int = 0
    renewed_at: int | None = None  # By the system clock, if the node sends heartbeats even while idle.
    process_lock: int | None = None  # A lock that the kernel holds for as long as the node's process lives.
    draining: bool = False  # Whether it has begun to shut down.
    blocked_since: int | None = None  # Set while its event loop has hung for longer than a lease.
    # Other nodes have watched `heartbeats` stay at `silent_since` for this long.
    silent_for: int = 0
    silent_since: int | None = None
    busy: bool = False  # Whether it holds a claim. The store fills this in.

    @property
    def silence(self) -> int:
        """For how long other nodes have watched it go without a heartbeat."""
        return self.silent_for if self.silent_since == self.heartbeats else 0

    @property
    def expects_heartbeats(self) -> bool:
        return self.busy or self.renewed_at is not None
