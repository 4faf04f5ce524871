"""An event loop that notices when a task calls the real world.

A call is one of these, unless a listener makes it or the socket's other end is on this loop:

- a wait for a future, in a function that refers to an open transport or its protocol (asyncpg, httpx, streams);
- a wait for a future, in a library that works in a thread of its own (aiosqlite);
- a watch on a connected socket that has no transport (psycopg, and any connecting);
- a write that has not been answered (a websocket's request).
"""

import asyncio
import gc
import os
import socket
import stat
import sys
from asyncio.sslproto import SSLProtocol
from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import partial
from itertools import count
from types import FrameType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from asched.sim.real_io.calls import Call, Calls, Kind, Listeners, name_of_caller
from asched.sim.real_io.stacks import Stack, package_of, stack_of

_THREADED_LIBRARIES = ("aiosqlite",)
_EVENT_WAIT, _WAIT_FOR = asyncio.Event.wait.__code__, asyncio.wait_for.__code__


class _Future(asyncio.Future[Any]):
    _number: int | None = None

    def __hash__(self) -> int:
        """A serial number in place of the address, so that a set of futures has the same order in every run.

        aiohttp wakes its requests from such a set.
        """
        if self._number is None:
            self._number = next(self.get_loop()._hashes)  # type: ignore[attr-defined]
        return self._number

    def __await__(self) -> Generator[Any, None, Any]:
        # A future is examined when it is awaited, since asyncpg makes the one for its login before it has a socket.
        self.get_loop()._awaited(self, sys._getframe(1))  # type: ignore[attr-defined]
        return super().__await__()


class _ReadStart(NamedTuple):
    """When the first wait for a reply began."""

    loop_time: float
    real_time: float


@dataclass(slots=True)
class _Connection:
    file: int
    transport: asyncio.Transport
    reading_since: _ReadStart | None = None  # Each write clears it.

    def objects(self) -> tuple[object, ...]:
        """The objects by which a library may refer to it. TLS adds a second transport and a second protocol."""
        protocol = self.transport.get_protocol()
        if isinstance(protocol, SSLProtocol):
            return self.transport, protocol, protocol._app_transport, protocol._app_protocol
        return self.transport, protocol


