"""`explore` on several cores. Real processes are the subject."""

import asyncio
import itertools
import multiprocessing
import os
import warnings
from functools import partial
from unittest.mock import Mock

import pytest

from asched import InvalidValueError, Scheduler
from asched.sim import SimulationError, explore

collected = {}


class Tally:
    count = 0

    @classmethod
    def note(cls):
        cls.count += 1


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})


async def leave_a_file(folder, sim):
    with (folder / str(sim.seed)).open("a") as file:
        print(os.getpid(), file=file)


def processes_by_seed(folder):
    return {int(file.name): [int(line) for line in file.read_text().split()] for file in folder.iterdir()}


def seeds_run_here(folder):
    return sorted(seed for seed, processes in processes_by_seed(folder).items() if os.getpid() in processes)


def test_each_seed_runs_once_and_all_but_the_first_in_workers(tmp_path):
    explore(partial(leave_a_file, tmp_path), 70)
    assert {seed: len(each) for seed, each in processes_by_seed(tmp_path).items()} == dict.fromkeys(range(70), 1)
    assert seeds_run_here(tmp_path) == [0]


def test_one_process_keeps_them_here(tmp_path):
    explore(partial(leave_a_file, tmp_path), 20, processes=1)
    assert seeds_run_here(tmp_path) == list(range(20))


@pytest.mark.parametrize(("processes", "here"), [(None, list(range(20))), (2, [0])])
def test_seeds_that_use_a_thread_stay_here_unless_told_otherwise(tmp_path, processes, here):
    async def main(sim):
        await asyncio.to_thread(int)
        await leave_a_file(tmp_path, sim)

    explore(main, 20, processes=processes)
    assert seeds_run_here(tmp_path) == here


def test_the_lowest_seed_that_fails_is_raised_with_its_own_error_even_from_endless_seeds():
    async def main(sim):
        if sim.seed in (13, 17, 30):
            raise KeyError(sim.seed)

    with pytest.raises(SimulationError, match="with seed 13 failed: KeyError") as raised:
        explore(main, itertools.count())
    assert raised.value.__cause__.args == (13,)


def test_a_failure_that_does_not_repeat_is_still_a_failure():
    here = os.getpid()

    async def main(sim):
        assert os.getpid() == here, "in a worker"

    with pytest.raises(SimulationError, match=r"(?s)failed in a worker.*processes=1.*with seed 1 failed"):
        explore(main, 5)


def test_what_a_scenario_collects_outside_itself_is_whole():
    seen, total = [], 0

    async def appends(sim):
        if sim.seed % 10 == 9:
            seen.append(sim.seed)

    async def adds(sim):
        nonlocal total
        total += sim.seed

    async def fills_a_global(sim):
        if sim.seed > 20:
            collected[sim.seed] = True

    for main in (appends, adds, fills_a_global):
        explore(main, 40)
    assert (seen, total, list(collected)) == ([9, 19, 29, 39], 780, list(range(21, 40)))


def test_so_is_what_it_reaches_in_a_roundabout_way():
    scheduler, charges, nested, default, bound, mock = Scheduler("jobs.db"), [], {"in": []}, [], [], Mock()
    add, counter = bound.append, itertools.count()

    @scheduler.task
    async def charge():
        charges.append(20)

    async def by_a_task(sim):
        async with scheduler:
            await scheduler.wait_job(await scheduler.submit("charge"))

    async def by_a_default(sim, out=default):
        out.append(1)

    def scenario(act):
        async def main(sim):
            act()

        return main

    acts = [lambda: nested["in"].append(1), lambda: add(1), lambda: next(counter), mock, lambda: Tally.note()]
    for main in (by_a_task, by_a_default, *map(scenario, acts)):
        explore(main, 20)
    counts = [len(charges), len(default), len(nested["in"]), len(bound), next(counter), mock.call_count, Tally.count]
    assert counts == [20] * 7


def test_the_seeds_of_a_worker_that_dies_run_here(tmp_path):
    here = os.getpid()

    async def main(sim):
        if sim.seed == 11 and os.getpid() != here:
            os._exit(1)
        await leave_a_file(tmp_path, sim)

    explore(main, 40)
    assert seeds_run_here(tmp_path) == [0, *range(9, 40)]


def test_a_failure_waits_for_no_later_seed_and_leaves_no_worker():
    async def main(sim):
        assert sim.seed != 3
        while sim.seed > 4:
            await sim.advance(days=1)

    with pytest.raises(SimulationError, match="with seed 3 failed"):
        explore(main, 40)
    assert [each for each in multiprocessing.active_children() if each.name == "asched seeds"] == []


def test_a_warning_in_a_worker_reaches_the_test():
    async def main(sim):
        if sim.seed == 11:
            warnings.warn("eleven", UserWarning, stacklevel=1)

    with pytest.warns(UserWarning, match="eleven"):
        explore(main, 30)


@pytest.mark.parametrize("processes", [0, "2", True])
def test_a_bad_number_of_processes_is_refused(processes):
    with pytest.raises(InvalidValueError, match="processes="):
        explore(lambda sim: sim.advance(), 3, processes=processes)
