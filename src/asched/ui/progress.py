"""What running attempts have said of their progress."""

from asched import Client, JobInfo, RunningJob


async def reporting_progress(client: Client, job: JobInfo) -> list[RunningJob]:
    """The attempts of the job and of its steps that have called `progress`."""
    if job.state != "RUNNING":
        return []
    return [run for run in await client.running_jobs(job.name) if run.done is not None]


def progress_in_words(run: RunningJob, *, with_step: bool = False) -> str:
    if run.done is None:
        return ""
    step = f"{run.step_name}: " if with_step and run.step_name else ""
    if run.total is None:
        return f"{step}{_number(run.done)} done"
    words = f"{step}{_number(run.done)} of {_number(run.total)}"
    if run.total > 0 and run.done <= run.total:
        percent = round(run.done / run.total * 100)
        return f"{words} ({percent if run.done == run.total else min(percent, 99)}%)"
    return words


def _number(value: float) -> str:
    return f"{value:,.3f}".rstrip("0").removesuffix(".")
