"""Sends the SDK's requests through the app's guarded client."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from dataclasses import replace

import httpx2

from chatloom.errors import NodeError
from chatloom.outbound import Outbound
from chatloom.outbound.transport import Stream
from chatloom.outbound.urls import Url
from chatloom.tools.mcp.servers import McpServer

_SET_BY_OUTBOUND = ("host", "connection", "user-agent")
_UNDONE_BY_OUTBOUND = ("content-encoding", "content-length", "transfer-encoding")


class GuardedTransport(httpx2.AsyncBaseTransport):
    """The SDK logs URLs, so it gets a URL without keys. The keys and headers are added here."""

    def __init__(self, server: McpServer, outbound: Outbound) -> None:
        self._server, self._outbound = server, outbound
        self._url = Url.parse(server.url)
        self.shown_url = str(replace(self._url, query=""))
        self.refusal: int | None = None
        """The status of a response that rejected the credentials."""

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        is_entry = request.url == httpx2.URL(self.shown_url)
        url = self._url if is_entry else replace(Url.parse(str(request.url)), userinfo=self._url.userinfo)
        if url.origin != self._url.origin:
            raise httpx2.ConnectError("the server named an endpoint on another origin")
        headers = {name: value for name, value in request.headers.items() if name not in _SET_BY_OUTBOUND}
        headers = {name.lower(): value for name, value in self._server.headers} | headers
        stack = AsyncExitStack()
        try:
            stream = await stack.enter_async_context(
                self._outbound.stream(
                    request.method, url, headers, await request.aread(), trusted=self._server.trusted
                )
            )
        except NodeError as error:
            raise httpx2.ConnectError(str(error)) from error
        if stream.status in (401, 403):
            self.refusal = stream.status
        kept = [
            (name.encode(), value.encode(errors="replace"))
            for name, value in stream.headers.items()
            if name not in _UNDONE_BY_OUTBOUND
        ]
        body = _Body(stream, stack, self._outbound.settings.max_bytes)
        return httpx2.Response(stream.status, headers=kept, stream=body)


class _Body(httpx2.AsyncByteStream):
    def __init__(self, stream: Stream, stack: AsyncExitStack, max_bytes: int) -> None:
        self._stream, self._stack, self._max_bytes = stream, stack, max_bytes

    async def __aiter__(self) -> AsyncIterator[bytes]:
        # An event stream lasts as long as the session; the SDK bounds each of its events.
        is_endless = self._stream.status == 200 and self._stream.headers.get("content-type", "").startswith(
            "text/event-stream"
        )
        size = 0
        try:
            async for chunk in self._stream.chunks:
                size += len(chunk)
                if size > self._max_bytes and not is_endless:
                    raise NodeError(f"its response is over {self._max_bytes:,} bytes.")
                yield chunk
        except NodeError as error:
            raise httpx2.ReadError(str(error)) from error

    async def aclose(self) -> None:
        await self._stack.aclose()
