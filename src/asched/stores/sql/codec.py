"""How a job's row is laid out in SQL.

It is two JSON texts. The `definition` is written when the job is made or changed, and has each attribute once. The
`runtime` is the rest of the row, and is written by every transition.
"""

from functools import lru_cache
from hashlib import blake2b

from msgspec import json
from msgspec.structs import replace

from asched.core.rows import Declaration, Declared, Entry, JobRow, JobSpec, Lane, Row
from asched.core.rules import next_run
from asched.core.rules.failures import failure_of
from asched.core.rules.lanes import remote_from

_NO_SPEC = JobRow(0, "", "", 0).spec  # The default, which JSON leaves out.
_ENCODE = json.Encoder().encode
_SPEC_FIELDS = [name for name in JobSpec.__struct_fields__ if name != "written"]


class Difference(Row, frozen=True):
    """How one spec differs from another: the names of the fields, and a spec that has their values."""

    names: tuple[str, ...]
    values: JobSpec


class StoredDeclaration(Row, frozen=True):
    name: str
    difference: Difference  # It is empty unless an operator has changed the job.
    versions: tuple[str, ...]
    enabled: bool = True
    start_in: int | None = None
    task_defaults: JobSpec | None = None


class StoredDefinition(Row, frozen=True):
    written: JobSpec
    linked: Difference | None = None
    declared: StoredDeclaration | None = None


class Shown(Row, frozen=True):
    """What queries and the SQL views need of a job that takes a rule to work out."""

    enabled: bool
    next_run_at: int | None = None
    remote_from: int | None = None
    retry_count: int = 0
    repeats: bool = False


def json_text(value: object) -> str:
    return _ENCODE(value).decode()


lane_text = lru_cache(maxsize=65_536)(json_text)


@lru_cache(maxsize=65_536)
def read_lane(text: str) -> Lane:
    return json.decode(text, type=Lane)


@lru_cache(maxsize=65_536)
def lane_id(lane: str) -> int:
    """A lane's text may be too long for an index, so this stands for it there."""
    number = int.from_bytes(blake2b(lane.encode(), digest_size=8).digest()) >> 1
    return number if read_lane(lane).declared_job is None else -1 - number


def _difference(base: JobSpec, other: JobSpec) -> Difference:
    values = {name: getattr(other, name) for name in _SPEC_FIELDS if getattr(other, name) != getattr(base, name)}
    return Difference(tuple(values), JobSpec(**values))


def _changed_by(base: JobSpec, difference: Difference) -> JobSpec:
    return replace(
        base, **{name: getattr(difference.values, name) for name in difference.names if name in _SPEC_FIELDS}
    )


def has_new_definition(old: JobRow | None, new: JobRow) -> bool:
    return old is None or old.spec is not new.spec or old.declared is not new.declared or old.unreadable is not None


def definition_text(job: JobRow) -> str:
    written = job.spec.as_written
    linked = None if job.spec.written is None else _difference(written, job.spec)
    declared = None
    if job.declared is not None:
        applied = job.declared.applied
        assert isinstance(applied.spec, JobSpec)
        difference = _difference(written, applied.spec)
        declared = StoredDeclaration(
            applied.name, difference, job.declared.versions, applied.enabled, applied.start_in, applied.task_defaults
        )
    return json_text(StoredDefinition(written, linked, declared))


def with_definition(runtime: JobRow, stored: StoredDefinition) -> JobRow:
    spec, declared = stored.written, None
    if stored.linked is not None:
        spec = replace(_changed_by(stored.written, stored.linked), written=stored.written)
    if (code := stored.declared) is not None:
        applied = Declaration(
            code.name, _changed_by(stored.written, code.difference), code.enabled, code.start_in, code.task_defaults
        )
        declared = Declared(applied, code.versions)
    return replace(runtime, spec=spec, declared=declared)


def fixed_columns(job: JobRow) -> tuple[object, ...]:
    """Its key and its kind, which never change."""
    return job.key, "job" if job.step is None else "step"


def job_columns(job: JobRow) -> tuple[object, ...]:
    """Its id and what a transition may change, in the order in which the queries that write a job name them."""
    claim = job.claim
    shown = _ENCODE(Shown(job.enabled, next_run.next_run_date(job), remote_from(job), job.retry_count, job.repeats))
    runtime = _ENCODE(replace(job, spec=_NO_SPEC, declared=None))
    return (
        job.id,
        str(job.state),
        lane_text(job.lane),
        int(job.rank),
        job.due,
        None if claim is None else str(claim.holder),
        None if claim is None else claim.node,
        job.clock_mark,
        job.listens_for,
        job.gate,
        failure_of(job),
        shown.decode(),
        runtime.decode(),
    )


def entry_columns(entry: Entry) -> tuple[object, ...]:
    details, job_class, data = entry.details, entry.job_class or "", json_text(entry)
    if details is None:
        return entry.at, entry.key, 0, job_class, data, entry.batch, None, None, None
    setback = None if entry.status == "SUCCEEDED" else entry.status
    return entry.at, entry.key, 1, job_class, data, entry.batch, details.started, details.late, setback
