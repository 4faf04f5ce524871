"""The rows of steps. A step has one while it is under way, and is then claimed like any job."""

from msgspec.structs import replace

from asched.core.chains.arguments import NO_ARGUMENTS, for_steps
from asched.core.chains.step_states import HAS_ROW
from asched.core.definitions.attributes import attributes_of, is_given, spec_defaults_of
from asched.core.definitions.chains import Step
from asched.core.definitions.kinds import Job
from asched.core.rows import ChainRun, JobRow, JobSpec, LinkedWindow, StepOf, StepSpec

_INHERITED = [name for name, attribute in attributes_of(Job).items() if attribute.steps_inherit]
_FROM_TASK = [*_INHERITED, *spec_defaults_of(Step), "max_run_duration"]


def step_key(parent_id: int, index: int) -> str:
    """No name has a tab in it, so this is never the key of a job."""
    return f"{parent_id}\t{index}"


def keys_of_steps_under_way(job: JobRow) -> list[str]:
    if job.chain_run is None:
        return []
    return [step_key(job.id, index) for index, state in enumerate(job.chain_run.states.encode()) if state in HAS_ROW]


def blackouts_for_steps(job: JobRow, task_defaults: JobSpec | None = None) -> tuple[LinkedWindow, ...]:
    """Those of the chain's job, and of the step's task."""
    if job.claim is not None and job.claim.run.forced:
        return ()
    return job.spec.blackouts if task_defaults is None else job.spec.blackouts + task_defaults.blackouts


def _with_task_defaults(spec: JobSpec, defaults: JobSpec) -> JobSpec:
    """A step's own value comes first, then that of its chain's job, then its task's."""
    values = {name: getattr(defaults, name) for name in _FROM_TASK if not is_given(Job, spec, name)}
    return replace(spec, task_defaults=defaults, **values)


def step_row(
    step_id: int, job: JobRow, chain_run: ChainRun, index: int, step: StepSpec, now: int, delay: int
) -> JobRow:
    """`job` is the row that runs the chain. In a nested chain, that is a step itself."""
    handed_down = for_steps(job.spec)
    spec = JobSpec(
        step.action,
        step.arguments,
        start_date=now + delay if delay else None,
        auto_drop=False,
        restart_on_failure=step.restart_on_failure,
        timeout=step.timeout,
        event=step.event,
        is_chain=step.is_chain,
        refusal=step.refusal,
        blackouts=() if step.event else blackouts_for_steps(job, step.task_defaults),
        default_zone=job.spec.zone,
        chain_arguments=None if step.event or handed_down == NO_ARGUMENTS else handed_down,
        overridable=step.overridable,
        explicit=(*step.explicit, *(name for name in job.spec.explicit if name in _INHERITED)),
        **{name: getattr(job.spec, name) for name in _INHERITED},
    )
    if step.task_defaults is not None:
        spec = _with_task_defaults(spec, step.task_defaults)
    if step.restart_on_recovery is not None:
        spec = replace(spec, restart_on_recovery=step.restart_on_recovery)
    if job.step is None:
        declared = job.declared is not None
        assert job.claim is not None
        run = job.claim.run
        step_of = StepOf(
            job.key,
            index,
            step.name,
            job.key,
            job.id,
            declared,
            chain_run.id,
            chain_run.digest,
            run.forced,
            run.scheduled_at,
        )
    else:
        step_of = replace(job.step, parent_key=job.key, index=index, path=f"{job.step.path}.{step.name}")
    key = step_key(job.id, index)
    return JobRow(step_id, job.name, key, now, spec, origin=job.origin, step=step_of, after_batch=job.after_batch)
