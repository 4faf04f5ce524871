"""The life of a job once more, as plainly as possible and with none of asched's code. Time is in milliseconds."""

from dataclasses import dataclass, field
from itertools import count, takewhile


class Refused(Exception):
    pass


@dataclass
class Run:
    scheduled: int
    due: int
    manual: bool = False
    forced: bool = False
    attempt: int = 1
    retries: int = 0
    deaths: int = 0
    recovering: bool = False
    started: int | None = None
    ends: int | None = None
    outcome: str = ""
    orphan: bool = False
    stopping: bool = False


@dataclass
class Job:
    name: str
    start: int
    every: int | None = None
    end: int | None = None
    max_failures: int | None = None
    max_runs: int | None = None
    retries: int = 0
    retry_delay: int = 0
    backoff: int | None = None
    catch_up: bool = False
    limit: int | None = None
    timeout: int | None = None
    recover: bool = True
    priority: int = 3
    auto_drop: bool = False

    fails: bool = False
    takes: int = 0

    status: str = "SCHEDULED"
    next: int | None = None
    stands_for: int | None = None
    extra: int | None = None
    last: int = -(10**12)
    running: Run | None = None
    waiting: Run | None = None
    asked: Run | None = None
    lasted: int = 0
    used: int = 0
    runs: int = 0
    failures: int = 0
    total: int = 0
    breaks: int = 0
    history: list = field(default_factory=list)

    def occurrences(self):
        if self.end == self.start:
            return iter(())
        return takewhile(lambda at: self.end is None or at <= self.end, count(self.start, self.every))

    def first_from(self, floor):
        return next((at for at in self.occurrences() if at >= floor and at > self.last), None)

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
        return bool(self.every and self.max_runs and self.used + self.under_way >= self.max_runs)

    @property
    def deadline_for_retry(self):
        return None if self.catch_up or self.spent or self.waiting.recovering else self.next

    @property
    def upcoming(self):
        if self.waiting:
            return min(at for at in (self.waiting.due, self.deadline_for_retry) if at is not None)
        return None if self.spent else self.next if self.extra is None else self.extra

    @property
    def due(self):
        if self.running:
            return None
        return self.asked.due if self.asked else self.upcoming if self.enabled else None


