"""The read-only SQL views under Oracle's names, for both databases.

They only select. What takes a rule to work out is stored by the engine (`codec.Shown`), or looked up in a table that
the core provides. A field that equals its default is absent from the JSON, which is why some reads have a default.

On PostgreSQL users' own views and grants may depend on these, so a column never moves or changes its type.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from asched.base.instants import DAY
from asched.core.chains.step_states import StepState, shown_code, shown_state
from asched.core.definitions.attributes import attributes_of, defaults_of, spec_defaults_of
from asched.core.definitions.chains import Chain, Step
from asched.core.definitions.kinds import Job, Program, Schedule, Window
from asched.core.definitions.value_types import SqlType

_NEVER = "'4000-01-01 00:00:00+00:00'"
_NO_OWNER = "'ASCHED'"  # Not NULL, which a test such as owner <> 'SYS' would leave out.


class Dialect(Protocol):
    """Each method gives a piece of SQL. A `path` is the keys that lead to a value in `json`, parted by dots."""

    jobs: str
    """A table of jobs and steps. Its `runtime`, `definition` and `shown` are JSON."""
    now: str
    """In microseconds."""
    tab: str

    def table(self, name: str) -> str: ...

    def view(self, name: str) -> str: ...

    def parsed_table(self, name: str, plain: str, json: Sequence[str]) -> str:
        """A table with the `plain` columns as they are, and with these columns parsed as JSON."""

    def parse(self, text: str) -> str: ...

    def part(self, json: str, path: str) -> str:
        """The JSON at that path."""

    def value(self, json: str, path: str, sql_type: SqlType) -> str:
        """The value as the views show one of that type, or NULL. A flag is a boolean here."""

    def instant(self, micros: str) -> str: ...

    def time_since(self, micros: str) -> str: ...

    def count_of(self, arguments: str) -> str:
        """The length of the list or the object in that JSON text."""

    def length(self, json: str, path: str) -> str: ...

    def elements(self, json: str, path: str, name: str) -> str:
        """A table `name` of a list's items, with `value`, and with their index from 0 as `key`."""

    def member(self, json: str, key: str) -> str:
        """The JSON of an object's member, whose key is given in SQL."""

    def dbms_job_number(self, name: str) -> tuple[str, str]:
        """The condition that a name is that of a DBMS_JOB job, and the job's number."""

    def schema_in(self, name: str) -> str:
        """What comes before the first dot of a name in upper case, if that could be a schema's name. Else NULL."""


def _flag(condition: str) -> str:
    return f"CASE WHEN {condition} THEN 'TRUE' ELSE 'FALSE' END"


class _Json:
    """Reads the fields of one JSON object."""

    def __init__(self, sql: Dialect, json: str, prefix: str = "") -> None:
        self._sql, self._json, self._prefix = sql, json, prefix

    def get(self, path: str, sql_type: SqlType, default: object = None) -> str:
        value = self._sql.value(self._json, self._prefix + path, sql_type)
        if default is None:
            return value
        return f"coalesce({value}, {default!r})"

    def text(self, path: str) -> str:
        return self.get(path, SqlType.TEXT)

    def name(self, path: str) -> str:
        return self.get(path, SqlType.NAME)

    def number(self, path: str, default: int | None = None) -> str:
        return self.get(path, SqlType.NUMBER, default)

    def instant(self, path: str) -> str:
        return self.get(path, SqlType.INSTANT)

    def duration(self, path: str) -> str:
        return self.get(path, SqlType.DURATION)

    def holds(self, path: str, default: bool = False) -> str:
        return self.get(path, SqlType.FLAG, default)

    def attribute_columns(self, kind: type, from_task: "_Json | None" = None) -> dict[str, str]:
        """The columns that this kind of definition declares. `from_task` has the values that it took from its task."""
        columns = {}
        for name, attribute in attributes_of(kind).items():
            default = (defaults_of(kind) | spec_defaults_of(kind))[name]
            source = self if from_task is None or not attribute.from_task else _Either(from_task, self)
            for column in attribute.columns:
                sql_type = column.sql_type or attribute.value_type.sql_type
                if sql_type is SqlType.FLAG:
                    columns[column.name] = _flag(source.get(name, sql_type, default))
                elif sql_type is SqlType.IS_SET:
                    columns[column.name] = _flag(f"{source.get(name, SqlType.TEXT)} IS NOT NULL")
                elif sql_type is SqlType.NUMBER:
                    columns[column.name] = source.get(name, sql_type, default)
                else:
                    columns[column.name] = source.get(name, sql_type, column.default)
        return columns


