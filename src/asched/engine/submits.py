"""One-off jobs without a name. Those that are submitted at the same time are made in one transaction."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from asched.core.rows import Declaration, Spec
from asched.engine.batch import Batch
from asched.engine.library import library_for
from asched.engine.node import Node
from asched.errors import SchedulerError
from asched.names import key_of
from asched.spawning import spawn
from asched.stores.protocol import Transaction

NAME_PREFIX = "JOB$_"
_GROUP = 250

Outcomes = list[str | SchedulerError]
Submitted = tuple[Declaration, str | None]  # With its origin.
_Waiting = list[tuple[Submitted, asyncio.Future[str | BaseException]]]
Change = Callable[[Callable[[Batch], Awaitable[Outcomes]]], Awaitable[Outcomes]]


async def free_names(tx: Transaction, prefix: str, count: int) -> list[tuple[int, str]]:
    free: list[tuple[int, str]] = []
    while len(free) < count:
        tried = {key_of(name := f"{prefix}{number}"): (number, name) for number in await tx.serials(count - len(free))}
        taken = {*await tx.jobs(tried), *await tx.definitions(tried)}
        free += [pair for key, pair in tried.items() if key not in taken]
    return free


async def make(jobs: Sequence[Submitted], salt: int, batch: Batch) -> Outcomes:
    """The name of each, or why it is refused. A refusal comes before any change, so it spares the others."""
    library, outcomes = await library_for(batch, [job.spec for job, _ in jobs]), Outcomes()
    for (job, origin), (number, name) in zip(jobs, await free_names(batch.tx, NAME_PREFIX, len(jobs)), strict=True):
        assert isinstance(job.spec, Spec)
        try:
            batch.create(number, name, library.link(job.name, job.spec, job.enabled), job.enabled, salt, origin=origin)
            outcomes.append(name)
        except SchedulerError as refusal:
            outcomes.append(refusal)
    return outcomes


class Submits:
    def __init__(self, node: Node, change: Change) -> None:
        self._node, self._change = node, change
        self._waiting: dict[object, _Waiting] = {}
        self.writers: set[asyncio.Task[None]] = set()

    def add(self, job: Submitted) -> asyncio.Future[str | BaseException]:
        if (caller := self._node.world.caller()) not in self._waiting:
            self._waiting[caller] = []
            self.writers.add(writer := spawn(self._write(caller), name="asched submits"))
            writer.add_done_callback(partial(self._ended, caller, self._waiting[caller]))
        self._waiting[caller].append((job, outcome := asyncio.get_running_loop().create_future()))
        return outcome

    async def _write(self, caller: object) -> None:
        """A group takes what is ready, and never waits for more."""
        waiting = self._waiting[caller]
        while taken := waiting[:_GROUP]:
            group = [(job, outcome) for job, outcome in taken if not outcome.done()]
            outcomes: Sequence[str | BaseException]
            try:
                outcomes = await self._change(partial(make, [job for job, _ in group], self._node.salt))
            except Exception as error:
                outcomes = [error] * len(group)
            del waiting[: len(taken)]
            for (_, outcome), value in zip(group, outcomes, strict=True):
                if not outcome.done():
                    outcome.set_result(value)
        del self._waiting[caller]

    def _ended(self, caller: object, waiting: _Waiting, writer: asyncio.Task[None]) -> None:
        self.writers.remove(writer)
        if writer.cancelled():  # With every other task, as the loop closes.
            del self._waiting[caller]
            for _, outcome in waiting:
                outcome.cancel()
