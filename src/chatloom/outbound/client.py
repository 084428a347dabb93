"""Routes, redirects and limits."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import TYPE_CHECKING
from urllib.parse import urljoin

from chatloom.errors import NodeError, SetupError
from chatloom.outbound.addresses import Guard, HostPattern, refusal
from chatloom.outbound.messages import Body, Pairs, Response, Timeouts
from chatloom.outbound.settings import NetworkSettings
from chatloom.outbound.urls import Url
from chatloom.settings import expand

if TYPE_CHECKING:
    from chatloom.outbound.transport import Stream, Transport

MAX_REDIRECTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)


class Outbound:
    """One app's HTTP client. It opens nothing until the first request, and keeps no cookies."""

    def __init__(self, settings: NetworkSettings) -> None:
        self.settings = settings
        self._guard = Guard(settings.allow)
        routes = [(HostPattern.parse(source), to) for source, to in settings.routes.items() if source != "*"]
        self._routes = sorted(routes, key=lambda route: route[0].port is None)
        self._transports: dict[bool, Transport] = {}

    async def request(
        self,
        method: str,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        params: Pairs = (),
        body: Body | None = None,
        timeouts: Timeouts | None = None,
        max_bytes: int | None = None,
        verify_tls: bool = True,
        trusted: bool = False,
    ) -> Response:
        """The response, whatever its status. Raises `NodeError`.

        `params` are added to the URL's own. `max_bytes` can only lower the configured limit. `trusted` is for
        a URL that the operator wrote, whose origin may be private.
        """
        target = Url.parse(url).with_params(params)
        limit = min(max_bytes or self.settings.max_bytes, self.settings.max_bytes)
        try:
            async with (
                asyncio.timeout(self.settings.timeout),
                self.stream(method, target, headers or {}, body, timeouts, verify_tls, trusted) as stream,
            ):
                data = bytearray()
                async for chunk in stream.chunks:
                    data += chunk
                    if len(data) > limit:
                        remedy = " Raise max_bytes under [network]." * (limit == self.settings.max_bytes)
                        raise NodeError(f"The response from {target.origin} is over {limit:,} bytes.{remedy}")
                return Response(stream.status, stream.headers, bytes(data), str(stream.url))
        except TimeoutError:
            raise NodeError(
                f"The request to {target.origin} took over {self.settings.timeout:g} s. "
                "Raise timeout under [network]."
            ) from None

    @asynccontextmanager
    async def stream(
        self,
        method: str,
        url: Url,
        headers: Mapping[str, str],
        body: Body | None = None,
        timeouts: Timeouts | None = None,
        verify_tls: bool = True,
        trusted: bool = False,
    ) -> AsyncIterator["Stream"]:
        """As `request`, for a response that stays open. The caller bounds its size and time."""
        from chatloom.outbound.transport import Hop, Transport

        hop = Hop(method.upper(), url, headers, body)
        trusted_origins = {url.origin} if trusted else set()
        for _ in range(MAX_REDIRECTS + 1):
            base = self._route(hop.url)
            actual = (
                replace(hop.url.under(base), userinfo=base.userinfo or hop.url.userinfo) if base else hop.url
            )
            if base:
                trusted_origins.add(base.origin)
            is_guarded = actual.origin not in trusted_origins
            if is_guarded not in self._transports:
                self._transports[is_guarded] = Transport(self._guard if is_guarded else None)
            transport = self._transports[is_guarded]
            async with transport.send(replace(hop, url=actual), timeouts or Timeouts(), verify_tls) as stream:
                if stream.status not in _REDIRECTS or "location" not in stream.headers:
                    yield replace(stream, url=hop.url)
                    return
            hop = hop.redirected(stream.status, _location(hop.url, stream.headers["location"]))
        raise NodeError(f"The request to {url.origin} was redirected more than {MAX_REDIRECTS} times.")

    def setup_step(self, url: str) -> str | None:
        """What the config must grant before this URL can be called, judged without resolving it."""
        try:
            target = Url.parse(url)
            if self._route(target):
                return None
        except NodeError:
            return None  # the host is a variable, or no set-up would help
        except SetupError as error:
            return str(error)
        is_refused = self._guard.predicts_refusal(target.host, target.port)
        return refusal(target.host, target.port) if is_refused else None

    async def close(self) -> None:
        while self._transports:
            await self._transports.popitem()[1].close()

    def _route(self, url: Url) -> Url | None:
        matching = (base for source, base in self._routes if source.matches(url.host, url.port))
        base = next(matching, self.settings.routes.get("*"))
        return Url.parse(expand(base)) if base else None


def _location(url: Url, location: str) -> Url:
    try:
        return Url.parse(urljoin(str(url), location))
    except (NodeError, ValueError):
        raise NodeError(f"{url.origin} redirected to something that is not an HTTP URL.") from None
