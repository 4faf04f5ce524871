"""The dashboard's addresses. All are relative, so they work under any prefix and behind any proxy."""

import re
from urllib.parse import urlencode

_OWN_PAGE = re.compile(r"(?:\./|[a-z]+)(?:\?[!-~]*)?")


def link(page: str, /, **query: object) -> str:
    """Names go into the query: in the path, a slash or dots would mean something. Empty values are left out."""
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{page}?{urlencode(given)}" if given else page


def own_page(address: str) -> str:
    """For an address that a request has brought. Any but one of the dashboard's gives the overview."""
    return address if _OWN_PAGE.fullmatch(address) else "./"
