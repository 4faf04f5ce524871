"""`asched web`."""

import asyncio
import logging
import secrets
import signal
import socket
from contextlib import suppress
from typing import Annotated

import typer

from asched.cli.connecting import Store, require_store
from asched.errors import InvalidValueError, needing


def web(
    store: Store = None,
    host: Annotated[str, typer.Option(help="Any other than loopback needs TLS in front of it.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65_535, help="0 takes a free one.")] = 8642,
    token: Annotated[str | None, typer.Option(envvar="ASCHED_TOKEN", help="A new one by default.")] = None,
    read_only: Annotated[bool, typer.Option("--read-only", help="Show no buttons, and change nothing.")] = False,
) -> None:
    """Serve the dashboard, until Ctrl-C."""
    from urllib.parse import urlencode

    from asched import Client
    from asched.web import dashboard

    with needing("web"):
        import uvicorn

    client = Client(require_store(store))
    token = token or secrets.token_urlsafe(24)
    # No access log: the first request has the token in it.
    config = uvicorn.Config(
        dashboard(client, token=token, read_only=read_only), access_log=False, log_level=logging.WARNING
    )

    async def serve() -> None:
        async with client:
            is_ipv6 = ":" in host
            try:
                listener = socket.create_server((host, port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET)
            except OSError as error:
                raise InvalidValueError(f"Cannot listen on {host}: {error}. Pass another --port or --host.") from None
            url_host = f"[{host}]" if is_ipv6 else host
            print(f"http://{url_host}:{listener.getsockname()[1]}/?{urlencode({'token': token})}", flush=True)
            await uvicorn.Server(config).serve([listener])

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # As for Ctrl-C, so the store is closed cleanly.
    with suppress(KeyboardInterrupt):
        asyncio.run(serve())
