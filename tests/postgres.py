"""A throwaway PostgreSQL on loopback. `python tests/postgres.py COMMAND ...` runs a command with CHECK_POSTGRES set."""

import asyncio
import os
import re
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

AS_USER = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}  # The server refuses to run as root.
FETCHED = Path(tempfile.gettempdir()) / f"asched-programs-{os.geteuid()}"  # Where `nobody` can read it.


def find(name):
    servers = [each for root in (Path("/"), FETCHED) for each in sorted(root.glob("usr/lib/postgresql/*/bin"))[::-1]]
    folders = [os.environ["PATH"], *servers, "/usr/sbin", FETCHED / "usr/sbin", FETCHED / "conda/bin"]
    return shutil.which(name, path=os.pathsep.join(map(str, folders)))


def environment():
    return os.environ | {"LD_LIBRARY_PATH": os.pathsep.join(map(str, FETCHED.glob("usr/lib/*-linux-gnu")))}


def unpack_from_debian(package):
    """With the libraries that this machine lacks. It installs nothing, so it needs no rights."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "partial").mkdir()
        apt = ["apt-get", "-qq", "-o", f"Dir::State::Lists={folder}", "-o", f"Dir::Cache={folder}"]
        subprocess.run([*apt, "update"], check=False)
        plan = subprocess.run(
            [*apt, "-s", "install", "--no-install-recommends", package], capture_output=True, text=True
        )
        missing = re.findall(r"^Inst (\S+)", plan.stdout, re.MULTILINE)
        subprocess.run([*apt, "download", package, *missing], cwd=folder, check=False)
        for archive in Path(folder).glob("*.deb"):
            subprocess.run(["dpkg-deb", "-x", archive, FETCHED], check=True)


def program(name, package):
    """The installed one, else Debian's, else conda-forge's."""
    FETCHED.mkdir(0o755, exist_ok=True)
    assert FETCHED.lstat().st_uid == os.geteuid(), f"{FETCHED} belongs to another user"
    if not find(name) and shutil.which("apt-get"):
        unpack_from_debian(package)
    if not find(name) and (conda := shutil.which("micromamba") or shutil.which("conda")):
        verb = "install" if (FETCHED / "conda").exists() else "create"
        subprocess.run([conda, verb, "-y", "-q", "-p", FETCHED / "conda", "-c", "conda-forge", package], check=False)
    if not (found := find(name)):
        raise RuntimeError(f"The tests need {name}. Install the package {package}, or micromamba to fetch it with.")
    return Path(found).resolve()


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
