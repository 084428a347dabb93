"""Asks a model for JSON."""

from collections.abc import Mapping
from typing import Any

from chatloom.values import dumps


def schema_instruction(schema: Mapping[str, Any]) -> str:
    return (
        f"Reply with one JSON value that satisfies this JSON Schema, and no other text.\n{dumps(schema)}\n\n"
    )
