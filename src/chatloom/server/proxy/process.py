"""Starts and stops the proxy's process."""

import asyncio
import gc
import socket
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any

import uvicorn
from starlette import routing
from starlette.applications import Starlette
from starlette.middleware import Middleware

from chatloom.proxy.service import Proxy
from chatloom.proxy.settings import APP, ProxySettings, upstream_url
from chatloom.runtime.host import Host
from chatloom.server import inspector
from chatloom.server.api import health
from chatloom.server.application import by_path
from chatloom.server.http.middleware import RequestObserver
from chatloom.server.operations.logs import start_logging
from chatloom.server.operations.process import allow_many_connections, bound, url_of, uvicorn_config
from chatloom.server.proxy import pages
from chatloom.server.proxy.recorder import Recorder
from chatloom.server.proxy.relay import UpstreamRelay
from chatloom.server.settings import MEGABYTE
from chatloom.server.state import Server
from chatloom.services import Overrides
from chatloom.settings import Budget, default_database
from chatloom.store.database.connection import Database


def serve_proxy(
    upstream: str,
    budget: Budget | None,
    config_file: Path | None,
    flags: dict[str, Any],
    *,
    address: tuple[str, int],
    on_ready: Callable[[str, Proxy], None],
) -> None:
    """Blocks until a signal ends it. `flags` overrule the config's `[proxy]` table."""
    upstream = upstream_url(upstream)
    # The inspector and metrics need a `Server`. No app is ever loaded into this one.
    server = Server.create(Host(default_database(), Overrides()), Path.cwd(), config_file)
    server.apps.broken[APP] = pages.NO_APP
    config = server.apps.config()
    settings, app = config.section(APP, ProxySettings).model_copy(update=flags), config.for_app(APP)
    database = server.database if settings.store else Database(None)
    proxy = Proxy(upstream, budget or app.budget or "auto", settings, app, database)
    start_logging(server.settings.log_format)
    allow_many_connections()
    with bound(*address) as listener:
        _ProxyProcess(server, proxy, lambda: on_ready(url_of(listener), proxy)).run([listener])


class _ProxyProcess(uvicorn.Server):
    def __init__(self, server: Server, proxy: Proxy, on_ready: Callable[[], None]) -> None:
        self._server, self._proxy, self._on_ready = server, proxy, on_ready
        self._recorder = Recorder(proxy, server)
        config = uvicorn_config(
            self._application(),
            timeout_graceful_shutdown=max(round(server.settings.shutdown_seconds), 1),
        )
        super().__init__(config)

    def _application(self) -> Starlette:
        server, limit = self._server, int(self._server.settings.body_mb * MEGABYTE)
        relay = UpstreamRelay(self._proxy, server.host.shared.http, self._recorder.finish, limit)
        routers = (health.open_route, health.route, pages.route)
        own = [route for router in routers for route in router.routes if route.path != "/openapi.json"]
        routes = [routing.Route("/v1/{path:path}", relay), *by_path([*inspector.routes, *own])]
        application = Starlette(routes=routes, middleware=[Middleware(RequestObserver, server.metrics)])
        application.state.server, application.state.proxy = server, self._proxy
        return application

    async def serve(self, sockets: list[socket.socket] | None = None) -> None:
        try:
            await self._proxy.start()
            cleanup = asyncio.create_task(self._recorder.delete_expired_calls())
            await super().serve(sockets)
            cleanup.cancel()
            await self._recorder.close()
        finally:
            await self._server.host.close()
            if not self._proxy.settings.store:
                await self._proxy.database.close()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        gc.freeze()  # objects loaded by now live for ever, so the collector can skip them
        gc.set_threshold(20_000, 3, 3)
        self._on_ready()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """The first signal lets replies finish and exits with code 0. A second signal does not wait."""
        self.force_exit, self.should_exit = self.should_exit, True
