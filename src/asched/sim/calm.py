"""After the faults: the schedulers come back, and all that was under way or due must get done."""

from contextlib import AsyncExitStack
from functools import partial

from asched.core.lanes import read_lane, serves
from asched.core.rows import JobRow
from asched.instants import SECOND, to_timedelta
from asched.sim.machine import Machine
from asched.sim.stuck import SimulationError
from asched.sim.world import SimulatedWorld
from asched.stores.protocol import Transaction

_LOOKED_AT = 1_000


async def _work(machine: Machine, now: int, tx: Transaction) -> list[JobRow]:
    """The attempts in flight, and the due jobs that this machine could run."""
    node = machine.node
    assert node is not None
    nodes = await tx.nodes()
    due = await tx.due_jobs(now, lambda lane: _LOOKED_AT * serves(node.row, read_lane(lane), nodes), _LOOKED_AT)
    return [*due, *(job for job in await tx.claimed(None, _LOOKED_AT) if job.claim and job.claim.node)]


async def calm_down(world: SimulatedWorld, longest: int) -> None:
    machines = [machine for machine in world.machines.values() if machine.node and machine.node.row.executes]
    began, deadline, wait = world.instant(), world.loop.micros + longest, SECOND

    async def unfinished(*, at_first: bool = False) -> list[JobRow]:
        found = []
        for machine in machines:
            assert machine.node is not None
            work = await world.as_bystander(
                machine.node.settings.store, machine.scheduler, partial(_work, machine, began)
            )
            found += work
        # A run is followed through its attempts. What falls due later is none of this phase's business.
        runs = [job.claim.run for job in found if job.claim]
        followed.update(run.key for run in runs if at_first or run.due <= began)
        return [job for job in found if job.claim is None or job.claim.run.key in followed]

    followed: set[str] = set()
    if not await unfinished(at_first=True):
        return
    world.note("everywhere", "the calm phase begins")
    async with AsyncExitStack() as stack:
        for machine in machines:
            if not machine.is_up:
                await stack.enter_async_context(machine.scheduler)
        while left := await unfinished():
            if world.loop.micros >= deadline:
                raise SimulationError(
                    f"Job {left[0].name!r} is still {'RUNNING' if left[0].claim else 'due'} after "
                    f"{to_timedelta(longest)} of calm. If it is meant to take that long, pass a longer calm=."
                )
            await world.loop.advance_to(min(world.loop.micros + wait, deadline))
            wait *= 2
