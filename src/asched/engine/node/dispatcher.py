"""A node's loop. It sleeps until something happens, runs one cycle, and acts on what came of it."""

import asyncio
from collections.abc import Callable, Sequence

from asched.base.instants import MINUTE, SECOND, to_micros
from asched.base.wording import counted, duration_words
from asched.core.machine.inputs import Ending, Finish, Input, Offer
from asched.core.rows import Lease
from asched.core.rules.admission import FreeWorkers
from asched.engine.logs import logger
from asched.engine.node.housekeeping import Housekeeping
from asched.engine.node.node import Node
from asched.engine.node.reports import Reports
from asched.engine.node.runner import Runner
from asched.engine.node.store_health import StoreHealth
from asched.engine.node.timers import Timers
from asched.engine.world import Suspended
from asched.errors import StoreError
from asched.operations.node import membership
from asched.operations.node.claims import Claimed, OvertakenError, Wanted
from asched.operations.node.cycle import BATCH, Cycle, CycleResult, Found, Known, Members, apply_reports, run_cycle
from asched.operations.unit_of_work import UnitOfWork
from asched.stores.protocol import LockedError

# How long a cancelled run may take to clean up: any run, and one that is async when there is no hurry.
_SHORT_GRACE, _GRACE = SECOND, 5 * SECOND
_NOTICED_STEP = 2 * SECOND
_TIME_TO_LEAVE = 5 * SECOND
_TURNS_TO_STOP = 10
_CYCLE_PATIENCE = 0.3  # Seconds that a cycle waits for a locked row, before its reports are tried one by one.
_BETWEEN_DEFERRED = SECOND // 2
_LONGEST_LOCKED_OUT = 10 * SECOND


