"""The version of the stored format, and the refusals that go with it."""

import logging

from asched.errors import StoreError

FORMAT = 2


def refuse_newer_format(found: int, store: str) -> None:
    if found > FORMAT:
        raise StoreError(
            f"The store {store} has format {found}, from a newer asched; this one reads format {FORMAT}. "
            "Upgrade asched. The store was left as it is."
        )


def require_current_format(found: int, store: str) -> None:
    refuse_newer_format(found, store)
    if found < FORMAT:
        raise StoreError(
            f"The store {store} has format {found}, from an older asched. Start a scheduler on it, which migrates it."
        )


def unfinished_copy(store: str) -> StoreError:
    return StoreError(f"The store {store} holds a copy that is not whole. Run `asched copy` to it again.")


def announce_migration(store: str) -> None:
    logging.getLogger("asched").warning(
        "The store %s has been migrated to format %d. Earlier releases of asched cannot open it.", store, FORMAT
    )
