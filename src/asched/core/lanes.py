"""Lanes group the waiting jobs that the same nodes can run, under the same limit.

A store keeps a queue for each lane, so a node never reads past jobs that it cannot start.

During a deploy, nodes may have different versions of one task. A node whose version cannot take a job notes that
in the job, which then waits in another lane for as long as some node has a version that has not tried it.
"""

from collections.abc import Iterable
from enum import Enum, auto
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

from asched.core.deaths import is_suspect
from asched.core.rows import JobRow, NodeRow
from asched.names import key_of

WITH_FIELDS = "+"  # In front of the version of a task whose annotations name fields, as a model does.


class Fit(Enum):
    WHOLE = auto()
    IGNORES_FIELDS = auto()
    NONE = auto()


class Lane(NamedTuple):
    task: str  # Empty for what runs no code, and so needs no slot.
    declared: str
    job_class: str
    destination: str
    suspect: str  # Set if one more death may fail these runs. See `deaths`.
    unfit: tuple[str, ...]  # The versions of the task that cannot take these jobs.


@lru_cache(maxsize=65_536)
def _lane(
    action: str, declared: str, job_class: str | None, destination: str | None, suspect: bool, unfit: tuple[str, ...]
) -> str:
    # Names have no control characters, so tabs and line breaks part them safely.
    task = "\t".join([key_of(action), *unfit])
    return "\n".join([task, declared, key_of(job_class or ""), key_of(destination or ""), "suspect" * suspect])


@lru_cache(maxsize=65_536)
def read_lane(lane: str) -> Lane:
    task_and_versions, declared, job_class, destination, suspect = lane.split("\n")
    task, *unfit = task_and_versions.split("\t")
    return Lane(task, declared, job_class, destination, suspect, tuple(unfit))


def runs_code(job: JobRow) -> bool:
    if job.claim is not None:
        return job.claim.node != 0
    return not job.spec.is_chain and (job.step is None or job.spec.event is None)


def lane_of(job: JobRow) -> str:
    declared = job.key if job.declared else job.step.root_key if job.step and job.step.root_declared else ""
    if not runs_code(job):
        return _lane("", declared, None, None, False, ())
    return _lane(
        job.spec.job_action,
        declared,
        job.spec.job_class,
        job.spec.destination_name,
        is_suspect(job.request or job.retry),
        job.unfit,
    )


def task_version(signature: str, *rest: object) -> str:
    """`rest` is all else that decides what a node's task takes: its credentials, and the code of its validators."""
    return f"{signature}.{blake2b(repr(rest).encode(errors='replace'), digest_size=4).hexdigest()}"


def serves(node: NodeRow, lane: Lane, nodes: Iterable[NodeRow]) -> bool:
    """Whether `node` starts the jobs of a lane. If no version among `nodes` is left to try, it does, and they fail."""
    if not _is_equipped(node, lane):
        return False
    return not lane.unfit or node.task_versions.get(lane.task) not in lane.unfit or not has_untried_version(lane, nodes)


def should_pass_on(fit: Fit, lane: Lane, nodes: Iterable[NodeRow]) -> bool:
    """`lane` is the one that the job would go to.

    Fields are often ignored on purpose, so a mere stub in a node that only makes jobs is no reason to wait.
    """
    if fit is Fit.IGNORES_FIELDS:
        nodes = [
            node for node in nodes if node.executes or node.task_versions.get(lane.task, "").startswith(WITH_FIELDS)
        ]
    return fit is not Fit.WHOLE and has_untried_version(lane, nodes)


def has_untried_version(lane: Lane, nodes: Iterable[NodeRow]) -> bool:
    """A node that only makes jobs counts too, by its signature: its code is on its way to the others."""
    signatures = [version.partition(".")[0] for version in lane.unfit]
    for node in nodes:
        if (version := node.task_versions.get(lane.task)) is None or version in lane.unfit:
            continue
        if _is_equipped(node, lane) if node.executes else version.partition(".")[0] not in signatures:
            return True
    return False


def _is_equipped(node: NodeRow, lane: Lane) -> bool:
    knows_task = not lane.task or lane.task in node.tasks
    has_label = not lane.destination or lane.destination in node.labels
    return node.executes and knows_task and has_label and (not lane.declared or lane.declared in node.declares)
