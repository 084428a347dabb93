"""Middleware for every route."""

import logging
from ipaddress import ip_address
from time import perf_counter
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from chatloom.server.http.errors import ApiError
from chatloom.server.http.routing import error_response
from chatloom.server.operations.metrics import Metrics

log = logging.getLogger("chatloom.requests")


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


class LocalOnly:
    """`--dev` asks for no secret, so a page of another site must not reach it through the user's browser."""

    def __init__(self, app: ASGIApp, origins: tuple[str, ...]) -> None:
        self._app, self._origins = app, origins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(Headers(scope=scope), scope["path"])
        await (error_response(ApiError(403, "forbidden", refusal)) if refusal else self._app)(
            scope, receive, send
        )

    def _refusal(self, headers: Headers, path: str) -> str | None:
        host = headers.get("host", "").lower()
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            name = ""
        if not is_loopback(name):
            return "Under --dev the server answers only as localhost. Drop --dev and use keys."
        origin = headers.get("origin")
        if origin in (None, f"http://{host}") or (origin in self._origins and path.startswith("/v1/")):
            return None
        return (
            "Under --dev pages of other origins are refused, unless `cors_origins` under [server] names them."
        )


class RequestObserver:
    """Counts and logs each request under its route's pattern, since a path or query may hold a secret."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, status = perf_counter(), 500

        async def send_and_note_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, send_and_note_status)
        finally:
            route = getattr(scope.get("route"), "path", "other")
            method = scope["method"] if route != "other" and status != 405 else "other"
            self._metrics.count_request(method, route, status)
            if route != "/healthz" or status != 200:
                fields = {"method": method, "route": route, "status": status}
                log.info("request", extra={"fields": fields | {"seconds": round(perf_counter() - began, 4)}})
