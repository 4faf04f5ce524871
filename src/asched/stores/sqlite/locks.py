"""Locks on the store's files that last when SQLite's own are lost.

SQLite takes POSIX locks, and a process loses all of those on a file when it closes any descriptor of that file, as a
task does that copies it. Another process would then take itself for the last user and delete the live WAL, or write
in the middle of a transaction. Linux also has locks that belong to one open descriptor, which are used here.

The same rule forbids closing these descriptors while a connection of the process may be using the file. So there is
one for each file, and it is closed only while a lock shows that nobody is using the file.
"""

import errno
import os
import secrets
import struct
import sys
import threading

if sys.platform == "linux":
    import fcntl

# Ranges of bytes, as start and length. The first two are where SQLite says that it has each file open.
_DATABASE_IN_USE, _INDEX_IN_USE = (0x4000_0002, 510), (128, 1)
_WRITING = (0x4000_0200, 1)
_FIRST_PROCESS_LOCK = 2**48
_FLOCK = struct.Struct("hhqqi4x")

_guard = threading.Lock()


class _Descriptor:
    def __init__(self, path: str, in_use: tuple[int, int]) -> None:
        self.number, self.in_use = os.open(path, os.O_RDWR), in_use
        self.users = 0
        # Locks of one descriptor never conflict, so within the process these stand for them.
        self.writing = threading.Lock()
        self.process_locks: set[int] = set()

    def lock(self, kind: int, span: tuple[int, int]) -> bool:
        try:
            fcntl.fcntl(self.number, fcntl.F_OFD_SETLK, _FLOCK.pack(kind, os.SEEK_SET, *span, 0))
        except (BlockingIOError, PermissionError):
            return False
        return True

    def is_locked(self, byte: int) -> bool:
        found = fcntl.fcntl(self.number, fcntl.F_OFD_GETLK, _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, byte, 1, 0))
        return bool(_FLOCK.unpack(found)[0] != fcntl.F_UNLCK)


_descriptors: dict[tuple[int, int], _Descriptor] = {}  # By device and inode.


def _descriptor(path: str, in_use: tuple[int, int]) -> _Descriptor:
    status = os.stat(path)
    if (key := (status.st_dev, status.st_ino)) not in _descriptors:
        _descriptors[key] = _Descriptor(path, in_use)
    return _descriptors[key]


def create_privately(path: str) -> None:
    """Makes an empty file that only its owner and group may read, unless there is one. SQLite's others follow it."""
    with _guard:  # So that no other store of this process has the file open when this descriptor is closed.
        if not os.path.exists(path):
            os.close(os.open(path, os.O_CREAT | os.O_RDONLY, 0o660))


def close_unused() -> None:
    with _guard:
        for key, each in list(_descriptors.items()):
            if not each.users and each.lock(fcntl.F_WRLCK, each.in_use):
                os.close(_descriptors.pop(key).number)


class FileLocks:
    """Those of one open store. Until `take`, and where the system has no such locks, it holds none."""

    def __init__(self) -> None:
        self._files: list[_Descriptor] = []  # The database, and the index of its WAL.
        self._is_writing = False
        self._connections: set[object] = set()
        self.process_lock: int | None = None

    def take(self, path: str, connection: object) -> None:
        """Call it while the connection has the file open in WAL mode."""
        if sys.platform != "linux":
            return
        with _guard:
            self._connections.add(connection)
            if self._files:
                return
            files = [_descriptor(path, _DATABASE_IN_USE), _descriptor(f"{path}-shm", _INDEX_IN_USE)]
            process_lock = _FIRST_PROCESS_LOCK + secrets.randbits(48)
            try:
                files[0].lock(fcntl.F_RDLCK, (process_lock, 1))
            except OSError as error:
                if error.errno != errno.EINVAL:
                    raise
                _descriptors.clear()  # Some sandboxes lack these locks. The descriptors must stay open all the same.
                return
            for each in files:
                each.lock(fcntl.F_RDLCK, each.in_use)
                each.users += 1
            files[0].process_locks.add(process_lock)
            self._files, self.process_lock = files, process_lock

    def keep(self, holder: object) -> None:
        """Once they are taken, the locks last until this holder is released too."""
        with _guard:
            self._connections.add(holder)

    def release(self, connection: object) -> None:
        """Call it before the connection is closed. After the last, SQLite can fold the WAL into the database."""
        with _guard:
            self._connections.discard(connection)
            if self._connections:
                return
            if self.process_lock is not None:
                self._files[0].lock(fcntl.F_UNLCK, (self.process_lock, 1))
                self._files[0].process_locks.remove(self.process_lock)
            for each in self._files:
                each.users -= 1
                if not each.users:
                    each.lock(fcntl.F_UNLCK, each.in_use)
            self._files, self.process_lock = [], None

    def is_gone(self, process_lock: int | None) -> bool:
        if not self._files or process_lock is None:
            return False
        return process_lock not in self._files[0].process_locks and not self._files[0].is_locked(process_lock)

    def try_writing(self) -> bool:
        """Says whether no other store is writing, and if so keeps them from it until `stop_writing`."""
        if not self._files:
            return True
        self._is_writing = self._is_writing or self._files[0].writing.acquire(blocking=False)
        return self._is_writing and self._files[0].lock(fcntl.F_WRLCK, _WRITING)

    def stop_writing(self) -> None:
        if self._is_writing:
            self._files[0].lock(fcntl.F_UNLCK, _WRITING)
            self._files[0].writing.release()
            self._is_writing = False


def _let_go_in_child() -> None:
    """A forked child shares the descriptors, and would keep their locks after its parent's death."""
    global _guard
    _guard = threading.Lock()
    while _descriptors:
        os.close(_descriptors.popitem()[1].number)


if sys.platform == "linux":
    os.register_at_fork(after_in_child=_let_go_in_child)
