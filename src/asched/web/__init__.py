"""The dashboard: an ASGI application, to mount under any prefix."""

from asched import Client
from asched.errors import needing

with needing("web"):
    from starlette.applications import Starlette
    from starlette.middleware import Middleware
    from starlette.routing import Mount, Route
    from starlette.staticfiles import StaticFiles

from asched import SchedulerError
from asched.web.guard import Authorize, Guard, check_access
from asched.web.pages import Pages

__all__ = ["dashboard"]


def dashboard(scheduler: Client, *, token: str | None = None, authorize: Authorize | None = None) -> Starlette:
    """Give it a `token`, or an `authorize(request)` that returns True to let a request in.

    `scheduler` is a `Scheduler` or a `Client`. The dashboard does not enter it: do that in your lifespan.
    """
    check_access(token, authorize)
    pages = Pages(scheduler)
    return Starlette(
        routes=[
            Route("/", pages.overview),
            Route("/jobs", pages.jobs),
            Route("/job", pages.job),
            Route("/job", pages.change, methods=["POST"]),
            Route("/timeline", pages.timeline),
            Mount("/static", StaticFiles(packages=[("asched.web", "static")])),
        ],
        middleware=[Middleware(Guard, token=token, authorize=authorize)],
        exception_handlers={SchedulerError: pages.refusal},
    )
