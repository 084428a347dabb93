"""Reads the upstream's reply as it passes, for the record. Nothing here can alter or stop it."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from chatloom.call_record import ToolCallRecord
from chatloom.models.base import ModelInfo, Usage
from chatloom.models.endpoint import AttemptError
from chatloom.models.wires.openai import Reader

_MOST_BYTES = 32 * 1024 * 1024


class UpstreamReply:
    def __init__(self) -> None:
        self.status = 0
        """The HTTP status, or 0 until the upstream answers."""
        self.error = ""
        """Never the upstream's own words, since they may quote the key."""
        self.was_abandoned = False
        self._reader, self._size = Reader(), 0
        self._texts: list[str] = []

    @property
    def text(self) -> str:
        return "".join(self._texts)

    @property
    def is_whole(self) -> bool:
        return bool(self._reader.reason) or self._reader.framing.closed

    @property
    def is_closed(self) -> bool:
        """Whether the stream's end marker has arrived."""
        return self._reader.framing.closed

    @property
    def tool_calls(self) -> list[ToolCallRecord]:
        return [{"name": call.name, "arguments": call.arguments} for call in self._reader.tool_calls()]

    def usage(self, model: ModelInfo, seconds: float) -> Usage:
        read = self._reader
        cache = {"cached_tokens": read.cached_tokens, "cache_write_tokens": read.cache_write_tokens}
        return model.usage(read.prompt_tokens, read.completion_tokens, seconds, **cache)

    def feed(self, data: bytes) -> None:
        self._size += len(data)
        if self._size <= _MOST_BYTES:
            self._read(lambda: self._reader.framing.feed(data))

    def end(self) -> None:
        self._read(self._reader.framing.end)

    def _read(self, events: Callable[[], list[Any]]) -> None:
        if self.status != 200:
            return
        try:
            for event in events():
                with suppress(AttributeError, LookupError, TypeError, ValueError):
                    if not (event.get("choices") or [{}])[0].get("index"):
                        self._texts += (chunk for chunk in self._reader.read(event) if isinstance(chunk, str))
        except AttemptError:
            self.error = "The upstream's reply held an error, or could not be read."
