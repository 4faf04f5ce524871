"""Who a scheduler is in its store, and what it can run."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import count

from asched.base.instants import to_micros
from asched.base.names import key_of
from asched.core.chains.arguments import from_chain
from asched.core.machine.inputs import Offer
from asched.core.rows import JobSpec, Lease, NodeRow
from asched.core.rules.lanes import Fit, task_version
from asched.engine.client.bulk import write_checked
from asched.engine.client.session import Session
from asched.engine.logs import logger
from asched.engine.observers import Observer
from asched.engine.settings import Settings
from asched.engine.world import Suspended
from asched.errors import SchedulerError, StoreError
from asched.operations.catalog.definitions import Strictness
from asched.operations.node import membership
from asched.operations.unit_of_work import UnitOfWork


class Node:
    row: NodeRow
    """As the store has it. It is set by the first `join`."""

    def __init__(self, session: Session, settings: Settings, observers: Sequence[Observer]) -> None:
        self.session, self.settings, self.registry = session, settings, session.registry
        self.observers = observers
        self.excluded: frozenset[str] = frozenset()
        """The keys of the declared jobs that a simulation does not let start."""
        # What its lease tells others. Any thread may set these.
        self.draining = False
        self.blocked_since: int | None = None
        self.has_joined = False
        self._registered: int | None = None  # The version of the registry that the store knows of.
        self._history = to_micros(settings.log_history)
        # With the salt in it, no token is given out twice, not even by a store that is restored from a backup.
        self._token_prefix, self._tokens = f"{session.caller.salt:012x}", count(1)

    def offer(self, now: int) -> Offer:
        token = f"{self._token_prefix}-{self.row.id}-{next(self._tokens)}"
        return Offer(token, self.row.id, self.row.name, now - self._history)

    def fit(self, spec: JobSpec) -> Fit:
        """How well this node's code takes a job: its arguments, and its credential."""
        if spec.credential_name is not None and self.settings.credential_named(spec.credential_name) is None:
            return Fit.NONE
        task = self.registry.tasks[key_of(spec.job_action)]
        return task.fit(spec.arguments, with_event=spec.event is not None, from_chain=from_chain(spec))

    def heartbeat_time(self) -> int | None:
        """Where no other process looks on, an idle node sends no heartbeats, so their time would say nothing."""
        return self.session.system_now() if self.session.store.shared else None

    @property
    def is_outdated(self) -> bool:
        """Whether the store has yet to learn of some of this node's tasks or declarations."""
        return self._registered != self.registry.version

    def note_eviction(self) -> None:
        self._registered = None

    async def join(self) -> None:
        """Tells the store what this node can do, and applies its declarations.

        What cannot work is refused at the start. Later there is no caller to refuse, so it is logged and left out.
        """
        version, names = self.registry.version, dict(self.registry.names)
        try:
            row, _ = await write_checked(self.session, self._register, self._describe(check_arguments=True), names)
        except SchedulerError as refusal:
            if not self.has_joined or isinstance(refusal, StoreError | Suspended):
                raise
            logger.error("A task or a declaration of this node is left out. %s", refusal)
            row = await self.session.write(
                self._register, Strictness.TOLERATE, self._describe(check_arguments=False), names
            )
        self.row, self.has_joined, self._registered = row, True, version
        registered = {key: name for key, name in names.items() if key in row.tasks}
        self.session.caller = dataclasses.replace(
            self.session.caller,
            task_names=registered,
            task_defaults=dict(self.registry.defaults),
            runs_jobs=self.settings.execute,
        )
        self.session.world.joined(self.session.owner)

    def _describe(self, *, check_arguments: bool) -> Callable[[int, str], NodeRow]:
        """Gives a function that makes its row, given the id and the name."""
        tasks, credentials = self.registry.tasks, sorted(key_of(name.strip()) for name in self.settings.credentials)
        return partial(
            NodeRow,
            executes=self.settings.execute,
            tasks=frozenset(tasks),
            declares=self.registry.declarations(check_arguments=check_arguments),
            labels=self.settings.labels,
            max_concurrency=self.settings.max_concurrency,
            task_versions={
                key: task_version(task.version, credentials, task.validating_code) for key, task in tasks.items()
            },
        )

    async def _register(
        self,
        work: UnitOfWork,
        strictness: Strictness,
        make_row: Callable[[int, str], NodeRow],
        task_names: Mapping[str, str],
    ) -> NodeRow:
        node_id = self.row.id if self.has_joined else (await work.tx.serials(1))[0]
        row = make_row(node_id, self.settings.node or self.session.world.node_name(node_id))
        lease = Lease(
            node_id,
            row.name,
            to_micros(self.settings.lease),
            renewed_at=self.heartbeat_time(),
            process_lock=self.session.store.process_lock,
        )
        return await membership.join(work, strictness, row, lease, task_names, dict(self.registry.defaults))
