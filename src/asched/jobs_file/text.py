"""Reads a file as somebody has saved it."""

from pathlib import Path
from typing import NamedTuple

from charset_normalizer import from_bytes

from asched.errors import InvalidValueError

MAX_FILE_BYTES = 50_000_000


class Text(NamedTuple):
    text: str
    """Its lines end in a line feed."""
    guess: str | None
    """The encoding, if the bytes leave it open. Letters outside ASCII may then be the wrong ones."""


def read_text(path: Path, encoding: str | None = None) -> Text:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InvalidValueError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    if len(data) > MAX_FILE_BYTES:
        raise InvalidValueError(f"{path} is over the limit of 50 MB. Split it, or cut out what defines no job.")
    found = from_bytes(data, cp_isolation=[encoding] if encoding else None).best()
    if found is None:
        raise InvalidValueError(f"{path} is not text{f' in {encoding}' if encoding else ''}. Save it as UTF-8.")
    text = str(found).removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return Text(text, None if encoding or found.encoding.startswith(("ascii", "utf")) else found.encoding)
