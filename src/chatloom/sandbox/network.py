"""Opens the connections that code asks for, where the config allows them."""

import asyncio
import errno
import json
import socket
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import ConfigDict, Field, TypeAdapter

from chatloom.outbound.addresses import Guard, authority, canonical, parse_address
from chatloom.sandbox.settings import CodeSettings, add_line

_REQUEST = TypeAdapter[tuple[str, int, float | None]](
    tuple[Annotated[str, Field(max_length=255)], Annotated[int, Field(ge=0, le=65535)], float | None],
    config=ConfigDict(defer_build=True),
)

OnRefusal = Callable[[str], None]
"""Receives a call's first refused connection, since the code may catch the error and hide it."""


class NetworkGate:
    """Makes one call's connections. A name is resolved once, and only a permitted address is dialled."""

    def __init__(self, settings: CodeSettings, on_refusal: OnRefusal | None = None) -> None:
        self._settings, self._on_refusal = settings, on_refusal
        self.refusal = ""
        """The last refusal and its remedy. Libraries tend to bury it in their own errors."""

    async def answer(self, request: bytes, channel: socket.socket) -> None:
        host, port, seconds = _REQUEST.validate_json(request)
        try:
            async with asyncio.timeout(seconds):
                connection = await self._connect(host, port)
        except TimeoutError:
            channel.send(json.dumps([errno.ETIMEDOUT, "timed out"]).encode())
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or str(error)
            channel.send(json.dumps([getattr(error, "errno", errno.EINVAL), reason[:1000]]).encode())
        else:
            with connection:
                socket.send_fds(channel, [b"+"], [connection.fileno()])

    async def _connect(self, host: str, port: int) -> socket.socket:
        settings = self._settings
        place = authority(host, port)
        if not settings.network:
            raise self._refuse(f"The code may not connect to {place}: {add_line('network', True)}.")
        name, guard = canonical(host), Guard(settings.private_hosts)
        found = await asyncio.get_running_loop().getaddrinfo(name, port, type=socket.SOCK_STREAM)
        found = [e for e in found if (ip := parse_address(str(e[4][0]))) and guard.permits(name, port, ip)]
        if not found:
            remedy = add_line("private_hosts", [*settings.private_hosts, place])
            raise self._refuse(f"{place} is a private address. To let the code reach it, {remedy}.")
        for family, *_, address in found[:-1]:
            try:
                return await _dial(family, address)
            except OSError:
                continue
        return await _dial(found[-1][0], found[-1][4])

    def _refuse(self, reason: str) -> PermissionError:
        if self._on_refusal and not self.refusal:
            self._on_refusal(reason)
        self.refusal = reason
        return PermissionError(errno.EACCES, reason)


async def _dial(family: int, address: Any) -> socket.socket:
    connection = socket.socket(family)
    try:
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        await asyncio.get_running_loop().sock_connect(connection, address)
    except BaseException:
        connection.close()
        raise
    return connection
