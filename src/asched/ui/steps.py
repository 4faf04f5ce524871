"""The steps of a chain's job, in its present run or else its last."""

from typing import NamedTuple

from asched import Client, JobInfo, RunDetails
from asched.base.names import key_of


class StepLine(NamedTuple):
    path: str
    """With the steps that it is nested in, as in `outer.inner`."""
    state: str
    attempt: RunDetails | None = None
    """Its latest one in that run."""
    can_be_altered: bool = False
    is_to_be_skipped: bool = False

    @property
    def problem(self) -> str | None:
        """Why it has failed or stopped, or waits to go on."""
        if self.attempt is None or self.state in ("SUCCEEDED", "SKIPPED"):
            return None
        return self.attempt.summary


async def steps_of(client: Client, job: JobInfo) -> list[StepLine]:
    """After a run, those that it did not reach are left out."""
    if job.job_type != "CHAIN":
        return []
    ended = {key_of(step.step_name): step for step in await client.step_runs(job.name)}
    lines = []
    for step in await client.running_chains(job.name):
        last = ended.pop(key_of(step.step_name), None)
        was_skipped = step.state == "SUCCEEDED" and last is not None and last.status == "SKIPPED"
        state = "SKIPPED" if was_skipped else step.state
        attempt = None if last is None else last.attempt
        lines.append(StepLine(step.step_name, state, attempt, True, step.skip and state == "NOT_STARTED"))
    return lines + [StepLine(step.step_name, step.status, step.attempt) for step in ended.values()]


def failed_steps(steps: list[StepLine]) -> list[StepLine]:
    """Those that have failed or been stopped. The innermost come first, since their errors say most."""
    passed = tuple(f"{step.path}." for step in steps if step.state in ("SUCCEEDED", "SKIPPED"))
    failed = [step for step in steps if step.state in ("FAILED", "STOPPED") and not step.path.startswith(passed)]
    return sorted(failed, key=lambda step: (step.state != "FAILED", -step.path.count(".")))
