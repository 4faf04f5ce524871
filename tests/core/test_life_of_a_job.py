"""Drives a real Scheduler at random beside the model, and compares the two after every step."""

import asyncio
from collections import Counter, defaultdict
from contextlib import ExitStack
from functools import partial
from itertools import count

import model
import model_chains
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from model_definitions import MS, definitions, moment, window_definition
from model_runs import Event, Refused
from model_shapes import (
    CHAINS,
    HANDLERS,
    LIMITS,
    LONG,
    MANNERS,
    MIXED,
    OWN_EVENTS,
    PICKY_DEFAULTS,
    PLAIN,
    SHORT,
    TAKES,
    WINDOW_JOBS,
    WITH_A_REASON,
    seconds,
)
from support import T0

from asched import InvalidValueError, Job, JobError, Retry, RetryAfter, Scheduler, StateError, current_run
from asched.sim import Simulation

LEASE = 7_005  # Off every other grid, so that a takeover never ties with a due time.
PICK = st.integers(0, 11)
SHAPES = st.runner().flatmap(lambda machine: machine.shapes)
ERRORS = {"OSError": OSError, "RuntimeError": RuntimeError, "final JobError": partial(JobError, retry=False)}


def rows(history):
    return [(moment(due), moment(start), moment(end), attempt, status) for due, start, end, attempt, status in history]


