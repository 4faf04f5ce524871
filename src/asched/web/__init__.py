"""The dashboard: an ASGI application, to mount under any prefix."""

from asched import Client
from asched.errors import needing

with needing("web"):
    from starlette.applications import Starlette
    from starlette.middleware import Middleware
    from starlette.routing import Mount, Route
    from starlette.staticfiles import StaticFiles

from asched import SchedulerError
from asched.core.definitions import checks
from asched.web.changes import change
from asched.web.forecasts import Forecasts
from asched.web.guard import READ_ONLY, Authorize, Guard, check_access
from asched.web.pages import PAGES
from asched.web.visit import Site

__all__ = ["READ_ONLY", "dashboard"]


def dashboard(
    scheduler: Client, *, token: str | None = None, authorize: Authorize | None = None, read_only: bool = False
) -> Starlette:
    """Give it a `token`, or an `authorize(request)` that returns True to let a request in, or READ_ONLY to let it look.

    `scheduler` is a `Scheduler` or a `Client`. The dashboard does not enter it: do that in your lifespan.
    """
    check_access(token, authorize)
    site = Site(scheduler, Forecasts(scheduler))
    return Starlette(
        routes=[
            *(Route(f"/{path}", site.endpoint(page)) for path, page in PAGES.items()),
            Route("/job", site.endpoint(change), methods=["POST"]),
            Mount("/static", StaticFiles(packages=[("asched.web", "static")])),
        ],
        middleware=[Middleware(Guard, token=token, authorize=authorize, read_only=checks.flag("read_only", read_only))],
        exception_handlers={SchedulerError: site.refusal},
    )
