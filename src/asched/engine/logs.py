"""The Python log: one line for each run, and for what an operator should hear of."""

import logging
from typing import Any

from asched.base.instants import SECOND
from asched.base.names import key_of, with_step
from asched.core.rows import Entry

logger = logging.getLogger("asched")

_LEVELS = {
    "SUCCEEDED": logging.INFO,
    "FAILED": logging.WARNING,
    "STOPPED": logging.WARNING,
    "BROKEN": logging.ERROR,
    "CHAIN_STALLED": logging.WARNING,
    "MISSED": logging.WARNING,
    "OVER_MAX_DUR": logging.WARNING,
    "TIMEOUT": logging.WARNING,
}


def log_entry(entry: Entry, task: str | None, exc_info: Any) -> None:
    level = _LEVELS.get(entry.status or entry.operation, logging.INFO)
    if not logger.isEnabledFor(level):
        return
    name = with_step(entry.job_name, entry.step)
    info = f": {entry.info}" if entry.info else ""
    details = entry.details
    fields = {
        "asched_job": entry.job_name,
        "asched_step": entry.step,
        "asched_task": task,
        "asched_operation": entry.operation,
        "asched_status": entry.status,
        "asched_run_key": details and details.run_key,
        "asched_attempt": details and details.attempt,
    }
    if entry.operation == "BROKEN":
        logger.error("%s is BROKEN%s. It will not run until it is enabled.", name, info, extra=fields)
    elif details is None or entry.operation == "MISSED":
        logger.log(level, "%s %s%s", name, entry.operation, info, extra=fields)
    else:
        attempt = f" (attempt {details.attempt})" if details.attempt > 1 else ""
        if level > logging.INFO and task is not None and key_of(task) != key_of(entry.step or entry.job_name):
            name = f"{name} (task {task})"
        seconds = details.duration / SECOND
        logger.log(
            level, "%s %s in %.3f s%s%s", name, entry.status, seconds, attempt, info, exc_info=exc_info, extra=fields
        )
