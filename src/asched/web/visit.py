"""One request: what it asks for, who asks, and how its page is rendered."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime, tzinfo
from typing import Any

from jinja2 import Environment, pass_context
from jinja2.runtime import Context
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from asched import Client, InvalidValueError, NotFoundError, StoreError
from asched.schedules.zones import tzinfo_named, zone_name
from asched.ui.advice import how_long, in_zone, when
from asched.ui.limits import in_whole_seconds, limits_in_words, pause_in_words
from asched.ui.progress import progress_in_words
from asched.ui.timeline.templates import templates
from asched.web.buttons import buttons_of_job, buttons_of_step
from asched.web.forecasts import Forecasts
from asched.web.links import link

ZONE_COOKIE = "asched_zone"
_MAX_DIGITS = 17  # So that a number fits the store's integers.


class Visit:
    def __init__(self, site: "Site", request: Request) -> None:
        self.request, self.scheduler, self.forecasts = request, site.scheduler, site.forecasts
        self._templates = site.templates
        self.path = request.url.path.rpartition("/")[2] or "./"
        self.zone_name = zone_name(self.scheduler.timezone)
        with suppress(InvalidValueError):
            self.zone_name = zone_name(request.cookies.get(ZONE_COOKIE, self.zone_name))
        self.zone: tzinfo = tzinfo_named(self.zone_name)

    def text(self, name: str) -> str:
        return self.request.query_params.get(name, "").strip()

    def number(self, name: str) -> int | None:
        if not (text := self.text(name)):
            return None
        if not (text.isascii() and text.isdigit() and len(text) <= _MAX_DIGITS):
            raise InvalidValueError(f"The address has no fitting number for {name}. Start from the overview.")
        return int(text)

    def link_here(self, **changes: object) -> str:
        return link(self.path, **{**self.request.query_params, **changes})

    async def page(self, template: str, /, **values: Any) -> Response:
        """Every page says so if nothing can run."""
        nodes = [node for node in await self.scheduler.nodes() if node.execute]
        now, pauses = self.scheduler.now(), await self.scheduler.paused_since()
        in_words = {name: pause_in_words(name, since, now) for name, since in pauses.items()}
        return self.render(
            template, nodes=nodes, has_worker=any(node.live for node in nodes), pauses=in_words, **values
        )

    def render(self, template: str, status: int = 200, /, **values: Any) -> Response:
        state = self.request.state
        text = self._templates.get_template(f"{template}.html").render(
            visit=self,
            now=self.scheduler.now(),
            may_change=state.asched_may_change,
            form_key=state.asched_form_key,
            **values,
        )
        return HTMLResponse(text.encode(errors="replace"), status)


Page = Callable[[Visit], Awaitable[Response]]


class Site:
    def __init__(self, scheduler: Client, forecasts: Forecasts) -> None:
        self.scheduler, self.forecasts, self.templates = scheduler, forecasts, _environment()

    def endpoint(self, page: Page) -> Callable[[Request], Awaitable[Response]]:
        async def answer(request: Request) -> Response:
            return await page(Visit(self, request))

        return answer

    async def refusal(self, request: Request, error: Exception) -> Response:
        job_name = request.query_params.get("name") if request.method == "POST" else None
        return Visit(self, request).render("refusal", _http_status(error), error=error, name=job_name)


def _http_status(error: Exception) -> int:
    if isinstance(error, NotFoundError):
        return 404
    if isinstance(error, StoreError):
        return 503
    return 400


@pass_context
def _when(context: Context, moment: datetime | None) -> str:
    return when(moment, context["visit"].zone)


@pass_context
def _in_zone(context: Context, refusal: object) -> str:
    return in_zone(str(refusal), context["visit"].zone)


def _environment() -> Environment:
    environment = templates("asched.web", "templates")
    environment.globals |= {"link": link, "buttons_of_job": buttons_of_job, "buttons_of_step": buttons_of_step}
    environment.filters |= {
        "when": _when,
        "in_zone": _in_zone,
        "how_long": how_long,
        "in_words": progress_in_words,
        "limits": limits_in_words,
        "whole_seconds": in_whole_seconds,
    }
    environment.tests["moment"] = lambda value: isinstance(value, datetime)
    return environment
