"""The life of a server process: load, listen, and shut down without losing a turn."""

import asyncio
import logging
import multiprocessing
import shlex
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from types import FrameType
from typing import Any
from urllib.parse import quote

import uvicorn
from starlette.types import ASGIApp

from chatloom.context.internal import count_tokens
from chatloom.errors import SetupError
from chatloom.runtime.host import Host
from chatloom.runtime.run import Run
from chatloom.sandbox.processes import isolation_gap
from chatloom.server.application import create_application
from chatloom.server.apps import Apps
from chatloom.server.features.quotas import charge_run
from chatloom.server.http.connections import TimedConnection
from chatloom.server.http.middleware import is_loopback
from chatloom.server.operations.logs import log_run, start_logging
from chatloom.server.operations.maintenance import run_maintenance
from chatloom.server.operations.telemetry import Telemetry
from chatloom.server.operations.worker_status import WorkerStatus
from chatloom.server.operations.workers import HURRY, Workers
from chatloom.server.settings import ServerSettings
from chatloom.server.state import Server
from chatloom.services import Overrides
from chatloom.settings import default_database
from chatloom.store.features.keys import list_keys

_BACKLOG = 4096
_KEEP_ALIVE_SECONDS = 75  # longer than the minute for which proxies reuse a connection
_LAST_FRAMES_SECONDS = 3
# A turn releases the GIL a few hundred times, and each time waits this long for a busy thread.
_SWITCH_SECONDS = 0.0005
_OPEN_FILES = 65_536

log = logging.getLogger(__name__)


def serve(
    path: Path,
    config_file: Path | None,
    overrides: Overrides,
    *,
    address: tuple[str, int],
    dev: bool,
    on_ready: Callable[[str], None],
    workers: int = 1,
) -> None:
    """Blocks until a signal ends it. `on_ready` is given the server's URL."""
    if dev and not is_loopback(address[0]):
        raise SetupError(
            f"--dev asks for no secret, so it listens only on loopback, not on {address[0]}. "
            "Drop --dev, and make keys with `chatloom keys create APP`."
        )
    if not path.exists():
        raise SetupError(f"{path}: there is no such file or folder.")
    serve_on = partial(_serve_on, path, config_file, overrides, dev)
    with bound(*address) as listener:
        if workers == 1:
            serve_on(listener, WorkerStatus(), on_ready)
        else:
            start_logging(Apps(path, config_file, Host(None)).config().server(ServerSettings).log_format)
            Workers(workers, serve_on, listener).run(on_ready)


def _serve_on(
    path: Path,
    config_file: Path | None,
    overrides: Overrides,
    dev: bool,
    listener: socket.socket,
    status: WorkerStatus,
    on_ready: Callable[[str], None],
) -> None:
    server = Server.create(
        Host(default_database(), overrides), path, config_file, dev=dev, worker_status=status
    )
    start_logging(server.settings.log_format)
    allow_many_connections()
    proxies = server.settings.trusted_proxies
    config = uvicorn_config(
        create_application(server),
        backlog=_BACKLOG,
        forwarded_allow_ips=None if proxies is None else list(map(str, proxies)),
    )
    _ServerProcess(config, server, on_ready).run([listener])


def uvicorn_config(application: ASGIApp, **more: Any) -> uvicorn.Config:
    """The settings that the server and the proxy share."""
    return uvicorn.Config(
        application,
        lifespan="off",
        http=TimedConnection,
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        **more,
    )


