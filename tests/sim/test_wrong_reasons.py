"""A simulated test does not pass for the wrong reason, and can leave out the jobs that it is not about."""

import asyncio
import functools

import pytest
from support import DAY, HOUR, SECOND, T0, statuses

from asched import Chain, InvalidValueError, Job, NotFoundError, Scheduler, StateError, Step
from asched.sim import Simulation, SimulationError
from asched.sim.checks import pace


@pytest.fixture
def s():
    return Scheduler("jobs.db")


def a_day_of(s):
    async def main(sim):
        async with s:
            await sim.advance(days=1)
            return await s.job_run_details()

    return main


def raising(error):
    async def task():
        raise error

    return task


@pytest.mark.parametrize(
    "error",
    [
        UnboundLocalError("oops"),
        AttributeError("oops"),
        TypeError("oops"),
        ModuleNotFoundError("oops"),
        AssertionError("oops"),
        ExceptionGroup("tasks", [OSError(), ExceptionGroup("inner", [NameError("oops")])]),
    ],
    ids=lambda error: type(error).__name__,
)
def test_a_bug_in_a_task_ends_the_advance_with_its_traceback(s, error):
    s.job(HOUR, name="j", start_date=T0 + HOUR)(raising(error))
    simulation = Simulation()
    with pytest.raises(SimulationError, match=r"(?s)Job 'j' raised \w+Error: oops.*sim\.expect") as caught:
        simulation.run(a_day_of(s))
    assert (caught.value.__cause__, simulation.now()) == (error, T0 + HOUR)


def wrapped_by_a_retry_library():
    error = RuntimeError("gave up")
    error.__cause__ = NameError("oops")
    return error


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (pytest.fail.Exception("oops"), "Failed: oops"),
        (wrapped_by_a_retry_library(), "NameError: oops"),
        (RuntimeError("Event loop is closed"), "NullPool"),
    ],
)
def test_other_errors_that_no_task_means_to_raise(s, error, message):
    s.job(DAY, name="j")(raising(error))
    with pytest.raises(SimulationError, match=message):
        Simulation().run(a_day_of(s))


def test_a_future_of_an_earlier_simulation_fails_the_next_with_the_cure(s):
    async def make_future(sim):
        return asyncio.get_running_loop().create_future()

    future = Simulation().run(make_future)
    s.job(DAY, name="j")(lambda: future)
    with pytest.raises(SimulationError, match=r"(?s)different loop.*Dispose of connection pools"):
        Simulation().run(a_day_of(s))


def test_a_failed_assertion_in_a_stand_in_is_remarked_on_once(s, caplog):
    s.job(HOUR, name="checks")(lambda: None)
    s.job(HOUR, name="directed")(lambda: None)
    simulation = Simulation()
    simulation.stand_in("checks", raising(AssertionError("wrong amount")))
    simulation.stand_in("directed", raises=AssertionError)
    simulation.run(a_day_of(s))
    [remark] = [line for line in caplog.messages if line.startswith("The stand-in")]
    assert "'checks' raised AssertionError: wrong amount" in remark


def test_an_advance_that_is_not_awaited_fails_the_simulation():
    async def forgets(sim):
        sim.advance(days=1)
        await sim.advance()

    with pytest.raises(StateError, match=r"(?s)never awaited.*in forgets: sim\.advance\(days=1\)") as caught:
        Simulation().run(forgets)
    assert caught.value.__notes__[0].startswith("No scheduler was entered")


def test_a_bug_in_a_step_in_a_thread_fails_a_test_that_never_advances(s):
    s.task(lambda: None + 1, name="adds")
    s.declare(Chain("c", [Step("first", "adds")]))

    async def main(sim):
        async with s:
            await s.wait_job(await s.run_chain("c", job_name="j"))

    with pytest.raises(SimulationError, match=r"'j\.first' raised TypeError"):
        Simulation().run(main)


async def test_other_errors_and_those_that_are_expected_or_stood_in_only_fail_their_runs(sim, s):
    for name, error in {"other": KeyError(), "expected": TypeError(), "a": None, "b": None}.items():
        s.job(2 * DAY, name=name)(raising(error))
    sim.expect(TypeError)
    sim.stand_in("a", raises=NameError)
    sim.stand_in("b", raising(AttributeError()))
    assert [run.status for run in await a_day_of(s)(sim)] == ["FAILED"] * 4
    for nonsense in [], ["TypeError"], [TypeError()]:
        with pytest.raises(InvalidValueError, match="TypeError"):
            sim.expect(*nonsense)


def test_a_stand_in_that_does_not_take_the_arguments_is_a_bug(s):
    s.job(DAY, name="j", arguments=[1])(lambda n: None)
    simulation = Simulation()
    simulation.stand_in("j", lambda: None)
    with pytest.raises(SimulationError, match="takes 0 positional arguments"):
        simulation.run(a_day_of(s))


