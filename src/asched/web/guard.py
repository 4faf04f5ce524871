"""Who may see the dashboard, and which requests may change something."""

import inspect
from collections.abc import Awaitable, Callable
from hashlib import sha256
from hmac import compare_digest

from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp

from asched import InvalidValueError

Authorize = Callable[[Request], bool | Awaitable[bool]]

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


def _is_same_site(request: Request) -> bool:
    """Goes by two headers that browsers set and no page can forge.

    Sec-Fetch-Site is sent only over HTTPS and to loopback, so Origin is the fallback.
    """
    if (site := request.headers.get("sec-fetch-site")) is not None:
        return site == "same-origin"
    return request.headers.get("origin", "").partition("://")[2] == request.headers.get("host")


class Guard(BaseHTTPMiddleware):
    def __init__(self, app: ASGIApp, token: str | None, authorize: Authorize | None) -> None:
        super().__init__(app)
        self._authorize = authorize
        self._cookie_value = _digest("cookie", token or "")
        # Dashboards on different ports of one host share their cookies, so each token has its own cookie name.
        self._cookie_name = f"asched_{_digest('name', token or '')[:8]}"

    async def _is_allowed(self, request: Request) -> bool:
        if self._authorize is None:
            cookie = request.cookies.get(self._cookie_name, "")
            return compare_digest(cookie.encode(errors="replace"), self._cookie_value.encode())
        verdict = self._authorize(request)
        if inspect.isawaitable(verdict):
            verdict = await verdict
        return verdict is True

    def _log_in(self, request: Request) -> Response:
        """Sets the cookie, and redirects to the same page without the token in its address."""
        page = request.url.path.rpartition("/")[2]
        query = request.url.remove_query_params("token").query
        response = RedirectResponse(f"./{page}?{query}" if query else f"./{page}", status_code=303)
        response.set_cookie(
            self._cookie_name,
            self._cookie_value,
            path=request.scope.get("root_path") or "/",
            secure=request.url.scheme == "https",
            httponly=True,
            samesite="lax",
        )
        return response

    async def dispatch(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        offered = _digest("cookie", request.query_params.get("token", ""))
        if self._authorize is None and request.method == "GET" and compare_digest(offered, self._cookie_value):
            response = self._log_in(request)
        elif not await self._is_allowed(request):
            hint = "" if self._authorize else " Open the address with ?token=... at its end."
            response = PlainTextResponse(f"You may not see this dashboard.{hint}", 403)
        elif request.method not in ("GET", "HEAD") and not _is_same_site(request):
            response = PlainTextResponse("Changes must come from the dashboard's own pages.", 403)
        else:
            response = await call_next(request)
        response.headers.update(_HEADERS)
        return response
