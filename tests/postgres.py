"""A throwaway PostgreSQL on loopback. `python tests/postgres.py COMMAND ...` runs a command with CHECK_POSTGRES set."""

import asyncio
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import asyncpg
from installed import environment, program

AS_USER = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}  # The server refuses to run as root.


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def query(url, statement, *values):
    """Works inside a running event loop too."""

    async def run():
        db = await asyncpg.connect(url)
        try:
            return [tuple(row) for row in await db.fetch(statement, *values)]
        finally:
            await db.close()

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, run()).result()


class Server:
    def __init__(self, folder, durable):
        self.folder, self.durable = folder, durable
        self.bin, self.port, self.password = program("initdb", "postgresql").parent, free_port(), secrets.token_hex(8)
        self.url = f"postgresql://tester:{self.password}@127.0.0.1:{self.port}/postgres"

    def _run(self, name, *arguments):
        command = [self.bin / name, "-D", self.folder / "data", *arguments]
        subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.DEVNULL, env=environment(), **AS_USER)

    def create(self):
        (self.folder / "password").write_text(self.password)
        if AS_USER:
            shutil.chown(self.folder, "nobody")
        self._run("initdb", "-U", "tester", "-A", "md5", "--pwfile=password", "-E", "UTF8", "--locale=C", "--no-sync")

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k '' -c max_connections=200 {'' if self.durable else '-F'}"
        self._run("pg_ctl", "-w", "-l", "log", "-o", options, "start")

    def stop(self):
        self._run("pg_ctl", "-w", "-m", "immediate", "stop")

    @contextmanager
    def database(self, options=""):
        name = f"test_{secrets.token_hex(6)}"
        query(self.url, f"CREATE DATABASE {name} {options}")
        try:
            yield f"{self.url.removesuffix('postgres')}{name}"
        finally:
            query(self.url, f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def server(*, durable=False):
    """Unless it is `durable` it does not sync, which matters only when the machine itself stops."""
    with tempfile.TemporaryDirectory(prefix="asched-postgres-") as folder:
        running = Server(Path(folder), durable)
        running.create()
        running.start()
        try:
            yield running
        finally:
            running.stop()


if __name__ == "__main__":
    with server() as started:
        sys.exit(subprocess.call(sys.argv[1:], env=os.environ | {"CHECK_POSTGRES": started.url}))