class _ServerProcess(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, server: Server, on_ready: Callable[[str], None]) -> None:
        super().__init__(config)
        self._server, self._on_ready = server, on_ready
        self._closing = AsyncExitStack()
        self._url = ""
        self._telemetry: Telemetry | None = None

    async def serve(self, sockets: list[socket.socket] | None = None) -> None:
        assert sockets
        self._url = url_of(sockets[0])
        async with self._closing:
            await self._prepare()
            await super().serve(sockets)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._server.garbage.take_over()
        sys.setswitchinterval(_SWITCH_SECONDS)
        if self._server.worker_status.has_workers:
            self._obey_supervisor()
        self._on_ready(self._url)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """A signal asks for an orderly end, with exit code 0. A second one stops the runs under way."""
        if self.should_exit and not self._server.worker_status.has_workers:
            asyncio.get_running_loop().call_soon_threadsafe(self._stop_runs)
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Take no more requests, let runs finish for a while, then stop them and store their answers."""
        closing = asyncio.create_task(super().shutdown(sockets))
        self._server.changes.release()
        await _runs_ended(self._server.host, self._server.settings.shutdown_seconds)
        self._stop_runs()
        await asyncio.wait([closing], timeout=_LAST_FRAMES_SECONDS)
        self.force_exit = True
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        await closing
        await self._closing.aclose()

    async def _prepare(self) -> None:
        server = self._server
        if server.settings.otlp_endpoint:
            self._telemetry = Telemetry(server.settings.otlp_endpoint)
            self._closing.push_async_callback(self._telemetry.close)
        self._closing.push_async_callback(server.host.close)
        server.files.base_url = server.settings.public_url.rstrip("/") or self._url
        server.host.on_finish = self._observe
        server.host.on_summary = server.metrics.count_summary
        apps_with_keys = {key.app for key in await server.database.read(list_keys)}
        server.journal.signals.listen()
        await server.reloader.skip_earlier_requests()
        if sys.platform != "win32" and not server.dev:
            asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, server.reloader.ask)
        await server.apps.load()
        _require_an_app(server)
        await server.annotations.refresh()
        if any(
            node_plan.prompt
            for served in server.apps.ready.values()
            for node_plan in served.app.plan.nodes.values()
        ):
            count_tokens("ready")  # loads the vocabulary, which would otherwise stall the first requests
        if gap := isolation_gap():
            log.warning("This system cannot isolate code (%s), so code nodes need `allow_unisolated`", gap)
        for name in server.apps.ready:
            hint = f". It has no key yet: chatloom keys create {shlex.quote(name)}"
            log.info("Serving %s%s", name, "" if server.dev or name in apps_with_keys else hint)
            if server.apps.ready[name].app.settings.public:
                log.info("Customers can chat at %s/chat/%s", server.files.base_url, quote(name))
        self._closing.push_async_callback(_cancel, asyncio.create_task(run_maintenance(server)))

    def _obey_supervisor(self) -> None:
        loop, supervisor = asyncio.get_running_loop(), multiprocessing.parent_process()
        assert supervisor

        def leave() -> None:
            loop.remove_reader(supervisor.sentinel)
            self.should_exit = True

        loop.add_signal_handler(HURRY, self._stop_runs)
        loop.add_reader(supervisor.sentinel, leave)  # readable once the supervisor has died

    def _stop_runs(self) -> None:
        self._server.journal.stop_waiting()
        for run in self._server.host.runs.values():
            run.stop()

    def _observe(self, run: Run) -> None:
        log_run(run)
        charge_run(run)
        self._server.metrics.count_run(run)
        if self._telemetry:
            self._telemetry.record(run)


def _require_an_app(server: Server) -> None:
    """Under `--dev` a folder may start with none, since exports are loaded as they are saved."""
    apps = server.apps
    if not apps.ready and not (server.dev and apps.path.is_dir()):
        raise SetupError("\n".join(apps.broken.values()) or f"{apps.path} holds no .yml or .yaml export.")


async def _runs_ended(host: Host, seconds: float) -> None:
    waits = asyncio.gather(*(run.finished() for run in host.runs.values()), return_exceptions=True)
    await asyncio.wait([waits], timeout=seconds)


async def _cancel(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.wait([task])


def bound(host: str, port: int) -> socket.socket:
    """Binds early, so that a port in use is reported before any slow indexing. Listening comes later."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, sys.platform != "win32")
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise SetupError(
            f"Cannot listen on {host}:{port} ({error.strerror}). Change --host or --port."
        ) from None
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def allow_many_connections() -> None:
    """A stream takes two descriptors, and the usual soft limit is 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
        if 0 <= soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
