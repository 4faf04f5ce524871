"""The pytest plugin, in users' own test suites."""

import re
import shlex

import pytest

USERS_TESTS = """
import asyncio, datetime, os, pytest, pytest_asyncio
from asched import Scheduler

@pytest_asyncio.fixture
async def scheduler():
    async with Scheduler("jobs.db") as entered:
        yield entered

async def test_unmarked(sim):
    await asyncio.sleep(86400)
    assert datetime.datetime.now(datetime.UTC) == sim.now()

class TestInAClass:
    @pytest.fixture
    async def mine(self):
        self.began = datetime.datetime.now(datetime.UTC)

    @pytest.mark.asyncio
    async def test_with_fixtures(self, scheduler, mine, sim):
        assert (await scheduler.jobs(), self.began, os.path.exists("jobs.db")) == ([], sim.start, False)

async def test_that_fails(sim):
    assert sim.now() is None

@pytest.mark.asyncio
async def test_on_real_time():
    assert type(asyncio.get_running_loop()).__module__.startswith("asyncio")

class TestWithAnotherSim:
    @pytest_asyncio.fixture
    async def card(self):
        return "card"

    @pytest.fixture
    def sim(self, card):
        return card

    @pytest.mark.asyncio
    async def test_untouched(self, sim):
        assert sim == "card"
"""


@pytest.mark.parametrize("mode", ["strict", "auto"])
def test_the_pytest_plugin(pytester, mode):
    pytester.makepyfile(USERS_TESTS)
    pytester.runpytest_subprocess(f"--asyncio-mode={mode}").assert_outcomes(passed=4, failed=1)


NEIGHBOURS = """
import asyncio, contextlib, datetime, httpx, pytest
from hypothesis import given, settings, strategies as st
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route
from asched import Scheduler

scheduler, sent = Scheduler("jobs.db"), []

@scheduler.task
async def mail():
    sent.append(datetime.datetime.now(datetime.UTC))

@contextlib.asynccontextmanager
async def lifespan(app):
    async with scheduler:
        yield

async def sign_up(request):
    return PlainTextResponse(await scheduler.submit(mail, delay=datetime.timedelta(days=3)))

app = Starlette(routes=[Route("/", sign_up), Route("/sync", lambda _: PlainTextResponse(""))], lifespan=lifespan)

async def test_asgi(sim):
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://test")
    async with app.router.lifespan_context(app), client:
        assert [(await client.get(path)).status_code for path in ("/", "/sync")] == [200, 200]
        await sim.advance(days=4)
    assert sent == [sim.start + datetime.timedelta(days=3)]

@settings(max_examples=5, database=None, derandomize=True)
@given(days=st.integers(1, 99))
async def test_hypothesis(sim, days):
    assert sim.now() == sim.start
    async with scheduler:
        assert await scheduler.jobs() == []
        await scheduler.submit(mail, delay=datetime.timedelta(days=100))
        await sim.advance(days=days)

@pytest.fixture
def anyio_backend():
    return "asyncio"

@pytest.fixture
async def entered():
    async with scheduler:
        yield scheduler

@pytest.mark.anyio
async def test_marked_for_anyio(sim, entered):
    await asyncio.sleep(86400)
    assert (await entered.jobs(), (sim.now() - sim.start).days) == ([], 1)
"""


@pytest.mark.parametrize("options", ["--asyncio-mode=strict", "--asyncio-mode=auto", "-pno:asyncio"])
def test_beside_hypothesis_anyio_and_an_asgi_application(pytester, options):
    pytester.makepyfile(NEIGHBOURS)
    pytester.runpytest_subprocess(options).assert_outcomes(passed=3)
    assert not (pytester.path / "jobs.db").exists()


UNLUCKY = """
import pytest
from asched import Scheduler

@pytest.mark.parametrize("word", ["a b"])
async def test_it(sim, word):
    async with Scheduler(":memory:", node="web"):
        assert sim.seed != 12
"""


def test_a_sweep_prints_the_failing_seed_its_trace_and_a_command_that_replays_it(pytester):
    pytester.makepyfile(UNLUCKY)
    result = pytester.runpytest_subprocess("--sim-seed=10", "--sim-seeds=4")
    result.assert_outcomes(passed=3, failed=1)
    result.stdout.fnmatch_lines(["*Simulation seed 12.*", "*web: joins the store"])
    replay = re.search(r"Replay it with: pytest (.*)", result.stdout.str())[1]
    pytester.runpytest_subprocess(*shlex.split(replay)).assert_outcomes(failed=1)


