"""Where a store is: a file, a PostgreSQL URL, or memory."""

import os
import re
from urllib.parse import urlsplit

from asched.errors import InvalidValueError, brief

MEMORY = ":memory:"

_CURE = f"Pass the path of a SQLite file, such as 'jobs.db', a postgresql:// URL, or {MEMORY!r}."


class Url(str):
    """A PostgreSQL URL. It shows itself without its password, which only `secret` has."""

    secret: str

    def __new__(cls, text: str) -> "Url":
        rest = text.strip().partition("://")[2]
        try:
            parts = urlsplit(f"postgresql://{rest}")
        except ValueError:
            parts = None
        # Otherwise a piece of the password would be taken for the host, and be shown and looked up as one.
        if (
            parts is None
            or parts.netloc.count("@") > 1
            or "#" in rest
            or "@" in parts.path + parts.query.partition("=")[0]
            or not re.fullmatch(r"((\[[^]]*\]|[^:,]*)(:[0-9]*)?(,|$))+", hosts := parts.netloc.rpartition("@")[2])
        ):
            raise InvalidValueError(
                "The store's URL cannot be read. Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, and "
                "percent-encode any of @ / ? # [ ] in the password, as urllib.parse.quote(password, safe='') does."
            )
        url = super().__new__(cls, f"postgresql://{hosts}{parts.path}")
        url.secret = f"postgresql://{rest}"
        return url


def store_address(store: object) -> str:
    address = os.fspath(store) if isinstance(store, os.PathLike) else store
    if isinstance(address, Url):
        return address
    if not isinstance(address, str):  # It may hold a password, as may any text below.
        raise InvalidValueError(f"store is a {type(store).__name__}, which names no store. {_CURE}")
    if not address.strip() or "\x00" in address or re.search(r"(^|\s)(host|dbname|password) *=", address):
        raise InvalidValueError(f"The text given as store names none. {_CURE}")
    if re.match(r"\s*postgres(ql)?(\+\w+)?://", address, re.IGNORECASE):
        return Url(address)
    if re.match(r"\s*postgres(ql)?:", address):
        raise InvalidValueError("The store's URL cannot be read. It must begin with postgresql://, with two slashes.")
    if scheme := re.match(r"\s*([\w+.:-]*?)://", address):
        raise InvalidValueError(f"There is no store for {brief(scheme[1])} URLs. {_CURE}")
    return MEMORY if address.strip().lower() == MEMORY else address


def absolute(address: str) -> str:
    return address if isinstance(address, Url) else os.path.abspath(os.path.expanduser(address))
