"""Passes a request to the upstream, and its reply back as it arrives."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from urllib.parse import unquote

import aiohttp
from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send
from yarl import URL

from chatloom.models.client import HttpClient
from chatloom.proxy.messages import count_messages
from chatloom.proxy.reply import UpstreamReply
from chatloom.proxy.service import InFlightRequest, Proxy
from chatloom.server.http.bodies import BODY_STALL_SECONDS
from chatloom.server.http.routing import JsonResponse

log = logging.getLogger("chatloom.proxy")

CONVERSATION_HEADERS = ("x-conversation-id", "x-chatloom-conversation")
_CREDENTIALS = (
    "authorization",
    "api-key",
    "x-api-key",
    "x-goog-api-key",
    "openai-organization",
    "openai-project",
)
_HOP_BY_HOP = {"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"}
_DROPPED_REQUEST_HEADERS = {
    *_HOP_BY_HOP,
    *CONVERSATION_HEADERS,
    "host",
    "expect",
    "accept-encoding",
    "proxy-authorization",
}
_DROPPED_RESPONSE_HEADERS = {*_HOP_BY_HOP, "date", "alt-svc", "proxy-authenticate"}
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=10)
"""No read timeout: the caller decides how long to wait, and its hang-up cancels the request."""
_DONE = b"data: [DONE]"

Headers = list[tuple[bytes, bytes]]
Finish = Callable[[InFlightRequest, UpstreamReply], Awaitable[None]]


class UpstreamRelay:
    """An ASGI application for everything under `/v1`."""

    def __init__(self, proxy: Proxy, http: HttpClient, finish: Finish, body_limit: int) -> None:
        self.proxy, self.http, self.finish, self.body_limit = proxy, http, finish, body_limit

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await _RelayedRequest(self, Request(scope, receive), send).run()


class _RelayedRequest:
    def __init__(self, relay: UpstreamRelay, request: Request, send: Send) -> None:
        self._relay, self._request, self._send = relay, request, send
        self._path = request.scope["raw_path"].decode("latin-1").removeprefix("/v1")
        self._reply, self._body_read = UpstreamReply(), asyncio.Event()
        self._passing: InFlightRequest | None = None
        self._added_headers: dict[str, str] = {}

    async def run(self) -> None:
        segments = unquote(self._path).replace("\\", "/").split("/")
        if segments[0] or ".." in segments:
            await self._refuse(400, "invalid_path", "A path cannot leave /v1.")
            return
        try:
            async with asyncio.timeout(None) as deadline:
                watcher = asyncio.create_task(self._cancel_on_disconnect(deadline))
                try:
                    await self._forward(await self._body())
                finally:
                    watcher.cancel()
        except (TimeoutError, ClientDisconnect):
            self._reply.was_abandoned = True
        await self._finish()

    async def _cancel_on_disconnect(self, deadline: asyncio.Timeout) -> None:
        await self._body_read.wait()
        while (await self._request.receive())["type"] != "http.disconnect":
            pass
        deadline.reschedule(0)

    async def _chunks(self) -> AsyncIterator[bytes]:
        stream = self._request.stream()
        while True:
            async with asyncio.timeout(BODY_STALL_SECONDS):
                chunk = await anext(stream, None)
            if chunk is None:
                self._body_read.set()
                return
            yield chunk

    async def _body(self) -> bytes | AsyncIterator[bytes]:
        """The body to send upstream. A body over the limit is streamed through unchanged."""
        request, proxy, chunks = self._request, self._relay.proxy, self._chunks()
        is_chat = request.method == "POST" and self._path.rstrip("/") == "/chat/completions"
        buffered, size = [], 0
        async for chunk in chunks:
            buffered.append(chunk)
            if (size := size + len(chunk)) > self._relay.body_limit:
                self._added_headers = (
                    _unchanged("its body is over the limit, which is body_mb under [server]")
                    if is_chat
                    else {}
                )
                return _chained(buffered, chunks)
        if not is_chat:
            return b"".join(buffered)
        conversation_ids = (request.headers.get(name, "").strip() for name in CONVERSATION_HEADERS)
        credentials = [" ".join(request.headers.getlist(name)) for name in _CREDENTIALS]
        credentials += request.query_params.getlist("key") + request.query_params.getlist("api-key")
        passing = InFlightRequest(b"".join(buffered), credentials, next(filter(None, conversation_ids), ""))
        if not proxy.settings.watch:
            await proxy.compile(passing)
        self._passing, self._added_headers = (
            passing,
            _report_headers(passing, is_watching=proxy.settings.watch),
        )
        return passing.body

    async def _forward(self, body: bytes | AsyncIterator[bytes]) -> None:
        request, http = self._request, self._relay.http
        query = request.scope["query_string"].decode("latin-1")
        url = f"{self._relay.proxy.upstream}{self._path}{'?' * bool(query)}{query}"
        dropped = _DROPPED_REQUEST_HEADERS | ({"content-length"} if isinstance(body, bytes) else set())
        headers = [
            (name.decode("latin-1"), value.decode(errors="replace"))
            for name, value in _without(request.headers.raw, dropped)
        ]
        try:
            response = await http.session.request(
                request.method,
                URL(url, encoded=True),
                data=body or None,
                headers=headers,
                skip_auto_headers=("Content-Type", "User-Agent", "Accept"),
                allow_redirects=False,
                proxy=http.proxy_for(self._relay.proxy.upstream),
                timeout=_TIMEOUT,
            )
        except (aiohttp.ClientError, OSError, ValueError) as error:
            self._reply.error = f"The proxy could not reach its upstream ({type(error).__name__})."
            log.warning("%s Check --upstream.", self._reply.error)
            await self._finish()
            await self._refuse(502, "upstream_unreachable", self._reply.error)
            return
        async with response:
            try:
                await self._pass_back(response)
            except aiohttp.ClientError:
                # Leaving the response unfinished drops the connection, so the caller sees what we saw.
                self._reply.error = "The upstream broke off before its reply was whole."

    async def _pass_back(self, response: aiohttp.ClientResponse) -> None:
        """The call is stored before the reply's last bytes go out, so the next turn is sure to find it."""
        reply, is_decoded = self._reply, "content-encoding" in response.headers
        dropped = _DROPPED_RESPONSE_HEADERS | (
            {"content-encoding", "content-length"} if is_decoded else set()
        )
        headers = _without(response.raw_headers, dropped) + _encoded(self._added_headers)
        await self._send({"type": "http.response.start", "status": response.status, "headers": headers})
        reply.status, last = response.status, b""
        remaining = None if is_decoded else response.content_length
        async for chunk in response.content.iter_any():
            if self._passing:
                reply.feed(chunk)
                remaining = remaining and remaining - len(chunk)
                if reply.is_closed or remaining == 0:
                    end = max(chunk.rfind(_DONE), 0)
                    chunk, last = chunk[:end], chunk[end:]
            await self._write(chunk)
            if last:
                await self._finish()
                await self._write(last)
                last = b""
        await self._finish()
        await self._send({"type": "http.response.body"})

    async def _write(self, data: bytes) -> None:
        if data:
            await self._send({"type": "http.response.body", "body": data, "more_body": True})

    async def _finish(self) -> None:
        passing, self._passing = self._passing, None
        if passing:
            await self._relay.finish(passing, self._reply)

    async def _refuse(self, status: int, code: str, message: str) -> None:
        error = {"message": message, "type": "proxy_error", "param": None, "code": code}
        response = JsonResponse({"error": error}, status, self._added_headers)
        await response(self._request.scope, self._request.receive, self._send)


