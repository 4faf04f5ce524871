"""The views of definitions, and of the chains that are running."""

from typing import Any, cast

from asched.base.names import key_of
from asched.core.chains.step_states import shown_code, shown_state
from asched.core.chains.steps import keys_of_steps_under_way, step_key
from asched.core.chains.walk import flag_of
from asched.core.definitions.chains import Chain
from asched.core.definitions.kinds import Definition, definition_of
from asched.core.rows import JobRow
from asched.operations.effects.plans import plan_of_run
from asched.operations.lookup import find, find_chain
from asched.operations.queries.records import RunningStep
from asched.operations.unit_of_work import Reading


async def get(reading: Reading, name: str) -> Definition:
    row = await find(reading.tx, name)
    return definition_of(row.name, row.spec.as_written if isinstance(row, JobRow) else row.spec, row.enabled)


async def get_chain(reading: Reading, name: str) -> Chain:
    row = await find_chain(reading.tx, name)
    return cast("Chain", definition_of(row.name, row.spec, row.enabled))


async def definitions_of_kind(reading: Reading, kind: type[Definition], limit: int | None) -> list[Any]:
    """`limit` keeps the newest."""
    rows = await reading.tx.list_definitions(kind._spec_type)
    first = 0 if limit is None else max(0, len(rows) - limit)
    return [definition_of(row.name, row.spec, row.enabled) for row in rows[first:]]


async def running_steps(reading: Reading, job_name: str | None) -> list[RunningStep]:
    tx, steps = reading.tx, []
    rows = [row for row in await tx.running_chains() if job_name is None or key_of(row.name) == key_of(job_name)]
    chains = await tx.definitions({row.chain_run.chain for row in rows if row.chain_run})
    for row in rows:
        run = row.chain_run
        assert run is not None
        plan, under_way = await plan_of_run(tx, run), await tx.jobs(keys_of_steps_under_way(row))
        prefix = "" if row.step is None else f"{row.step.path}."
        steps += [
            RunningStep(
                job_name=row.name,
                chain_name=chains[run.chain].name if run.chain in chains else run.chain,
                step_name=prefix + plan.steps[index].name,
                state=shown_state(state, under_way.get(step_key(row.id, index))),
                error_code=shown_code(state, run.codes.get(index)),
                pause=flag_of(plan, run, index, "pause"),
                pause_before=flag_of(plan, run, index, "pause_before"),
                skip=flag_of(plan, run, index, "skip"),
            )
            for index, state in enumerate(run.states.encode())
        ]
    return steps
