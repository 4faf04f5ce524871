"""The pytest plugin: an async test that asks for `sim` runs in that simulation, with its async fixtures."""

import inspect
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from functools import partial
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


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> Generator[None, object, object]:
    simulation, outer = pyfuncitem.funcargs.get("sim"), pyfuncitem.obj
    if not isinstance(simulation, Simulation):
        return (yield)
    test = inspect.unwrap(outer, stop=_is_async)  # pytest-asyncio may have put a plain function around it.
    if not _is_async(test):
        return (yield)

    def run_test(**fixtures: Any) -> None:
        __tracebackhide__ = True
        if pyfuncitem.stash.get(_BEGUN_BY_FIXTURE, False):
            simulation._step(partial(test, **fixtures))
        else:
            simulation.run(lambda _: test(**fixtures))

    pyfuncitem.obj = run_test
    try:
        return (yield)
    finally:
        pyfuncitem.obj = outer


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
