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
import pytest_asyncio
from asched import Scheduler

@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def scheduler():
    async with Scheduler(":memory:") as entered:
        yield entered

async def test_it(sim, scheduler):
    await scheduler.jobs()
"""


def test_a_scheduler_from_a_wider_fixture_is_refused_with_the_cure(pytester):
    pytester.makepyfile(WIDE)
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*Enter it inside the simulation*"])