class Life(RuleBasedStateMachine):
    """Jobs that run a task on a schedule of their own."""

    shapes, most_jobs = PLAIN, 4

    def __init__(self, path, real_stores):
        super().__init__()
        self.stack = ExitStack()
        self.path = path
        self.sim = Simulation(real_stores=real_stores)
        self.stack.enter_context(self.sim._running())
        self.everyone, self.keys, self.in_flight, self.scheduler = {}, {}, set(), None
        self.faults, self.heard = [], defaultdict(list)

    def teardown(self):
        with self.stack:
            if self.scheduler:
                self.do(self.scheduler.__aexit__())
            self.sim._finish()

    def do(self, coroutine):
        return self.sim._step(lambda: coroutine)

    async def work(self):
        run = current_run()
        job = self.everyone[run.job_name]
        worker = next(step for step in job.steps if step.name == run.step_name) if run.step_name else job
        takes, error = worker.takes, ERRORS[worker.error]("as planned") if worker.fails else None
        if run.attempt in worker.postpones:
            error = RetryAfter(worker.delay * MS)
        if job.event and not job.steps:
            self.heard[job.name].append(run.event)
        if worker in self.in_flight or self.sim.now() < run.scheduled_at:
            self.faults.append(f"{run} overlaps itself or is early")
        if self.keys.setdefault(run.run_key, (worker, run.scheduled_at)) != (worker, run.scheduled_at):
            self.faults.append(f"{run} has the key of another")
        self.in_flight.add(worker)
        try:
            await asyncio.sleep(takes / 1000)
        finally:
            self.in_flight.remove(worker)
        if error:
            raise error

    async def picky(self):
        await self.work()

    def deploy(self):
        self.scheduler = Scheduler(self.path, max_concurrency=self.model.slots, drain=0 * MS, lease=LEASE * MS)
        self.scheduler.task(self.work)
        retry = Retry(PICKY_DEFAULTS["retries"], PICKY_DEFAULTS["retry_delay"] * MS)
        self.scheduler.task(
            self.picky, timeout=PICKY_DEFAULTS["timeout"] * MS, restart_on_failure=retry, retry_on=OSError
        )
        self.scheduler.declare(Job("declared", "work", start_date=T0, repeat_interval=170_000 * MS, **self.code))
        self.scheduler.declare(window_definition(SHORT), window_definition(LONG))
        self.do(self.scheduler.__aenter__())

    def pass_time(self, milliseconds=0):
        self.sim.sync.advance(milliseconds=milliseconds)
        self.model.advance(self.model.now + milliseconds)

    def both(self, call, expected):
        """Makes the call on the scheduler and on the model. Both accept it, or both refuse."""
        try:
            expected()
        except Refused:
            with pytest.raises((StateError, InvalidValueError)):
                self.do(call)
        else:
            self.do(call)
        self.pass_time()

    def pick(self, number):
        jobs = list(self.model.jobs.values())
        return jobs[-1 - number % len(jobs)]

    @initialize(slots=st.sampled_from([100, 1]), limit=LIMITS, shape=SHAPES)
    def begin(self, slots, limit, shape):
        self.model, self.code = model.Model(slots, LEASE), {"max_failures": limit}
        self.everyone["declared"] = model.Job("declared", 0, 170_000, max_failures=limit)
        self.model.create(self.everyone["declared"])
        self.deploy()
        self.pass_time()
        self.create(shape)

    @precondition(lambda self: len(self.model.jobs) < self.most_jobs)
    @rule(shape=SHAPES)
    def create(self, shape):
        job = model.Job(f"job {len(self.everyone)}", **shape)
        job.steps = [model_chains.Step(**step) for step in job.steps]
        job.start = job.window.start if job.window else self.model.now + job.start
        job.end = None if job.end is None else job.start + job.end
        self.everyone[job.name] = job
        self.both(self.scheduler.create(*definitions(job)), lambda: self.model.create(job))

    @rule(wait=seconds(5, 20, 60, 100, 400))
    def advance(self, wait):
        self.pass_time(wait)

    @rule(number=PICK, fails=st.booleans(), takes=TAKES, manner=MANNERS, wait=seconds(20, 200))
    def behave(self, number, fails, takes, manner, wait):
        worker = self.pick(number)
        if worker.steps:
            worker = worker.steps[number % len(worker.steps)]
        vars(worker).update(manner, fails=fails, takes=takes)
        self.pass_time(wait)

    @rule(number=PICK)
    def enable(self, number):
        job = self.pick(number)
        self.both(self.scheduler.enable(job.name), lambda: self.model.enable(job))

    @rule(number=PICK)
    def disable(self, number):
        job = self.pick(number)
        self.both(self.scheduler.disable(job.name), lambda: self.model.disable(job))

    @rule(number=PICK, limit=LIMITS)
    def set_max_failures(self, number, limit):
        job = self.pick(number)
        job.max_failures = limit
        self.both(self.scheduler.set_attribute(job.name, max_failures=limit), lambda: None)

    @rule(number=PICK, force=st.booleans())
    def run_job(self, number, force):
        job = self.pick(number)
        self.both(self.scheduler.run_job(job.name, force=force, wait=False), lambda: self.model.run_job(job, force))

    @rule(number=PICK)
    def stop_job(self, number):
        job = self.pick(number)
        self.both(self.scheduler.stop_job(job.name), lambda: self.model.stop(job))

    @rule(number=PICK, wait=seconds(0, 15, 250))
    def reschedule(self, number, wait):
        job, at = self.pick(number), self.model.now + wait
        self.both(self.scheduler.reschedule(job.name, moment(at)), lambda: self.model.reschedule(job, at))

    @rule(number=PICK)
    def drop(self, number):
        job = self.pick(number)

        def drop():
            if job.running or job.name == "declared":
                raise Refused
            del self.model.jobs[job.name]

        self.both(self.scheduler.drop(job.name), drop)

    def running_chains(self):
        return [job for job in self.model.jobs.values() if job.steps and job.running]

    @rule(down=seconds(0, 70, 500), limit=LIMITS)
    def redeploy(self, down, limit):
        self.do(self.scheduler.__aexit__())
        self.model.shut_down()
        self.sim.sync.advance(milliseconds=down)
        self.model.now += down
        if limit != self.code["max_failures"]:
            self.code["max_failures"] = self.everyone["declared"].max_failures = limit
        self.deploy()
        self.pass_time()

    @precondition(lambda self: self.model.at_work())
    @rule(times=st.integers(1, 3))
    def crash(self, times):
        for _ in range(times):
            if not self.model.at_work():
                return
            self.sim.sync.crash(self.scheduler)
            self.do(self.scheduler.__aexit__())
            self.model.crash()
            self.deploy()
            self.sim.sync.advance(milliseconds=LEASE)
            self.model.advance(self.model.now + LEASE)
            self.model.take_over()
            self.pass_time()

    @invariant()
    def agrees_with_the_model(self):
        assert self.faults == []
        jobs = self.do(self.scheduler.jobs())
        for job in jobs:
            assert job.state != "BROKEN" or (not job.enabled and job.next_run_date is None)
        assert [
            (job.name, job.state, job.enabled, job.run_count, job.failure_count, job.total_failures, job.next_run_date)
            for job in jobs
        ] == [
            (
                job.name,
                job.state,
                job.enabled,
                job.runs,
                job.failures,
                job.total,
                moment(job.upcoming) if job.enabled else None,
            )
            for job in self.model.jobs.values()
        ]
        runs, log = self.do(self.scheduler.job_run_details()), self.do(self.scheduler.job_log())
        history = defaultdict(list)
        for run in runs:
            ended = run.actual_start_date + run.run_duration
            row = (run.req_start_date, run.actual_start_date, ended, run.attempt, run.status)
            history[run.job_name, run.step_name].append(row)
        logged = Counter((entry.job_name, entry.operation) for entry in log)
        for name, job in self.everyone.items():
            assert history[name, None] == rows(job.history), name
            for step in job.steps:
                assert history[name, step.name] == rows(step.history), f"{name}.{step.name}"
            assert (logged[name, "BROKEN"], logged[name, "MISSED"]) == (job.breaks, job.misses), name


