"""Turns the model's jobs, windows and times into asched's."""

from datetime import timedelta

from support import T0

from asched import Chain, Job, Retry, Step, Window

MS = timedelta(milliseconds=1)


def span(milliseconds):
    return None if milliseconds is None else milliseconds * MS


def moment(milliseconds):
    return None if milliseconds is None else T0 + milliseconds * MS


def window_definition(window):
    return Window(window.name, span(window.every), span(window.lasts), start_date=moment(window.start))


def policy(worker):
    """The attributes that a task may have defaults for."""
    return {
        "timeout": None if "timeout" in worker.inherits else span(worker.timeout),
        "restart_on_failure": None if "retries" in worker.inherits else Retry(worker.retries, span(worker.retry_delay)),
    }


def step_definition(step):
    if step.event:
        return Step(step.name, event=step.event, after=step.after, timeout=span(step.timeout))
    return Step(step.name, step.task, after=step.after, **policy(step))


def definitions(job):
    if not job.steps:
        return [job_definition(job, job.task)]
    chain = Chain(f"chain of {job.name}", [step_definition(step) for step in job.steps])
    return [chain, job_definition(job, chain.name)]


def job_definition(job, action):
    if job.event:
        when = {"event": job.event}
    elif job.window:
        when = {"schedule_name": job.window.name, "stop_on_window_close": job.stop_on_close}
    else:
        when = {"start_date": moment(job.start), "repeat_interval": span(job.every), "end_date": moment(job.end)}
    return Job(
        job.name,
        action,
        **when,
        **policy(job),
        blackout=job.blackout.name if job.blackout else None,
        max_failures=job.max_failures,
        max_runs=job.max_runs,
        failure_backoff=span(job.backoff),
        catch_up=job.catch_up,
        schedule_limit=span(job.limit),
        restart_on_recovery=job.recover,
        job_priority=job.priority,
        auto_drop=job.auto_drop,
    )
