"""Nodes in real processes, and a wire to the server that can be cut."""

import asyncio
import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from support import eventually

from asched import Scheduler


class Cluster:
    def __init__(self, folder, app, store=None):
        self.folder, self.store, self.processes = folder, store or str(folder / "jobs.db"), []
        (folder / "app.py").write_text(app)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
            process.wait()

    def start(self, **variables):
        log = f"log{len(self.processes)}"
        with (self.folder / log).open("w") as file:
            command = [sys.executable, "-m", "asched", "run", "app:scheduler"]
            environment = os.environ | {"STORE": self.store} | variables
            self.processes.append(subprocess.Popen(command, cwd=self.folder, stderr=file, env=environment))
        eventually(lambda: self.lines(log))
        return self.processes[-1]

    def lines(self, name):
        return file.read_text().splitlines() if (file := self.folder / name).exists() else []

    def call(self, verb):
        async def main():
            async with Scheduler(self.store, execute=False) as manager, asyncio.timeout(90):
                return await verb(manager)

        return asyncio.run(main())


def cpu_seconds(process):
    user, system = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def has_pending_signal(process):
    status = dict(line.split(":", 1) for line in Path(f"/proc/{process.pid}/status").read_text().splitlines())
    return int(status["ShdPnd"], 16) != 0


class Wire:
    """Passes bytes on to a port on loopback. A connection that has gone silent stays so."""

    def __init__(self, port):
        self._target, self._listener = port, socket.create_server(("127.0.0.1", 0))
        self.port, self._state, self._sockets, self._silent = self._listener.getsockname()[1], "open", [], set()
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cut()
        self._listener.shutdown(socket.SHUT_RDWR)
        for each in (self._listener, *self._sockets):
            each.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                self._sockets.append(near)
                if self._state == "cut":
                    near.close()
                elif self._state == "open":
                    self._sockets.append(far := socket.create_connection(("127.0.0.1", self._target)))
                    for pair in ((near, far), (far, near)):
                        pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                        threading.Thread(target=self._pump, args=pair, daemon=True).start()

    def _pump(self, source, sink):
        with suppress(OSError):
            while (data := source.recv(65_536)) and source not in self._silent:
                sink.sendall(data)
        with suppress(OSError):
            if source not in self._silent:
                sink.shutdown(socket.SHUT_RDWR)

    def cut(self):
        self._state = "cut"
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def silence(self):
        self._state = "silent"
        self._silent.update(self._sockets)

    def mend(self):
        self._state = "open"
