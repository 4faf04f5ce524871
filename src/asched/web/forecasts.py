"""Has the next days simulated by another process, one forecast at a time, and keeps the latest ones."""

import asyncio
import json
import sys
import time
from asyncio.subprocess import PIPE
from contextlib import suppress
from typing import NamedTuple

from asched import Client
from asched.base.spawning import spawn

_KEPT = 6
_PATIENCE_SECONDS = 600
_FRESH_SECONDS = 60
_REST_FACTOR = 10  # So a page that stays open takes a tenth of a core at most.


class Asked(NamedTuple):
    days: int
    zone: str


class Answer(NamedTuple):
    html: str | None
    error: str | None
    began: float
    ended: float


class Forecasts:
    def __init__(self, scheduler: Client) -> None:
        self._scheduler = scheduler
        self._answers: dict[Asked, Answer] = {}
        self._work: asyncio.Task[None] | None = None
        self._changed_at = 0.0

    def outdate(self) -> None:
        self._changed_at = time.monotonic()

    def latest(self, asked: Asked) -> tuple[Answer | None, bool]:
        """The answer that there is, and whether a newer one is to come."""
        answer = self._answers.get(asked)
        if answer is not None and self._is_fresh(answer):
            return answer, False
        if self._work is None or self._work.done():
            self._work = spawn(self._make(asked), name="asched forecast")
        return answer, True

    def _is_fresh(self, answer: Answer) -> bool:
        rest = max(_FRESH_SECONDS, _REST_FACTOR * (answer.ended - answer.began))
        return self._changed_at < answer.began and time.monotonic() < answer.ended + rest

    async def _make(self, asked: Asked) -> None:
        began, html, error = time.monotonic(), None, None
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                html = await self._simulate(asked)
        except TimeoutError:
            error = "It took over ten minutes. Choose fewer days."
        except OSError as failure:
            error = str(failure)
        self._answers.pop(asked, None)
        self._answers[asked] = Answer(html, error, began, time.monotonic())
        if len(self._answers) > _KEPT:
            del self._answers[next(iter(self._answers))]

    async def _simulate(self, asked: Asked) -> str:
        store = getattr(self._scheduler.store, "secret", self._scheduler.store)  # So not on the command line.
        question = {"store": store, "start": self._scheduler.now().isoformat(), **asked._asdict()}
        command = [sys.executable, "-P", "-m", "asched.sim.forecast.live"]
        process = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE, stderr=PIPE)
        try:
            html, complaint = await process.communicate(json.dumps(question).encode())
        except BaseException:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
            raise
        if process.returncode:
            lines = complaint.decode(errors="replace").strip().splitlines()
            raise ChildProcessError(lines[-1] if lines else f"Its process ended with {process.returncode}.")
        return html.decode()