class _Either(NamedTuple):
    """Reads a field from the first of two objects that has it."""

    first: _Json
    second: _Json

    def get(self, path: str, sql_type: SqlType, default: object = None) -> str:
        return f"coalesce({self.first.get(path, sql_type)}, {self.second.get(path, sql_type, default)})"


class _Select(NamedTuple):
    columns: Mapping[str, str]
    source: str
    order: str = ""
    """The columns that come first."""

    def __str__(self) -> str:
        names = dict.fromkeys([*self.order.split(), *self.columns])
        selected = ",\n       ".join(f'{self.columns[name]} AS "{name}"' for name in names)
        return f"SELECT {selected}\n  FROM {self.source}"


class OracleViews:
    def __init__(self, sql: Dialect) -> None:
        self._sql = sql
        self._runtime, self._shown = _Json(sql, "job.runtime"), _Json(sql, "job.shown")
        self._written = _Json(sql, "job.definition", "written.")
        self._linked = _Json(sql, "job.definition", "linked.values.")
        self._row, self._spec = _Json(sql, "stored.data"), _Json(sql, "stored.data", "spec.")

    def all(self) -> dict[str, str]:
        """The SELECT of each, by its name. Those that others select from come first."""
        views = {"user_jobs": self._dbms_jobs(), "dba_jobs_running": self._dbms_jobs_running()}
        for_dba = {
            "jobs": self._with_users(self._dbms_jobs()),
            "scheduler_job_classes": self._job_classes(),
            "scheduler_windows": self._windows(),
        }
        for name, (select, name_column) in self._of_one_user().items():
            views[f"user_scheduler_{name}"] = select
            for_dba[f"scheduler_{name}"] = self._with_owner(select, name_column)
        views |= {f"dba_{name}": select for name, select in for_dba.items()}
        twins = {f"all_{name}": f"SELECT * FROM {self._sql.view(f'dba_{name}')}" for name in for_dba}
        return {name: str(select) for name, select in views.items()} | twins

    def _of_one_user(self) -> dict[str, tuple[_Select, str]]:
        """Each with the column whose name may begin with a schema."""
        return {
            "jobs": (self._jobs(), "job_name"),
            "job_log": (self._job_log(), "job_name"),
            "job_run_details": (self._job_run_details(), "job_name"),
            "running_jobs": (self._running_jobs(), "job_name"),
            "programs": (self._programs(), "program_name"),
            "schedules": (self._schedules(), "schedule_name"),
            "chains": (self._chains(), "chain_name"),
            "chain_steps": (self._chain_steps(), "chain_name"),
            "chain_rules": (self._chain_rules(), "chain_name"),
            "running_chains": (self._running_chains(), "job_name"),
        }

    def _with_owner(self, select: _Select, name_column: str) -> _Select:
        """HR.NIGHTLY shows as NIGHTLY, with the owner HR."""
        name = select.columns[name_column]
        schema = self._sql.schema_in(name)
        parted = {
            "owner": f"coalesce({schema}, {_NO_OWNER})",
            name_column: f"substr({name}, coalesce(length({schema}) + 2, 1))",
        }
        return _Select({**select.columns, **parted}, select.source, f"owner {select.order}")

    def _with_users(self, select: _Select) -> _Select:
        users = dict.fromkeys(("log_user", "priv_user", "schema_user"), f"CAST({_NO_OWNER} AS text)")
        return _Select({**select.columns, **users}, select.source, f"job {' '.join(users)}")

    def _history(self) -> str:
        return self._stored("history", "id, at, is_run, class")

    def _definitions(self) -> str:
        return self._stored("definition", "kind")

    def _stored(self, table: str, columns: str) -> str:
        return self._sql.parsed_table(table, columns, ["data"]) + " AS stored"

    def _jobs(self) -> _Select:
        runtime, shown = self._runtime, self._shown
        arguments = f"coalesce({self._linked.text('arguments')}, {self._written.text('arguments')})"
        columns = {
            "job_name": runtime.name("name"),
            "job_type": f"CASE WHEN {self._linked.holds('is_chain')} THEN 'CHAIN' ELSE 'STORED_PROCEDURE' END",
            "number_of_arguments": self._sql.count_of(arguments),
            "enabled": _flag(shown.holds("enabled")),
            "state": f"CASE WHEN {shown.number('remote_from')} <= {self._sql.now} THEN 'REMOTE' ELSE job.state END",
            "run_count": runtime.number("run_count", 0),
            "failure_count": runtime.number("failure_count", 0),
            "retry_count": shown.number("retry_count", 0),
            "last_start_date": runtime.instant("last_start"),
            "last_run_duration": runtime.duration("last_duration"),
            "next_run_date": shown.instant("next_run_at"),
            "deferred_drop": _flag(runtime.holds("drop_after_run")),
            **self._written.attribute_columns(Job, from_task=self._linked),
        }
        order = """job_name job_type job_action program_name number_of_arguments schedule_name start_date
            repeat_interval end_date job_class enabled auto_drop state job_priority run_count max_runs failure_count
            max_failures retry_count last_start_date last_run_duration next_run_date schedule_limit max_run_duration
            restartable restart_on_failure restart_on_recovery stop_on_window_close deferred_drop destination
            credential_name comments"""
        return _Select(columns, f"{self._sql.jobs} WHERE job.kind = 'job'", order)

    def _entry_columns(self) -> dict[str, str]:
        return {
            "log_id": "stored.id",
            "log_date": self._sql.instant("stored.at"),
            "job_name": self._row.name("job_name"),
            "job_subname": self._row.name("step"),
        }

    def _job_log(self) -> _Select:
        columns = {
            **self._entry_columns(),
            "job_class": "upper(coalesce(nullif(stored.class, ''), 'DEFAULT_JOB_CLASS'))",
            "operation": self._row.text("operation"),
            "status": self._row.text("status"),
            "additional_info": self._row.text("info"),
        }
        return _Select(columns, self._history())

    def _job_run_details(self) -> _Select:
        details = _Json(self._sql, "stored.data", "details.")
        columns = {
            **self._entry_columns(),
            "status": self._row.text("status"),
            "error#": details.number("error_code", 0),
            "req_start_date": details.instant("scheduled_at"),
            "actual_start_date": details.instant("started"),
            "run_duration": details.duration("duration"),
            "instance_id": details.text("node"),
            "additional_info": self._row.text("info"),
            "errors": details.text("error"),
            "output": details.text("output"),
        }
        return _Select(columns, f"{self._history()} WHERE stored.is_run = 1")

    def _running_jobs(self) -> _Select:
        columns = {
            "job_name": self._runtime.name("name"),
            "job_subname": self._runtime.name("step.path"),
            "running_instance": self._runtime.text("claim.node_name"),
            "elapsed_time": self._sql.time_since(self._runtime.number("claim.started")),
        }
        return _Select(columns, f"{self._sql.jobs} WHERE job.holder IS NOT NULL")

    def _programs(self) -> _Select:
        columns = {
            "program_name": self._row.name("name"),
            "program_type": "'STORED_PROCEDURE'",
            "number_of_arguments": self._sql.count_of(self._spec.text("arguments")),
            "enabled": _flag(self._row.holds("enabled", default=True)),
            **self._spec.attribute_columns(Program),
        }
        order = "program_name program_type program_action number_of_arguments enabled"
        return _Select(columns, f"{self._definitions()} WHERE stored.kind = 'program'", order)

    def _schedules(self) -> _Select:
        columns = {
            "schedule_name": self._row.name("name"),
            "schedule_type": "'CALENDAR'",
            **self._spec.attribute_columns(Schedule),
        }
        order = "schedule_name schedule_type start_date repeat_interval end_date"
        return _Select(columns, f"{self._definitions()} WHERE stored.kind = 'schedule'", order)

    def _job_classes(self) -> _Select:
        columns = {
            "job_class_name": self._row.name("name"),
            "log_history": f"{self._spec.number('log_history')} / {DAY}",
            "max_concurrency": self._spec.number("max_concurrency"),
            "comments": self._spec.text("comments"),
        }
        return _Select(columns, f"{self._definitions()} WHERE stored.kind = 'class'")

    def _windows(self) -> _Select:
        columns = {
            "owner": "CAST('SYS' AS text)",
            "window_name": self._row.name("name"),
            "duration": self._spec.duration("duration"),
            "enabled": _flag(self._row.holds("enabled", default=True)),
            **self._spec.attribute_columns(Window),
        }
        order = "owner window_name start_date repeat_interval duration enabled"
        return _Select(columns, f"{self._definitions()} WHERE stored.kind = 'window'", order)

    def _chains(self) -> _Select:
        columns = {
            "chain_name": self._row.name("name"),
            "number_of_rules": f"coalesce({self._sql.length('stored.data', 'spec.rules')}, 0)",
            "number_of_steps": self._sql.length("stored.data", "spec.steps"),
            "enabled": _flag(self._row.holds("enabled", default=True)),
            **self._spec.attribute_columns(Chain),
        }
        return _Select(columns, f"{self._definitions()} WHERE stored.kind = 'chain'")

    def _chain_steps(self) -> _Select:
        step, steps = _Json(self._sql, "step.value"), self._sql.elements("stored.data", "spec.steps", "step")
        columns = {"chain_name": self._row.name("name"), "step_name": step.name("name"), **step.attribute_columns(Step)}
        order = "chain_name step_name program_name event_schedule_name skip pause pause_before restart_on_failure"
        return _Select(columns, f"{self._definitions()} CROSS JOIN {steps} WHERE stored.kind = 'chain'", order)

    def _chain_rules(self) -> _Select:
        rule, rules = _Json(self._sql, "rule.value"), self._sql.elements("stored.data", "spec.rules", "rule")
        columns = {
            "chain_name": self._row.name("name"),
            "rule_name": rule.name("name"),
            **{name: rule.text(name) for name in ("condition", "action", "comments")},
        }
        return _Select(columns, f"{self._definitions()} CROSS JOIN {rules} WHERE stored.kind = 'chain'")

    def _running_chains(self) -> _Select:
        sql, run = self._sql, _Json(self._sql, "job.runtime", "chain_run.")
        step, index = _Json(sql, "step.value"), "CAST(step.key AS text)"
        altered = _Json(sql, sql.member(sql.part("job.runtime", "chain_run.flags"), index))
        code = _Json(sql, sql.member(sql.part("job.runtime", "chain_run.codes"), index)).number("")
        columns = {
            "job_name": self._runtime.name("name"),
            "job_subname": self._runtime.name("step.path"),
            "chain_name": run.name("chain"),
            "step_name": step.name("name"),
            "state": "CASE WHEN known.ask_row THEN coalesce(own.state, known.state) ELSE known.state END",
            "error_code": f"CASE WHEN known.code IS NOT NULL THEN coalesce({code}, known.code) END",
            "completed": _flag("known.code IS NOT NULL"),
        }
        for flag in ("skip", "pause", "pause_before"):
            columns[flag] = _flag(f"coalesce({altered.get(flag, SqlType.FLAG)}, {step.holds(flag)})")
        chain = sql.member(sql.parse("kept.chains"), run.text("chain"))
        source = f"""{sql.jobs}
  JOIN {sql.table("chain_copy")} AS kept ON kept.run_id = {run.text("id")}
 CROSS JOIN {sql.elements(chain, "steps", "step")}
  JOIN ({_step_states()}) AS known ON known.letter = substr({run.text("states")}, step.key + 1, 1)
  LEFT JOIN {sql.table("job")} AS own ON own.key = CAST(job.id AS text) || {sql.tab} || {index}
 WHERE job.holder = 'chain'"""
        return _Select(columns, source)

    def _dbms_jobs(self) -> _Select:
        """As in Oracle, `broken` is Y or N here."""
        is_dbms_job, number = self._sql.dbms_job_number(self._runtime.name("name"))
        runtime, enabled = self._runtime, self._shown.holds("enabled")
        columns = {
            "job": number,
            "last_date": runtime.instant("last_success"),
            "this_date": runtime.instant("claim.started"),
            "next_date": f"CASE WHEN {enabled} THEN {self._shown.instant('next_run_at')} ELSE {_NEVER} END",
            "broken": f"CASE WHEN {enabled} THEN 'N' ELSE 'Y' END",
            "interval": self._written.get("repeat_interval", SqlType.SCHEDULE, "null"),
            "failures": runtime.number("failure_count", 0),
            "what": self._written.text("job_action"),
        }
        wanted = f"job.kind = 'job' AND {is_dbms_job} AND NOT {runtime.holds('drop_after_run')}"
        return _Select(columns, f"{self._sql.jobs} WHERE {wanted}")

    def _dbms_jobs_running(self) -> _Select:
        is_dbms_job, number = self._sql.dbms_job_number(self._runtime.name("name"))
        columns = {
            "job": number,
            "failures": self._runtime.number("failure_count", 0),
            "last_date": self._runtime.instant("last_success"),
            "this_date": self._runtime.instant("claim.started"),
            "instance": self._runtime.text("claim.node_name"),
        }
        return _Select(columns, f"{self._sql.jobs} WHERE job.kind = 'job' AND {is_dbms_job} AND job.holder IS NOT NULL")


def _step_states() -> str:
    """The core's table of how each letter is shown."""
    rows = []
    for state in StepState:
        code = shown_code(state)
        rows.append(
            f"SELECT '{chr(state)}' AS letter, '{shown_state(state)}' AS state, "
            f"CAST({'NULL' if code is None else code} AS bigint) AS code, {state is StepState.UNDER_WAY} AS ask_row"
        )
    return " UNION ALL ".join(rows)
