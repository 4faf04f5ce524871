"""Where a store is: a file, a PostgreSQL URL, or memory."""

import os
import re
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from asched.errors import InvalidValueError, brief

MEMORY = ":memory:"

DEFAULT_SCHEMA = "asched"
_SSL_MODES = {"true": "require", "false": "disable"}
# Options of SQLAlchemy and libpq that asyncpg would hand to the server. asched has its own settings for these.
_NOT_FOR_ASYNCPG = re.compile(
    r"prepared_statement_\w+|statement_cache_size|async_fallback|connect_timeout|keepalives\w*"
)
_CURE = f"Pass the path of a SQLite file, such as 'jobs.db', a postgresql:// URL, or {MEMORY!r}."


class Url(str):
    """A PostgreSQL URL. It shows itself without its password, which only `secret` has."""

    secret: str
    database: str
    schema: str
    by_host: list[str]
    """For each of its hosts, a URL that asyncpg reads. These have the password too."""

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
        options = _options(parts.query)
        schema = _schema_in(options)
        options = [(name, value) for name, value in options if name != "schema"]
        shown_schema = "" if schema == DEFAULT_SCHEMA else f"?schema={schema}"
        listed = {} if hosts else _listed_hosts(options)
        url = super().__new__(cls, f"postgresql://{hosts or ','.join(listed)}{parts.path}{shown_schema}")
        url.schema = schema
        url.secret, url.database = f"postgresql://{rest}", unquote(parts.path[1:])
        user = parts.netloc.removesuffix(hosts)
        if listed:
            shared = [(name, value) for name, value in options if name not in ("host", "port")]
            url.by_host = [f"postgresql://{user}{parts.path}?{urlencode(shared + own)}" for own in listed.values()]
        else:
            url.by_host = [f"postgresql://{user}{host}{parts.path}?{urlencode(options)}" for host in hosts.split(",")]
        return url


def _options(query: str) -> list[tuple[str, str]]:
    """With SQLAlchemy's spelling of sslmode."""
    return [
        ("sslmode", _SSL_MODES.get(value.lower(), value.lower())) if name == "ssl" else (name, value)
        for name, value in parse_qsl(query, keep_blank_values=True)
        if (value or name == "schema") and not _NOT_FOR_ASYNCPG.fullmatch(name)
    ]


def _schema_in(options: list[tuple[str, str]]) -> str:
    """In lower case, as PostgreSQL reads a name without quotes."""
    [*others, schema] = {value.strip().lower() for name, value in options if name == "schema"} or [DEFAULT_SCHEMA]
    if others or not re.fullmatch(r"(?!pg_)[a-z_][a-z0-9_]{0,62}", schema):
        raise InvalidValueError(
            "The schema in the store's URL is not allowed. Give one name of up to 63 letters, digits and underscores, "
            "which begins with neither a digit nor pg_."
        )
    return schema


def _listed_hosts(options: list[tuple[str, str]]) -> dict[str, list[tuple[str, str]]]:
    """The options for each host of ?host=a:1&host=b:2, or of ?host=a,b&port=1,2, by the name to show."""
    hosts = [host for name, value in options if name == "host" for host in value.split(",")]
    ports = [port for name, value in options if name == "port" for port in value.split(",")]
    if not ports:
        return {host: [("host", host)] for host in hosts}
    if len(ports) == 1:
        ports *= len(hosts)
    if hosts and len(ports) != len(hosts):
        raise InvalidValueError("The store's URL has more hosts than ports, or fewer. Give one port, or one for each.")
    return {f"{host}:{port}": [("host", host), ("port", port)] for host, port in zip(hosts, ports, strict=False)}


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
    if "?schema=" in address:
        raise InvalidValueError("?schema= is for PostgreSQL. On SQLite, give each application a file of its own.")
    return MEMORY if address.strip().lower() == MEMORY else address


def absolute(address: str) -> str:
    return address if isinstance(address, Url) else os.path.abspath(os.path.expanduser(address))
