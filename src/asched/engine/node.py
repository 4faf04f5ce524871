"""One stay of a scheduler in its store: who it is there, and how it reads and writes."""

from collections.abc import Awaitable, Callable
from functools import partial
from itertools import count

from msgspec.structs import replace

from asched.core.inputs import Offer
from asched.core.lanes import Fit, task_version
from asched.core.rows import Lease, LeaseMarks, NodeRow, Spec
from asched.engine import membership
from asched.engine.batch import Batch
from asched.engine.logs import log_entry, logger
from asched.engine.observers import guarded
from asched.engine.registry import Registry
from asched.engine.settings import Settings
from asched.engine.waiters import Waiters
from asched.engine.world import Suspended, World
from asched.errors import InvalidValueError, SchedulerError, StoreError
from asched.instants import to_instant, to_micros
from asched.names import key_of
from asched.stores.address import MEMORY, absolute
from asched.stores.protocol import Operation, T, Transaction


class Node:
    def __init__(self, settings: Settings, registry: Registry, owner: object) -> None:
        self.world = World.current
        self.settings = self.world.settings(settings)
        self.registry, self.owner = registry, owner
        self.clock = self.settings.clock or self.world.clock_for(owner)
        # A task may change the working directory.
        self.address = MEMORY if self.settings.store == MEMORY else absolute(self.settings.store)
        self.store = self.world.store(self.address, owner)
        # What the lease tells others of this node. Any thread may set them.
        self.draining = False
        self.blocked_since = 0
        self.waiters = Waiters()
        self.observers = tuple(registry.observers) if self.world.observed else ()
        self.salt = self.world.random()
        self.row = NodeRow(0, "", self.settings.execute, frozenset(), {}, self.settings.labels)
        self._registered: int | None = None
        self._task_names: dict[str, str] = {}
        self._history = to_micros(self.settings.log_history)
        self.on_stopped_steps: Callable[[], None] = lambda: None
        self._tokens = count(1)

    def now(self) -> int:
        switches, moment = World.switches, self.clock.now()
        if World.current is not self.world or World.switches != switches:  # Then `moment` may be simulated.
            raise Suspended(
                "This scheduler was entered before the simulation began, so its store is the real one. "
                "Enter it inside the simulation."
            )
        if moment.tzinfo is None:
            raise InvalidValueError(f"clock.now() gave {moment}, which has no time zone. Return an aware datetime.")
        return to_instant(moment)

    def token(self) -> str:
        """Never given out twice, not even by a store that is made anew or restored from a backup."""
        return f"{self.salt:012x}-{self.row.id}-{next(self._tokens)}"

    def origin(self) -> str | None:
        """What the observers say of the calling code."""
        for observer in self.observers:
            if isinstance(origin := guarded(observer.origin), str):
                return origin
        return None

    def offer(self, now: int) -> Offer:
        return Offer(self.token(), self.row.id, self.row.name, now - self._history)

    def fit(self, spec: Spec) -> Fit:
        """How well this node's code takes a job: its arguments, and its credential."""
        if spec.credential_name is not None and self.settings.credential_named(spec.credential_name) is None:
            return Fit.NONE
        return self.registry.tasks[key_of(spec.job_action)].fit(spec.arguments, with_event=spec.event is not None)

    def is_live(self, lease: Lease) -> bool:
        return membership.is_live(lease, self.store, self.system_now())

    async def live_nodes(self, tx: Transaction) -> list[NodeRow]:
        return await membership.live_nodes(tx, self.store, self.system_now())

    async def read(self, operation: Operation[T]) -> T:
        self.now()
        return await self.store.read(operation)

    async def write(self, operation: Callable[[Batch], Awaitable[T]]) -> T:
        self.now()

        async def transact(tx: Transaction) -> tuple[T, Batch]:
            # The time is read only now, since the wait for the store's lock may have been long.
            batch = Batch(tx, self.now(), self.registry.tasks, self._task_names)
            batch.transitions = [] if self.world.witnesses else None
            result = await operation(batch)
            await batch.flush()
            return result, batch

        result, batch = await self.store.write(transact)
        await self.world.committed(self, batch)
        for entry, task, exc_info in batch.logged:
            log_entry(entry, task, exc_info)
        self.waiters.notice(batch.changed)
        if batch.stopped_steps:
            self.on_stopped_steps()
        return result

    async def write_through(self, connection: object, operation: Callable[[Batch], Awaitable[T]]) -> T:
        """Writes in the caller's transaction. The engine learns of it as of any other writer's, once it commits."""

        async def transact(tx: Transaction) -> T:
            batch = Batch(tx, self.now(), self.registry.tasks, dict(self.registry.names))
            result = await operation(batch)
            await batch.flush()
            return result

        return await self.store.write_through(connection, transact)

    @property
    def outdated(self) -> bool:
        """Whether the store has yet to learn of some of this node's tasks or declarations."""
        return self._registered != self.registry.version

    def evicted(self) -> None:
        self._registered = None

    async def join(self) -> None:
        """Tells the store what this node can do, and applies its declarations.

        What cannot work is refused at the start. Later there is no caller to refuse, so it is logged and left out.
        """
        try:
            await self._join(strict=True)
        except SchedulerError as refusal:
            if not self.row.id or isinstance(refusal, StoreError | Suspended):
                raise
            logger.error("A task or a declaration of this node is left out. %s", refusal)
            await self._join(strict=False)
        self.world.joined(self)

    async def _join(self, *, strict: bool) -> None:
        registry, version = self.registry, self.registry.version
        credentials = sorted(key_of(name.strip()) for name in self.settings.credentials)
        row = replace(
            self.row,
            tasks=frozenset(registry.tasks),
            declares=registry.declarations(check_arguments=strict),
            task_versions={
                key: task_version(task.version, credentials, task.validating_code)
                for key, task in registry.tasks.items()
            },
        )
        names = dict(registry.names)
        self.row = await self.write(partial(self._register, row, names, strict))
        self._registered = version
        self._task_names = {key: name for key, name in names.items() if key in self.row.tasks}

    async def _register(self, row: NodeRow, names: dict[str, str], strict: bool, batch: Batch) -> NodeRow:
        number = row.id or (await batch.tx.serials(1))[0]
        row = replace(row, id=number, name=self.settings.node or self.world.node_name(number))
        lease = Lease(
            number,
            row.name,
            to_micros(self.settings.lease),
            renewed_at=self.system_now() if self.store.shared else None,
            marks=LeaseMarks(presence=self.store.presence),
        )
        return await membership.join(batch, row, lease, names, self.salt, strict=strict)

    def system_now(self) -> int:
        """Leases are between processes, so they go by the clock that processes share."""
        return to_instant(self.world.clock.now())
