"""The options of a client and of a scheduler, checked."""

from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from asched.base.names import key_of
from asched.core.definitions import checks
from asched.engine.clock import Clock
from asched.errors import InvalidValueError, brief

MIN_LEASE = timedelta(milliseconds=100)

Lifespan = Callable[[], AbstractAsyncContextManager[Any]]


@dataclass(frozen=True, slots=True, kw_only=True)
class ClientSettings:
    store: str
    timezone: str
    clock: Clock | None

    def __post_init__(self) -> None:
        if self.clock is not None:
            _check_clock(self.clock)


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings(ClientSettings):
    max_concurrency: int
    max_threads: int
    max_processes: int
    execute: bool
    create_store: bool
    node: str | None
    labels: frozenset[str]  # By key.
    drain: timedelta
    lease: timedelta
    log_history: timedelta
    lifespan: Lifespan | None
    credentials: Mapping[str, object] = field(repr=False)

    def __post_init__(self) -> None:
        ClientSettings.__post_init__(self)
        checks.whole("max_concurrency", self.max_concurrency)
        checks.whole("max_threads", self.max_threads)
        checks.whole("max_processes", self.max_processes)
        checks.flag("execute", self.execute)
        checks.flag("create_store", self.create_store)
        checks.duration("drain", self.drain)
        checks.period("log_history", self.log_history)
        if checks.duration("lease", self.lease) < MIN_LEASE:
            raise InvalidValueError(f"lease={self.lease} is too short to renew. Pass at least 0.1 seconds.")
        if not isinstance(self.credentials, Mapping) or not all(isinstance(name, str) for name in self.credentials):
            raise InvalidValueError("credentials is not allowed as it is. Pass a dict from names to secrets.")
        if self.node is not None:
            checks.name("node", self.node)
        if self.lifespan is not None:
            _check_lifespan(self.lifespan)

    def credential_named(self, name: str) -> str | None:
        """That name as `credentials` spells it."""
        return next((each for each in self.credentials if key_of(each.strip()) == key_of(name)), None)


def _check_clock(clock: object) -> None:
    if isinstance(clock, type) or not isinstance(clock, Clock):
        raise InvalidValueError(
            f"clock={brief(clock)} is not a Clock. Pass an object with now(), monotonic() and async sleep(seconds)."
        )


def _check_lifespan(lifespan: object) -> None:
    if not callable(lifespan) or isinstance(lifespan, AbstractAsyncContextManager):
        raise InvalidValueError(
            f"lifespan={brief(lifespan)} is not allowed. Pass a function that takes no arguments and "
            "returns an async context manager, without calling it."
        )
