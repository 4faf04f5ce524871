"""The stores, databases and secrets that a jobs file names."""

import os
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from asched.core.definitions import checks
from asched.errors import InvalidValueError
from asched.stores.address import MEMORY, Url, store_address

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_USER_AND_PASSWORD = re.compile(r"://[^/@]*@")


class Surroundings(NamedTuple):
    folder: Path
    """That of the file."""
    needs_variables: bool
    """A dry run opens no database and takes no secret, so for that a variable may be missing."""

    def path(self, written: str) -> str:
        return os.path.normpath(self.folder / os.path.expanduser(written))

    def address(self, what: str, value: object) -> str:
        written = _secret_text(what, value)
        if self._may_skip(written):
            return MEMORY
        address = store_address(_expanded(written))
        return address if isinstance(address, Url) or address == MEMORY else self.path(address)

    def secret(self, what: str, value: object) -> str:
        written = _secret_text(what, value)
        return written if self._may_skip(written) else _expanded(written)

    def _may_skip(self, written: str) -> bool:
        return not self.needs_variables and not all(os.environ.get(name) for name in _VARIABLE.findall(written))


def _secret_text(what: str, value: object) -> str:
    try:
        return checks.text(what, value)
    except InvalidValueError:  # Its message would show the value.
        raise InvalidValueError("it must be text, in quotes.") from None


def _expanded(written: str) -> str:
    """A variable for a URL's user or password is percent-encoded, so that it may hold any character."""
    found = _USER_AND_PASSWORD.search(written)
    encoded = range(0) if found is None else range(*found.span())

    def value_of(variable: re.Match[str]) -> str:
        if not (value := os.environ.get(variable[1])):
            raise InvalidValueError(f"the environment has no {variable[1]}, or it is empty. Set it.")
        return quote(value, safe="") if variable.start() in encoded else value

    return _VARIABLE.sub(value_of, written)