class WatchingLoop(asyncio.SelectorEventLoop):
    _transports: dict[int, asyncio.Transport]  # asyncio's, by file.

    def __init__(self, selector: Any, listeners: Listeners) -> None:
        self.calls = Calls()
        self._listeners = listeners
        self._connections: dict[int, _Connection] = {}
        self._own_ports: dict[socket.socket, object] = {}
        self._inherited: WeakKeyDictionary[asyncio.Future[Any], Stack] = WeakKeyDictionary()
        self._hashes = count()
        super().__init__(selector)

    def _call_began(self, call: Call, library: str) -> None:
        raise NotImplementedError

    def _begin(self, kind: Kind, file: int | None, frame: FrameType, is_over: Callable[[], bool]) -> Call:
        call = Call(kind, file, self._stack(frame), is_over, name_of_caller())
        if file is None or not self._listeners.include(call.stack):
            self._call_began(call, package_of(frame))
        return call

    def _stack(self, frame: FrameType) -> Stack:
        stack = stack_of(frame)
        if self._inherited and (task := asyncio.current_task()) is not None:
            stack += self._inherited.get(task, [])
        return stack

    def create_future(self) -> asyncio.Future[Any]:
        return _Future(loop=self)

    def _awaited(self, future: asyncio.Future[Any], frame: FrameType) -> None:
        if frame.f_code is _EVENT_WAIT and frame.f_back is not None:
            frame = frame.f_back
        package = package_of(frame)
        if package == "asched" or future.done():
            return
        if package in _THREADED_LIBRARIES:
            self._begin(Kind.FUTURE, None, frame, future.done)
        elif frame.f_code is _WAIT_FOR:  # Python 3.11 hands the work to a new task, whose stack lacks the caller.
            self._inherited[frame.f_locals["fut"]] = self._stack(frame)
        elif self._connections and (connection := self._connection_used_by(frame)) is not None:
            call = self._begin(Kind.FUTURE, connection.file, frame, future.done)
            if connection.reading_since is None or connection.reading_since.loop_time != self.time():
                connection.reading_since = _ReadStart(self.time(), call.holding_since)
            call.holding_since = connection.reading_since.real_time

    def _connection_used_by(self, frame: FrameType) -> _Connection | None:
        """The open connection that a local variable of `frame`, or an attribute of its `self`, refers to."""
        variables = frame.f_locals
        referenced = set(map(id, variables.values()))
        for attribute in gc.get_referents(variables.get("self")):  # Unlike vars(), this finds slots too.
            if type(attribute) is dict:
                referenced.update(map(id, attribute.values()))
            else:
                referenced.add(id(attribute))
        for file, connection in list(self._connections.items()):
            if connection.transport.is_closing():
                del self._connections[file]
            elif any(each is not None and id(each) in referenced for each in connection.objects()):
                return connection
        return None

    def _make_socket_transport(self, sock: socket.socket, *args: Any, **kwargs: Any) -> Any:
        transport = super()._make_socket_transport(sock, *args, **kwargs)  # type: ignore[misc]
        self._connected(sock)
        return transport

    def _make_ssl_transport(self, sock: socket.socket, *args: Any, **kwargs: Any) -> Any:
        transport = super()._make_ssl_transport(sock, *args, **kwargs)  # type: ignore[misc]
        self._connected(sock)
        return transport

    def _connected(self, sock: socket.socket) -> None:
        if self._leads_outside(sock):
            file = sock.fileno()
            transport = self._transports[file]
            connection = self._connections[file] = _Connection(file, transport)
            self.calls.forget(file)
            for name in ("write", "writelines"):
                setattr(transport, name, partial(self._write, connection, getattr(transport, name)))

    def _write(self, connection: _Connection, write: Callable[[Any], None], data: Any) -> None:
        write(data)
        connection.reading_since = None
        # A write from a callback is itself an answer, such as to a ping.
        if self.is_running() and asyncio.current_task() and connection.file not in self.calls.unanswered_files:
            transport = connection.transport
            self._begin(Kind.WRITE, connection.file, sys._getframe(1), lambda: not transport.is_reading())

    def _leads_outside(self, sock: socket.socket) -> bool:
        """Whether the socket's other end is outside this loop. A server on this loop runs on simulated time."""
        try:
            here, there = sock.getsockname(), sock.getpeername()
        except OSError:  # It is connecting.
            return True
        if not there:  # One of a pair, or accepted on a Unix socket.
            return False
        ports = [port for server, port in self._own_ports.items() if server.fileno() != -1]
        on_this_host = isinstance(there, str | bytes) or here[0] == there[0]
        return not (_port(here) in ports or (on_this_host and _port(there) in ports))

    def _start_serving(self, factory: Any, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
        self._own_ports[sock] = _port(sock.getsockname())
        super()._start_serving(factory, sock, *args, **kwargs)  # type: ignore[misc]

    async def sock_accept(self, sock: socket.socket) -> Any:
        self._own_ports[sock] = _port(sock.getsockname())
        return await super().sock_accept(sock)

    def _add_reader(self, file: Any, *args: Any) -> asyncio.Handle:
        handle: asyncio.Handle = super()._add_reader(file, *args)  # type: ignore[misc]
        self._watched(file, handle)
        return handle

    def _add_writer(self, file: Any, *args: Any) -> asyncio.Handle:
        handle: asyncio.Handle = super()._add_writer(file, *args)  # type: ignore[misc]
        self._watched(file, handle)
        return handle

    def _watched(self, file: Any, handle: asyncio.Handle) -> None:
        if not self.is_running():
            return
        number = file if isinstance(file, int) else file.fileno()
        transport = self._transports.get(number)
        if (transport is None or transport.is_closing()) and self._is_outward_stream(number):
            self._begin(Kind.WATCH, number, sys._getframe(2), handle.cancelled)  # Ending the watch cancels its handle.

    def _is_outward_stream(self, file: int) -> bool:
        if not stat.S_ISSOCK(os.fstat(file).st_mode):
            return False
        sock = socket.socket(fileno=file)
        try:
            listens = sock.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
            return sock.type == socket.SOCK_STREAM and not listens and self._leads_outside(sock)
        finally:
            sock.detach()

    async def getaddrinfo(self, host: Any, port: Any, **options: Any) -> Any:
        """Blocks the loop. With asyncio's thread, the speed of each look-up would decide which task connects first."""
        return socket.getaddrinfo(host, port, **options)


def _port(address: Any) -> object:
    return address if isinstance(address, str | bytes) else address[1]
