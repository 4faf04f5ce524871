"""Batches, and how far they have come."""

from asched.core.rows.row import Row


class BatchCounts(Row, frozen=True):
    name: str
    total: int
    succeeded: int = 0
    failed: int = 0

    @property
    def pending(self) -> int:
        return self.total - self.succeeded - self.failed


class BatchRow(Row, frozen=True):
    id: int
    key: str
    created: int
    counts: BatchCounts
    then: str | None = None  # The key of the job that follows it.
    ended: int | None = None


class BatchItem(Row, frozen=True):
    """Makes a job an item of the batch with this name."""

    batch: str
    counted: bool = False


class Tally(Row, frozen=True, array_like=True):
    """Items that one transaction has counted. A node adds it up later, so that no item waits for its batch's row."""

    batch: str  # Its key.
    succeeded: int
    failed: int
