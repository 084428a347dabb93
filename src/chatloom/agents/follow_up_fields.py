"""The fields of a fresh result that the next call may need, though the question never names them.

The compiler ranks a field by the question. An agent also needs a page's cursor, or an id to look up.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from chatloom.context.internal import Kept, Part, count_tokens, dump_record, is_id, read_record

KeyPath = tuple[str, ...]
_LONGEST_VALUE = 400


@dataclass(frozen=True, slots=True)
class FollowUpFields:
    envelope: dict[KeyPath, Any]
    """Fields outside any list, which are kept whatever the compiler chose."""
    keys: list[str]
    """Keys inside lists that are named like a tool's parameter, for the compiler to favour."""

    @classmethod
    def of(cls, result: str, parameters: Collection[str], tokens: int) -> "FollowUpFields":
        names = {_normalised(name) for name in parameters}

        def rank(field: tuple[KeyPath, Any]) -> tuple[bool, bool, int]:
            key = field[0][-1]
            return not any(name in _normalised(key) for name in names), not is_id(key), len(field[0])

        fields = list(_scalars(read_record(result).value, (), False))
        envelope = {}
        for path, value in sorted(((p, v) for p, v, is_listed in fields if p and not is_listed), key=rank):
            if (
                len(text := dump_record([path, value])) <= _LONGEST_VALUE
                and (cost := count_tokens(text)) <= tokens
            ):
                envelope[path], tokens = value, tokens - cost
        listed = dict.fromkeys(path[-1] for path, _, is_listed in fields if path and is_listed)
        return cls(envelope, [key for key in listed if _normalised(key) in names])

    def added_to(self, kept: Kept) -> list[Part]:
        if not self.envelope:
            return list(kept.parts)
        value = kept.data[0].value if kept.data else None
        prose = kept.text if value is None else kept.text.removesuffix(dump_record(value)).strip()
        for path, item in self.envelope.items():
            value = _with(value, path, item)
        turn = kept.data[0].turn if kept.data else None
        return [Part(f"{prose}\n{dump_record(value)}".lstrip(), "data", None, turn)]


def _normalised(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def _scalars(value: Any, path: KeyPath, is_listed: bool) -> Iterator[tuple[KeyPath, Any, bool]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _scalars(item, (*path, key), is_listed)
    elif isinstance(value, list):
        for item in value:
            yield from _scalars(item, path, True)
    else:
        yield path, value, is_listed


def _with(value: Any, path: KeyPath, item: Any) -> Any:
    if not path:
        return item
    holder = value or {}
    return holder | {path[0]: _with(holder.get(path[0]), path[1:], item)}