WIDE = """
import contextlib, pytest
from starlette.applications import Starlette
from starlette.testclient import TestClient
from asched import Scheduler

scheduler = Scheduler("jobs.db")

@pytest.fixture(scope="module")
def client():
    with TestClient(Starlette(lifespan=lambda app: entered())) as client:
        yield client

@contextlib.asynccontextmanager
async def entered():
    async with scheduler:
        yield

def test_real(client):
    pass

def test_simulated(sim, client):
    pass

async def test_with_another_scheduler(sim):
    async with Scheduler("jobs.db") as other:
        assert await other.jobs() == []
"""


def test_a_wider_fixture_may_not_open_a_store_for_a_simulated_test(pytester):
    pytester.makepyfile(WIDE)
    result = pytester.runpytest_subprocess("-k", "not test_real and not another")
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines(["*would open the real store*Enter it inside the simulation*"])
    assert not (pytester.path / "jobs.db").exists()


def test_a_wider_fixture_that_has_entered_a_scheduler_already_is_refused(pytester):
    pytester.makepyfile(WIDE)
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(passed=2, errors=1)
    result.stdout.fnmatch_lines(["*module-scoped fixture 'client'*Enter it inside the simulation*"])


OTHER_PROJECT = """
import sys, pytest

order = []

@pytest.fixture(autouse=True)
def first():
    order.append("first")

@pytest.fixture
def sim():
    order.append("sim")
    return "a card"

def test_it(sim):
    assert (sim, order) == ("a card", ["first", "sim"])
    assert {name for name in sys.modules if name.startswith("asched.")} == {"asched.sim", "asched.sim.plugin"}
"""


def test_another_project_keeps_its_sim_and_loads_no_engine(pytester):
    pytester.makepyfile(OTHER_PROJECT)
    pytester.runpytest_subprocess("--sim-seeds=3").assert_outcomes(passed=1)


PLAIN = """
import datetime, pathlib, pytest, time_machine
from hypothesis import HealthCheck, given, settings, strategies as st
from asched import Scheduler

scheduler = Scheduler("jobs.db")

@scheduler.job("@hourly")
async def hourly():
    pass

@scheduler.task
async def has_a_typo():
    pritn("hello")

@pytest.fixture(autouse=True)
def no_store():
    yield
    assert not pathlib.Path("jobs.db").exists()

@pytest.fixture
async def entered():
    async with scheduler:
        yield

def test_passes_with_an_async_fixture(entered, sim):
    sim.sync.advance(hours=2)
    assert sim.sync.call(scheduler.get_job, "hourly").run_count == 3

@settings(max_examples=3, database=None, suppress_health_check=list(HealthCheck))
@given(days=st.integers(1, 99))
def test_passes_with_hypothesis(sim, days):
    sim.sync.advance(days=days)
    assert (datetime.datetime.now(datetime.UTC) - sim.start).days == days

@settings(max_examples=3, database=None, suppress_health_check=list(HealthCheck))
@given(days=st.integers(1, 99))
def test_would_share_a_scheduler(sim, entered, days):
    pass

def test_never_sees_the_typo(sim, entered):
    sim.sync.call(scheduler.submit, has_a_typo)

def test_asserts_wrongly(sim, entered):
    sim.stand_in(hourly, raises=OSError("disk full"))
    sim.sync.advance(hours=2)
    assert False

@pytest.fixture
def frozen():
    with time_machine.travel(0):
        yield

def test_with_another_clock(sim, frozen):
    pass

def test_passes_slowly(sim, entered, monkeypatch):
    monkeypatch.setattr("asched.sim.checks.pace.SLOW_SECONDS", 0)
    sim.sync.advance(days=1)
"""


def test_plain_tests(pytester):
    pytester.makepyfile(PLAIN)
    result = pytester.runpytest_subprocess("-Werror::RuntimeWarning", "--asyncio-mode=auto")
    result.assert_outcomes(passed=3, failed=4)
    result.stdout.fnmatch_lines(
        [
            "*examples would share*",
            "*NameError: name 'pritn' is not defined*",
            "*hourly, * times from 2030-01-01 *: OSError: disk full",
            "*replaced the simulation's clock*",
            "*sim.advance took*",
            "*hourly: 2* runs*",
        ]
    )
