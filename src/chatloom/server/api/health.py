"""Health and metrics."""

import asyncio
from typing import Literal

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.responses import Response
from typing_extensions import TypedDict

from chatloom.errors import StoreError
from chatloom.server.http.access import HttpCall, KeyCall, any_key, anyone
from chatloom.server.http.errors import ApiError
from chatloom.server.http.routing import Params, Router
from chatloom.server.operations.metrics import OneApp
from chatloom.store.features.keys import find_key

_HEALTH_SECONDS = 5

open_route = Router("Operation", anyone)
route = Router("Operation", any_key)


class HealthShape(TypedDict):
    status: Literal["ok"]


@open_route("GET /healthz")
async def check_health(call: HttpCall, params: Params) -> HealthShape:
    """200 while the database can be read. It reveals nothing else, since it needs no key."""
    try:
        async with asyncio.timeout(_HEALTH_SECONDS):
            await call.server.database.read(lambda connection: find_key(connection, ""))
    except (StoreError, TimeoutError):
        raise ApiError(503, "service_unavailable", "The database does not answer.") from None
    return {"status": "ok"}


@route("GET /metrics", media_type="text/plain")
async def get_metrics(call: KeyCall, params: Params) -> Response:
    """Prometheus metrics of this server. Only an admin key sees every app's."""
    registry, key = call.server.metrics.registry, call.key
    shown = registry if key is None or key.kind == "admin" else OneApp(registry, key.app)
    return Response(generate_latest(shown), media_type=CONTENT_TYPE_LATEST)
