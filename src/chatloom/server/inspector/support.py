"""The support team's pages: open hand-offs, and each app's statistics."""

from time import time

from pydantic import Field

from chatloom.server.http.access import HttpCall
from chatloom.server.http.routing import Id, Params, Router
from chatloom.server.inspector.session import admin
from chatloom.store.features.handoffs import list_open
from chatloom.store.queries.statistics import DAY, read_statistics
from chatloom.values import Json

_MAX_HANDOFFS = 500

route = Router("Team", admin)


class StatisticsParams(Params):
    app: Id
    days: int = Field(30, ge=1, le=366)
    utc_offset: int = Field(0, ge=-DAY, le=DAY)
    """The browser's, in seconds, so that days begin at its midnight."""


@route("GET /inspector/handoffs")
async def list_handoffs(call: HttpCall, params: Params) -> Json:
    return {"items": await call.server.database.read(lambda c: list_open(c, None, 0, _MAX_HANDOFFS))}


@route("GET /inspector/apps/{app}/numbers")
async def get_statistics(call: HttpCall, params: StatisticsParams) -> Json:
    since = ((time() + params.utc_offset) // DAY - params.days + 1) * DAY - params.utc_offset
    numbers = await call.server.database.scan(
        lambda connection: read_statistics(connection, params.app, since)
    )
    served = call.server.apps.ready.get(params.app)
    return numbers | {"since": since, "serving": served and served.app.version}
