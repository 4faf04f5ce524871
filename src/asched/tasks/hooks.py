"""The hooks that wrap each attempt."""

from collections.abc import Awaitable, Callable, Coroutine, Sequence
from functools import partial
from typing import Any

from asched.errors import StateError
from asched.tasks.current_run import CurrentRun

Proceed = Callable[[], Awaitable[Any]]
Hook = Callable[[CurrentRun, Proceed], Awaitable[Any]]


def wrapped(hooks: Sequence[Hook], run: CurrentRun, proceed: Proceed) -> Proceed:
    """The first hook is the outermost."""
    for hook in reversed(hooks):
        proceed = partial(_through, hook, run, proceed)
    return proceed


async def _through(hook: Hook, run: CurrentRun, inner: Proceed) -> Any:
    has_proceeded = False

    async def proceed() -> Any:
        nonlocal has_proceeded
        has_proceeded = True
        return await inner()

    result = await hook(run, proceed)
    if not has_proceeded:  # Otherwise the run would succeed, having done nothing.
        if isinstance(result, Coroutine):
            result.close()
        name = getattr(hook, "__name__", type(hook).__name__)
        raise StateError(f"The hook {name} did not run the task. It must `return await proceed()`, or raise.")
    return result
