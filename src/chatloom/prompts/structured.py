"""Asks a model for JSON, and finds it in the reply."""

import json
import re
from collections.abc import Mapping
from typing import Any

import json_repair

from chatloom.context.text.clean import strip_reasoning
from chatloom.values import clean, dumps

_FENCED = re.compile(r"```[A-Za-z]*\s*(.*?)(?:```|\Z)", re.DOTALL)
_STARTS_TRIED = 20


def schema_instruction(schema: Mapping[str, Any]) -> str:
    return (
        f"Reply with one JSON value that satisfies this JSON Schema, and no other text.\n{dumps(schema)}\n\n"
    )


def find_object(reply: str) -> dict[str, Any] | None:
    """The reply's JSON object, mended if it is loose. Reasoning is passed over, and a fence preferred."""
    text = strip_reasoning(reply)
    for candidate in [text] if text.lstrip().startswith("{") else [*_FENCED.findall(text), text]:
        if (found := _first_object(candidate)) is not None:
            cleaned: dict[str, Any] = clean(found)
            return cleaned
    return None


def _first_object(text: str) -> dict[str, Any] | None:
    for start in list(re.finditer(r"""\{\s*(?:["'“}]|\w+\s*:)""", text))[:_STARTS_TRIED]:
        try:
            try:
                found = json.JSONDecoder(strict=False).raw_decode(text, start.start())[0]
            except ValueError:
                found = json_repair.loads(text[start.start() :])
        except (ValueError, RecursionError):
            return None
        found = found[0] if isinstance(found, list) and found else found
        if isinstance(found, dict):
            return found
    return None
