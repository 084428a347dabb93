"""Makes Python's sockets ask the host for each connection, since a call cannot connect by itself."""

import errno
import json
import os
import socket
from _thread import allocate_lock
from typing import Any

from . import wire


def route_through_host(channel: wire.Channel) -> None:
    one_at_a_time = allocate_lock()

    def connect(self: socket.socket, address: tuple[Any, ...]) -> None:
        request = json.dumps([address[0], address[1], self.gettimeout() or None]).encode()
        with one_at_a_time, socket.socket(fileno=os.dup(channel.reading)) as host:
            host.settimeout(None)
            channel.send(wire.CONNECT, request)
            reply, descriptors, _, _ = socket.recv_fds(host, 4096, 1)
        if not descriptors:
            raise OSError(*json.loads(reply))
        os.dup2(descriptors[0], self.fileno(), inheritable=False)
        os.close(descriptors[0])
        self.settimeout(self.gettimeout())

    def connect_ex(self: socket.socket, address: tuple[Any, ...]) -> int:
        try:
            connect(self, address)
        except OSError as error:
            return error.errno or errno.EIO
        return 0

    def getaddrinfo(host: str | bytes, port: str | int | None, *_: Any, **__: Any) -> list[Any]:
        """Returns the name unresolved: the host resolves it, and checks the addresses."""
        name = host.decode() if isinstance(host, bytes) else host
        return [(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP, "", (name, int(port or 0)))]

    socket.socket.connect = connect  # type: ignore[assignment]
    socket.socket.connect_ex = connect_ex  # type: ignore[assignment]
    socket.getaddrinfo = getaddrinfo  # type: ignore[assignment]
