"""A model that says what it is told to, for testing an app with no key and no network."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from typing import get_args

from chatloom.errors import ModelError
from chatloom.models.base import Chunk, Finish, Message, ModelInfo, Request, ToolCall
from chatloom.values import FileKind

__all__ = ["Message", "ModelInfo", "Request", "ScriptedModel", "ToolCall"]

Reply = str | ToolCall | BaseException | tuple[str | ToolCall | BaseException, ...]
Script = Reply | list[Reply] | Mapping[str, Reply] | Callable[[Request], Reply]

_CAPABLE = ModelInfo(
    "scripted", "scripted", 128_000, accepts=frozenset(get_args(FileKind)), tools=True, json_schema=True
)


class ScriptedModel:
    """Streams scripted replies, and keeps each request it was sent in `requests`.

    A reply is text, a `ToolCall`, an exception to raise, or a tuple of these, played in order.
    The script is one of:

    - a reply, given every time;
    - a list of replies, given in turn, of which the last repeats;
    - a mapping from text that occurs in the request to a reply: the first match wins, and `""` matches all;
    - a function from the request to a reply.

    Text arrives `chunk_size` characters at a time, each after `delay` seconds. Usage is not counted with
    a tokenizer: it is a token for every four characters. If `info` has a `cache_discount`, the leading
    messages that an earlier request also began with count as cached, and never expire.
    """

    def __init__(
        self, reply: Script, chunk_size: int = 4, *, delay: float = 0.0, info: ModelInfo = _CAPABLE
    ) -> None:
        if chunk_size < 1:
            raise ValueError("chunk_size must be at least 1.")
        if isinstance(reply, list) and not reply:
            raise ValueError("A list of replies needs at least one.")
        self.info = info
        self.requests: list[Request] = []
        self._script = reply
        self._calls = 0
        self._chunk_size = chunk_size
        self._delay = delay
        self._cached_prefixes: set[int] = set()

    async def stream(self, request: Request) -> AsyncGenerator[Chunk, None]:
        self.requests.append(request)
        self._calls += 1
        reply = self._reply_to(request)
        size, delay = self._chunk_size, self._delay
        reason, written = "stop", 0
        for part in (reply,) if isinstance(reply, str | ToolCall | BaseException) else reply:
            if isinstance(part, BaseException):
                raise part
            pieces: Sequence[Chunk]
            if isinstance(part, ToolCall):
                reason, pieces = "tool_calls", [part]
                written += len(part.arguments)
            else:
                pieces = [part[start : start + size] for start in range(0, len(part), size)]
                written += len(part)
            for piece in pieces:
                if delay:
                    await asyncio.sleep(delay)
                yield piece
        prompt_tokens = (sum(len(message.text) for message in request.messages) + 3) // 4
        cached = stored = 0
        if self.info.cache_discount and prompt_tokens >= self.info.cache_minimum:
            cached = self._use_cache(request)
            stored = prompt_tokens - cached if self.info.cache_surcharge else 0
        yield Finish(
            reason,
            self.info.usage(
                prompt_tokens, (written + 3) // 4, cached_tokens=cached, cache_write_tokens=stored
            ),
        )

    def _use_cache(self, request: Request) -> int:
        """Remember the request, and return the tokens of its longest prefix that was seen before."""
        start, characters, cached = hash(repr(request.tools)), 0, 0
        for message in request.messages:
            start = hash((start, message.role, message.text, *message.tool_calls, *message.attachments))
            characters += len(message.text)
            if start in self._cached_prefixes:
                cached = characters // 4
            self._cached_prefixes.add(start)
        return cached if cached >= self.info.cache_minimum else 0

    def _reply_to(self, request: Request) -> Reply:
        script = self._script
        if callable(script):
            return script(request)
        if isinstance(script, list):
            reply: Reply = script[min(self._calls, len(script)) - 1]
            return reply
        if isinstance(script, Mapping):
            text = "\n".join(message.text for message in request.messages)
            for cue, reply in script.items():
                if cue in text:
                    return reply
            raise ModelError(
                f"The scripted model has no reply: the request holds none of {list(script)}. "
                'Add one under "" for every other request.'
            )
        return script
