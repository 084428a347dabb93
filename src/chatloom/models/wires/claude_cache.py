"""Adds cache marks to a request for Anthropic, as its messages and the node's settings ask."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from chatloom.models import wires
from chatloom.models.base import Message
from chatloom.values import Json

SETTINGS = "prompt_caching_"
"""The prefix of these settings' names in Dify's plugin."""
LONG_LIVED_SURCHARGE = 1.0

_TAGGED = re.compile(r"<cache>(.*?)</cache>", re.DOTALL)
_SETTING_FOR_BLOCK = {"image": "images", "document": "documents", "tool_result": "tool_results"}


def is_long_lived(parameters: Mapping[str, Any]) -> bool:
    return parameters.get(f"{SETTINGS}ttl") == "1h"


def mark_cache(
    tools: Sequence[Json],
    system: Sequence[Message],
    contents: Sequence[tuple[Message, list[Json]]],
    parameters: Mapping[str, Any],
) -> list[Json] | None:
    """Mark tools and contents in place. Returns the system prompt as blocks, or None if nothing is marked."""
    settings = {
        name.removeprefix(SETTINGS): value for name, value in parameters.items() if name.startswith(SETTINGS)
    }
    instructions = [each for message in system for each in _instructions(message, settings)]
    marked = [
        *(tools[-1:] if settings.get("tool_definitions") else ()),
        *(block for block, is_marked in instructions if is_marked),
        *(block for message, blocks in contents for block in _marked_in(message, blocks, settings)),
    ]
    wires.add_cache_control(marked, "1h" if is_long_lived(parameters) else "")
    return [block for block, _ in instructions] if marked else None


def _instructions(message: Message, settings: Json) -> Iterator[tuple[Json, bool]]:
    pieces = _TAGGED.split(message.text) if settings.get("system_message") else [message.text]
    kept = [(text, index % 2 == 1) for index, text in enumerate(pieces) if text.strip()]
    for number, (text, is_tagged) in enumerate(kept, 1):
        yield {"type": "text", "text": text}, is_tagged or (message.cache_mark and number == len(kept))


def _marked_in(message: Message, blocks: Sequence[Json], settings: Json) -> Iterator[Json]:
    min_words = settings.get("message_flow")
    is_long = min_words and message.role != "tool" and len(message.text.split()) >= min_words
    for block in blocks:
        ends_prefix = block is blocks[-1] and (message.cache_mark or is_long)
        if ends_prefix or settings.get(_SETTING_FOR_BLOCK.get(block["type"], "")):
            yield block
