"""A session with one server. It has its own task, since the SDK must close it in the task that opened it."""

import asyncio
import contextvars
import logging
import os
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import TextIO

import httpx2
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError

from chatloom.errors import NodeError
from chatloom.outbound import Outbound
from chatloom.tools.mcp.http import GuardedTransport
from chatloom.tools.mcp.servers import McpServer

IDLE_SECONDS = 600
_STDERR_TAIL = 1_000
# A result that breaks the server's own schema is still returned, since the call has had its effect.
_new_client = partial(Client, cache=None, validate_tool_results=False)

# Failures reach the caller as errors. With no handler, Python would print the SDK's tracebacks too.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class McpConnection:
    def __init__(self, server: McpServer, outbound: Outbound) -> None:
        self._server, self._outbound = server, outbound
        self._client: Client | None = None
        self._failure = "the connection was closed."
        self._started, self._stop = asyncio.Event(), asyncio.Event()
        self._users = 0
        self._idle_timer: asyncio.TimerHandle | None = None
        self.is_usable = True
        self.task = asyncio.create_task(self._run(), context=contextvars.Context())

    @asynccontextmanager
    async def use(self) -> AsyncIterator[Client]:
        """After a failure or a hang, the connection takes no new calls and closes when its last call ends."""
        self._users += 1
        if self._idle_timer:
            self._idle_timer.cancel()
        try:
            await self._started.wait()
            if self._client is None:
                raise NodeError(self._failure)
            yield self._client
        except BaseException as error:
            # A refused call keeps the session, which may hold state such as an open browser. But over HTTP
            # the SDK also reports a lost session as a refusal.
            self.is_usable &= (
                isinstance(error, MCPError)
                and not isinstance(error, ConnectionClosedError)
                and (error.code == types.INVALID_PARAMS or not self._server.url)
            )
            if isinstance(error, ConnectionClosedError):
                raise NodeError(_own_message(error) or "the server closed the connection.") from None
            if isinstance(error, MCPError):
                raise NodeError(_own_message(error) or str(error)) from None
            raise
        finally:
            self._users -= 1
            if not self._users:
                delay = IDLE_SECONDS if self.is_usable else 0
                self._idle_timer = asyncio.get_running_loop().call_later(delay, self.stop)

    def stop(self) -> None:
        self.is_usable = False
        if not self._started.is_set() and not self._stop.is_set():
            self.task.cancel()
        self._stop.set()

    async def _run(self) -> None:
        try:
            async with AsyncExitStack() as stack:
                connect = self._over_http if self._server.url else self._over_stdio
                self._client = await connect(stack)
                self._started.set()
                await self._stop.wait()
        except Exception as error:
            self._failure = _own_message(error) or _innermost(error)
        finally:
            self._client, self.is_usable = None, False
            self._started.set()

    async def _over_stdio(self, stack: AsyncExitStack) -> Client:
        program, *arguments = self._server.command
        parameters = StdioServerParameters(
            command=program, args=arguments, env=dict(self._server.env), cwd=self._server.folder
        )
        stderr = stack.enter_context(tempfile.TemporaryFile("w+", errors="replace"))  # noqa: SIM115
        # The legacy handshake is tried first, since the newer probe crashes servers built on early SDKs.
        for mode in ("legacy", "auto"):
            client = _new_client(stdio_client(parameters, stderr), mode=mode)
            try:
                return await stack.enter_async_context(client)
            except Exception as error:
                failure = _tail(stderr) or _innermost(error)
                if any(isinstance(cause, ConnectionClosedError | OSError) for cause in _causes(error)):
                    break
        raise NodeError(f"{program} did not start: {failure}")

    async def _over_http(self, stack: AsyncExitStack) -> Client:
        """With no transport named, the one that the URL suggests is tried first."""
        guarded = GuardedTransport(self._server, self._outbound)
        url, limit = guarded.shown_url, self._outbound.settings.max_bytes

        def http_client(*_: object, **__: object) -> httpx2.AsyncClient:
            return httpx2.AsyncClient(transport=guarded, trust_env=False)

        likely = ["sse", "http"] if "sse" in url.split("/") else ["http", "sse"]
        failures = []
        for kind in [self._server.transport] if self._server.transport else likely:
            if kind == "sse":
                transport = sse_client(url, httpx_client_factory=http_client, max_sse_event_size=limit)
                client = _new_client(transport, mode="legacy")
            else:
                http = await stack.enter_async_context(http_client())
                transport = streamable_http_client(
                    url, http_client=http, max_sse_event_size=limit, keep_open_on_network_error=True
                )
                client = _new_client(transport)
            try:
                return await stack.enter_async_context(client)
            except Exception as error:
                if _own_message(error):
                    raise
                if guarded.refusal:
                    raise NodeError(f"it answered {guarded.refusal}. Check its key or headers.") from None
                failures.append(_innermost(error))
        raise NodeError(f"it did not answer as an MCP server: {failures[0]}")


def _causes(error: BaseException) -> Iterator[BaseException]:
    yield error
    for inner in (
        error.exceptions if isinstance(error, BaseExceptionGroup) else filter(None, [error.__cause__])
    ):
        yield from _causes(inner)


def _own_message(error: BaseException) -> str:
    """The message of chatloom's HTTP client, if that is the error that the SDK wrapped."""
    return next((str(cause) for cause in _causes(error) if isinstance(cause, NodeError)), "")


def _innermost(error: BaseException) -> str:
    cause = next(cause for cause in _causes(error) if not isinstance(cause, BaseExceptionGroup))
    if isinstance(cause, httpx2.HTTPStatusError):
        return f"status {cause.response.status_code}"
    return str(cause) or type(cause).__name__


def _tail(file: TextIO) -> str:
    size = file.seek(0, os.SEEK_END)
    file.seek(max(0, size - _STDERR_TAIL))
    lines = file.read().splitlines()
    return "\n".join(lines[1:] if size > _STDERR_TAIL else lines).strip()  # a cut line may hold half a key