def test_a_failing_test_lists_the_failed_runs_or_counts_those_left_out(s):
    for number in range(12):
        s.job(12 * HOUR, name=f"j{number}", start_date=T0 + number * SECOND)(raising(OSError("down")))

    async def main(sim):
        assert await a_day_of(s)(sim) == []

    with pytest.raises(AssertionError) as caught:
        Simulation().run(main)
    lines = caught.value.__notes__[0].splitlines()
    assert lines[:2] == ["Runs that failed:", "  j0, 3 times from 2030-01-01 00:00:00: OSError: down"]
    assert lines[11:] == ["  and 4 more"]


def traced(function):
    @functools.wraps(function)
    async def wrapper():
        return await function()

    return wrapper


def careless(function):
    async def wrapper():
        return await function()

    return wrapper


class Retrying:
    def __init__(self, function):
        self.function = function

    async def __call__(self):
        return await self.function()


def test_a_stand_in_for_a_decorated_function_replaces_its_task(s):
    simulation = Simulation()
    simulation.stand_in(traced(traced(s.job(2 * DAY, name="j")(raising(OSError())))))
    assert [run.status for run in simulation.run(a_day_of(s))] == ["SUCCEEDED"]


@pytest.mark.parametrize("decorate", [careless, Retrying, functools.partial, lambda each: traced(careless(each))])
def test_behind_a_decorator_that_leaves_no_trace_the_real_task_does_not_run(s, decorate):
    simulation, charged = Simulation(), []
    simulation.stand_in(decorate(s.job(DAY, name="charge")(lambda: charged.append(1))))
    with pytest.raises(SimulationError, match="Pass the name 'charge'"):
        simulation.run(a_day_of(s))
    assert charged == []


def test_a_stand_in_for_a_function_that_is_no_task_fails_the_simulation(s):
    simulation = Simulation()
    simulation.stand_in(asyncio.sleep)
    with pytest.raises(NotFoundError, match=r"'sleep'.* replaced nothing"):
        simulation.run(a_day_of(s))


@pytest.fixture
def busy(s):
    """Gives the task of the job `poller`."""

    async def nothing():
        pass

    s.task(nothing)
    s.declare(Chain("c", [Step("a", nothing)]), Job("chained", "c", repeat_interval=DAY))
    s.declare(Job("nightly", nothing, repeat_interval=DAY))
    return traced(s.job(5 * SECOND, name="poller")(raising(OSError())))


async def test_only_lets_those_jobs_start_and_one_off_jobs(sim, s, busy):
    sim.only(" Nightly ")
    async with s:
        await s.submit("nothing", name="once")
        await sim.advance(days=7)
        assert {run.job_name for run in await s.job_run_details()} == {"nightly", "once"}
        with pytest.raises(StateError, match="keeps it from starting"):
            await s.run_job("poller")
        sim.only(Job("chained", "c"))
        await sim.advance()
        assert await statuses(s, "chained") == ["SUCCEEDED"] * 2


@pytest.mark.parametrize("faults", [False, True])
def test_without_adds_up_and_takes_a_function(s, busy, faults):
    simulation = Simulation(faults=faults)
    simulation.without(busy)
    simulation.without("chained")
    assert {run.job_name for run in simulation.run(a_day_of(s))} == {"nightly"}


def test_a_misspelt_job_fails_the_simulation(s, busy):
    simulation = Simulation()
    simulation.only("nightyl")
    with pytest.raises(NotFoundError, match="Did you mean 'nightly'"):
        simulation.run(a_day_of(s))


def test_a_slow_advance_says_which_jobs_took_its_time(s, busy, monkeypatch, caplog):
    async def main(sim):
        async with s:
            await sim.advance(minutes=1)

    monkeypatch.setattr(pace, "perf_counter", iter(range(10**6)).__next__)
    Simulation().run(main)
    [report] = [line.splitlines() for line in caplog.messages if line.startswith("sim.advance took")]
    assert "sim.without()" in report[0]
    assert report[1] == "  poller: 13 runs, 13.0 s"


def test_a_slow_advance_does_not_blame_a_job_for_a_task_that_wakes_often(s, monkeypatch, caplog):
    s.job(HOUR, name="j")(raising(OSError()))

    async def heartbeat():
        while True:
            await asyncio.sleep(1)

    async def main(sim):
        async with s:
            beating = asyncio.create_task(heartbeat())
            await sim.advance(hours=2)
            beating.cancel()

    monkeypatch.setattr(pace, "perf_counter", iter(range(10**6)).__next__)
    Simulation().run(main)
    [report] = [line.splitlines() for line in caplog.messages if line.startswith("sim.advance took")]
    assert "heartbeat, which is no job" in report[1]
    assert report[2] == "  j: 3 runs, 3.0 s"
