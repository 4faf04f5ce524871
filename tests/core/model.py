"""The life of a job once more, as plainly as possible and with none of asched's code. Time is in milliseconds."""

from dataclasses import dataclass, field
from functools import partial
from itertools import count, takewhile

import model_chains
from model_runs import Event, Refused, Run, Worker
from model_windows import Window


@dataclass(eq=False)
class Job(Worker):
    name: str
    start: int
    every: int | None = None
    end: int | None = None
    max_failures: int | None = None
    max_runs: int | None = None
    backoff: int | None = None
    catch_up: bool = False
    limit: int | None = None
    recover: bool = True
    priority: int = 3
    auto_drop: bool = False
    event: str | None = None
    window: Window | None = None
    stop_on_close: bool = False
    blackout: Window | None = None
    steps: list = field(default_factory=list)

    status: str = "SCHEDULED"
    next: int | None = None
    stands_for: int | None = None
    extra: int | None = None
    last: int = -(10**12)
    running: Run | None = None
    waiting: Run | None = None
    asked: Run | None = None
    backlog: list = field(default_factory=list)
    age: int = 0
    lasted: int = 0
    used: int = 0
    runs: int = 0
    failures: int = 0
    total: int = 0
    breaks: int = 0
    misses: int = 0
    history: list = field(default_factory=list)
    heard: list = field(default_factory=list)

    def occurrences(self):
        if self.end == self.start:
            return iter(())
        return takewhile(lambda at: self.end is None or at <= self.end, count(self.start, self.every))

    def first_from(self, floor):
        return next((at for at in self.occurrences() if at >= floor and at > self.last), None)

    @property
    def repeats(self):
        return bool(self.every or self.event)

    @property
    def moved(self):
        """Whether a one-off job was given a new time during its run."""
        return not self.every and self.next is not None and self.stands_for is not None

    @property
    def enabled(self):
        return self.status == "SCHEDULED"

    @property
    def state(self):
        if self.running:
            return "RUNNING"
        return "RETRY SCHEDULED" if self.waiting and not self.waiting.recovering else self.status

    @property
    def barred(self):
        return self.max_failures is not None and self.failures >= self.max_failures

    @property
    def under_way(self):
        return bool(self.waiting or (self.running and not self.running.manual))

    @property
    def spent(self):
        return bool(self.repeats and self.max_runs and self.used + self.under_way >= self.max_runs)

    @property
    def deadline_for_retry(self):
        return None if self.catch_up or self.spent or self.waiting.interrupted else self.next

    @property
    def upcoming(self):
        if self.waiting:
            return min(at for at in (self.waiting.due, self.deadline_for_retry) if at is not None)
        if self.spent:
            return None
        if self.event:
            # The event of the run under way stays first in the backlog until that run has used it up.
            return next((event.at for event in self.backlog[self.under_way :]), None)
        return self.next if self.extra is None else self.extra

    @property
    def has_more(self):
        """Whether a run is still to come, as one always may for a handler that has not used up `max_runs`."""
        return self.upcoming is not None or bool(self.event and not self.spent)

    @property
    def due(self):
        if self.running:
            return None
        return self.asked.due if self.asked else self.upcoming if self.enabled else None


