"""News of a node's attempts that the store has yet to hear."""

from contextlib import suppress

from asched.core.machine.inputs import Finish
from asched.engine.client.session import Session
from asched.operations.node.cycle import Report, apply_reports
from asched.stores.protocol import LockedError


class Reports:
    """A report is deferred while somebody's open transaction has locked a row that it needs."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.ready: list[Report] = []
        self.deferred: list[Report] = []

    def __bool__(self) -> bool:
        return bool(self.ready or self.deferred)

    def results(self) -> list[Report]:
        return [(key, input) for key, input in self.deferred + self.ready if isinstance(input, Finish)]

    def tokens(self) -> set[str]:
        """Of the attempts that have ended."""
        return {input.token for _, input in self.deferred + self.ready if isinstance(input, Finish)}

    def defer(self, count: int) -> None:
        """The first `count` of those that are ready."""
        self.deferred += self.ready[:count]
        del self.ready[:count]

    async def try_deferred(self) -> None:
        """Each gets a transaction of its own, so that one which must wait holds up no other."""
        for report in list(self.deferred):
            with suppress(LockedError):
                await self._session.write(apply_reports, [report], patience=0, wake=False)
                self.deferred.remove(report)
