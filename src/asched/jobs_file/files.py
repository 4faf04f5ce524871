"""Reads a file, up to a limit."""

from pathlib import Path

from asched.errors import InvalidValueError

MAX_FILE_BYTES = 50_000_000


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InvalidValueError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    if len(data) > MAX_FILE_BYTES:
        raise InvalidValueError(f"{path} is over the limit of 50 MB. Split it, or cut out what defines no job.")
    return data


def with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
