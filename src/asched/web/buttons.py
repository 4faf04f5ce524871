"""Which changes a job or a step can take just now. Their names are those of `changes`."""

from asched import JobInfo
from asched.ui.steps import StepLine

_UNDER_WAY = ("RUNNING", "CHAIN_STALLED", "RETRY SCHEDULED")


def buttons_of_job(job: JobInfo) -> dict[str, str]:
    """The label of each change."""
    waits_for = job.waiting_for or ""
    if job.enabled:
        buttons = {"disable": "Disable"}
    else:
        buttons = {"enable": "Retry" if job.state in ("FAILED", "STOPPED") else "Enable"}
    if job.queued:
        buttons["cancel"] = "Cancel the queued run"
    elif job.state == "BROKEN":
        buttons["force"] = "Run now; a success re-enables it"
    elif job.state not in ("RUNNING", "CHAIN_STALLED") and not waits_for.startswith("the end of its batch"):
        is_paused = waits_for.startswith("the end of the pause")
        buttons |= {"force": "Run now, despite the pause"} if is_paused else {"run": "Run now"}
    if job.state in _UNDER_WAY and not (job.stopping or job.queued):
        buttons["stop"] = "Stop"
    elif job.backfill_left:
        buttons["stop"] = "Give up the backfill"
    return buttons


def buttons_of_step(step: StepLine) -> dict[str, str]:
    if not step.can_be_altered:
        return {}
    if step.state == "NOT_STARTED":
        return {"unskip": "Do not skip"} if step.is_to_be_skipped else {"skip": "Skip"}
    if step.state == "PAUSED":
        return {"go": "Go", "skip": "Skip"} | ({} if step.attempt is None else {"redo": "Redo"})
    if step.state in ("FAILED", "STOPPED"):
        return {"redo": "Redo", "skip": "Skip"}
    if step.state in ("SUCCEEDED", "SKIPPED"):
        return {"redo": "Redo"}
    return {"stop-step": "Stop"}
