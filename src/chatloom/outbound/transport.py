"""One request on one connection. This is the only module that knows aiohttp."""

import os
import re
import socket
from base64 import b64encode
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from io import BytesIO
from ipaddress import ip_address
from typing import Self
from urllib.parse import unquote_to_bytes, urlencode

import aiohttp
from aiohttp.abc import ResolveResult
from yarl import URL

from chatloom.errors import NodeError
from chatloom.outbound.addresses import Guard, parse_address, refusal
from chatloom.outbound.messages import Body, FormBody, Multipart, Timeouts
from chatloom.outbound.urls import Url
from chatloom.values import UNKNOWN_TYPE

_HEADER_NAME = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
# Copied from a curl command, these would be wrong for our body, or ask for an encoding we cannot read.
_COMPUTED_HEADERS = {"content-length", "transfer-encoding", "accept-encoding"}
# Any other header may be an API key under a name of the service's choosing.
_HARMLESS_HEADERS = {"accept", "accept-language", "content-type", "range", "user-agent"}
_MAX_HEADER_BYTES = 65_536


@dataclass(frozen=True, slots=True)
class Hop:
    method: str
    url: Url
    headers: Mapping[str, str]
    body: Body | None

    def redirected(self, status: int, url: Url) -> Self:
        hop = replace(self, url=url)
        if (status == 303 and self.method != "HEAD") or (status in (301, 302) and self.method == "POST"):
            headers = {name: value for name, value in self.headers.items() if name.lower() != "content-type"}
            hop = replace(hop, method="GET", headers=headers, body=None)
        old = self.url
        is_upgrade = (old.host, old.port, url.scheme, url.port) == (url.host, 80, "https", 443)
        if url.origin == old.origin or is_upgrade:
            return replace(hop, url=replace(url, userinfo=url.userinfo or old.userinfo))
        return replace(hop, headers={k: v for k, v in hop.headers.items() if k.lower() in _HARMLESS_HEADERS})


@dataclass(frozen=True, slots=True)
class Stream:
    """A response whose body is still arriving, decompressed."""

    status: int
    headers: Mapping[str, str]
    chunks: AsyncIterator[bytes]
    url: Url


class _GuardedResolver(aiohttp.ThreadedResolver):
    """Hands the connector only permitted addresses, so a second look-up cannot change the answer."""

    def __init__(self, guard: Guard) -> None:
        super().__init__()
        self._guard = guard

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        found = await super().resolve(host, port, family)
        permitted = [
            entry
            for entry in found
            if self._guard.permits(host, port, parse_address(entry["host"]) or ip_address(entry["host"]))
        ]
        if not permitted:
            raise NodeError(refusal(host, port))
        return permitted


class Transport:
    """A pool of connections, all made under one guard or all under none."""

    def __init__(self, guard: Guard | None) -> None:
        self._guard = guard
        resolver = _GuardedResolver(guard) if guard else aiohttp.ThreadedResolver()
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(resolver=resolver, limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": "chatloom"},
            max_field_size=_MAX_HEADER_BYTES,
        )

    @asynccontextmanager
    async def send(self, hop: Hop, timeouts: Timeouts, verify_tls: bool) -> AsyncIterator[Stream]:
        url = hop.url
        address = parse_address(url.host)  # the connector does not pass literal addresses to the resolver
        if self._guard and address is not None and not self._guard.permits(url.host, url.port, address):
            raise NodeError(refusal(url.host, url.port))
        headers = _checked_headers(hop)
        try:
            response = await self._session.request(
                hop.method,
                URL(str(url), encoded=True),
                data=_encode(hop.body, headers),
                headers=headers,
                skip_auto_headers=() if isinstance(hop.body, Multipart) else ("Content-Type",),
                allow_redirects=False,
                ssl=verify_tls,
                timeout=aiohttp.ClientTimeout(sock_connect=timeouts.connect, sock_read=timeouts.read),
            )
        except (aiohttp.ClientError, ValueError) as error:
            raise _failure(url, error, timeouts) from None
        async with response:
            joined = {name.lower(): ", ".join(response.headers.getall(name)) for name in response.headers}
            yield Stream(response.status, joined, _chunks(response, url, timeouts), url)

    async def close(self) -> None:
        await self._session.close()


