"""The model's chains, after docs/chains.md. Their steps are ordered by `after=`, not by rules."""

from dataclasses import dataclass, field

from model_runs import Refused, Run, Worker


@dataclass(eq=False)
class Step(Worker):
    name: str
    after: list
    event: str | None = None

    ended: str | None = None
    running: Run | None = None
    waiting: Run | None = None
    age: int = 0
    lasted: int = 0
    history: list = field(default_factory=list)

    @property
    def under_way(self):
        return bool(self.running or self.waiting)

    @property
    def state(self):
        if self.running:
            return "RUNNING"
        if self.waiting:
            return "SCHEDULED" if self.waiting.attempt == 1 or self.waiting.recovering else "RETRY SCHEDULED"
        return self.ended or "NOT_STARTED"

    def release(self, now, age):
        self.age, self.lasted = age, 0
        if self.event:
            self.running = Run(now, now, started=now)
            if self.timeout is not None:
                self.running.ends, self.running.outcome = now + self.timeout, "FAILED"
        else:
            self.waiting = Run(now, now)

    def start(self, now):
        self.running, self.waiting = self.waiting, None
        self.running.begin(now, self)

    def end_attempt(self, now, status):
        run, self.running = self.running, None
        self.lasted = now - run.started
        self.history.append((run.scheduled, run.started, now, run.attempt, status))
        return run

    def finish(self, now, outcome):
        run = self.end_attempt(now, "STOPPED" if outcome == "postponed" else outcome)
        if outcome == "postponed":
            self.waiting = run.postponement(now + run.delay)
        elif outcome == "FAILED" and not run.final and run.retries < self.retries:
            self.waiting = run.retry(now + self.retry_delay * 2**run.retries)
        else:
            self.ended = outcome

    def cut_short(self, now, died, blamed, recover):
        if blamed and not self.running.stopping:
            self.end_attempt(now, "FAILED")
            self.ended = "FAILED"
            return
        run = self.end_attempt(now, "STOPPED")
        if recover and not run.stopping:
            self.waiting = run.recovery(died)
        else:
            self.ended = "STOPPED"

    def stop(self, now):
        if self.running and self.running.orphan:
            self.running.stopping = "STOPPED"
        elif self.running:
            self.finish(now, "STOPPED")
        elif self.waiting:
            self.waiting, self.ended = None, "STOPPED"
        else:
            raise Refused


def ready(steps):
    """The steps that have not started, and that follow only steps that have succeeded."""
    succeeded = {step.name for step in steps if step.ended == "SUCCEEDED"}
    return [step for step in steps if step.state == "NOT_STARTED" and succeeded.issuperset(step.after)]


def outcome(steps):
    """How a chain has ended in which nothing more can start."""
    endings = {step.ended for step in steps}
    if "FAILED" in endings:
        return "FAILED"
    if "STOPPED" in endings:
        return "STOPPED"
    return "SUCCEEDED"
