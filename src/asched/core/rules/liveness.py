"""Whether to count on a node."""

from collections.abc import Callable

from asched.core.rows import Lease

IsLive = Callable[[Lease], bool]


def has_gone_silent(lease: Lease, now: int) -> bool:
    """`now` is the system's time.

    A node that was killed stays in the store until another has watched its lease run out. Refusals and explanations
    cannot wait for that, so they go by the time of its last heartbeat. No run is ever taken over on this ground.
    """
    return lease.renewed_at is not None and now - lease.renewed_at > 2 * lease.length