class Model:
    def __init__(self, slots, lease):
        self.now, self.slots, self.lease, self.jobs = 0, slots, lease, {}
        self.ages, self.raised = count(), set()

    def create(self, job):
        if job.catch_up and job.every and job.end is not None and job.end < self.now:
            raise Refused
        self.jobs[job.name] = job
        job.age = next(self.ages)
        if job.every:
            self.plan(job)
        elif not job.event and job.end != job.start:
            job.next = job.start
        self.settle(job)

    def plan(self, job):
        job.next, job.stands_for, job.extra = job.first_from(self.now), None, None
        if self.now - 60_000 < job.start < self.now:
            recent = [at for at in takewhile(lambda at: at <= self.now, job.occurrences()) if at > job.last]
            job.next = recent[-1] if recent else job.next

    def resume(self, job):
        job.status, job.failures, job.extra = "SCHEDULED", 0, None
        if job.every:
            self.plan(job)
        elif job.next is not None and job.next < self.now:
            self.plan_once(job)

    def plan_once(self, job):
        at = max(job.start, self.now)
        job.next, job.stands_for = at if job.end is None or (at <= job.end != job.start) else None, None

    def enable(self, job):
        if job.enabled:
            return
        before = dict(vars(job))
        if job.status == "COMPLETED" or (job.spent and not job.under_way):
            job.used = job.runs = 0
        self.resume(job)
        if job.event:
            return
        if not job.every and job.next is None and not job.under_way:
            self.plan_once(job)
        if job.next is None and not job.under_way:
            vars(job).update(before)
            raise Refused

    def disable(self, job):
        if job.status in ("SCHEDULED", "BROKEN"):
            job.status, job.waiting, job.extra = "DISABLED", None, None

    def run_job(self, job, force):
        if job.running or job.asked or (not force and (job.barred or job.status == "BROKEN")):
            raise Refused
        job.asked = Run(self.now, self.now, manual=True, forced=force)

    def stop(self, job):
        if job.running and job.steps:
            self.end_chain(job, "STOPPED")
        elif job.running and job.running.orphan:
            job.running.stopping = "STOPPED"
        elif job.running:
            self.finish(job, "STOPPED")
        elif job.asked:
            job.asked = None
            self.settle(job)
        elif job.waiting:
            run, job.waiting = job.waiting, None
            self.count(job, run, "STOPPED")
        else:
            raise Refused

    def reschedule(self, job, at):
        if job.event or not job.enabled or (job.every and (job.next is None or job.spent)):
            raise Refused
        if job.end is not None and (at > job.end or job.end == job.start):
            raise Refused
        if job.waiting and not job.every:
            job.waiting.due = at
        elif job.extra is not None and (job.next is None or at < job.next):
            job.extra = at
        else:
            job.stands_for = next(each for each in (job.stands_for, job.next, at) if each is not None)
            job.next, job.extra = at, None

    def settle(self, job, outcome=None):
        if not (job.running or job.asked or job.has_more) and (job.enabled or outcome):
            job.status = outcome if outcome and not job.repeats else "COMPLETED"
            job.extra = None
            if job.status == "COMPLETED":
                self.announce(job, "job_completed")
            if job.auto_drop and job.status in ("SUCCEEDED", "COMPLETED"):
                del self.jobs[job.name]

    def break_(self, job):
        job.status, job.waiting, job.extra = "BROKEN", None, None
        job.breaks += 1
        self.announce(job, "job_broken")

    def miss(self, job):
        job.misses += 1
        self.announce(job, "job_missed")

    def announce(self, job, name):
        if not job.event or name == "job_broken":
            self.raise_event(Event(name, self.now, job.name))

    def raise_event(self, event):
        self.raised.add(event)
        for job in self.jobs.values():
            if job.event == event.name and job.name != event.job_name and job.status != "COMPLETED":
                job.backlog.append(event)
        for job, step in self.running_steps():
            if step.event == event.name:
                self.finish_step(job, step, "SUCCEEDED")

    def end_run(self, job, run, outcome):
        if run.event:
            job.backlog.remove(run.event)
        self.announce(job, f"job_{outcome.lower()}")

    def count(self, job, run, outcome, final=False):
        self.end_run(job, run, outcome)
        job.runs += 1
        job.used += not run.manual
        job.total += outcome == "FAILED"
        job.failures = {"FAILED": job.failures + 1, "SUCCEEDED": 0, "STOPPED": job.failures}[outcome]
        if outcome == "FAILED" and job.enabled and job.barred:
            self.break_(job)
        elif run.manual and outcome == "SUCCEEDED" and job.status == "BROKEN":
            self.resume(job)
            if not job.has_more and job.repeats:
                job.status = "COMPLETED"
                self.announce(job, "job_completed")
            elif not job.has_more:
                job.status = "SUCCEEDED"
        elif run.manual:
            self.settle(job)
        else:
            if outcome == "FAILED" and job.backoff and not final and not job.moved:
                at = self.now + job.backoff * 2 ** (job.failures - 1)
                once_more = not job.every and (job.end is None or at <= job.end)
                job.extra = at if (once_more if job.next is None else at < job.next) else None
            self.settle(job, outcome)

    def running_steps(self):
        return [(job, step) for job in self.jobs.values() for step in job.steps if step.running]

    def at_work(self):
        """Each job or step whose task is running, with its job. These hold a slot, and end with their process."""
        jobs = [(job, job) for job in self.jobs.values() if job.running and not job.steps]
        return jobs + [(job, step) for job, step in self.running_steps() if not step.event]

    def shut_down(self):
        for job, worker in self.at_work():
            if worker is job:
                self.finish(job, "shut down")
            else:
                worker.cut_short(self.now, died=False, blamed=False, recover=job.recover)
                self.walk(job)

    def crash(self):
        for _, worker in self.at_work():
            worker.running.orphan = True

    def take_over(self):
        dead = [(job, worker) for job, worker in self.at_work() if worker.running.orphan]
        dead.sort(key=lambda pair: pair[1].age)
        suspects = [worker for _, worker in dead if worker.running.deaths >= 2]
        blamed = min(suspects, key=lambda each: abs(self.now - each.running.started - each.lasted), default=None)
        for job, worker in dead:
            if worker is job:
                self.finish(job, "died", blamed=job is blamed)
            else:
                worker.cut_short(self.now, died=True, blamed=worker is blamed, recover=job.recover)
                self.walk(job)

    def finish(self, job, outcome, blamed=False):
        run, job.running = job.running, None
        job.lasted = self.now - run.started
        if outcome in ("died", "shut down") and run.stopping:
            outcome = "STOPPED"
        poisonous = outcome == "died" and blamed
        shown = "FAILED" if poisonous else outcome if outcome.isupper() else "STOPPED"
        job.history.append((run.scheduled, run.started, self.now, run.attempt, shown))
        if poisonous:
            return self.count(job, run, "FAILED")
        if outcome == "postponed":
            return self.postpone(job, run)
        if not outcome.isupper():
            if not job.recover:
                self.end_run(job, run, "STOPPED")
                return self.settle(job, None if run.manual else "STOPPED")
            again = run.recovery(died=outcome == "died")
            job.asked, job.waiting = (again, job.waiting) if run.manual else (None, again if job.enabled else None)
            return None
        if outcome == "FAILED" and not (run.manual or run.final) and job.enabled and run.retries < job.retries:
            at = self.now + job.retry_delay * 2**run.retries
            if job.moved:
                at, job.next = job.next, None
            job.waiting = run.retry(at)
            if job.deadline_for_retry is None or at < job.deadline_for_retry:
                return None
            job.waiting = None
        return self.count(job, run, outcome, final=run.final)

    def postpone(self, job, run):
        if run.manual:
            self.settle(job)
        elif job.enabled:
            at = self.now + run.delay
            if job.moved:
                at, job.next = job.next, None
            job.waiting = run.postponement(at)

    def start(self, job, run):
        assert run.forced or not job.barred
        job.running = run
        if run.attempt == 1:
            self.announce(job, "job_started")
        if job.steps:
            self.start_chain(job, run)
        else:
            run.begin(self.now, job)
            if job.event:
                job.heard.append(Event(job.event, self.now) if run.manual else run.event)
        if job.window and job.stop_on_close and not run.manual:
            closing = job.window.closing(self.now)
            if run.ends is None or closing < run.ends:
                run.ends, run.outcome = closing, "STOPPED"

    def start_chain(self, job, run):
        run.started = self.now
        if job.timeout is not None:
            run.ends, run.outcome = self.now + job.timeout, "FAILED"
        for step in job.steps:
            step.ended = None
        self.walk(job)

    def walk(self, job):
        """Lets the steps go whose turn has come, and ends the chain when nothing more can start."""
        if not job.running.stopping:
            for step in model_chains.ready(job.steps):
                step.release(self.now, next(self.ages))
        if not any(step.under_way for step in job.steps):
            self.finish(job, job.running.stopping or model_chains.outcome(job.steps))

    def start_step(self, step):
        step.start(self.now)

    def finish_step(self, job, step, outcome):
        step.finish(self.now, outcome)
        self.walk(job)

    def stop_step(self, job, step):
        step.stop(self.now)
        self.walk(job)

    def end_chain(self, job, outcome):
        job.running.stopping, job.running.ends = outcome, None
        for step in job.steps:
            if step.under_way:
                step.stop(self.now)
        self.walk(job)

    def offer(self, job):
        shut = job.window and not job.window.is_open(self.now)
        if job.asked:
            run, job.asked = job.asked, None
            return self.start(job, run) if run.forced or not job.barred else self.settle(job)
        if job.waiting:
            deadline, run, job.waiting = job.deadline_for_retry, job.waiting, None
            if not job.barred and not shut and (deadline is None or self.now < deadline):
                return self.start(job, run)
            if run.interrupted and not job.barred:  # Its window has closed meanwhile.
                self.miss(job)
                return self.settle(job)
            return self.break_(job) if run.interrupted else self.count(job, run, "FAILED")
        if job.barred:
            return self.break_(job)
        if job.event:
            return self.offer_event(job)
        if job.extra is not None and (job.next is None or self.now < job.next):
            at, job.extra = job.extra, None
            # A run that `failure_backoff` adds is no occurrence, so nothing is missed when it finds the window shut.
            return None if shut else self.start(job, Run(at, at))
        at, missed = job.next, []
        job.last = max(job.last, at, at if job.stands_for is None else job.stands_for)
        if job.every and (not job.catch_up or job.limit):
            horizon = self.now - job.limit - 1 if job.catch_up else self.now
            missed = [each for each in takewhile(lambda each: each <= horizon, job.occurrences()) if each > job.last]
            if missed:
                at = job.last = missed[-1]
        job.next, job.stands_for, job.extra = job.first_from(job.last) if job.every else None, None, None
        if missed:
            self.miss(job)
        if not shut and (job.limit is None or self.now - at <= job.limit):
            return self.start(job, Run(at, at))
        self.miss(job)
        if not job.every:
            job.history.append((at, self.now, self.now, 1, "FAILED"))
        return self.settle(job, None if job.every else "FAILED")

    def offer_event(self, job):
        event = job.backlog[0]
        if job.limit is not None and self.now - event.at > job.limit:
            job.backlog.remove(event)
            self.miss(job)
        else:
            self.start(job, Run(event.at, event.at, event=event))

    def run_out(self, job):
        if job.steps:
            self.end_chain(job, job.running.outcome)
        else:
            self.finish(job, job.running.outcome)

    def endings(self):
        """When each attempt will end if it is left alone, and the call that ends it."""
        for job in self.jobs.values():
            if job.running and job.running.ends is not None and not job.running.orphan:
                yield (max(job.running.ends, self.now), 0, job.running.ends), partial(self.run_out, job)
        for job, step in self.running_steps():
            if step.running.ends is not None and not step.running.orphan:
                ends = step.running.ends
                yield (max(ends, self.now), 0, ends), partial(self.finish_step, job, step, step.running.outcome)

    def starts(self):
        """When each job or step that waits may start, its place in line then, and the call that gives it its turn."""
        mine = [worker.running for _, worker in self.at_work() if not worker.running.orphan]
        slot_free = len(mine) < self.slots
        suspects_turn = max((run.started + self.lease for run in mine if run.deaths >= 2), default=0)

        def place(job, run, due, age, priority):
            at = max(due, self.now)
            # The steps of a forced run pay a blackout no more heed than the run itself.
            forced = any(each and each.forced for each in (job.running, job.asked))
            if run and run.deaths >= 2:
                at = max(at, suspects_turn)
            if job.blackout and not forced:
                at = job.blackout.first_shut(at)
            return at, 1, priority, due, age

        for job in self.jobs.values():
            if job.due is not None and (slot_free or job.steps):
                # A chain holds no slot, so it does not wait in line for one.
                priority = 0 if job.steps else job.priority
                yield place(job, job.asked or job.waiting, job.due, job.age, priority), partial(self.offer, job)
            for step in job.steps:
                if step.waiting and slot_free:
                    run = step.waiting
                    yield place(job, run, run.due, step.age, job.priority), partial(self.start_step, step)

    def advance(self, until):
        """At one instant, endings go before starts. Starts go by priority, then by due time, then by age."""
        while agenda := [*self.endings(), *self.starts()]:
            place, happen = min(agenda, key=lambda entry: entry[0])
            if place[0] > until:
                break
            self.now = place[0]
            happen()
        self.now = until
