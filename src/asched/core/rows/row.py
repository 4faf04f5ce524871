"""The base of all rows."""

from msgspec import Struct


class Row(Struct, frozen=True, omit_defaults=True, gc=False):
    """Rows hold no cycles, so the garbage collector need not visit a million of them."""
