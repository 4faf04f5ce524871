"""Checks stored arguments against the tasks that they will reach."""

from collections.abc import Mapping
from typing import Protocol

from asched.base.names import key_of
from asched.core.chains.arguments import NO_ARGUMENTS, FromChain, joined
from asched.core.rows import ChainSpec, StepSpec
from asched.core.values import payloads
from asched.errors import IncompleteError, InvalidValueError, brief


class Tasks(Protocol):
    """Each method refuses stored arguments that a task cannot take. It passes a task that it does not know."""

    def check_call(self, action: str, arguments: str, with_event: bool) -> None: ...

    def check_step(self, action: str, arguments: str, given: FromChain | None) -> set[str] | None:
        """Gives the names of the chain's arguments that the task takes, if it is known."""


class ChainCall:
    """`chains` has a chain and those nested in it. With `may_lack`, a step may be left without an argument."""

    def __init__(self, chains: Mapping[str, ChainSpec], tasks: Tasks, *, may_lack: bool) -> None:
        self._chains, self._tasks, self._may_lack = chains, tasks, may_lack
        self._taken: dict[tuple[str, str], set[str]] = {}

    def check(self, name: str, arguments: str) -> None:
        """Refuses arguments that no step takes, or that leave a step without one that it needs."""
        if unused := sorted(_names_of(arguments) - self._taken_by_chain(key_of(name), arguments)):
            raise InvalidValueError(f"no step of the chain {name!r} takes {brief(unused)}. Check the names.")

    def _taken_by_chain(self, key: str, given: str) -> set[str]:
        """The names that its steps take, or may take for all that this process knows."""
        if (key, given) not in self._taken:
            alike: dict[tuple[str, str], StepSpec] = {}
            for step in self._chains[key].steps:
                if step.action:
                    alike.setdefault((step.action, step.arguments), step)
            self._taken[key, given] = {name for step in alike.values() for name in self._taken_by_step(step, given)}
        return self._taken[key, given]

    def _taken_by_step(self, step: StepSpec, given: str) -> set[str]:
        try:
            if step.is_chain:
                inner = self._taken_by_chain(key_of(step.action), joined(given, step.arguments))
                return inner - _names_of(step.arguments)
            from_chain = None if given == NO_ARGUMENTS else FromChain(given, step.overridable)
            taken = self._tasks.check_step(step.action, step.arguments, from_chain)
        except InvalidValueError as error:
            if not (self._may_lack and isinstance(error, IncompleteError)):
                raise error.about(f"step {step.name!r}") from None
            taken = None
        return _names_of(given) if taken is None else taken


def _names_of(arguments: str) -> set[str]:
    return set(payloads.decode(arguments))
