"""The Django and Flask examples: under gunicorn beside a worker, and in their own simulated tests."""

import os
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import httpx
import postgres
import pytest
from support import eventually

from asched import Client

EXAMPLES = Path(__file__).parents[2] / "examples"


class Example(NamedTuple):
    folder: Path
    create_tables: str
    application: str
    scheduler: str
    table: str


DJANGO = Example(
    EXAMPLES / "django_trials", "manage migrate", "project.wsgi", "worker:scheduler", table="trials_account"
)
FLASK = Example(EXAMPLES / "flask_trials", "flask create-tables", "app:app", "app:scheduler", table="account")

pytestmark = [
    pytest.mark.parametrize("example", [DJANGO, FLASK], ids=["django", "flask"]),
    pytest.mark.parametrize("medium", ["sqlite", "postgres"]),
]


@pytest.fixture(autouse=True)
def _surroundings(example, medium, store, monkeypatch):
    url = f"sqlite:///{store}" if medium == "sqlite" else store
    if example is FLASK:
        url = url.replace("postgresql://", "postgresql+psycopg://")
    monkeypatch.setenv("DATABASE_URL", url)
    monkeypatch.setenv("TEST_DATABASE_URL", url)
    monkeypatch.delenv("ASCHED_STORE", raising=False)
    monkeypatch.chdir(example.folder)


def python(arguments):
    return [sys.executable, "-m", *arguments.split()]


@contextmanager
def running(arguments, log):
    with log.open("a") as file, subprocess.Popen(python(arguments), stdout=file, stderr=file) as process:
        try:
            yield
        finally:
            process.terminate()


def query(store, statement):
    if not os.path.exists(store):
        return postgres.query(store, statement)
    with closing(sqlite3.connect(store)) as db:
        return db.execute(statement).fetchall()


def test_jobs_commit_with_requests(example, medium, store, tmp_path):
    def post(path, card=""):
        return web.post(f"/trials/{path}", data={"card": card}).status_code

    def sign_up(number):
        return post(f"user{number}", "declined" if number % 4 == 0 else "")

    port, log = postgres.free_port(), tmp_path / "log"
    subprocess.run(python(example.create_tables), check=True, capture_output=True)
    with (
        running(f"gunicorn --preload --workers 2 --bind 127.0.0.1:{port} {example.application}", log),
        running(f"asched run {example.scheduler}", log),
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as web,
        ThreadPoolExecutor(4) as browsers,
        closing(Client(store).sync) as client,
    ):
        eventually(lambda: log.read_text().count("Booting worker") == 2)
        assert list(browsers.map(sign_up, range(160))) == [402, 201, 201, 201] * 40, log.read_text()
        assert [post("user1/pay"), post("user1/pay")] == [204, 204]
        eventually(lambda: client.jobs(task="welcome") == [])

        assert query(store, f"SELECT count(*) FROM {example.table} WHERE welcomed") == [(120,)]
        assert [run.status for run in client.job_run_details()] == ["SUCCEEDED"] * 120
        on_trial = query(store, f"SELECT id FROM {example.table} WHERE plan = 'trial'")
        assert sorted(job.name for job in client.jobs()) == sorted(f"trial {each}" for (each,) in on_trial)
        assert len(client.nodes()) == 1
        if example is DJANGO and medium == "postgres":
            others = (
                "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name = ''"
            )
            eventually(lambda: query(store, others) == [(1,)])  # This query's own.
    assert "Traceback" not in log.read_text()


def test_its_simulated_test_passes():
    result = subprocess.run(python("pytest -p no:cacheprovider ."), capture_output=True, text=True, check=False)
    assert (result.returncode, "1 passed in" in result.stdout) == (0, True), result.stdout
