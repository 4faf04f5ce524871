"""The next days, simulated from the store."""

from starlette.responses import Response

from asched import InvalidValueError
from asched.web.forecasts import Answer, Asked
from asched.web.visit import Visit

_DAYS = (1, 3, 7, 31)
_DEFAULT_DAYS = 3
_IN_MEMORY = "Another process cannot read a store that is in memory. Use a SQLite file, or `asched simulate`."


async def forecast(visit: Visit) -> Response:
    days = visit.number("days") or _DEFAULT_DAYS
    if days not in _DAYS:
        raise InvalidValueError(f"days must be one of {', '.join(map(str, _DAYS))}.")
    answer: Answer | None = Answer(None, _IN_MEMORY, 0, 0)
    is_pending = False
    if visit.scheduler.store != ":memory:":
        answer, is_pending = visit.forecasts.latest(Asked(days, visit.zone_name))
    return await visit.page("forecast", days=days, choices=_DAYS, answer=answer, is_pending=is_pending)
