"""What the public verbs and views share: the way to an open session."""

import asyncio
from datetime import datetime, tzinfo

from asched.base.names import key_of
from asched.core.definitions import checks
from asched.core.definitions.value_types import Action, HasName, reference
from asched.core.rows import JobState
from asched.core.rules.failures import kind_of
from asched.engine.client.session import Session, not_running
from asched.engine.client.submits import Submits
from asched.engine.observers import Observer, guarded
from asched.engine.settings import ClientSettings
from asched.engine.world import World
from asched.errors import InvalidValueError, brief, suggest
from asched.schedules.zones import tzinfo_named
from asched.stores.protocol import JobFilter
from asched.tasks.registry import Registry


def checked_name(name: str) -> str:
    return checks.name("name", name)


def _is_empty(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _state_named(state: object) -> JobState:
    typed = "_".join(state.upper().split()) if isinstance(state, str) else ""
    if typed not in JobState.__members__:
        hint = suggest(typed, map(str, JobState)) or f" The states are {', '.join(JobState)}."
        raise InvalidValueError(f"state={brief(state)} is not a job state.{hint}")
    return JobState[typed]


class Base:
    def __init__(self, settings: ClientSettings) -> None:
        self._client_settings = settings
        self._registry = Registry(settings.timezone)
        self._observers: list[Observer] = []
        self._session: Session | None = None
        self._submits: Submits

    @property
    def store(self) -> str:
        """The store's path or URL, or `":memory:"`. A URL shows no user or password; its `secret` has them."""
        return self._client_settings.store if self._session is None else self._session.address

    @property
    def timezone(self) -> tzinfo:
        """The zone of jobs that name none."""
        return tzinfo_named(self._client_settings.timezone)

    def now(self) -> datetime:
        """The time by its clock."""
        return (self._client_settings.clock or World.current.clock_for(self)).now()

    def _use(self, session: Session) -> None:
        self._session, self._submits = session, Submits(session)

    def _call(self, connection: object = None, *, is_quick: bool = False) -> "_Call":
        """Every public call does its work inside this block, which gives the session."""
        return _Call(self, connection, is_quick)

    def _filter(
        self,
        state: str | None,
        search: str,
        task: Action | None,
        job_class: str | HasName | None,
        prefix: str,
        batch: str | None,
        error: str | None = None,
    ) -> JobFilter:
        """An empty value is no filter."""
        return JobFilter(
            None if _is_empty(state) else _state_named(state),
            "" if search is None else key_of(checks.text("search", search).strip()),
            "" if prefix is None else key_of(checks.text("prefix", prefix)),
            None
            if _is_empty(task)
            else self._registry.keys_of_task(task if callable(task) else reference("task", task)),
            None if _is_empty(job_class) else key_of(reference("job_class", job_class)),
            None if _is_empty(batch) else key_of(checks.name("batch", batch)),
            None if _is_empty(error) else kind_of(checks.text("error", error)),
        )

    def _origin(self) -> str | None:
        """What the observers say of the calling code."""
        if World.current.tells_observers:
            for observer in self._observers:
                if isinstance(origin := guarded(observer.origin), str):
                    return origin
        return None


class _Call:
    __slots__ = ("_connection", "_is_quick", "_owner", "_session")

    def __init__(self, owner: Base, connection: object, is_quick: bool) -> None:
        self._owner, self._connection, self._is_quick = owner, connection, is_quick

    async def __aenter__(self) -> Session:
        await World.current.before_call(self._owner)
        if (session := self._owner._session) is None:
            raise not_running()
        self._session = session
        session.begin_call(self)
        try:
            session.check_usable()
            if not session.store.shared and (not self._is_quick or session.is_time_to_yield()):
                await asyncio.sleep(0)  # The memory store never waits, so a loop of calls would starve the engine.
            # With a connection, the caller may hold the write lock. Then the node registers new tasks later.
            if session.node is not None and self._connection is None:
                await session.node.join_if_outdated()
        except BaseException:
            session.end_call(self)
            raise
        return session

    async def __aexit__(self, *_: object) -> None:
        self._session.end_call(self)
