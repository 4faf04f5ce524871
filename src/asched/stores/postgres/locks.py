"""The advisory locks, for what has no row to lock. Each lasts until its transaction ends."""

from enum import IntEnum
from functools import cache
from zlib import crc32

from asched.stores.address import DEFAULT_SCHEMA

_NODES = 0x61736368  # "asch". With a node's id, it makes that node's lock.
_GATES, _CLASSES = 0x61736367, 0x61736363  # Likewise, with a hash of a gate or of a class's key.


@cache
def _offset(schema: str) -> int:
    """Stores in one database share no lock."""
    return 0 if schema == DEFAULT_SCHEMA else crc32(schema.encode()) >> 1


class AdvisoryLock(IntEnum):
    """The high bytes spell "asched"."""

    SCHEMA = 0x617363686564_00
    """For making or migrating the store, and for moving its sequences on."""
    WRITER = 0x617363686564_02
    """Only ever shared, so nobody waits for it. It tells asched's own transactions from the application's."""
    MEMBERSHIP = 0x617363686564_04
    """For a node that joins or leaves."""

    def key(self, schema: str) -> int:
        return self.value ^ (_offset(schema) << 8)

    def statement(self, schema: str, *, shared: bool = False) -> str:
        return _statement(str(self.key(schema)), shared)


def node_lock_statement(schema: str, node: int, *, shared: bool) -> str:
    """Not a lock on the node's row, which would make each claim write to that row."""
    return _statement(f"{_NODES ^ _offset(schema)}, {node % 2**31:d}", shared)


def gate_locks(schema: str) -> int:
    """Gates share 1,024 locks, so that claims never fill the server's table of locks. The queries take them."""
    return _GATES ^ _offset(schema)


def class_lock_statement(schema: str) -> str:
    """It takes a list of keys."""
    return f"SELECT pg_advisory_xact_lock({_CLASSES ^ _offset(schema)}, hashtext(key)) FROM unnest($1::text[]) AS key"


def _statement(key: str, shared: bool) -> str:
    return f"SELECT pg_advisory_xact_lock{'_shared' if shared else ''}({key})"
