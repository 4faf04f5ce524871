"""The viewer's choice of a time zone, which a cookie keeps."""

from starlette.responses import RedirectResponse, Response

from asched.schedules.zones import zone_name, zone_names
from asched.web.links import own_page
from asched.web.visit import ZONE_COOKIE, Visit

_A_YEAR = 365 * 86_400


async def zone(visit: Visit) -> Response:
    if not visit.text("to"):
        return await visit.page("zone", zones=zone_names())
    response = RedirectResponse(own_page(visit.text("back")), 303)
    response.set_cookie(ZONE_COOKIE, zone_name(visit.text("to")), max_age=_A_YEAR, path=None, httponly=True)
    return response