async def _chunks(response: aiohttp.ClientResponse, url: Url, timeouts: Timeouts) -> AsyncIterator[bytes]:
    try:
        async for chunk in response.content.iter_any():
            yield chunk
    except aiohttp.ClientError as error:
        raise _failure(url, error, timeouts) from None


def _checked_headers(hop: Hop) -> dict[str, str]:
    headers = {}
    if hop.url.userinfo:
        user, _, password = hop.url.userinfo.partition(":")
        headers["Authorization"] = f"Basic {b64encode(unquote_to_bytes(f'{user}:{password}')).decode()}"
    for name, value in hop.headers.items():
        if not _HEADER_NAME.fullmatch(name):
            raise NodeError("A header's name is empty, or holds a space or another character it may not.")
        if _CONTROL.search(value.strip()):
            raise NodeError(f"The value of the header {name} holds a line break or a control character.")
        if name.lower() not in _COMPUTED_HEADERS:
            headers[name.title() if name.title() in ("Authorization", "Content-Type") else name] = (
                value.strip()
            )
    return headers


def _encode(body: Body | None, headers: dict[str, str]) -> aiohttp.Payload | None:
    """The body as it is sent. Sets the content type in `headers` where the body decides it."""
    if isinstance(body, Multipart):
        headers.pop("Content-Type", None)
        writer = aiohttp.MultipartWriter("form-data")
        for part in body.parts:
            data = part.value.encode() if isinstance(part.value, str) else part.value
            default_type = "text/plain; charset=utf-8" if part.filename is None else UNKNOWN_TYPE
            disposition = f'form-data; name="{_quoted(part.name)}"'
            if part.filename is not None:
                disposition += f'; filename="{_quoted(part.filename)}"'
            kind = _quoted(part.mime_type or default_type)
            writer.append(data, {"Content-Type": kind, "Content-Disposition": disposition})
        return writer
    if isinstance(body, FormBody):
        headers.setdefault("Content-Type", "application/x-www-form-urlencoded")
        body = urlencode(body.fields)
    if not body:
        return None
    return aiohttp.BytesIOPayload(BytesIO(body.encode() if isinstance(body, str) else body), disposition=None)


def _quoted(text: str) -> str:
    """Quote a part's name as browsers do: UTF-8, escaping only what would end the string."""
    return re.sub(r'["\\\x00-\x1f\x7f]', lambda match: f"%{ord(match[0]):02X}", text)


def _failure(url: Url, error: Exception, timeouts: Timeouts) -> NodeError:
    """aiohttp's messages hold the whole URL, which may hold a key, so they are replaced."""
    match error:
        case aiohttp.ConnectionTimeoutError():
            cause = f"no connection within {timeouts.connect:g} s"
        case aiohttp.SocketTimeoutError():
            cause = f"it sent nothing for {timeouts.read:g} s"
        case aiohttp.ClientConnectorDNSError():
            cause = "the host's name was not found"
        case aiohttp.ClientConnectorCertificateError():
            cause = "its TLS certificate is not trusted"
        case aiohttp.ClientSSLError():
            cause = "the TLS handshake failed"
        case OSError(errno=int(number)):
            cause = os.strerror(number).lower()
        case aiohttp.ServerDisconnectedError():
            cause = "the server closed the connection"
        case aiohttp.ClientPayloadError():
            cause = "the response was cut short or could not be decompressed"
        case ValueError():
            cause = "its method, host or a header is not valid"
        case _:
            cause = "the response was not valid HTTP"
    return NodeError(f"The request to {url.origin} failed: {cause}.")
