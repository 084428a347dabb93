"""Drops a model's reasoning from its reply."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from chatloom.models.base import Chunk, Reasoning

_OPEN, _CLOSE = "<think>", "</think>"


async def without_thinking(reply: AsyncGenerator[Chunk, None]) -> AsyncGenerator[Chunk, None]:
    """Only a `<think>` block that opens the reply is reasoning: an answer may mention the tag."""
    buffered = ""  # Text that may be part of a tag.
    is_thinking = has_thought = is_answering = False
    async with aclosing(reply):
        async for chunk in reply:
            if isinstance(chunk, Reasoning):
                has_thought = True
            elif is_answering:
                yield chunk
            elif not isinstance(chunk, str):
                if buffered.strip() and not is_thinking:
                    yield buffered
                buffered = ""
                yield chunk
            else:
                buffered += chunk
                if not is_thinking and buffered.lstrip().startswith(_OPEN):
                    is_thinking = has_thought = True
                if is_thinking:
                    _, closed, rest = buffered.partition(_CLOSE)
                    is_thinking, buffered = not closed, rest if closed else buffered[-len(_CLOSE) :]
                if not is_thinking and not _OPEN.startswith(buffered.lstrip()):
                    is_answering = True
                    yield buffered.lstrip() if has_thought else buffered
