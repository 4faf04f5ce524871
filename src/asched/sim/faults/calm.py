"""After the faults: the schedulers come back, and all that was under way or due must get done."""

from contextlib import AsyncExitStack
from functools import partial

from asched.base.instants import SECOND, to_timedelta
from asched.core.rows import JobRow, Lane
from asched.core.rules.lanes import serves
from asched.engine.node.node import Node
from asched.sim.time.deadlock import SimulationError
from asched.sim.world import SimulatedWorld
from asched.stores.protocol import Transaction

_JOBS_READ = 1_000


async def _unfinished(node: Node, now: int, tx: Transaction) -> list[JobRow]:
    """The due jobs that this node could run, and all attempts that are in flight on any node."""
    nodes = await tx.nodes()

    def room(lane: Lane) -> int:
        return _JOBS_READ if serves(node.row, lane, nodes) and lane.declared_job not in node.excluded else 0

    due = await tx.due_jobs(now, room, _JOBS_READ)
    return [*due, *(job for job in await tx.claimed(None, _JOBS_READ) if job.claim and job.claim.node is not None)]


async def calm_down(world: SimulatedWorld, longest: int) -> None:
    """Restarts the crashed schedulers, and fails unless the work that is left ends within `longest` microseconds."""
    hosts = [host for host in world.hosts.values() if host.node and host.node.has_joined and host.node.row.executes]
    began = world.instant()
    deadline = world.loop.micros + longest
    wait = SECOND
    followed: set[str] = set()  # The keys of the runs that must end.

    async def work_left(*, at_first: bool = False) -> list[JobRow]:
        found = []
        for host in hosts:
            assert host.node is not None
            found += await world.write_without_faults(
                host.node.session.address, host.owner, partial(_unfinished, host.node, began)
            )
        # A run is followed through its attempts. Runs that fall due later are not waited for.
        runs = [job.claim.run for job in found if job.claim]
        followed.update(run.key for run in runs if at_first or run.due <= began)
        return [job for job in found if job.claim is None or job.claim.run.key in followed]

    if not await work_left(at_first=True):
        return
    world.note("everywhere", "the calm phase begins")
    async with AsyncExitStack() as stack:
        for host in hosts:
            if not host.is_up:
                await stack.enter_async_context(host.owner)
        while left := await work_left():
            if world.loop.micros >= deadline:
                raise SimulationError(
                    f"Job {left[0].name!r} is still {'RUNNING' if left[0].claim else 'due'} after "
                    f"{to_timedelta(longest)} of calm. If it is meant to take that long, pass a longer calm=."
                )
            await world.loop.advance_to(min(world.loop.micros + wait, deadline))
            wait *= 2
