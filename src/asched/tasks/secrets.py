"""Keeps credentials out of what is recorded: errors, output and results."""

import json
import re
from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote, unquote

from asched.core.values.comparing import fields_of

_SHORTEST = 4  # Hiding anything shorter would garble every message, and hide little.
_DEEPEST = 4
_SECRET_FIELD = re.compile("pass|pwd|secret|token|key|auth|credential", re.IGNORECASE)
_ADDRESS_FIELD = re.compile("dsn|url|uri", re.IGNORECASE)
_ORDINARY_FIELD = re.compile("user|login|name|host|port|database|db|schema|region", re.IGNORECASE)
_BARE_ADDRESS = re.compile(r"\w+://[\w.:-]+/?")
_TOKEN = re.compile(r"^(?:Bearer|Basic|Token) +(\S+)$|://([^\s:/@]{16,})@", re.IGNORECASE)
_PASSWORD_IN_QUERY = re.compile(r"([?&](?:ssl)?password=)[^\s&'\"]+", re.IGNORECASE)
_PASSWORD_IN_URL = re.compile(r"(?<=://)([^\s:/@]{0,200}):([^\s/]{1,2000})@")
_PASSWORD_OPTION = re.compile(r"\b(?:ssl)?(?:password|pwd)=([^\s&;]+)", re.IGNORECASE)


def passwords_in(text: str) -> list[str]:
    """The passwords in a URL or a connection string, each as it is written, decoded, and percent-encoded.

    A password that is also another word of the text, such as the user's or the database's name, is left out.
    """
    found = [password for _, password in _PASSWORD_IN_URL.findall(text)] + _PASSWORD_OPTION.findall(text)
    without_passwords = _PASSWORD_OPTION.sub("", _PASSWORD_IN_URL.sub(r"\1@", text))
    other_words = re.split(r"\W", without_passwords)
    forms = []
    for password in found:
        if password not in other_words:
            decoded = unquote(password)
            forms += [password, decoded, quote(decoded, safe="")]
    return forms


def _texts(secret: object, depth: int = 0) -> Iterator[str]:
    """Every text by which a credential could show in an error, in output or in a result."""
    if isinstance(secret, str):
        for text in (secret, *passwords_in(secret), *map("".join, _TOKEN.findall(secret))):
            yield from (text, repr(text)[1:-1], json.dumps(text)[1:-1])
    elif isinstance(secret, bytes):
        yield from (secret.decode(errors="replace"), repr(secret)[2:-1], b64encode(secret).decode())
    elif hasattr(secret, "get_secret_value"):
        yield from _texts(secret.get_secret_value(), depth + 1)
    elif hasattr(secret, "unicode_string"):  # One of pydantic's URLs.
        yield from _texts(secret.unicode_string(), depth + 1)
    elif depth < _DEEPEST:
        if isinstance(password := getattr(secret, "password", None), str):  # A URL object may have it as a property.
            yield from _texts([password, unquote(password)], depth + 1)
        for part in _secret_parts(secret):
            yield from _texts(part, depth + 1)


def _secret_parts(secret: object) -> Sequence[object]:
    fields = fields_of(secret) or secret
    if isinstance(fields, Mapping):
        return _secret_values(fields)
    if hasattr(secret, "__dict__"):  # Any object may be a credential, such as a client with its whole state.
        return [value for name, value in vars(secret).items() if _SECRET_FIELD.search(name)]
    if isinstance(secret, list | tuple):
        return secret
    return ()


def _secret_values(fields: Mapping[Any, object]) -> list[object]:
    """The values of the fields that are named like a secret or an address, except addresses that are only a host.

    If no field is named like a secret, all count. But beside an address, fields such as `user` and `host` still do not.
    """
    values = {str(name): value for name, value in fields.items()}
    addresses = [name for name in values if _ADDRESS_FIELD.search(name)]
    names = [name for name in values if _SECRET_FIELD.search(name)]
    if not names:
        names = [name for name in values if not (addresses and _ORDINARY_FIELD.search(name))]
    return [values[name] for name in names + addresses if not _BARE_ADDRESS.fullmatch(str(values[name]))]


class Secrets:
    def __init__(self, *credentials: object) -> None:
        texts = {text for each in credentials for text in _texts(each) if len(text) >= _SHORTEST}
        self.longest = max((len(text.encode(errors="replace")) for text in texts), default=0)
        longest_first = sorted(texts, key=len, reverse=True)  # One secret may begin with another.
        self._pattern = re.compile("|".join(map(re.escape, longest_first))) if texts else None

    def hide(self, text: str) -> str:
        """Hides the secrets in an error or in output, and also the password of any URL, known or not."""
        return _PASSWORD_IN_URL.sub(r"\1:***@", _PASSWORD_IN_QUERY.sub(r"\1***", self._hide_known(text)))

    def _hide_known(self, text: str) -> str:
        return self._pattern.sub("***", text) if self._pattern else text

    def are_in(self, text: str) -> bool:
        return self._pattern is not None and self._pattern.search(text) is not None

    def hide_within(self, value: Any) -> Any:
        """Hides the secrets in decoded JSON."""
        if isinstance(value, dict):
            return {self._hide_known(key): self.hide_within(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self.hide_within(each) for each in value]
        return self._hide_known(value) if isinstance(value, str) else value
