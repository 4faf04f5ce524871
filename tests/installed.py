"""Finds a program that the tests need, or fetches it."""

import fcntl
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

FETCHED = Path(tempfile.gettempdir()) / f"asched-programs-{os.geteuid()}"  # Where `nobody` can read it.


def find(name):
    servers = [each for root in (Path("/"), FETCHED) for each in sorted(root.glob("usr/lib/postgresql/*/bin"))[::-1]]
    folders = [
        os.environ["PATH"],
        *servers,
        "/usr/sbin",
        FETCHED / "usr/sbin",
        FETCHED / "usr/lib/chromium",
        FETCHED / "conda/bin",
    ]
    return shutil.which(name, path=os.pathsep.join(map(str, folders)))


def environment():
    folders = [*FETCHED.glob("usr/lib/*-linux-gnu"), *FETCHED.glob("usr/lib/*-linux-gnu/pulseaudio")]
    return os.environ | {"LD_LIBRARY_PATH": os.pathsep.join(map(str, folders))}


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
    with open(FETCHED / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Tests run side by side, and another may be fetching it.
        if not find(name) and shutil.which("apt-get"):
            unpack_from_debian(package)
        if not find(name) and (conda := shutil.which("micromamba") or shutil.which("conda")):
            verb, folder = "install" if (FETCHED / "conda").exists() else "create", FETCHED / "conda"
            subprocess.run([conda, verb, "-y", "-q", "-p", folder, "-c", "conda-forge", package], check=False)
    if not (found := find(name)):
        raise RuntimeError(f"The tests need {name}. Install the package {package}, or micromamba to fetch it with.")
    return Path(found).resolve()
