"""Cuts a reply's bytes into JSON events. Text is decoded only once an event is whole."""

import codecs
import json
import re
from typing import Any, Protocol

from pydantic_core import from_json

from chatloom.models.endpoint import AttemptError
from chatloom.values import clean

_decode = json.JSONDecoder().decode
_SSE_START = re.compile(rb"data:|error:|event:|id:|retry:|:")
_MAYBE_UNSTORABLE = re.compile(rb"\\u(0{4}|[dD][89a-fA-F])")


def _parse(data: bytes) -> Any:
    try:
        try:
            event = from_json(data)  # several times faster, but it refuses a lone surrogate
        except ValueError:
            event = _decode(data.decode(errors="replace"))
        return clean(event) if _MAYBE_UNSTORABLE.search(data) else event
    except RecursionError:
        raise AttemptError("sent JSON that is nested too deeply") from None


class Framing(Protocol):
    closed: bool
    """The server has said that no more events follow."""

    def feed(self, data: bytes) -> list[Any]: ...

    def end(self) -> list[Any]: ...


class TextFraming:
    """Server-sent events, a JSON object a line, or one plain JSON document, told apart by the first line.

    The content type is no guide: gateways and small servers often give the wrong one.
    """

    def __init__(self) -> None:
        self.closed = False
        self._is_sse: bool | None = None
        self._partial: list[bytes] = []
        self._pending: list[bytes] = []

    def feed(self, data: bytes) -> list[Any]:
        self._partial.append(data)
        if b"\n" not in data:
            return []
        *lines, rest = b"".join(self._partial).split(b"\n")
        self._partial = [rest]
        events: list[Any] = []
        pending = self._pending
        for line in lines:
            if self._is_sse is None:
                if not (line := line.removeprefix(codecs.BOM_UTF8).strip()):
                    continue
                self._is_sse = bool(_SSE_START.match(line))
            if line.startswith(b"data:"):
                line = line[5:].strip()
            elif line.startswith(b"error:"):  # llama.cpp's format until late 2025.
                line = b'{"error":%b}' % line[6:]
            elif not line or line == b"\r":
                if pending and self._is_sse:
                    events.append(self._flush())
                continue
            elif self._is_sse and not line.startswith(b"{"):  # A bare object is an error, sent mid-stream.
                continue
            if line == b"[DONE]":
                self.closed = True
            elif pending:
                pending.append(line)
            elif line not in (b"", b"null"):
                try:
                    events.append(_parse(line))
                except ValueError:
                    pending.append(line)
        return events

    def end(self) -> list[Any]:
        events = self.feed(b"\n")
        if self._pending and (self._is_sse or self._pending[0].startswith(b"{")):
            try:
                events.append(self._flush())
            except AttemptError:
                raise AttemptError("broke off before its reply was whole", is_retryable=True) from None
        elif self._pending:
            events.append(self._flush())
        return events

    def _flush(self) -> Any:
        data = b"\n".join(self._pending)
        self._pending.clear()
        try:
            return _parse(data)
        except ValueError:
            text = data.decode(errors="replace")
            raise AttemptError(
                f"sent something other than JSON; check its base_url. It sent: {text}"
            ) from None