class MixedLife(Life):
    """The same verbs, on handlers, jobs with windows and chains too."""

    shapes, most_jobs = MIXED, 5

    def __init__(self, path, real_stores):
        super().__init__(path, real_stores)
        self.payloads = count()

    @initialize(slots=st.sampled_from([100, 100, 1]), limit=LIMITS, shapes=st.tuples(HANDLERS, WINDOW_JOBS, CHAINS))
    def begin(self, slots, limit, shapes):
        super().begin(slots, limit, shapes[0])
        for shape in shapes[1:]:
            self.create(shape)

    @rule(name=st.sampled_from(OWN_EVENTS), times=st.integers(1, 3))
    def raise_event(self, name, times):
        for _ in range(times):
            event = Event(name, self.model.now, payload=next(self.payloads))
            self.both(self.scheduler.raise_event(name, event.payload), partial(self.model.raise_event, event))

    @precondition(Life.running_chains)
    @rule(number=PICK)
    def stop_step(self, number):
        steps = [(job, step) for job in self.running_chains() for step in job.steps]
        job, step = steps[number % len(steps)]
        self.both(self.scheduler.stop_job(f"{job.name}.{step.name}"), lambda: self.model.stop_step(job, step))

    @invariant()
    def steps_agree_with_the_model(self):
        steps = self.do(self.scheduler.running_chains())
        assert {(step.job_name, step.step_name): step.state for step in steps} == {
            (job.name, step.name): step.state for job in self.running_chains() for step in job.steps
        }

    @invariant()
    def handlers_hear_what_the_model_says(self):
        for name, job in self.everyone.items():
            heard = self.heard[name]
            assert [(event.name, event.at) for event in heard] == [
                (event.name, moment(event.at)) for event in job.heard
            ]
            for event, expected in zip(heard, job.heard, strict=True):
                if expected.job_name is None:
                    assert (event.job_name, event.payload) == (None, expected.payload)
                else:
                    # The events that several jobs raise at one instant may come in any order.
                    assert Event(event.name, expected.at, event.job_name) in self.model.raised
                    assert event.job_name != name
                    assert list(event.payload or {}) == (["reason"] if event.name in WITH_A_REASON else [])


def run_machine(machine, medium, new_store, percent):
    run_state_machine_as_test(
        lambda: machine(new_store(), real_stores=medium != "memory"),
        settings=settings(max_examples=settings().max_examples * percent[medium] // 100, stateful_step_count=30),
    )


def test_the_scheduler_does_what_the_model_does(medium, new_store):
    run_machine(Life, medium, new_store, percent={"memory": 200, "sqlite": 100, "postgres": 25})


def test_so_it_does_with_events_windows_and_chains(medium, new_store):
    run_machine(MixedLife, medium, new_store, percent={"memory": 300, "sqlite": 25, "postgres": 10})


def test_so_it_does_when_a_blackout_opens_in_mid_chain(medium, new_store):
    """The random draw seldom gets here."""
    steps = [{"name": "a", "after": [], "takes": 70_000}, {"name": "b", "after": ["a"]}]
    life = MixedLife(new_store(), real_stores=medium != "memory")
    try:
        life.begin(slots=100, limit=None, shapes=[{"start": 0, "steps": steps, "blackout": LONG}])
        life.advance(400_000)
        life.agrees_with_the_model()
    finally:
        life.teardown()


@pytest.mark.parametrize("when", [{}, {"every": 60_000}, {"event": "order"}], ids=["one-off", "repeating", "handler"])
@pytest.mark.parametrize("wait", [25_000, 45_000], ids=["in the attempt", "in the delay"])
@pytest.mark.parametrize("verb", ["disable", "stop_job", "set_max_failures"])
def test_so_it_does_when_a_verb_meets_a_run_that_asks_for_time(when, wait, verb):
    """The random draw seldom gets here either. A failed manual run comes first, so that a lower limit bars the job."""
    life = MixedLife("jobs.db", real_stores=False)
    try:
        life.begin(slots=100, limit=None, shapes=[{"start": 5_000, "fails": True, **when}])
        life.run_job(0, force=False)
        life.behave(0, fails=False, takes=30_000, manner={"postpones": (1,), "delay": 130_000}, wait=0)
        life.raise_event("order", times=2)
        life.advance(wait)
        getattr(life, verb)(0, **({"limit": 1} if verb == "set_max_failures" else {}))
        for _ in range(2):
            life.advance(200_000)
            life.agrees_with_the_model()
            life.handlers_hear_what_the_model_says()
            life.enable(0)
    finally:
        life.teardown()
