"""The engine's loop. It sleeps until something happens, runs one cycle, and acts on what came of it."""

import asyncio
from collections.abc import Callable

from asched.core.inputs import Ending, Finish, Input
from asched.core.rows import Lease
from asched.engine import membership
from asched.engine.batch import Batch
from asched.engine.claims import Claims
from asched.engine.cycle import BATCH, Cycle, Members, Report, Survey, apply_reports
from asched.engine.logs import logger
from asched.engine.node import Node
from asched.engine.runner import Runner
from asched.engine.timers import Timers
from asched.engine.world import Suspended
from asched.errors import StoreError
from asched.instants import HOUR, MINUTE, SECOND, to_micros
from asched.schedules.wording import counted, duration_words

_FIRST_PAUSE, _LONGEST_PAUSE = SECOND // 20, 2 * SECOND
# How long a cancelled run may take to clean up: any run, then one that is async and not hurried.
_SHORT_GRACE, _GRACE = SECOND, 5 * SECOND
_NOTICED_STEP = 2 * SECOND


class Dispatcher:
    def __init__(self, node: Node, on_error: Callable[[BaseException], None]) -> None:
        self._node = node
        self._awake = asyncio.Event()
        self._timers = Timers(node.clock, self.wake, on_error)
        self.runner = Runner(node, self._timers, self._report, self.wake, on_error)
        self.lease_needed = asyncio.Event()
        self.leaving = False
        self._reports: list[Report] = []
        self._put_off: list[Report] = []
        self._members = Members()
        self._classes: set[str] = set()
        node.on_stopped_steps = self.look_around
        self._peers: list[Lease] = []
        self._wants_survey, self._greeted = True, False
        self._clock_offset: int | None = None  # As of the last check for a clock that was set back.
        self._purged_at: int | None = None
        self._pause = 0  # While the store is unreachable, how long to leave it alone.
        self._paused = False
        self._store_error: str | None = None
        self._lease_error: str | None = None
        self._failed_renewal: str | None = None  # Why, until a cycle has renewed the lease in its place.
        self._draining_marked = False
        self._last_offset = self._timers.offset()

    @property
    def store_error(self) -> str | None:
        return self._store_error or self._lease_error

    def wake(self) -> None:
        self._awake.set()

    def look_around(self) -> None:
        """The store may hold something that this node does not know of."""
        self._wants_survey = True
        self._awake.set()

    def renewed(self, error: StoreError | None) -> None:
        """Hears from the lease's own connection when a renewal has failed, and when one has worked again."""
        self._failed_renewal = None if error is None else str(error)
        if error is not None:
            self.wake()
        elif self._lease_error is not None:
            logger.warning("The lease's connection is back")
            self._lease_error = None

    def leave(self) -> None:
        self.leaving = self._node.draining = True
        self._awake.set()

    def _report(self, key: str, happening: Input) -> None:
        self._reports.append((key, happening))
        self._awake.set()

    async def run(self) -> None:
        """Works until `leave`, then drains. Cancelling it skips the drain."""
        attempts, hurried = self.runner.attempts, True
        try:
            self.wake()
            await self._until(lambda: self.leaving)
            if attempts:
                logger.info("Waiting up to %s for %s", self._node.settings.drain, counted(len(attempts), "running job"))
            await self._until(
                lambda: not (attempts or self._reports or self._put_off), to_micros(self._node.settings.drain)
            )
            hurried = False
        finally:
            self.leaving = True
            await self._cut_short(hurried)

    async def _cut_short(self, hurried: bool) -> None:
        attempts = self.runner.attempts
        for token in list(attempts):
            self.runner.cancel(token, Ending.SHUT_DOWN)
        try:
            await self._until(lambda: not attempts, _SHORT_GRACE, cycling=False)
            if not hurried:
                self.runner.abandon([attempt for attempt in attempts.values() if attempt.in_thread])
                await self._until(lambda: not attempts, _GRACE - _SHORT_GRACE, cycling=False)
        finally:
            self.runner.abandon(attempts.values())

    async def hand_in(self, batch: Batch) -> None:
        """Records the results that wait for the next cycle, which then finds them in already."""
        await apply_reports(
            batch, [report for report in self._put_off + self._reports if isinstance(report[1], Finish)]
        )

    async def sign_off(self) -> None:
        """Hands in the last results and leaves the store."""
        self._timers.close()

        async def leave(batch: Batch) -> None:
            await self.hand_in(batch)
            await membership.remove(batch, self._node.row.id, Ending.SHUT_DOWN, self._node.salt)

        try:
            await self._node.write(leave)
        except (StoreError, Suspended) as error:
            logger.error("This node could not sign off, so its runs will be recovered as after a crash. %s", error)

    async def _until(self, done: Callable[[], bool], within: int | None = None, *, cycling: bool = True) -> None:
        expired = asyncio.Event()

        def expire() -> None:
            expired.set()
            self.wake()

        timer = None if within is None else self._timers.after(within, expire)
        try:
            while not done() and not expired.is_set():
                await (asyncio.sleep(0) if self._awake.is_set() else self._awake.wait())
                self._awake.clear()
                if cycling and not self._paused:
                    await self._try_cycle()
        finally:
            if timer is not None:
                self._timers.cancel(timer)

    async def _try_cycle(self) -> None:
        try:
            if self._node.outdated:
                await self._node.join()
            await self._cycle()
        except (StoreError, Suspended) as error:
            if not self._pause:
                logger.error("The scheduler is waiting for its store. %s", error)
            self._pause = min(2 * self._pause or _FIRST_PAUSE, _LONGEST_PAUSE)
            self._paused, self._store_error = True, str(error)
            self._timers.after(self._pause, self._resume)
        else:
            if self._pause:
                logger.warning("The store is back")
                self._pause, self._store_error = 0, None

    def _resume(self) -> None:
        self._paused = False
        self.look_around()  # The commit that seemed to fail may have gone through.

    async def _cycle(self) -> None:
        node, offset, elapsed = self._node, self._timers.offset(), self._timers.elapsed()
        working = node.settings.execute and not self.leaving
        rewind = working and (self._clock_offset is None or abs(offset - self._clock_offset) > MINUTE)
        purge = working and (self._purged_at is None or elapsed - self._purged_at >= HOUR)
        awaited = node.waiters.keys() if self._wants_survey else None
        reports, failed_renewal = self._reports[:BATCH], self._failed_renewal
        mark_draining = node.draining and bool(self.runner.attempts) and not self._draining_marked
        self._warn_of_step_back(offset)
        self._wants_survey = False
        slots = max(0, min(BATCH, node.settings.max_concurrency - len(self.runner.attempts)))
        results, take_suspect, members = self.runner.results, not self.runner.suspects, self._members

        async def operation(batch: Batch) -> Cycle:
            claims = Claims(node, slots, take_suspect, self._classes) if working else None
            cycle = Cycle(
                node, reports, claims, results, members, awaited, rewind, purge, bool(failed_renewal), mark_draining
            )
            await cycle.run(batch)
            return cycle

        cycle = await node.write(operation)
        del self._reports[: len(reports)]
        self._members, self._draining_marked = cycle.members, self._draining_marked or mark_draining
        if failed_renewal is not None and self._failed_renewal is not None:
            self._note_lease_error(failed_renewal)
        if cycle.held_up:
            self._put_off += [report for report in reports if report[0] in cycle.held_up]
            self._timers.after(2 * SECOND, self._try_again)
        if rewind and not cycle.rewind:
            self._clock_offset = offset
        if purge and not cycle.purge:
            self._purged_at = elapsed
        self._act_on(cycle)

    def _warn_of_step_back(self, offset: int) -> None:
        if (step := self._last_offset - offset) >= _NOTICED_STEP:
            words = duration_words(round(step, -6))
            logger.warning("The clock was set back by %s, so jobs wait that much longer for their next run", words)
        self._last_offset = offset

    def _note_lease_error(self, cause: str) -> None:
        """A cycle has worked where the lease's connection has not. After an outage of both, that is no news."""
        self._failed_renewal = None
        if self._pause:
            return
        if self._lease_error is None:
            logger.error(
                "The lease's own connection has failed. The engine renews the lease meanwhile, but cannot while a task "
                "blocks the event loop. %s",
                cause,
            )
        self._lease_error = f"The lease's own connection has failed. {cause}"

    def _try_again(self) -> None:
        self._reports += self._put_off
        self._put_off = []
        self.wake()

    def _act_on(self, cycle: Cycle) -> None:
        self.runner.results.merge(cycle.fetched, cycle.ended_chains)
        if cycle.survey is not None:
            self._reconcile(cycle.survey)
        if (claims := cycle.claims) is not None:
            self._classes = claims.classes
            for job in claims.claimed:
                self.runner.start(job)
        if cycle.evicted:
            logger.warning(
                "This node was out of touch for longer than its lease and was taken for dead; it joins again. If a "
                "task kept the GIL for so long, run that work in another process, or set a longer lease"
            )
            self._node.evicted()
            self.look_around()
        if self._reports or cycle.rewind or cycle.purge or (claims and claims.more_due and not self._is_full(claims)):
            self.wake()
        self._timers.set_alarm(cycle.next_due)
        # A lease matters only while there is a run to lose and another node to take it.
        if self._peers and (self.runner.attempts or any(peer.watched for peer in self._peers)):
            self.lease_needed.set()
        else:
            self.lease_needed.clear()

    def _is_full(self, claims: Claims) -> bool:
        """Whether all that the claim found is now running, in every slot. The end of a run brings the next cycle."""
        return claims.filled and len(self.runner.attempts) >= self._node.settings.max_concurrency

    def _reconcile(self, survey: Survey) -> None:
        """Makes the attempts in flight agree with the claims that the store has for this node."""
        reported = {report.token for _, report in self._put_off + self._reports if isinstance(report, Finish)}
        held = {job.claim.token: (job, job.claim) for job in survey.held if job.claim is not None}
        for token in [token for token in self.runner.attempts if token not in held]:
            self.runner.cancel(token, Ending.STOPPED)
        for token, (job, claim) in held.items():
            if token not in self.runner.attempts and token not in reported and job.unreadable is None:
                self.runner.start(job)  # The reply to its claim was lost.
            if claim.stopping:
                self.runner.cancel(token, Ending.STOPPED)
        peers = [lease for lease in survey.leases if lease.node != self._node.row.id]
        if {lease.node for lease in self._peers} - {lease.node for lease in peers}:
            self._node.waiters.wake_all()  # What they wait for may have left with that node.
        for lease in peers if self._node.settings.execute and not self._greeted else ():
            if lease.busy and not self._node.store.is_gone(lease.marks.presence):
                wait = duration_words(max(lease.length, to_micros(self._node.settings.lease)))
                logger.info("Node %s holds runs. If it has died, they are taken over in about %s", lease.name, wait)
        self._peers, self._greeted = peers, True
        self._node.waiters.notice(survey.awaited)
