"""The names in a batch, and how its items add up."""

from collections.abc import Iterable

from asched.core.rows import BatchCounts, Tally

MAX_ITEMS = 100_000
LONGEST_SUFFIX = len(f"[{MAX_ITEMS - 1}]")


def prefix_of_items(batch: str) -> str:
    return f"{batch}["


def name_in_batch(batch: str, index: int | str) -> str:
    return f"{prefix_of_items(batch)}{index}]"


def added_up(counts: BatchCounts, tallies: Iterable[Tally]) -> BatchCounts:
    succeeded, failed = counts.succeeded, counts.failed
    for tally in tallies:
        succeeded, failed = succeeded + tally.succeeded, failed + tally.failed
    return BatchCounts(counts.name, counts.total, succeeded, failed)
