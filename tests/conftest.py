import asyncio
import itertools
import os
from importlib.metadata import version

import postgres
import pytest
from drivers import DRIVERS, Database
from hypothesis import HealthCheck, Phase, settings

from asched.sim import Simulation

_COMMON = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", derandomize=True, max_examples=100, **_COMMON)
settings.register_profile("thorough", derandomize=False, max_examples=1000, phases=[Phase.generate], **_COMMON)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_teardown(item):
    """Before version 1, pytest-asyncio leaves a new loop open after a test. `asyncio.run` would drop it unclosed."""
    yield
    if "event_loop" in item.fixturenames and version("pytest-asyncio").startswith("0."):
        asyncio.get_event_loop_policy().get_event_loop().close()


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def medium(request):
    return request.param


@pytest.fixture(scope="session")
def server():
    with postgres.server() as running:
        yield running


@pytest.fixture
def url(server):
    """An empty database."""
    yield server.url
    postgres.query(
        server.url, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'asched'"
    )
    postgres.query(server.url, "DROP SCHEMA IF EXISTS asched, public CASCADE")
    postgres.query(server.url, "CREATE SCHEMA public")


@pytest.fixture
def store(medium, tmp_path, request):
    """A store's address. The `sim` fixture opens it for real or simulates it, as `medium` says."""
    return request.getfixturevalue("url") if medium == "postgres" else str(tmp_path / "jobs.db")


@pytest.fixture
def new_store(medium, store):
    """Gives an empty store each time, for the examples of a property test."""
    numbers = itertools.count()

    def new():
        if medium != "postgres":
            return f"{store}{next(numbers)}"
        postgres.query(store, "DROP SCHEMA IF EXISTS asched CASCADE")
        return store

    return new


@pytest.fixture
def sim(request):
    return Simulation(real_stores="medium" in request.fixturenames and request.getfixturevalue("medium") != "memory")


@pytest.fixture(params=DRIVERS)
def driver(request):
    return request.param


@pytest.fixture
def database(driver, tmp_path, request):
    """An application's own database, beside a simulated store."""
    return Database(driver, str(tmp_path / "app.db") if driver == "aiosqlite" else request.getfixturevalue("url"))
