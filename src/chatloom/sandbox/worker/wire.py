"""The frames that a call's process and the host exchange: a kind, a length and a body."""

import os
import struct

HEADER = struct.Struct("!cQ")

REQUEST = b"Q"
READY = b"R"
COMPILED = b"B"
CONNECT = b"C"
RESULT = b"V"
FAILURE = b"E"
EXITED = b"X"

FILENAME = "<code>"
"""The file name under which users' source is compiled, which tells their stack frames from ours."""


def frame(kind: bytes, body: bytes = b"") -> bytes:
    return HEADER.pack(kind, len(body)) + body


class Channel:
    """The worker's end."""

    def __init__(self, reading: int, writing: int) -> None:
        self.reading = reading
        self.writing = writing

    def send(self, kind: bytes, body: bytes = b"") -> None:
        rest = memoryview(frame(kind, body))
        while rest:
            rest = rest[os.write(self.writing, rest) :]

    def receive(self) -> bytes:
        return self._read(HEADER.unpack(self._read(HEADER.size))[1])

    def _read(self, size: int) -> bytes:
        parts = []
        while size:
            part = os.read(self.reading, min(size, 1 << 20))
            if not part:
                raise EOFError
            parts.append(part)
            size -= len(part)
        return b"".join(parts)
