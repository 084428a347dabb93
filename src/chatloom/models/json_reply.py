"""Finds the JSON object in a model's reply: for structured output, extractors, agents and plugins alike."""

import json
import re
from collections.abc import Iterator
from typing import Any

import json_repair

from chatloom.context.internal import strip_reasoning
from chatloom.values import clean, map_text

_FENCE = "```"
_START = re.compile(r"""\{\s*(?:["'“}]|\w+\s*:)""")
_STARTS_TRIED = 20
# More unclosed braces mean a model stuck in a loop, and repairing that takes quadratic time.
_MAX_UNCLOSED = 100
# A quote opens a string only where JSON allows one, so that an apostrophe in loose text does not.
_STRING_OR_MARK = re.compile(
    r"""(?<=[{\[,:])\s*+(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')|[{}]|```""", re.DOTALL
)
# json_repair takes any fence for the end of the JSON, so a fence inside a value is hidden from it.
_HIDDEN_FENCE = "\U000f0060"


def find_object(reply: str) -> dict[str, Any] | None:
    """The reply's JSON object, repaired if need be. Skips reasoning, and prefers a fenced object."""
    text = strip_reasoning(reply)
    starts = list(object_starts(text))
    if not text.lstrip().startswith("{"):
        starts.sort(key=lambda start: text.count(_FENCE, 0, start) % 2 == 0)
    return next((found for start in starts if (found := object_at(text, start)) is not None), None)


def object_starts(text: str) -> Iterator[int]:
    """Where the first few top-level objects begin."""
    position = 0
    for _ in range(_STARTS_TRIED):
        if not (match := _START.search(text, position)):
            return
        yield match.start()
        position = _end_of(text, match.start())


def object_at(text: str, start: int) -> dict[str, Any] | None:
    try:
        try:
            found = json.JSONDecoder(strict=False).raw_decode(text, start)[0]
        except ValueError:
            loose = text[start : _end_of(text, start)].replace(_FENCE, _HIDDEN_FENCE)
            if loose.count("{") - loose.count("}") > _MAX_UNCLOSED:
                return None
            found = map_text(json_repair.loads(loose), lambda value: value.replace(_HIDDEN_FENCE, _FENCE))
    except (ValueError, RecursionError):
        return None
    found = found[0] if isinstance(found, list) and found else found
    cleaned: dict[str, Any] | None = clean(found) if isinstance(found, dict) else None
    return cleaned


def _end_of(text: str, start: int) -> int:
    """The index after the object's closing brace, or else of the last fence outside a string, or the end."""
    depth, last_fence = 0, len(text)
    for mark in _STRING_OR_MARK.finditer(text, start):
        depth += {"{": 1, "}": -1}.get(mark[0], 0)
        if not depth:
            return mark.end()
        if mark[0] == _FENCE:
            last_fence = mark.start()
    return last_fence