class Model:
    def __init__(self, slots, lease):
        self.now, self.slots, self.lease, self.jobs = 0, slots, lease, {}

    def create(self, job):
        self.jobs[job.name] = job
        if job.every:
            self.plan(job)
        elif job.end != job.start:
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
        if job.running and job.running.orphan:
            job.running.stopping = True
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
        if not job.enabled or (job.every and (job.next is None or job.spent)):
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
        if not (job.running or job.asked or job.upcoming is not None) and (job.enabled or outcome):
            job.status = outcome if outcome and not job.every else "COMPLETED"
            job.extra = None
            if job.auto_drop and job.status in ("SUCCEEDED", "COMPLETED"):
                del self.jobs[job.name]

    def break_(self, job):
        job.status, job.waiting, job.extra = "BROKEN", None, None
        job.breaks += 1

    def count(self, job, run, outcome):
        job.runs += 1
        job.used += not run.manual
        job.total += outcome == "FAILED"
        job.failures = {"FAILED": job.failures + 1, "SUCCEEDED": 0, "STOPPED": job.failures}[outcome]
        if outcome == "FAILED" and job.enabled and job.barred:
            self.break_(job)
        elif run.manual and outcome == "SUCCEEDED" and job.status == "BROKEN":
            self.resume(job)
            if job.upcoming is None:
                job.status = "COMPLETED" if job.every else "SUCCEEDED"
        elif run.manual:
            self.settle(job)
        else:
            if outcome == "FAILED" and job.backoff and not job.moved:
                at = self.now + job.backoff * 2 ** (job.failures - 1)
                once_more = not job.every and (job.end is None or at <= job.end)
                job.extra = at if (once_more if job.next is None else at < job.next) else None
            self.settle(job, outcome)

    def die(self, jobs):
        suspects = [job for job in jobs if job.running.deaths >= 2]
        blamed = min(suspects, key=lambda job: abs(self.now - job.running.started - job.lasted), default=None)
        for job in jobs:
            self.finish(job, "died", blamed=job is blamed)

    def finish(self, job, outcome, blamed=False):
        run, job.running = job.running, None
        job.lasted = self.now - run.started
        if outcome in ("died", "shut down") and run.stopping:
            outcome = "STOPPED"
        poisonous = outcome == "died" and blamed
        shown = "FAILED" if poisonous else outcome if outcome.isupper() else "STOPPED"
        job.history.append((run.scheduled, run.started, run.attempt, shown))
        if poisonous:
            return self.count(job, run, "FAILED")
        if not outcome.isupper():
            if not job.recover:
                return self.settle(job, None if run.manual else "STOPPED")
            again = Run(run.scheduled, run.due, run.manual, run.forced, run.attempt + 1, run.retries, run.deaths)
            again.deaths, again.recovering = run.deaths + (outcome == "died"), True
            job.asked, job.waiting = (again, job.waiting) if run.manual else (None, again if job.enabled else None)
            return None
        if outcome == "FAILED" and not run.manual and job.enabled and run.retries < job.retries:
            at = self.now + job.retry_delay * 2**run.retries
            if job.moved:
                at, job.next = job.next, None
            job.waiting = Run(run.scheduled, at, attempt=run.attempt + 1, retries=run.retries + 1)
            if job.deadline_for_retry is None or at < job.deadline_for_retry:
                return None
            job.waiting = None
        return self.count(job, run, outcome)

    def start(self, job, run):
        assert run.forced or not job.barred
        timed_out = job.timeout is not None and job.timeout < job.takes
        run.started, run.ends = self.now, self.now + (job.timeout if timed_out else job.takes)
        run.outcome = "FAILED" if job.fails or timed_out else "SUCCEEDED"
        job.running = run

    def offer(self, job):
        if job.asked:
            run, job.asked = job.asked, None
            return self.start(job, run) if run.forced or not job.barred else self.settle(job)
        if job.waiting:
            deadline, run, job.waiting = job.deadline_for_retry, job.waiting, None
            if not job.barred and (deadline is None or self.now < deadline):
                return self.start(job, run)
            return self.break_(job) if run.recovering else self.count(job, run, "FAILED")
        if job.barred:
            return self.break_(job)
        if job.extra is not None and (job.next is None or self.now < job.next):
            at, job.extra = job.extra, None
            return self.start(job, Run(at, at))
        at = job.next
        job.last = max(job.last, at, at if job.stands_for is None else job.stands_for)
        if job.every and (not job.catch_up or job.limit):
            horizon = self.now - job.limit - 1 if job.catch_up else self.now
            missed = [each for each in takewhile(lambda each: each <= horizon, job.occurrences()) if each > job.last]
            at, job.last = (missed[-1], missed[-1]) if missed else (at, job.last)
        job.next, job.stands_for, job.extra = job.first_from(job.last) if job.every else None, None, None
        if job.limit is None or self.now - at <= job.limit:
            return self.start(job, Run(at, at))
        if not job.every:
            job.history.append((at, self.now, 1, "FAILED"))
        return self.settle(job, None if job.every else "FAILED")

    def advance(self, until):
        while True:
            mine = [job for job in self.jobs.values() if job.running and not job.running.orphan]
            events = [(job.running.ends, 0, 0, 0, job) for job in mine]
            suspects_turn = max(
                (job.running.started + self.lease for job in mine if job.running.deaths >= 2), default=0
            )
            for job in self.jobs.values() if len(mine) < self.slots else ():
                run = job.asked or job.waiting
                if job.due is not None:
                    turn = suspects_turn if run and run.deaths >= 2 else 0
                    events.append((max(job.due, self.now, turn), 1, job.priority, job.due, job))
            if not events or (event := min(events, key=lambda event: event[:4]))[0] > until:
                self.now = until
                return
            self.now, job = event[0], event[4]
            self.offer(job) if event[1] else self.finish(job, job.running.outcome)
