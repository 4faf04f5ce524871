"""The pytest plugin: a test that asks for `sim` runs in that simulation, with its function-scoped fixtures.

Every project that has asched installed loads this, so it imports no more of asched until a test asks. Its hooks are
of the old style, which every pytest and pluggy takes.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Generator, Iterator
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from asched.sim import Simulation


@pytest.fixture
def sim() -> Simulation:
    """The simulation that this test runs in. Override it to return one with other settings."""
    from asched.sim import Simulation

    return Simulation()


@pytest.fixture
def _simulated(request: pytest.FixtureRequest) -> Iterator[None]:
    """Begins the simulation. It is put before the test's other function-scoped fixtures."""
    simulation = request.getfixturevalue("sim")
    from asched.sim.testing import simulating

    with simulating(request.node, simulation):
        yield


@pytest.fixture
def _sim_seed(request: pytest.FixtureRequest) -> None:
    """Exists so that --sim-seeds has a fixture to parametrize with the seeds."""


def _asks_for_simulation(fixtures: Any) -> bool:
    """Whether a test's `sim` may be a `Simulation`. A project may well have another fixture of that name."""
    if not (definitions := fixtures.name2fixturedefs.get("sim")):
        return False
    function = inspect.unwrap(definitions[-1].func)
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        return False
    # This recognises the `sim` fixture above by its `from asched.sim import Simulation`, so keep that import as it is.
    imports_it = hasattr(function, "__code__") and "asched.sim" in function.__code__.co_names
    return imports_it or "sim" in definitions[-1].argnames or "asched.sim.simulation" in sys.modules


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("asched")
    group.addoption("--sim-seed", type=int, metavar="N", help="run simulated tests with this seed")
    group.addoption("--sim-seeds", type=int, metavar="N", help="run each simulated test with N seeds, from --sim-seed")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    count = metafunc.config.getoption("sim_seeds")
    if count is not None and _asks_for_simulation(metafunc.definition._fixtureinfo):
        if count < 1:
            raise pytest.UsageError("--sim-seeds must be at least 1")
        first = metafunc.config.getoption("sim_seed") or 0
        metafunc.fixturenames.append("_sim_seed")
        metafunc.parametrize("_sim_seed", range(first, first + count), indirect=True, ids="seed{}".format)


def pytest_collection_modifyitems(items: list[Any]) -> None:
    for item in items:
        if isinstance(item, pytest.Function) and _asks_for_simulation(item._fixtureinfo):
            _put_simulation_first(item)
            _suppress_hypothesis_warning(item)


def _put_simulation_first(item: pytest.Function) -> None:
    """pytest sets fixtures up in the order of their names, in which those of a wider scope come first."""
    if "_simulated" not in item.fixturenames:  # The cases of a parametrized test share the list.
        definitions = item._fixtureinfo.name2fixturedefs
        wider = [
            name for name in item.fixturenames if name in definitions and definitions[name][-1].scope != "function"
        ]
        position = item.fixturenames.index(wider[-1]) + 1 if wider else 0
        item.fixturenames.insert(position, "_simulated")


def _suppress_hypothesis_warning(item: pytest.Function) -> None:
    """Each of Hypothesis's examples gets a fresh simulation, so its warning about fixtures is not for `sim`."""
    test: Any = getattr(item.obj, "__func__", item.obj)
    if (current := getattr(test, "_hypothesis_internal_use_settings", None)) is None:
        return
    from hypothesis import HealthCheck, settings

    if item._fixtureinfo.argnames == ("sim",):
        suppressed = [*current.suppress_health_check, HealthCheck.function_scoped_fixture]
        test._hypothesis_internal_use_settings = settings(current, suppress_health_check=suppressed)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None, object, None]:
    if "_simulated" not in getattr(item, "fixturenames", ()):
        yield
        return
    from asched.sim.testing import no_real_stores

    with no_real_stores():
        yield


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_fixture_setup(fixturedef: Any, request: Any) -> Generator[None, object, None]:
    if fixturedef.scope != "function":
        before = _engines()
        yield
        fixturedef._asched_entered = _engines() - before
        return
    test = getattr(request.node, "_asched_test", None)
    with nullcontext() if test is None else test.around_fixture(fixturedef, request.instance):
        yield


def _engines() -> set[Any]:
    world = sys.modules.get("asched.engine.world")
    return set() if world is None else set(world.World.current.engines)


@pytest.hookimpl(hookwrapper=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> Generator[None, object, None]:
    test = getattr(pyfuncitem, "_asched_test", None)
    with nullcontext() if test is None else test.around_call():
        yield
