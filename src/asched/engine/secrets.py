"""Keeps credentials out of what is recorded: errors, output and results."""

import dataclasses
import json
import re
from base64 import b64encode
from collections.abc import Iterator, Mapping
from typing import Any

_SHORTEST = 4  # Hiding anything shorter would garble every message, and hide little.
_DEEPEST = 4
_SECRET_FIELD = re.compile("pass|pwd|secret|token|key|auth|credential|dsn|url|uri", re.IGNORECASE)


def _texts(secret: object, depth: int = 0) -> Iterator[str]:
    if isinstance(secret, str):
        yield from (secret, repr(secret)[1:-1], json.dumps(secret)[1:-1])
    elif isinstance(secret, bytes):
        yield from (secret.decode(errors="replace"), repr(secret)[2:-1], b64encode(secret).decode())
    elif hasattr(secret, "get_secret_value"):
        yield from _texts(secret.get_secret_value(), depth + 1)
    elif depth < _DEEPEST:
        if dataclasses.is_dataclass(secret):
            secret = {field.name: getattr(secret, field.name) for field in dataclasses.fields(secret)}
        if isinstance(secret, Mapping):  # Beside a password, a user's or a database's name is an ordinary word.
            secret = [value for name, value in secret.items() if _SECRET_FIELD.search(str(name))] or [*secret.values()]
        for item in secret if isinstance(secret, list | tuple) else ():
            yield from _texts(item, depth + 1)


class Secrets:
    def __init__(self, *credentials: object) -> None:
        texts = {text for each in credentials for text in _texts(each) if len(text) >= _SHORTEST}
        self.longest = max((len(text.encode(errors="replace")) for text in texts), default=0)
        self._pattern = re.compile("|".join(map(re.escape, sorted(texts, key=len, reverse=True)))) if texts else None

    def hide(self, text: str) -> str:
        return self._pattern.sub("***", text) if self._pattern else text

    def hide_within(self, value: Any) -> Any:
        """For decoded JSON."""
        if isinstance(value, dict):
            return {self.hide(key): self.hide_within(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self.hide_within(each) for each in value]
        return self.hide(value) if isinstance(value, str) else value
