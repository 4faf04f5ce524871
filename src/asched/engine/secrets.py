"""Keeps credentials out of what is recorded: errors, output and results."""

import dataclasses
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

_SHORTEST = 4  # Hiding anything shorter would garble every message, and hide little.
_DEEPEST = 4


def _texts(secret: object, depth: int = 0) -> Iterator[str]:
    if isinstance(secret, str):
        yield from (secret, repr(secret)[1:-1], json.dumps(secret)[1:-1])
    elif isinstance(secret, bytes):
        yield from (secret.decode(errors="replace"), repr(secret)[2:-1])
    elif hasattr(secret, "get_secret_value"):
        yield from _texts(secret.get_secret_value(), depth + 1)
    elif depth < _DEEPEST:
        if dataclasses.is_dataclass(secret):
            secret = [getattr(secret, field.name) for field in dataclasses.fields(secret)]
        items = secret.values() if isinstance(secret, Mapping) else secret if isinstance(secret, list | tuple) else ()
        for item in items:
            yield from _texts(item, depth + 1)


class Secrets:
    def __init__(self, *credentials: object) -> None:
        texts = {text for each in credentials for text in _texts(each) if len(text) >= _SHORTEST}
        self.longest = max((len(text.encode(errors="replace")) for text in texts), default=0)
        self._pattern = re.compile("|".join(map(re.escape, sorted(texts, key=len, reverse=True)))) if texts else None

    def __bool__(self) -> bool:
        return self._pattern is not None

    def hide(self, text: str) -> str:
        return self._pattern.sub("***", text) if self._pattern else text

    def hide_within(self, value: Any) -> Any:
        """For decoded JSON."""
        if isinstance(value, dict):
            return {self.hide(key): self.hide_within(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self.hide_within(each) for each in value]
        return self.hide(value) if isinstance(value, str) else value
