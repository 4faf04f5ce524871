"""Who may see the dashboard, and which requests may change something."""

import inspect
from collections.abc import Awaitable, Callable
from hashlib import sha256
from hmac import compare_digest
from urllib.parse import urlsplit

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
    if (token is None) == (authorize is None) or not (authorize is None or callable(authorize)):
        raise InvalidValueError("The dashboard can change jobs, so it needs one of token=... and authorize=function.")
    if token is not None and not (isinstance(token, str) and len(token) >= _SHORTEST_TOKEN):
        raise InvalidValueError(f"The token needs {_SHORTEST_TOKEN} characters or more. Use secrets.token_urlsafe().")


def _digest(purpose: str, token: str) -> str:
    return sha256(f"{purpose} {token}".encode(errors="replace")).hexdigest()


def _is_same_site(request: Request) -> bool:
    """Browsers set these two, and no page can. The first is sent only over HTTPS and to loopback."""
    if (site := request.headers.get("sec-fetch-site")) is not None:
        return site == "same-origin"
    return urlsplit(request.headers.get("origin", "")).netloc == request.headers.get("host", "?")


class Guard(BaseHTTPMiddleware):
    def __init__(self, app: ASGIApp, token: str | None, authorize: Authorize | None) -> None:
        super().__init__(app)
        self._authorize = authorize
        self._pass = _digest("cookie", token or "")
        self._cookie = f"asched_{_digest('name', token or '')[:8]}"  # Cookies do not tell ports apart.

    async def _may(self, request: Request) -> bool:
        if self._authorize is None:
            return compare_digest(request.cookies.get(self._cookie, "").encode(errors="replace"), self._pass.encode())
        verdict = self._authorize(request)
        return (await verdict if inspect.isawaitable(verdict) else verdict) is True

    def _let_in(self, request: Request) -> Response:
        """The token goes into a cookie, and out of the address bar."""
        rest = request.url.remove_query_params("token").query
        response = RedirectResponse(f"./{request.url.path.rpartition('/')[2]}{'?' * bool(rest)}{rest}", 303)
        path, secure = request.scope.get("root_path") or "/", request.url.scheme == "https"
        response.set_cookie(self._cookie, self._pass, path=path, secure=secure, httponly=True, samesite="lax")
        return response

    async def dispatch(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        offered = _digest("cookie", request.query_params.get("token", ""))
        if self._authorize is None and request.method == "GET" and compare_digest(offered, self._pass):
            response = self._let_in(request)
        elif not await self._may(request):
            cure = "" if self._authorize else " Open the address with ?token=... at its end."
            response = PlainTextResponse(f"You may not see this dashboard.{cure}", 403)
        elif request.method not in ("GET", "HEAD") and not _is_same_site(request):
            response = PlainTextResponse("Changes must come from the dashboard's own pages.", 403)
        else:
            response = await call_next(request)
        response.headers.update(_HEADERS)
        return response