def _report_headers(passing: InFlightRequest, *, is_watching: bool) -> dict[str, str]:
    headers = {"X-Chatloom-Run": passing.run_id}
    if is_watching:
        return headers | {"X-Chatloom": "watched"}
    headers |= _unchanged(passing.unchanged) if passing.unchanged else {"X-Chatloom": "compiled"}
    if passing.position and passing.call:
        compiled = passing.call.compiled
        headers["X-Chatloom-Tokens"] = str(count_messages(compiled.messages))
        headers["X-Chatloom-Original-Tokens"] = str(count_messages(compiled.original))
        headers |= {"X-Chatloom-Not-Carried": passing.position.doubt} if passing.position.doubt else {}
    return headers | ({"X-Chatloom-Advice": str(passing.advice)} if passing.advice else {})


def _unchanged(reason: str) -> dict[str, str]:
    return {"X-Chatloom": "unchanged", "X-Chatloom-Reason": reason}


def _encoded(headers: dict[str, str]) -> Headers:
    return [(name.encode(), value.encode("ascii", "backslashreplace")) for name, value in headers.items()]


def _without(headers: Iterable[tuple[bytes, bytes]], names: set[str]) -> Headers:
    return [(name, value) for name, value in headers if name.decode("latin-1").lower() not in names]


async def _chained(first: Iterable[bytes], rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    for chunk in first:
        yield chunk
    async for chunk in rest:
        yield chunk
