"""The Python log: one line for each run, and for what an operator should hear of."""

import logging

from asched.core.rows import Entry
from asched.instants import SECOND

logger = logging.getLogger("asched")

_LEVELS = {
    "SUCCEEDED": logging.INFO,
    "FAILED": logging.WARNING,
    "STOPPED": logging.WARNING,
    "BROKEN": logging.ERROR,
    "CHAIN_STALLED": logging.WARNING,
    "MISSED": logging.WARNING,
    "OVER_MAX_DUR": logging.WARNING,
}


def log_entry(entry: Entry) -> None:
    level = _LEVELS.get(entry.status or entry.operation, logging.INFO)
    if not logger.isEnabledFor(level):
        return
    name = entry.job_name if entry.step is None else f"{entry.job_name}.{entry.step}"
    info = f": {entry.info}" if entry.info else ""
    if entry.operation == "BROKEN":
        logger.error("%s is BROKEN%s. It will not run until it is enabled.", name, info)
    elif (details := entry.details) is None or entry.operation == "MISSED":
        logger.log(level, "%s %s%s", name, entry.operation, info)
    else:
        attempt = f" (attempt {details.attempt})" if details.attempt > 1 else ""
        logger.log(
            level,
            "%s %s in %.3f s%s%s",
            entry.job_name,
            entry.status,
            details.duration / SECOND,
            attempt,
            info,
        )
