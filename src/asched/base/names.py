"""Names ignore letter case."""

import unicodedata


class JobName(str):
    """What `submit` returns."""

    created: bool = True
    """Whether that call made a job. It is false only if `if_exists="keep"` left one as it was."""


def key_of(name: str) -> str:
    """The form in which names are compared and looked up. All spellings of a name have the same key."""
    key = name.lower() if name.isascii() else unicodedata.normalize("NFC", name.casefold())
    return name if key == name else key  # Reusing `name` saves keeping an equal string in memory.


def with_step(job_name: str, step: str | None) -> str:
    """A job's name, or `job.step`."""
    return job_name if step is None else f"{job_name}.{step}"
