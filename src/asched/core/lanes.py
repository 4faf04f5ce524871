"""Lanes group the waiting jobs that the same nodes can run.

A store keeps a queue for each lane, so a node never reads past jobs that are not for it.
"""

from functools import lru_cache

from asched.core.rows import JobRow, NodeRow
from asched.names import key_of

MAX_DEATHS = 3


@lru_cache(maxsize=16_384)
def _lane(action: str, declared_key: str, suspect: bool) -> str:
    # Names have no control characters, so a line break parts them safely.
    return f"{key_of(action)}\n{declared_key}\n{'suspect' if suspect else ''}"


def lane_of(job: JobRow) -> str:
    run = job.request or job.retry
    suspect = run is not None and run.deaths >= MAX_DEATHS - 1
    return _lane(job.spec.job_action, job.key if job.declared else "", suspect)


def is_suspect(lane: str) -> bool:
    """Whether one more death fails these runs. A node takes them one at a time, to tell which is guilty."""
    return not lane.endswith("\n")


def serves(node: NodeRow, lane: str) -> bool:
    task, declared_key, _ = lane.split("\n")
    return node.executes and task in node.tasks and (not declared_key or declared_key in node.declares)
