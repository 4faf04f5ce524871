"""Sees each transition that is committed, and passes it to the trace, the checker and the lists of runs."""

from collections.abc import Mapping
from functools import partial

from asched.base.coroutines import run_at_once
from asched.base.instants import to_micros
from asched.base.names import with_step
from asched.core.machine.inputs import Create, Ending, Finish
from asched.core.rows import Entry, JobRow
from asched.core.rules.suspects import is_suspect
from asched.engine.node.node import Node
from asched.operations.calls.creating import NAME_PREFIX
from asched.operations.unit_of_work import UnitOfWork
from asched.sim.checks.failures import Failures
from asched.sim.checks.invariants import Checker
from asched.sim.checks.limits import LimitChecker
from asched.sim.checks.pace import Pace
from asched.sim.checks.trace import Logged, Moved, Trace
from asched.sim.faults.host import Host
from asched.sim.faults.store_link import StoreLink
from asched.stores.memory.store import MemoryStore


class Witness:
    def __init__(self, trace: Trace, failures: Failures, hosts: Mapping[object, Host]) -> None:
        self._trace, self._failures, self._hosts = trace, failures, hosts
        self.checker = Checker()
        self.limits: dict[MemoryStore, LimitChecker] = {}
        self.pace: Pace | None = None  # Set during an advance.
        # The keys of these two are a store's address, with the id of a node or of a job.
        self.nodes: dict[tuple[str, int], tuple[Host, Node]] = {}
        self.suspects: set[tuple[str, int]] = set()  # The jobs whose run would fail if its node died once more.

    def see(self, now: int, host: Host, address: str, work: UnitOfWork, store: MemoryStore | None) -> None:
        """Call it at once after the commit. `store` is given if it is simulated: a real one may have moved on."""
        name, add, may_be_limited = host.name, self._trace.add, False
        for before, input, after, journal in work.transitions or ():
            if before.spec.job_class or before.lane.job_class or before.item or before.after_batch:
                may_be_limited = True
            for entry in journal.entries:
                add(Logged(now, name, entry))
                if entry.details is not None:
                    self._count_run(before, entry)
            old = None if type(input) is Create else before.state
            new = None if after is None else after.state
            if old is not new and (after is not None or before.step is None):
                add(Moved(now, name, before.name, before.step, old, new))
            if after is not None and is_suspect(after):
                self.suspects.add((address, before.id))
            elif self.suspects:
                self.suspects.discard((address, before.id))
            self.checker.see(address, before, input, after, journal)
            if type(input) is Finish and input.ending is Ending.DIED:
                self._check_takeover(address, before)
        if store is not None and (may_be_limited or store.has_had_pause):
            self._check_limits(now, host, store, work)

    def _check_limits(self, now: int, host: Host, store: MemoryStore, work: UnitOfWork) -> None:
        if store not in self.limits:
            self.limits[store] = LimitChecker()
        has_own_clock = host.node is not None and host.node.settings.clock is not None
        check = partial(self.limits[store].problems, work.transitions or (), None if has_own_clock else now)
        self.checker.violations += run_at_once(store.read(check))

    def _count_run(self, job: JobRow, entry: Entry) -> None:
        one_off = entry.job_name.startswith(NAME_PREFIX) or job.item is not None
        name = with_step(job.spec.job_action if one_off and not entry.step else entry.job_name, entry.step)
        if self.pace is not None:
            self.pace.ran(name)
        if entry.status == "FAILED":
            self._failures.run_failed(name, entry.info or "", entry.at)

    def _check_takeover(self, address: str, job: JobRow) -> None:
        """A job may be recovered from a running node only if some fault could have let that node's lease expire."""
        if job.claim is None or job.claim.node is None or (address, job.claim.node) not in self.nodes:
            return
        host, node = self.nodes[address, job.claim.node]
        link = node.session.store
        if host.node is not node or not host.is_up or (isinstance(link, StoreLink) and link.dead):
            return
        since = host.loop.micros - to_micros(node.settings.lease)
        if not any(each.latency or each.was_impaired_since(since) for each in self._hosts.values()):
            self.checker.violations.append(f"job {job.name!r} was taken from a node whose lease was live")
