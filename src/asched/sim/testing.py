"""Runs one pytest test, and its fixtures, in a simulation."""

import inspect
import re
import shlex
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from functools import partial, wraps
from typing import Any

import pytest

from asched.engine.clock import SystemClock
from asched.engine.world import World
from asched.errors import StateError
from asched.sim.simulation import Simulation
from asched.stores.address import MEMORY

_HOW_TO_FIX = (
    "Enter it inside the simulation: in the test, or in a fixture of function scope that `sim` does not depend on."
)


@contextmanager
def no_real_stores() -> Iterator[None]:
    """Keeps the fixtures that are set up before the simulation begins from opening a real store."""
    world = World.current

    def store(address: str, owner: object) -> Any:
        if address != MEMORY:
            raise StateError(
                f"This test asks for sim, but a fixture that comes before the simulation would open the real store "
                f"{address} and run its jobs. {_HOW_TO_FIX}"
            )
        return World.store(world, address, owner)

    with pytest.MonkeyPatch.context() as patches:
        patches.setitem(vars(world), "store", store)
        yield


@contextmanager
def simulating(item: Any, simulation: object) -> Iterator[None]:
    if not isinstance(simulation, Simulation):
        vars(World.current).pop("store", None)  # This `sim` is the project's own, so `no_real_stores` is not for it.
        yield
        return
    _refuse_wider_fixtures(item)
    with ExitStack() as running:
        test = item._asched_test = _SimulatedTest(item, simulation, running)
        running.callback(delattr, item, "_asched_test")
        yield
        test.end()


def _refuse_wider_fixtures(item: Any) -> None:
    """Refuses a fixture of wider scope that has a scheduler open. An earlier, unsimulated test may have set it up."""
    for name, definitions in item._fixtureinfo.name2fixturedefs.items():
        for engine in getattr(definitions[-1], "_asched_entered", ()):
            if engine.session.is_open:
                raise StateError(
                    f"This test asks for sim, but the {definitions[-1].scope}-scoped fixture {name!r} has entered a "
                    f"scheduler outside the simulation. {_HOW_TO_FIX}"
                )


class _SimulatedTest:
    def __init__(self, item: Any, simulation: Simulation, stack: ExitStack) -> None:
        self._item, self._simulation = item, simulation
        self._is_unfinished = False
        seed_parameter = item.callspec.params.get("_sim_seed") if hasattr(item, "callspec") else None
        seed = item.config.getoption("sim_seed") if seed_parameter is None else seed_parameter
        if seed is not None:
            simulation.seed = seed
        test = item.nodeid
        if seed_parameter is not None:  # The replay runs without --sim-seeds, so its test id has no seed in it.
            test = re.sub(rf"\[seed{seed}\]|-seed{seed}\b|\bseed{seed}-", "", test)
        simulation._replay = f"pytest {shlex.quote(test)} --sim-seed {simulation.seed}"
        simulation._remark = self._show_in_summary
        self._running = stack.enter_context(ExitStack())
        self._running.enter_context(simulation._running())

    def _show_in_summary(self, text: str) -> None:
        """Adds to pytest's summary of warnings. With `warnings.warn` and `-W error`, a slow machine would fail."""
        path, line, _ = self._item.location
        message = warnings.WarningMessage(RuntimeWarning(text), RuntimeWarning, path, (line or 0) + 1)
        arguments = {"warning_message": message, "when": "runtest", "nodeid": self._item.nodeid, "location": None}
        self._item.ihook.pytest_warning_recorded.call_historic(kwargs=arguments)

    @contextmanager
    def around_fixture(self, fixturedef: Any, instance: object) -> Iterator[None]:
        """Runs an async fixture on the simulation's loop."""
        function = _without_pytest_asyncio(fixturedef.func)
        with pytest.MonkeyPatch.context() as patches:
            if _is_async(function):
                if inspect.ismethod(function) and instance is not None:
                    function = function.__func__.__get__(instance)
                patches.setattr(fixturedef, "func", self._as_plain_fixture(function))
            yield

    def _as_plain_fixture(self, function: Callable[..., Any]) -> Callable[..., Iterator[object]]:
        def step(work: Callable[[], Any]) -> Any:
            __tracebackhide__ = True
            with self._simulation._annotating_errors():
                return self._simulation._step(work)

        def fixture(*_: object, **given: Any) -> Iterator[object]:
            __tracebackhide__ = True
            wanted = inspect.signature(function).parameters  # pytest-asyncio may have asked for more.
            arguments = {name: value for name, value in given.items() if name in wanted}
            if inspect.iscoroutinefunction(function):
                yield step(partial(function, **arguments))
            else:
                steps = function(**arguments)
                yield step(partial(anext, steps))
                step(lambda: anext(steps, None))

        return fixture

    @contextmanager
    def around_call(self) -> Iterator[None]:
        hypothesis = getattr(self._item.obj, "hypothesis", None)
        if hypothesis is None:
            holder, attribute, run = self._item, "obj", self._run
        else:
            holder, attribute, run = hypothesis, "inner_test", self._run_example
        outer = getattr(holder, attribute)
        inner = inspect.unwrap(outer, stop=_is_async)  # pytest-asyncio may have put a plain function around it.
        test = inner if _is_async(inner) else outer

        @wraps(test)
        def run_test(*args: Any, **kwargs: Any) -> None:
            __tracebackhide__ = True
            run(partial(test, *args, **kwargs), _is_async(test))

        with pytest.MonkeyPatch.context() as patches:
            patches.setattr(holder, attribute, run_test)
            yield

    def _run(self, test: Callable[[], Any], is_async: bool) -> None:
        __tracebackhide__ = True
        simulation = self._simulation
        loop = simulation._running_loop()
        if abs(SystemClock().now() - simulation.now()) > timedelta(milliseconds=1):
            pytest.fail(
                "A fixture has replaced the simulation's clock. Pass start=... to the Simulation instead.",
                pytrace=False,
            )
        fixtures_use_the_loop = loop.has_run
        with simulation._annotating_errors():
            if is_async:
                simulation._step(test)
            else:
                test()
            if fixtures_use_the_loop:
                simulation._check()
                self._is_unfinished = True
            else:
                simulation._finish()

    def _run_example(self, test: Callable[[], Any], is_async: bool) -> None:
        __tracebackhide__ = True
        if self._simulation._loop is not None and self._simulation._loop.has_run:
            pytest.fail(
                "Hypothesis's examples would share what the fixtures have started. Enter the scheduler in the test.",
                pytrace=False,
            )
        self._running.close()
        with self._simulation._running():
            self._run(test, is_async)

    def end(self) -> None:
        """Called after the fixtures are torn down. A simulation whose loop they used can finish only now."""
        if self._is_unfinished:
            with self._simulation._annotating_errors():
                self._simulation._finish()


def _is_async(function: Any) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)


def _without_pytest_asyncio(fixture: Any) -> Any:
    """Unwraps a fixture. Up to version 1.0, pytest-asyncio has put a plain function around each async one by now."""
    is_its_wrapper = getattr(fixture, "__globals__", {}).get("__name__", "").startswith("pytest_asyncio")
    return getattr(fixture, "__wrapped__", fixture) if is_its_wrapper else fixture
