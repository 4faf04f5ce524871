"""`sim` in tests that are not async."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

import anyio.from_thread
import pytest
from starlette.applications import Starlette
from starlette.responses import JSONResponse, StreamingResponse
from starlette.routing import Route, WebSocketRoute
from starlette.testclient import TestClient
from support import DAY, HOUR, MINUTE, SECOND, T0, Work

from asched import InvalidValueError, Scheduler, StateError
from asched.sim import Simulation
from asched.sim.real_io import focus


@pytest.fixture
def s(tmp_path):
    scheduler = Scheduler(tmp_path / "jobs.db")
    yield scheduler
    assert not (tmp_path / "jobs.db").exists()


@pytest.fixture
def work(s):
    return Work(s)


@pytest.fixture
def app(s, work):
    @asynccontextmanager
    async def lifespan(app):
        async with s:
            yield

    async def submit(request):
        return JSONResponse(await s.submit("work", delay=int(request.query_params["hours"]) * HOUR))

    def in_a_thread(request):
        return JSONResponse(anyio.from_thread.run(s.job_counts))

    async def ticks():
        for n in range(3):
            await asyncio.sleep(60)
            yield str(n)

    async def fails(request):
        raise KeyError("in the handler")

    async def tell_of_the_end(peer):
        await peer.accept()
        await peer.send_text((await s.wait_job(await peer.receive_text())).status)

    routes = [
        Route("/submit", submit),
        Route("/counts", in_a_thread),
        Route("/ticks", lambda _: StreamingResponse(ticks())),
        Route("/fails", fails),
        WebSocketRoute("/end", tell_of_the_end),
    ]
    return Starlette(routes=routes, lifespan=lifespan)


@pytest.fixture
def client(app):
    with TestClient(app) as entered:
        yield entered


def test_time_moves_only_while_the_test_waits(client, work, sim):
    client.get("/submit?hours=0")
    client.get("/submit?hours=5")
    assert (client.get("/counts").json()["SCHEDULED"], work.times) == (1, [T0])
    assert (client.get("/ticks").text, sim.now()) == ("012", T0 + 3 * MINUTE)
    sim.sync.advance_to(T0 + DAY)
    assert work.at(HOUR) == [0, 5]


def test_a_websocket_waits_in_simulated_time(client, sim):
    with client.websocket_connect("/end") as peer:
        peer.send_text(client.get("/submit?hours=2").json())
        assert (peer.receive_text(), sim.now()) == ("SUCCEEDED", T0 + 2 * HOUR)


def test_a_handlers_error_reaches_the_test_with_or_without_a_lifespan(app, client, sim):
    for each in client, TestClient(app):
        with pytest.raises(KeyError, match="in the handler"):
            each.get("/fails")


def test_requests_from_several_threads(client, work, sim):
    with ThreadPoolExecutor(4) as pool:
        names = list(pool.map(lambda _: client.get("/submit?hours=1").json(), range(20)))
    sim.sync.advance(hours=1)
    assert (len(set(names)), work.at(HOUR)) == (20, [1] * 20)


def test_faults_and_views(client, s, work, sim):
    work.lasts = HOUR
    name = client.get("/submit?hours=0").json()
    sim.outage(s, SECOND)
    sim.step_clock(SECOND)
    sim.sync.advance(seconds=2)
    assert sim.run(lambda _: s.get_job(name)).state == "RUNNING"
    sim.sync.crash(s)
    with pytest.raises(StateError, match="not running"):
        sim.sync.call(s.jobs)


def test_a_portal_of_ones_own(s, work, sim):
    with anyio.from_thread.start_blocking_portal() as portal, portal.wrap_async_context_manager(s):
        never = portal.start_task_soon(asyncio.Event().wait)
        assert portal.call(s.wait_job, portal.call(s.submit, "work")).status == "SUCCEEDED"
        assert never.cancel()
        assert portal.start_task_soon(asyncio.sleep, 60, "woke").result() == "woke"
    assert sim.now() == T0 + MINUTE


def test_calls_that_would_do_nothing_are_refused(s, sim):
    with pytest.raises(StateError, match=r"sim\.sync\.advance"):
        sim.advance(days=1)
    with pytest.raises(InvalidValueError, match="then its arguments"):
        sim.sync.call(s.jobs())
    with pytest.raises(StateError, match="not the simulation's"):
        asyncio.run(s.__aenter__())
    with pytest.raises(StateError, match="does not ask for the sim fixture"):
        Simulation().run(lambda _: asyncio.sleep(0))


async def test_an_async_test_is_told_to_await(sim):
    with pytest.raises(StateError, match=r"await sim\.advance"):
        sim.sync.advance(days=1)
    await sim.advance()
    assert sim.now() == T0


async def test_a_test_client_in_an_async_test_is_refused_where_no_job_would_run(app, sim):
    with TestClient(app), pytest.raises(StateError, match="make the test a plain `def`"):
        await sim.advance(days=1)


def test_plain_tasks_that_are_due_together_end_in_an_order_that_depends_on_the_seed_alone(s, monkeypatch):
    monkeypatch.setattr(focus, "SILENCE", 60)  # However busy this machine is.
    naps = iter([0.03, 0.02, 0.01, 0.01, 0.02, 0.03])
    for name in "abc":
        s.job(DAY, name=name)(lambda: time.sleep(next(naps)))

    async def main(sim):
        async with s:
            await sim.advance(hours=1)
        return sim.trace

    assert Simulation().run(main) == Simulation().run(main)


async def test_threads_that_wait_for_each_other_all_get_to_run(sim):
    barrier = threading.Barrier(4, timeout=60)
    assert sorted(await asyncio.gather(*(asyncio.to_thread(barrier.wait) for _ in range(4)))) == [0, 1, 2, 3]
