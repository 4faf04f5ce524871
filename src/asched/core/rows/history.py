"""Lines of history."""

from asched.core.rows.row import Row


class Details(Row, frozen=True):
    """What is known of one attempt."""

    run_key: str
    scheduled_at: int
    started: int
    duration: int
    attempt: int = 1
    node: str | None = None
    error_code: int = 0
    error: str | None = None
    result: str | None = None
    output: str | None = None
    due: int | None = None  # Left out for a first attempt that was due at `scheduled_at`.

    @property
    def late(self) -> int:
        """For how long it waited to start. Format 1 did not note when a retry was due."""
        if self.due is None and self.attempt > 1:
            return 0
        return max(0, self.started - (self.scheduled_at if self.due is None else self.due))


class Entry(Row, frozen=True):
    """A line of history. One about an attempt has a status and details."""

    at: int
    job_name: str
    key: str
    job: int  # Its id: a later job may have the same name.
    operation: str
    info: str | None = None
    status: str | None = None
    details: Details | None = None
    step: str | None = None
    job_class: str | None = None  # Its key.
    batch: str | None = None  # Likewise.
