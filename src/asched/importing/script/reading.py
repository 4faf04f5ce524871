"""Replays a script through `asched.oracle`, on a store in memory whose clock stands still."""

import asyncio
from datetime import datetime

from asched import Scheduler
from asched.importing.outcome import Outcome
from asched.importing.script.final_state import FinalState
from asched.importing.script.objects import STAND_IN, Objects
from asched.importing.script.replay import Replay
from asched.importing.script.sqlplus import Session
from asched.importing.script.walk import Walk


class _StoppedClock:
    def __init__(self, at: datetime) -> None:
        self._at = at

    def now(self) -> datetime:
        return self._at

    def monotonic(self) -> float:
        return 0.0

    async def sleep(self, seconds: float) -> None:
        await asyncio.Event().wait()


async def _stand_in(*arguments: object, **named: object) -> None:
    raise AssertionError("an import runs nothing")


async def read_script(text: str, zone: str, as_of: datetime, guessed_encoding: str | None) -> Outcome:
    scheduler = Scheduler(":memory:", timezone=zone, clock=_StoppedClock(as_of), execute=False)
    scheduler.task(_stand_in, name=STAND_IN)
    outcome = Outcome(
        defaults={"restart_on_recovery": False},
        reasons={"restart_on_recovery": "after a crash, Oracle runs a job again only if it is restartable"},
    )
    session = Session(scheduler.timezone)
    objects = Objects(session)
    walk = Walk(text, session, as_of, objects.exists, outcome)
    async with scheduler:
        replay = Replay(scheduler, session, objects, walk.blocks, outcome)
        for call in walk.calls():
            await replay.take(call)
        await replay.finish()
        await FinalState(scheduler, objects, outcome).write(guessed_encoding)
    return outcome
