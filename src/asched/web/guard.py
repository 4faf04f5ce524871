"""Who may see the dashboard, and which requests may change something."""

import inspect
from collections.abc import Awaitable, Callable
from enum import Enum, auto
from hashlib import sha256
from hmac import compare_digest

from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp

from asched import InvalidValueError


class Access(Enum):
    READ_ONLY = auto()


READ_ONLY = Access.READ_ONLY
Authorize = Callable[[Request], bool | Access | Awaitable[bool | Access]]

_SHORTEST_TOKEN = 16
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self' 'unsafe-inline'; script-src 'self'; "
    "connect-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def check_access(token: object, authorize: object) -> None:
    has_only_token = token is not None and authorize is None
    has_only_function = token is None and callable(authorize)
    if not (has_only_token or has_only_function):
        raise InvalidValueError("The dashboard can change jobs, so it needs one of token=... and authorize=function.")
    if token is not None and not (isinstance(token, str) and len(token) >= _SHORTEST_TOKEN):
        raise InvalidValueError(f"The token needs {_SHORTEST_TOKEN} characters or more. Use secrets.token_urlsafe().")


def _digest(purpose: str, token: str) -> str:
    return sha256(f"{purpose} {token}".encode(errors="replace")).hexdigest()


class Guard(BaseHTTPMiddleware):
    """It leaves what a page needs to know of this in the request's state."""

    def __init__(self, app: ASGIApp, token: str | None, authorize: Authorize | None, read_only: bool) -> None:
        super().__init__(app)
        self._authorize, self._read_only = authorize, read_only
        self._cookie_value = _digest("cookie", token or "")
        # Dashboards on different ports of one host share their cookies, so each token has its own cookie name.
        self._cookie_name = f"asched_{_digest('name', token or '')[:8]}"
        self._form_key = None if token is None else _digest("form", token)

    async def _verdict(self, request: Request) -> object:
        if self._authorize is None:
            cookie = request.cookies.get(self._cookie_name, "")
            return compare_digest(cookie.encode(errors="replace"), self._cookie_value.encode())
        verdict = self._authorize(request)
        return await verdict if inspect.isawaitable(verdict) else verdict

    def _log_in(self, request: Request) -> Response:
        """Sets the cookie, and redirects to the same page without the token in its address."""
        if not compare_digest(_digest("cookie", request.query_params["token"]), self._cookie_value):
            return _refusal("That token is wrong. `asched web` makes a new one each time, unless it is given one.")
        page = request.url.path.rpartition("/")[2]
        query = request.url.remove_query_params("token").query
        response = RedirectResponse(f"./{page}?{query}" if query else f"./{page}", status_code=303)
        # With no path, the browser keeps it for the folder that it has asked for, whatever a proxy has made of that.
        is_https = request.url.scheme == "https"
        response.set_cookie(self._cookie_name, self._cookie_value, path=None, secure=is_https, httponly=True)
        return response

    async def _why_it_is_foreign(self, request: Request) -> str | None:
        """Goes by headers that browsers set and no page can forge.

        Sec-Fetch-Site is sent only over HTTPS and to loopback. Origin needs a proxy to pass on the browser's Host.
        Where neither helps, a form's key shows that it is ours.
        """
        headers, why = request.headers, "Changes must come from the dashboard's own pages."
        if (site := headers.get("sec-fetch-site")) is not None:
            return None if site == "same-origin" else why
        origin = headers.get("origin", "").partition("://")[2]
        if origin and origin in (headers.get("host"), headers.get("x-forwarded-host")):
            return None
        if self._form_key is not None and compare_digest(await request.body(), f"key={self._form_key}".encode()):
            return None
        if not origin:
            return why
        return (
            f"{why} This one came from {origin}, and reached the dashboard as {headers.get('host')}. "
            "If a proxy stands between, have it pass on the Host header. For nginx: proxy_set_header Host $http_host;"
        )

    async def _answer(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        if self._authorize is None and request.method == "GET" and "token" in request.query_params:
            return self._log_in(request)
        verdict = await self._verdict(request)
        if verdict is not True and verdict is not READ_ONLY:
            hint = "" if self._authorize else " Open the address with ?token=... at its end, and allow its cookie."
            return _refusal(f"You may not see this dashboard.{hint}")
        may_change = verdict is True and not self._read_only
        if request.method not in ("GET", "HEAD"):
            if not may_change:
                return _refusal("You may look at this dashboard, but not change anything.")
            if (why := await self._why_it_is_foreign(request)) is not None:
                return _refusal(why)
        request.state.asched_may_change, request.state.asched_form_key = may_change, self._form_key
        return await call_next(request)

    async def dispatch(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        response = await self._answer(request, call_next)
        response.headers.update(_HEADERS)
        return response


def _refusal(why: str) -> Response:
    return PlainTextResponse(why, 403)
