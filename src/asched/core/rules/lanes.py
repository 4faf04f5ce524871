"""Lanes group the waiting jobs that the same nodes can run, under the same limit.

A store keeps a queue for each lane, so a node never reads past jobs that it cannot start.

During a deploy, nodes may have different versions of one task. A node whose version cannot take a job notes that
in the job, which then waits in another lane for as long as some node has a version that has not tried it.
"""

from collections.abc import Iterable, Sequence
from enum import Enum, auto
from functools import lru_cache
from hashlib import blake2b

from asched.base.names import key_of
from asched.core.rows import Gate, Holder, JobRow, JobState, Lane, NodeRow
from asched.core.rows.limits import key_gate
from asched.core.rows.runs import ON_NODE
from asched.core.rows.states import SCHEDULED
from asched.core.rules.suspects import is_suspect

WITH_FIELDS = "+"  # In front of the version of a task whose annotations name fields, as a model does.


class Fit(Enum):
    WHOLE = auto()
    IGNORES_FIELDS = auto()
    NONE = auto()


def holder_of(job: JobRow) -> Holder:
    """What holds the job's attempt, or will hold its next one."""
    if job.claim is not None:
        return job.claim.holder
    if job.spec.is_chain:
        return Holder.CHAIN
    if job.step is not None and job.spec.event is not None:
        return Holder.EVENT
    return ON_NODE


def lane_of(job: JobRow) -> Lane:
    declared_job = None
    if job.declared is not None:
        declared_job = job.key
    elif job.step is not None and job.step.root_declared:
        declared_job = job.step.root_key
    spec = job.spec
    is_forced = (job.request is not None and job.request.forced) or (job.step is not None and job.step.forced)
    if holder_of(job) is not ON_NODE:
        # A pause keeps a chain from beginning. In one that is under way, deadlines pass and steps listen for events.
        if is_forced or job.claim is not None or job.step is not None:
            return Lane(declared_job=declared_job, ignores_pauses=True)
        return Lane(declared_job=declared_job, job_class=spec.job_class and key_of(spec.job_class))
    return _shared_lane(
        spec.job_action,
        declared_job,
        spec.job_class,
        spec.destination_name,
        is_suspect(job),
        job.unfit_versions,
        spec.limit_key is not None and spec.job_class is not None,
        is_forced,
    )


def gate_of(job: JobRow) -> Gate | None:
    """That of its key, or else that of the jobs with no key in its class."""
    if job.gate is not None or job.lane.job_class is None:
        return job.gate
    return key_gate(job.lane.job_class, None)


@lru_cache(maxsize=65_536)
def _shared_lane(
    task: str,
    declared_job: str | None,
    job_class: str | None,
    destination: str | None,
    suspect: bool,
    unfit_versions: tuple[str, ...],
    keyed: bool,
    ignores_pauses: bool,
) -> Lane:
    """The cache lets a million jobs share one object."""
    return Lane(
        key_of(task),
        declared_job,
        job_class and key_of(job_class),
        destination and key_of(destination),
        suspect,
        unfit_versions,
        keyed,
        ignores_pauses,
    )


def remote_from(job: JobRow) -> int | None:
    """From when a job that waits for a node with its label shows as REMOTE."""
    if job.state is SCHEDULED and job.lane.destination is not None:
        return job.due
    return None


def shown_state(job: JobRow, now: int) -> JobState:
    since = remote_from(job)
    return JobState.REMOTE if since is not None and since <= now else job.state


def task_version(signature: str, *rest: object) -> str:
    """`rest` is all else that decides what a node's task takes: its credentials, and the code of its validators."""
    return f"{signature}.{blake2b(repr(rest).encode(errors='replace'), digest_size=4).hexdigest()}"


def serves(node: NodeRow, lane: Lane, nodes: Iterable[NodeRow]) -> bool:
    """Whether `node` starts the jobs of a lane. If no version among `nodes` is left to try, it does, and they fail."""
    if not _is_equipped(node, lane):
        return False
    if lane.unfit_versions and _version(node, lane) in lane.unfit_versions:
        return not has_untried_version(lane, nodes)
    return True


def should_pass_on(fit: Fit, lane: Lane, nodes: Iterable[NodeRow]) -> bool:
    """Whether to leave a job to another version of its task. `lane` is the one that the job would then be in."""
    if fit is Fit.WHOLE:
        return False
    if fit is Fit.IGNORES_FIELDS:
        # Fields are often ignored on purpose, so a mere stub in a node that only makes jobs is no reason to wait.
        nodes = [node for node in nodes if node.executes or (_version(node, lane) or "").startswith(WITH_FIELDS)]
    return has_untried_version(lane, nodes)


def has_untried_version(lane: Lane, nodes: Iterable[NodeRow]) -> bool:
    """A node that only makes jobs counts too, by its signature: its code will soon be deployed to the others."""
    tried_signatures = [version.partition(".")[0] for version in lane.unfit_versions]
    for node in nodes:
        version = _version(node, lane)
        if version is None or version in lane.unfit_versions:
            continue
        if node.executes and _is_equipped(node, lane):
            return True
        if not node.executes and version.partition(".")[0] not in tried_signatures:
            return True
    return False


def missing_node(job: JobRow, nodes: Sequence[NodeRow]) -> str | None:
    """What kind of node `job` lacks, if none of `nodes` can run it."""
    lane = lane_of(job)
    if any(serves(node, lane, nodes) for node in nodes):
        return None
    if lane.unfit_versions and has_untried_version(lane, nodes):
        return f"a live node that runs a version of the task {job.spec.job_action!r} which fits its arguments"
    executing = [node for node in nodes if node.executes]
    if lane.destination is not None and not any(lane.destination in node.labels for node in executing):
        return f"a live node with the label {job.spec.destination_name!r}"
    if job.declared is not None and not any(job.key in node.declares for node in executing):
        return "a live node that declares it"
    if job.spec.is_chain:
        return "a live node that runs jobs"
    return f"a live node that runs the task {job.spec.job_action!r}"


def _version(node: NodeRow, lane: Lane) -> str | None:
    return None if lane.task is None else node.task_versions.get(lane.task)


def _is_equipped(node: NodeRow, lane: Lane) -> bool:
    # A job with no action at all has "" as its task. Any node may start it, so that the run fails and says why.
    knows_task = not lane.task or lane.task in node.tasks
    has_label = lane.destination is None or lane.destination in node.labels
    declares_it = lane.declared_job is None or lane.declared_job in node.declares
    return node.executes and knows_task and has_label and declares_it
