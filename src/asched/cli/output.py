"""Prints tables and records. What comes from a store stays text: no markup, no escape sequence."""

import re
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_COLOURS = {
    **dict.fromkeys(("BROKEN", "FAILED", "CHAIN_STALLED", "STALLED", "SILENT"), "bold red"),
    **dict.fromkeys(("RETRY SCHEDULED", "STOPPED", "DISABLED", "PAUSED", "REMOTE"), "yellow"),
    "RUNNING": "cyan",
    "SUCCEEDED": "green",
}
_COLOURED_COLUMNS = {"STATE", "STATUS"}
_WRAPPING_COLUMNS = {"JOB", "STEP", "CHAIN", "NODE", "NOTE", "LABELS", "WHAT", "CLASS", "KEY", "LIMITS", "BATCH"}


def plain(text: object) -> str:
    """The text with its control characters escaped, so that it cannot drive the terminal."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(text).replace("\r\n", "\n"))


def console() -> "Console":
    from rich.console import Console

    terminal = sys.stdout.isatty()
    return Console(markup=False, highlight=False, emoji=False, force_terminal=terminal, width=None if terminal else 80)


def say(text: str) -> None:
    print(plain(text), flush=True)


def say_if_truncated(shown: int, limit: int | None) -> None:
    if limit is not None and shown == limit:
        say(f"These are the newest {limit:,}. Pass -n for more.")


def remark(text: str) -> None:
    """For a person, beside output that a script may be reading."""
    print(plain(text), file=sys.stderr, flush=True)


def paragraph(text: str) -> None:
    console().print(plain(text), overflow="fold")


def table(titles: Sequence[str], rows: Iterable[Sequence[object]], empty: str) -> None:
    from rich.table import Column, Table
    from rich.text import Text

    columns = [Column(title, overflow="fold", no_wrap=title not in _WRAPPING_COLUMNS) for title in titles]
    grid = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        cells = []
        for title, value in zip(titles, row, strict=True):
            text = "" if value is None else plain(value)
            colour = _COLOURS.get(text, "") if title in _COLOURED_COLUMNS else ""
            cells.append(Text(text, colour))
        grid.add_row(*cells)
    console().print(grid if grid.row_count else empty)


def records(items: object) -> None:
    import json

    import msgspec

    print(json.dumps(msgspec.to_builtins(items), indent=2))
