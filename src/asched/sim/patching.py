"""Replaces an attribute of another module for the length of a simulation."""

from contextlib import ExitStack


def patch(patches: ExitStack, holder: object, name: str, replacement: object) -> None:
    """Closing `patches` puts the original back."""
    patches.callback(setattr, holder, name, vars(holder)[name])
    setattr(holder, name, replacement)