class Dispatcher:
    def __init__(self, node: Node, housekeeping: Housekeeping, on_error: Callable[[BaseException], None]) -> None:
        self._node, self._session, self._housekeeping = node, node.session, housekeeping
        self._clock, self._loop = node.session.clock, asyncio.get_running_loop()
        self._is_awake = False
        self._sleep: asyncio.Future[None] | None = None
        self._timers = Timers(node.session.clock, self.wake, on_error)
        self._reports = Reports(node.session)
        self.runner = Runner(node, self._timers, self._report, self.wake, on_error)
        self.errors = self.runner.errors
        self.health = StoreHealth()
        self.heartbeats_needed = asyncio.Event()
        self.is_leaving = False

        # What earlier cycles have found.
        self._members = Members()
        self._classes: dict[str, int] = {}
        self._quiet_until: int | None = None
        self._was_overtaken = False
        self._peers: list[Lease] | None = None
        self._rewound_at_offset: int | None = None
        self._last_offset = self._timers.offset()
        self._has_marked_draining = False
        self._locked_out_since: int | None = None

        # What the next one is to do.
        self._wants_reconcile = True
        self._has_news = True  # Whether anything but the end of a run has woken this node.
        self._is_paused = False
        self._claims_from: int | None = None  # In elapsed time.
        self._deferred_timer: int | None = None

    # For the session, as its `LocalNode`

    @property
    def excluded(self) -> frozenset[str]:
        return self._node.excluded

    @property
    def id_if_leaving(self) -> int | None:
        return self._node.row.id if self.is_leaving else None

    def wake(self) -> None:
        self._has_news = True
        self._end_sleep()

    def _end_sleep(self) -> None:
        self._is_awake = True
        if self._sleep is not None and not self._sleep.done():
            self._sleep.set_result(None)

    def look_for_due_jobs(self) -> None:
        if self._node.settings.execute:
            self.wake()

    def reconcile_soon(self) -> None:
        """The store may hold something that this node does not know of."""
        self._wants_reconcile = True
        self.wake()

    def offer(self, now: int) -> Offer:
        return self._node.offer(now)

    def stop_attempt(self, token: str) -> bool:
        """Says whether it is running here."""
        self.runner.cancel(token, Ending.STOPPED)
        return token in self.runner.attempts

    async def record_if_ended(self, token: str) -> None:
        """Gives an attempt that was cancelled a few turns of the event loop to end."""
        if token not in self.runner.attempts and token not in self._reports.tokens():
            return
        for _ in range(_TURNS_TO_STOP):
            await asyncio.sleep(0)
            if token not in self.runner.attempts:
                # The next cycle gets the same reports, and finds them recorded already.
                await self._session.write(apply_reports, self._reports.results())
                return

    async def join_if_outdated(self) -> None:
        if self._node.is_outdated:
            await self._session.on_own_loop(self._node.join())

    # Its life

    def heard_of_heartbeat(self, error: StoreError | None) -> None:
        """Hears from the lease's own connection when a heartbeat has failed, and when one has worked again."""
        if error is None:
            self.health.heartbeat_worked()
        else:
            self.health.heartbeat_failed(error)
            self.wake()

    def leave(self) -> None:
        self.is_leaving = self._node.draining = True
        self.wake()

    def _report(self, key: str, input: Input) -> None:
        self._reports.ready.append((key, input))
        if not self._is_awake:
            self._end_sleep()
        if isinstance(input, Finish) and input.ending is Ending.SHUT_DOWN and not self.is_leaving:
            # A signal has cut the run short before this node was told to leave. It must not take that run again.
            self._claims_from = self._clock.elapsed() + _TIME_TO_LEAVE
            self._timers.after(_TIME_TO_LEAVE, self._resume_claims)

    def _resume_claims(self) -> None:
        if self._claims_from is not None and self._clock.elapsed() >= self._claims_from:
            self._claims_from = None
            self.wake()

    async def run(self) -> None:
        """Works until `leave`, then drains. Cancelling it skips the drain."""
        attempts, drain, in_a_hurry = self.runner.attempts, self._node.settings.drain, True
        if self._node.settings.execute:  # So expired events go all at once, before their handlers skip them one by one.
            self._housekeeping.purge_if_due(self._clock.elapsed())
        try:
            self.wake()
            await self._until(lambda: self.is_leaving)
            if attempts:
                logger.info("Waiting up to %s for %s", drain, counted(len(attempts), "running job"))
            await self._until(lambda: not (attempts or self._reports), to_micros(drain))
            in_a_hurry = False
        finally:
            self.is_leaving = True
            await self._cut_short(in_a_hurry)

    async def _cut_short(self, in_a_hurry: bool) -> None:
        attempts = self.runner.attempts
        for token in list(attempts):
            self.runner.cancel(token, Ending.SHUT_DOWN)
        try:
            await self._until(lambda: not attempts, _SHORT_GRACE, cycling=False)
            if not in_a_hurry:
                self.runner.abandon([attempt for attempt in attempts.values() if attempt.in_thread])
                await self._until(lambda: not attempts, _GRACE - _SHORT_GRACE, cycling=False)
        finally:
            self.runner.abandon(attempts.values())
            self.runner.workers.close()

    async def sign_off(self) -> None:
        """Records the last results, and leaves the store."""
        self._timers.close()
        results = self._reports.results()

        async def report_and_leave(work: UnitOfWork) -> None:
            await apply_reports(work, results)
            await membership.leave(work, self._node.row.id, Ending.SHUT_DOWN)

        try:
            await self._session.write(report_and_leave, wake=False)
        except (StoreError, Suspended) as error:
            logger.error("This node could not sign off, so its runs will be recovered as after a crash. %s", error)

    async def _until(self, is_done: Callable[[], bool], within: int | None = None, *, cycling: bool = True) -> None:
        expired = asyncio.Event()

        def expire() -> None:
            expired.set()
            self.wake()

        timer = None if within is None else self._timers.after(within, expire)
        try:
            while not is_done() and not expired.is_set():
                if self._is_awake:
                    await asyncio.sleep(0)  # The memory store never waits, so cycles alone would starve the tasks.
                else:
                    self._sleep = asyncio.Future(loop=self._loop)
                    await self._sleep
                self._is_awake = False
                if cycling and not self._is_paused:
                    try:
                        await self._cycle()
                    except (StoreError, Suspended) as error:
                        self._is_paused = True
                        self._timers.after(self.health.cycle_failed(error), self._resume)
        finally:
            if timer is not None:
                self._timers.cancel(timer)

    # Cycles

    def _resume(self) -> None:
        self._is_paused = False
        self.reconcile_soon()  # The commit that seemed to fail may have gone through.

    async def _try_deferred_reports(self) -> None:
        def try_again() -> None:
            self._deferred_timer = None
            self.wake()

        await self._reports.try_deferred()
        if self._reports.deferred and self._deferred_timer is None:
            self._deferred_timer = self._timers.after(_BETWEEN_DEFERRED, try_again)

    async def _cycle(self) -> None:
        if self._node.is_outdated:
            await self._node.join()
        if self._reports.deferred and self._deferred_timer is None:
            await self._try_deferred_reports()
        offset = self._timers.offset()
        if self._last_offset - offset >= _NOTICED_STEP:
            _warn_of_step_back(self._last_offset - offset)
        self._last_offset = offset
        cycle = self._next_cycle(offset)
        try:
            result = await self._session.write_cycle(
                run_cycle, self._node, cycle, self.runner.results, patience=_CYCLE_PATIENCE
            )
        except OvertakenError:
            self._was_overtaken = True
            self.reconcile_soon()
            return
        except LockedError:
            if self._is_locked_out_for_long():
                raise
            self._reports.defer(len(cycle.reports))
            await self._try_deferred_reports()
            self.reconcile_soon()
            return
        self._locked_out_since, self._was_overtaken = None, False
        del self._reports.ready[: len(cycle.reports)]
        self.health.cycle_worked(sent_heartbeat=cycle.heartbeat)
        if cycle.mark_draining:
            self._has_marked_draining = True
        if cycle.rewind and not result.has_more_to_rewind:
            self._rewound_at_offset = offset
        self._act_on(result)

    def _next_cycle(self, offset: int) -> Cycle:
        settings, attempts = self._node.settings, self.runner.attempts
        wanted, known, rewind = None, None, False
        if settings.execute and not self.is_leaving and self._claims_from is None:
            slots = max(0, min(BATCH, settings.max_concurrency - len(attempts)))
            workers = FreeWorkers(self._node.registry.pools, self.runner.workers.free.copy())
            quiet_until = None if self._has_news else self._quiet_until
            wanted = Wanted(slots, workers, not self.runner.suspects, self._classes, self._was_overtaken, quiet_until)
            self._has_news = False
            rewind = self._rewound_at_offset is None or abs(offset - self._rewound_at_offset) > MINUTE
        if self._wants_reconcile:
            self._wants_reconcile = False
            known = Known(attempts.keys() | self._reports.tokens(), self._session.waiters.keys())
        heartbeat = self.health.missed_heartbeat is not None
        mark_draining = self._node.draining and bool(attempts) and not self._has_marked_draining
        return Cycle(self._reports.ready[:BATCH], wanted, known, self._members, rewind, heartbeat, mark_draining)

    def _is_locked_out_for_long(self) -> bool:
        now = self._clock.elapsed()
        if self._locked_out_since is None:
            self._locked_out_since = now
        return now - self._locked_out_since > _LONGEST_LOCKED_OUT

    def _act_on(self, result: CycleResult) -> None:
        self._members = result.members
        if result.step_results or result.ended_chain_runs:
            self.runner.results.keep(result.step_results or {}, result.ended_chain_runs)
        if result.found is not None:
            self._reconcile(result.found)
        if result.claimed is not None:
            self._start(result.claimed)
            self._housekeeping.purge_if_due(self._clock.elapsed())
        if result.has_added_starts:
            self._housekeeping.expire_starts_in_time()
        if result.has_changed_definitions:
            self._housekeeping.relink_soon()
        if result.has_outbox and self._node.settings.execute:
            self._housekeeping.empty_outbox_soon()
        if result.is_evicted:
            logger.warning(
                "This node was out of touch for longer than its lease and was taken for dead; it joins again. If a "
                "task kept the GIL for so long, run that work in another process, or set a longer lease"
            )
            self._node.note_eviction()
            self.reconcile_soon()
        if result.has_more_to_rewind:
            self.wake()
        elif self._reports.ready:
            self._end_sleep()
        self._timers.set_alarm(None if result.claimed is None else result.claimed.next_due)
        # A lease matters only while there is a run to lose and another node to take it.
        if self._peers and (self.runner.attempts or any(peer.expects_heartbeats for peer in self._peers)):
            self.heartbeats_needed.set()
        else:
            self.heartbeats_needed.clear()

    def _start(self, claimed: Claimed) -> None:
        self._classes, self._quiet_until = claimed.classes, claimed.quiet_until
        for job in claimed.jobs:
            self.runner.start(job)
        # With every slot in use there is no need to look for more, since the end of a run brings the next cycle.
        if claimed.has_loose_ends or (claimed.has_filled_slots and self._has_free_slot()):
            self.wake()

    def _has_free_slot(self) -> bool:
        return len(self.runner.attempts) < self._node.settings.max_concurrency

    def _reconcile(self, found: Found) -> None:
        """Makes the attempts in flight agree with the claims that the store has for this node."""
        for job in found.unknown:
            self.runner.start(job)
            self.wake()
        wanted = {claim.token for claim in found.claims if not claim.stopping}
        for token in [token for token in self.runner.attempts if token not in wanted]:
            self.runner.cancel(token, Ending.STOPPED)
        peers = [lease for lease in found.leases if lease.node != self._node.row.id]
        if self._peers is None:
            self._tell_of_busy_peers(peers)
        elif {lease.node for lease in self._peers} - {lease.node for lease in peers}:
            self._session.waiters.wake_all()  # What they wait for may have left with that node.
        self._peers = peers
        self._session.waiters.notice(found.awaited)

    def _tell_of_busy_peers(self, peers: Sequence[Lease]) -> None:
        """After a crash and a restart, this explains why the old runs do not start again at once."""
        if not self._node.settings.execute:
            return
        for lease in peers:
            if lease.busy and not self._session.store.is_gone(lease.process_lock):
                wait = duration_words(max(lease.length, to_micros(self._node.settings.lease)))
                logger.info("Node %s holds runs. If it has died, they are taken over in about %s", lease.name, wait)


def _warn_of_step_back(step: int) -> None:
    words = duration_words(round(step, -6))
    logger.warning("The clock was set back by %s, so jobs wait that much longer for their next run", words)
