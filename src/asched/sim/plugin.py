"""The pytest plugin: an async test that asks for `sim` runs in that simulation, with its async fixtures."""

import inspect
import re
import shlex
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from functools import partial, wraps
from typing import Any

import pytest

from asched.sim.simulation import Simulation

_BEGUN_BY_FIXTURE = pytest.StashKey[bool]()


@pytest.fixture
def sim() -> Simulation:
    """The simulation that this test runs in. Override it to return one with other settings."""
    return Simulation()


def _is_async(function: Any) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("asched")
    group.addoption("--sim-seed", type=int, metavar="N", help="run simulated tests with this seed")
    group.addoption("--sim-seeds", type=int, metavar="N", help="run each simulated test with N seeds, from --sim-seed")


@pytest.fixture
def _sim_seed(request: pytest.FixtureRequest) -> None:
    """Carries the parameter of a sweep."""


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if (count := metafunc.config.getoption("sim_seeds")) is not None and "sim" in metafunc.fixturenames:
        if count < 1:
            raise pytest.UsageError("--sim-seeds must be at least 1")
        first = metafunc.config.getoption("sim_seed") or 0
        metafunc.fixturenames.append("_sim_seed")
        metafunc.parametrize("_sim_seed", range(first, first + count), indirect=True, ids="seed{}".format)


def pytest_collection_modifyitems(items: list[Any]) -> None:
    """Each of Hypothesis's examples gets a fresh simulation, so its warning about fixtures is not for `sim`."""
    for item in (item for item in items if isinstance(item, pytest.Function)):
        test: Any = getattr(item.obj, "__func__", item.obj)
        current = getattr(test, "_hypothesis_internal_use_settings", None)
        if current is not None and "sim" in item.fixturenames and _spares_the_warning(item):
            from hypothesis import HealthCheck, settings

            suppressed = [*current.suppress_health_check, HealthCheck.function_scoped_fixture]
            test._hypothesis_internal_use_settings = settings(current, suppress_health_check=suppressed)


def _spares_the_warning(item: pytest.Function) -> bool:
    """Beside an async fixture, the test is refused with a clearer reason."""
    fixtures = [each[-1].func for each in item._fixtureinfo.name2fixturedefs.values()]
    return item._fixtureinfo.argnames == ("sim",) or any(map(_is_async, fixtures))


def _prepare(simulation: Simulation, item: Any) -> None:
    swept = item.callspec.params.get("_sim_seed") if hasattr(item, "callspec") else None
    seed = item.config.getoption("sim_seed") if swept is None else swept
    simulation.seed = simulation.seed if seed is None else seed
    test = item.nodeid if swept is None else re.sub(rf"\[seed{swept}\]|-seed{swept}\b|\bseed{swept}-", "", item.nodeid)
    simulation._replay = f"pytest {shlex.quote(test)} --sim-seed {simulation.seed}"


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> Generator[None, object, object]:
    if not isinstance(simulation := pyfuncitem.funcargs.get("sim"), Simulation):
        return (yield)
    _prepare(simulation, pyfuncitem)
    hypothesis = getattr(pyfuncitem.obj, "hypothesis", None)
    holder, attribute = (pyfuncitem, "obj") if hypothesis is None else (hypothesis, "inner_test")
    outer = getattr(holder, attribute)
    test = inspect.unwrap(outer, stop=_is_async)  # pytest-asyncio may have put a plain function around it.
    if not _is_async(test):
        return (yield)
    begun = pyfuncitem.stash.get(_BEGUN_BY_FIXTURE, False)
    if begun and hypothesis is not None:
        pytest.fail("Async fixtures would be shared by Hypothesis's examples. Enter the scheduler in the test.", False)

    @wraps(test)
    def run_test(*args: Any, **kwargs: Any) -> None:
        __tracebackhide__ = True
        if begun:
            simulation._step(partial(test, *args, **kwargs))
        else:
            simulation.run(lambda _: test(*args, **kwargs))

    setattr(holder, attribute, run_test)
    try:
        return (yield)
    finally:
        setattr(holder, attribute, outer)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_fixture_setup(fixturedef: Any, request: Any) -> Generator[None, object, object]:
    """On any other loop, a fixture that enters a scheduler would open its real store."""
    function = fixturedef.func
    if not (_is_async(function) and fixturedef.scope == "function" and "sim" in request.fixturenames):
        return (yield)
    makes_sim = any(link.fixturename == "sim" for link in request._iter_chain())
    if makes_sim or not isinstance(simulation := request.getfixturevalue("sim"), Simulation):
        return (yield)
    if not request.node.stash.get(_BEGUN_BY_FIXTURE, False):
        _prepare(simulation, request.node)
        stack = ExitStack()
        stack.enter_context(simulation._running())
        request.node.addfinalizer(stack.close)
        request.node.stash[_BEGUN_BY_FIXTURE] = True
    if inspect.ismethod(function) and request.instance is not None:
        fixturedef.func = _plain_fixture(function.__func__.__get__(request.instance), simulation)
    else:
        fixturedef.func = _plain_fixture(function, simulation)
    try:
        return (yield)
    finally:
        fixturedef.func = function


def _plain_fixture(function: Callable[..., Any], simulation: Simulation) -> Callable[..., Iterator[object]]:
    def fixture(*_: object, **arguments: Any) -> Iterator[object]:
        if inspect.iscoroutinefunction(function):
            yield simulation._step(partial(function, **arguments))
        else:
            steps = function(**arguments)
            yield simulation._step(partial(anext, steps))
            simulation._step(lambda: anext(steps, None))

    return fixture
