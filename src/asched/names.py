"""Names ignore letter case."""

import unicodedata


def key_of(name: str) -> str:
    """What two spellings of one name have in common."""
    return unicodedata.normalize("NFC", name.casefold())
