"""Drives a real Scheduler at random beside the model, and compares the two after every step."""

import asyncio
from contextlib import ExitStack
from datetime import timedelta

import model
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
from support import T0

from asched import InvalidValueError, Job, Retry, Scheduler, StateError, current_run
from asched.sim import Simulation

MS = timedelta(milliseconds=1)
LEASE = 7_005  # Off every other grid, so that a takeover never ties with a due time.


def seconds(*choices):
    return st.sampled_from([None if each is None else each * 1000 for each in choices])


LIMITS = st.sampled_from([None, 1, 2, 3])
TAKES = seconds(0, 0, 20, 150)
PICK = st.integers(0, 11)
SHAPES = st.fixed_dictionaries(
    {
        "start": seconds(0, -30, -500, 90),
        "every": seconds(60, 100, None),
        "end": seconds(None, None, None, 0, 300, 900),
        "max_failures": LIMITS,
        "max_runs": st.sampled_from([None, None, 2, 5]),
        "retries": st.sampled_from([0, 0, 2]),
        "retry_delay": seconds(10, 40),
        "backoff": seconds(None, None, 25),
        "catch_up": st.booleans(),
        "limit": seconds(None, None, 35),
        "timeout": seconds(None, None, 45),
        "recover": st.booleans(),
        "priority": st.integers(2, 4),
        "auto_drop": st.booleans(),
        "fails": st.sampled_from([True, True, False]),
        "takes": TAKES,
    }
)


def span(milliseconds):
    return None if milliseconds is None else milliseconds * MS


def moment(milliseconds):
    return None if milliseconds is None else T0 + milliseconds * MS


def definition(job):
    return Job(
        job.name,
        "work",
        start_date=moment(job.start),
        repeat_interval=span(job.every),
        end_date=moment(job.end),
        max_failures=job.max_failures,
        max_runs=job.max_runs,
        restart_on_failure=Retry(job.retries, span(job.retry_delay)),
        failure_backoff=span(job.backoff),
        catch_up=job.catch_up,
        schedule_limit=span(job.limit),
        timeout=span(job.timeout),
        restart_on_recovery=job.recover,
        job_priority=job.priority,
        auto_drop=job.auto_drop,
    )


class Life(RuleBasedStateMachine):
    def __init__(self, path, real_stores):
        super().__init__()
        self.stack = ExitStack()
        self.path = path
        self.sim = Simulation(real_stores=real_stores)
        self.stack.enter_context(self.sim._running())
        self.everyone, self.keys, self.in_flight, self.scheduler = {}, {}, set(), None
        self.faults = []

    def teardown(self):
        with self.stack:
            if self.scheduler:
                self.do(self.scheduler.__aexit__())

    def do(self, coroutine):
        return self.sim._step(lambda: coroutine)

    async def work(self):
        run = current_run()
        job = self.everyone[run.job_name]
        fails, takes = job.fails, job.takes
        if run.job_name in self.in_flight or self.sim.now() < run.scheduled_at:
            self.faults.append(f"{run} overlaps itself or is early")
        if self.keys.setdefault(run.run_key, (job.name, run.scheduled_at)) != (job.name, run.scheduled_at):
            self.faults.append(f"{run} has the key of another")
        self.in_flight.add(run.job_name)
        try:
            await asyncio.sleep(takes / 1000)
        finally:
            self.in_flight.remove(run.job_name)
        if fails:
            raise OSError("as planned")

    def deploy(self):
        self.scheduler = Scheduler(self.path, max_concurrency=self.model.slots, drain=0 * MS, lease=LEASE * MS)
        self.scheduler.task(self.work)
        self.scheduler.declare(Job("declared", "work", start_date=T0, repeat_interval=170_000 * MS, **self.code))
        self.do(self.scheduler.__aenter__())

    def pass_time(self, milliseconds=0):
        self.do(self.sim.advance(milliseconds=milliseconds))
        self.model.advance(self.model.now + milliseconds)

    def both(self, call, expected):
        """Makes the call on the scheduler and on the model. Both accept it, or both refuse."""
        try:
            expected()
        except model.Refused:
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

    @precondition(lambda self: len(self.model.jobs) < 4)
    @rule(shape=SHAPES)
    def create(self, shape):
        job = model.Job(f"job {len(self.everyone)}", **shape)
        job.start += self.model.now
        job.end = None if job.end is None else job.start + job.end
        self.everyone[job.name] = job
        self.both(self.scheduler.create(definition(job)), lambda: self.model.create(job))

    @rule(wait=seconds(5, 20, 60, 100, 400))
    def advance(self, wait):
        self.pass_time(wait)

    @rule(number=PICK, fails=st.booleans(), takes=TAKES, wait=seconds(20, 200))
    def behave(self, number, fails, takes, wait):
        self.pick(number).fails, self.pick(number).takes = fails, takes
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
                raise model.Refused
            del self.model.jobs[job.name]

        self.both(self.scheduler.drop(job.name), drop)

    def running(self):
        return [job for job in self.model.jobs.values() if job.running]

    @rule(down=seconds(0, 70, 500), limit=LIMITS)
    def redeploy(self, down, limit):
        self.do(self.scheduler.__aexit__())
        for job in self.running():
            self.model.finish(job, "shut down")
        self.do(self.sim.advance(milliseconds=down))
        self.model.now += down
        if limit != self.code["max_failures"]:
            self.code["max_failures"] = self.everyone["declared"].max_failures = limit
        self.deploy()
        self.pass_time()

    @precondition(running)
    @rule(times=st.integers(1, 3))
    def crash(self, times):
        for _ in range(times):
            if not (orphans := self.running()):
                return
            self.do(self.sim.crash(self.scheduler))
            self.do(self.scheduler.__aexit__())
            for job in orphans:
                job.running.orphan = True
            self.deploy()
            self.do(self.sim.advance(milliseconds=LEASE))
            self.model.advance(self.model.now + LEASE)
            self.model.die(orphans)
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
        for name, job in self.everyone.items():
            assert [
                (run.req_start_date, run.actual_start_date, run.attempt, run.status)
                for run in runs
                if run.job_name == name
            ] == [(moment(due), moment(started), attempt, status) for due, started, attempt, status in job.history]
            assert sum(entry.operation == "BROKEN" and entry.job_name == name for entry in log) == job.breaks


def test_the_scheduler_does_what_the_model_does(medium, new_store):
    examples = settings().max_examples * {"memory": 8, "sqlite": 4, "postgres": 1}[medium] // 4
    run_state_machine_as_test(
        lambda: Life(new_store(), real_stores=medium != "memory"),
        settings=settings(max_examples=examples, stateful_step_count=30),
    )
