"""What the jobs and the chain steps of the model have in common. Time is in milliseconds."""

from dataclasses import dataclass


class Refused(Exception):
    pass


@dataclass(frozen=True)
class Event:
    name: str
    at: int
    job_name: str | None = None
    payload: int | None = None


@dataclass(eq=False, kw_only=True)
class Worker:
    """A job or a step, as far as its task goes."""

    timeout: int | None = None
    retries: int = 0
    retry_delay: int = 0
    task: str = "work"  # Or "picky", which has defaults and retries only an OSError.
    inherits: tuple = ()  # The attributes that its definition leaves to the task.

    takes: int = 0
    fails: bool = False
    error: str = "OSError"
    postpones: tuple = ()  # The attempts of each run that raise RetryAfter(delay).
    delay: int = 0

    @property
    def fails_for_good(self):
        return self.error == "final JobError" or (self.task == "picky" and self.error != "OSError")


@dataclass
class Run:
    scheduled: int
    due: int
    manual: bool = False
    forced: bool = False
    attempt: int = 1
    retries: int = 0
    deaths: int = 0
    event: Event | None = None
    recovering: bool = False
    postponed: bool = False
    started: int | None = None
    ends: int | None = None
    outcome: str = ""
    final: bool = False
    delay: int = 0
    orphan: bool = False
    stopping: str | None = None  # How a run will end that was told to, once its steps or its lease have run out.

    @property
    def interrupted(self):
        """Whether the attempt before this one ended without failing."""
        return self.recovering or self.postponed

    def begin(self, now, worker):
        self.started, self.ends = now, now + worker.takes
        if worker.timeout is not None and worker.timeout < worker.takes:
            self.ends, self.outcome = now + worker.timeout, "FAILED"
        elif self.attempt in worker.postpones:
            self.outcome, self.delay = "postponed", max(worker.delay, 1000)
        elif worker.fails:
            self.outcome, self.final = "FAILED", worker.fails_for_good
        else:
            self.outcome = "SUCCEEDED"

    def postponement(self, at):
        return Run(self.scheduled, at, attempt=self.attempt + 1, retries=self.retries, event=self.event, postponed=True)

    def retry(self, at):
        return Run(self.scheduled, at, attempt=self.attempt + 1, retries=self.retries + 1, event=self.event)

    def recovery(self, died):
        return Run(
            self.scheduled,
            self.due,
            manual=self.manual,
            forced=self.forced,
            attempt=self.attempt + 1,
            retries=self.retries,
            deaths=self.deaths + died,
            event=self.event,
            recovering=True,
        )
