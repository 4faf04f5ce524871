"""The attributes as keyword arguments, for type checkers. A test keeps these in step with the definitions."""

from collections.abc import Sequence
from datetime import datetime, timedelta, tzinfo
from typing import TypedDict

from asched.core.definitions.chains import Rule, Step
from asched.core.definitions.value_types import Action, Arguments, HasName, LimitKey, Rate, Retry


class TaskDefaults(TypedDict, total=False):
    auto_drop: bool | None
    max_failures: int | None
    max_runs: int | None
    restart_on_failure: bool | Retry | None
    failure_backoff: timedelta | None
    restart_on_recovery: bool | None
    schedule_limit: timedelta | None
    catch_up: bool | None
    jitter: timedelta | None
    timeout: timedelta | None
    max_run_duration: timedelta | None
    job_priority: int | None
    job_class: str | HasName | None
    limit_key: LimitKey | None
    blackout: str | HasName | None
    stop_on_window_close: bool | None
    destination_name: str | None
    credential_name: str | None
    comments: str | None


class _WithDates(TaskDefaults, total=False):
    start_date: datetime | None
    end_date: datetime | None
    timezone: str | tzinfo | None
    enabled: bool | None


class ItemAttributes(_WithDates, total=False):
    delay: timedelta | None


class SubmitAttributes(_WithDates, total=False):
    repeat_interval: str | timedelta | None
    schedule_name: str | HasName | None
    event: str | None


class HandlerAttributes(_WithDates, total=False):
    arguments: Arguments | None
    delay: timedelta | None


class DeclaredJobAttributes(HandlerAttributes, total=False):
    schedule_name: str | HasName | None
    event: str | None


class JobAttributes(DeclaredJobAttributes, total=False):
    job_action: Action | None
    program_name: str | HasName | None
    repeat_interval: str | timedelta | None


class AnyAttributes(JobAttributes, total=False):
    """Those of every kind of definition."""

    program_action: Action
    argument_names: Sequence[str | None] | None
    max_concurrency: int | None
    rate: Rate | None
    key_concurrency: int | None
    key_rate: Rate | None
    log_history: timedelta | None
    duration: timedelta
    steps: Sequence[Step]
    rules: Sequence[Rule] | None
    evaluation_interval: timedelta | None
