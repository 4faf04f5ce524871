"""Cuts a list into pages, with the links between them."""

from collections.abc import Awaitable, Callable
from typing import Generic, NamedTuple, TypeVar

from asched.web.visit import Visit

T = TypeVar("T")
SIZE = 50


class Paged(NamedTuple, Generic[T]):
    rows: list[T]
    links: dict[str, str]
    """By their labels."""


async def newest_first(
    visit: Visit, read: Callable[..., Awaitable[list[T]]], id_of: Callable[[T], int], size: int = SIZE
) -> Paged[T]:
    """For a view that takes `limit` and `before`. One extra row tells whether there is another page."""
    before = visit.number("before")
    found = (await read(limit=size + 1, before=before))[::-1]
    links = {} if before is None else {"Newest": visit.link_here(before=None)}
    if len(found) > size:
        links["Older"] = visit.link_here(before=id_of(found[size - 1]))
    return Paged(found[:size], links)


async def by_place(visit: Visit, read: Callable[..., Awaitable[list[T]]], size: int = SIZE) -> Paged[T]:
    """For a view that takes `limit` and `skip`."""
    skip = visit.number("skip") or 0
    return _page(visit, await read(limit=size + 1, skip=skip), skip, size)


def of_list(visit: Visit, rows: list[T], size: int = SIZE) -> Paged[T]:
    skip = visit.number("skip") or 0
    return _page(visit, rows[skip:], skip, size)


def _page(visit: Visit, rest: list[T], skip: int, size: int) -> Paged[T]:
    links = {"Previous": visit.link_here(skip=max(0, skip - size) or None)} if skip else {}
    if len(rest) > size:
        links["Next"] = visit.link_here(skip=skip + size)
    return Paged(rest[:size], links)
