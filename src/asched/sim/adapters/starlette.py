"""Starlette: in older versions, `TestClient` waits for a websocket's messages on a queue, not through its portal."""

from contextlib import ExitStack
from functools import partial
from queue import Queue
from typing import Any

from starlette.testclient import WebSocketTestSession

from asched.sim.patching import patch
from asched.sim.time.blocking import Blocking


def adapt(blocking: Blocking, patches: ExitStack) -> None:
    receive = WebSocketTestSession.receive

    def put_and_notify(messages: Queue[Any], message: Any) -> None:
        Queue.put(messages, message)
        blocking.notify()

    def running_the_loop(session: Any) -> Any:
        if (messages := getattr(session, "_send_queue", None)) is not None:
            messages.put = partial(put_and_notify, messages)
            blocking.run_until(lambda: not messages.empty())
        return receive(session)

    patch(patches, WebSocketTestSession, "receive", running_the_loop)
