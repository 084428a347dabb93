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
# More is a model caught in a loop, and mending that takes quadratic time.
_MOST_UNCLOSED = 100
# A quote opens a string only where JSON allows one, so that an apostrophe in loose text does not.
_STRING_OR_MARK = re.compile(
    r"""(?<=[{\[,:])\s*+(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')|[{}]|```""", re.DOTALL
)
# The mender takes a fence anywhere for the end of the JSON, so one inside a value is hidden from it.
_HIDDEN_FENCE = "\U000f0060"


def find_object(reply: str) -> dict[str, Any] | None:
    """The reply's JSON object, mended if it is loose. Reasoning is passed over, and a fence preferred."""
    text = strip_reasoning(reply)
    starts = list(object_starts(text))
    if not text.lstrip().startswith("{"):
        starts.sort(key=lambda start: text.count(_FENCE, 0, start) % 2 == 0)
    return next((found for start in starts if (found := object_at(text, start)) is not None), None)


def object_starts(text: str) -> Iterator[int]:
    """Where the first few objects begin. One inside another does not count."""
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
            if loose.count("{") - loose.count("}") > _MOST_UNCLOSED:
                return None
            found = map_text(json_repair.loads(loose), lambda value: value.replace(_HIDDEN_FENCE, _FENCE))
    except (ValueError, RecursionError):
        return None
    found = found[0] if isinstance(found, list) and found else found
    cleaned: dict[str, Any] | None = clean(found) if isinstance(found, dict) else None
    return cleaned


def _end_of(text: str, start: int) -> int:
    """After the object's closing brace. If it has none: at the last fence outside a string, or the end."""
    depth, last_fence = 0, len(text)
    for mark in _STRING_OR_MARK.finditer(text, start):
        depth += {"{": 1, "}": -1}.get(mark[0], 0)
        if not depth:
            return mark.end()
        if mark[0] == _FENCE:
            last_fence = mark.start()
    return last_fence
