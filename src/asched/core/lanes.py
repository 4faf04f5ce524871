"""Lanes group the waiting jobs that the same nodes can run, under the same limit.

A store keeps a queue for each lane, so a node never reads past jobs that it cannot start.
"""

from functools import lru_cache
from typing import NamedTuple

from asched.core.rows import JobRow, NodeRow
from asched.names import key_of

MAX_DEATHS = 3


class Lane(NamedTuple):
    task: str  # Empty for what runs no code, and so needs no slot.
    declared: str
    job_class: str
    destination: str
    suspect: str  # Set if one more death fails these runs. A node takes them one at a time, to tell which is guilty.


@lru_cache(maxsize=65_536)
def _lane(action: str, declared: str, job_class: str | None, destination: str | None, suspect: bool) -> str:
    # Names have no control characters, so a line break parts them safely.
    return "\n".join(
        Lane(key_of(action), declared, key_of(job_class or ""), key_of(destination or ""), "suspect" * suspect)
    )


@lru_cache(maxsize=65_536)
def read_lane(lane: str) -> Lane:
    return Lane(*lane.split("\n"))


def runs_code(job: JobRow) -> bool:
    if job.claim is not None:
        return job.claim.node != 0
    return not job.spec.is_chain and (job.step is None or job.spec.event is None)


def lane_of(job: JobRow) -> str:
    declared = job.key if job.declared else job.step.root_key if job.step and job.step.root_declared else ""
    if not runs_code(job):
        return _lane("", declared, None, None, False)
    run = job.request or job.retry
    return _lane(
        job.spec.job_action,
        declared,
        job.spec.job_class,
        job.spec.destination_name,
        run is not None and run.deaths >= MAX_DEATHS - 1,
    )


def serves(node: NodeRow, lane: Lane) -> bool:
    knows_task = not lane.task or lane.task in node.tasks
    has_label = not lane.destination or lane.destination in node.labels
    return node.executes and knows_task and has_label and (not lane.declared or lane.declared in node.declares)
