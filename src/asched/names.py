"""Names ignore letter case."""

import unicodedata


def key_of(name: str) -> str:
    """What two spellings of one name have in common."""
    key = name.lower() if name.isascii() else unicodedata.normalize("NFC", name.casefold())
    return name if key == name else key  # One string in memory, not two.


def with_step(job_name: str, step: str | None) -> str:
    """A job's name, or `job.step`."""
    return job_name if step is None else f"{job_name}.{step}"
