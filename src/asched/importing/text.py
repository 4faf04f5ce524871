"""Reads a script or a crontab as somebody has saved it."""

from pathlib import Path
from typing import NamedTuple

from charset_normalizer import from_bytes

from asched.errors import InvalidValueError
from asched.jobs_file.files import read_bytes, with_line_feeds


class Text(NamedTuple):
    text: str
    guess: str | None
    """The encoding, if the bytes leave it open. Letters outside ASCII may then be the wrong ones."""


def read_text(path: Path, encoding: str | None) -> Text:
    found = from_bytes(read_bytes(path), cp_isolation=[encoding] if encoding else None).best()
    if found is None:
        raise InvalidValueError(f"{path} is not text{f' in {encoding}' if encoding else ''}. Save it as UTF-8.")
    is_certain = encoding is not None or found.encoding.startswith(("ascii", "utf"))
    return Text(with_line_feeds(str(found).removeprefix("\ufeff")), None if is_certain else found.encoding)
