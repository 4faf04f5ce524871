"""Groups the unnamed jobs that are submitted at the same time, so that one transaction makes them all."""

import asyncio
from collections.abc import Sequence
from functools import partial

from asched.base.spawning import spawn
from asched.engine.client.session import Session
from asched.operations.calls.creating import Submitted, submit_unnamed

_GROUP = 250

_Waiting = list[tuple[Submitted, asyncio.Future[str | Exception]]]


class Submits:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._waiting: dict[object, _Waiting] = {}

    @property
    def is_worth_it(self) -> bool:
        """A call that is alone does better to write for itself."""
        session = self._session
        return session.calls_in_flight > 1 and session.loop is not None and asyncio._get_running_loop() is session.loop

    def add(self, job: Submitted) -> asyncio.Future[str | Exception]:
        """Gives the job's name, or why it was not made."""
        host = self._session.world.calling_host()
        if host not in self._waiting:
            self._waiting[host] = []
            writer = spawn(self._write(host), name="asched submits")
            self._session.begin_call(writer)  # It goes on even if all of its callers are cancelled.
            writer.add_done_callback(partial(self._ended, host, self._waiting[host]))
        outcome = asyncio.get_running_loop().create_future()
        self._waiting[host].append((job, outcome))
        return outcome

    async def _write(self, host: object) -> None:
        """A group takes what is ready, and never waits for more."""
        waiting = self._waiting[host]
        while taken := waiting[:_GROUP]:
            group = [(job, outcome) for job, outcome in taken if not outcome.done()]
            outcomes: Sequence[str | Exception]
            try:
                outcomes = await self._session.write(submit_unnamed, [job for job, _ in group])
            except Exception as error:
                outcomes = [error] * len(group)
            del waiting[: len(taken)]
            for (_, outcome), value in zip(group, outcomes, strict=True):
                if not outcome.done():
                    outcome.set_result(value)
        del self._waiting[host]

    def _ended(self, host: object, waiting: _Waiting, writer: asyncio.Task[None]) -> None:
        self._session.end_call(writer)
        if writer.cancelled():  # With every other task, as the loop closes.
            del self._waiting[host]
            for _, outcome in waiting:
                outcome.cancel()
