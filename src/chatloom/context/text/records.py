"""Parse a tool's result, even if it is malformed, and remove denied fields from it."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from fnmatch import translate
from functools import lru_cache
from typing import Any, NamedTuple

Path = tuple[str, ...]
"""The keys above a value. Positions in lists are left out."""

MAX_DEPTH = 64
_LONGEST_REPAIR = 20_000  # repair is slow on long text
_START = re.compile(r"""(?:\[\s*+)?\{\s*+(?:["'“]|\w++\s*+:)|^[ \t]*+\[(?=\s*+["\d\[])""", re.M)
_TRAILING_COMMA = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|,(?=\s*+[}\]])', re.S)
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str)
_FENCE = re.compile(r"```\w*")
_ID = re.compile(
    r"(?:^|[\W_])(?i:id|no|number|sn|sku|name|title)$|[a-z](?:Id|ID|No|Number|Name)$|号$|名称$|名字$|标题$|名前$"
)
_LABEL = re.compile(r"""(?<![\w-])([\w-]++)\\?["']?\s*+[:：=]\s*+""")
_VALUE_PART = re.compile(r"""\\?"(?:[^"\\]++|\\.)*+"?|'[^'\n]*+'|[\[\]{}\n&]|,(?=\s*+\\?["'])""")


class Record(NamedTuple):
    value: Any
    """An object or a list, or None if the result holds no JSON."""
    prose: str
    """The text around the JSON."""


def dump_record(value: Any) -> str:
    return _ENCODER.encode(value)


def as_text(data: Any) -> str:
    if isinstance(data, bytes):
        return data.decode(errors="replace")
    return data if isinstance(data, str) else dump_record(data)


def read_record(text: str) -> Record:
    """Find the JSON in a result, despite trailing commas, a fence, prose around it or a missing end."""
    try:
        value, prose = _find(text.lstrip("\ufeff"))
    except (ValueError, RecursionError):
        return Record(None, text)
    if not isinstance(value, dict | list) or _too_deep(value):
        return Record(None, text)
    return Record(value, _FENCE.sub("", prose).strip())


def _find(text: str) -> tuple[Any, str]:
    decoder = json.JSONDecoder(strict=False)
    try:
        value = decoder.decode(text)
    except ValueError:
        start = _START.search(text)
        if not start:
            raise
    else:
        return _find(value) if isinstance(value, str) else (value, "")
    before, body = text[: start.start()], text[start.start() :].lstrip()
    mended = _TRAILING_COMMA.sub(lambda match: match[1] or "", body)
    values: list[Any] = []
    end = 0
    try:
        while not values or mended.startswith("{", end):  # one object a line
            value, end = decoder.raw_decode(mended, end)
            values.append(value)
            end += len(mended[end : end + 8]) - len(mended[end : end + 8].lstrip())
    except ValueError:
        if not values:
            values, end = _repair(mended)
    prose = f"{before}\n{mended[end:]}"
    if len(prose) > max(end, 200) or (prose.strip() and "{" not in mended[:end] and "```" not in prose):
        raise ValueError("text that only mentions some JSON")
    return values[0] if len(values) == 1 else values, prose


def _repair(body: str) -> tuple[list[Any], int]:
    import json_repair

    is_closed = body.count("{") <= body.count("}")
    end = max(body.rfind("}"), body.rfind("]")) + 1 if is_closed else len(body)
    value = json_repair.loads(body[:end]) if end <= _LONGEST_REPAIR else None
    # A repair that loses words is a guess, so the result is better treated as text.
    if not value or not set(re.findall(r"\w{6,}", body[:end])) <= set(re.findall(r"\w+", dump_record(value))):
        raise ValueError("beyond repair")
    return [value], end


def _too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        children = (item.values() if isinstance(item, dict) else item for item in level)
        level = [child for items in children for child in items if isinstance(child, dict | list)]
    return bool(level)


def is_id(key: str) -> bool:
    """Whether a field is likely to identify its record."""
    return _ID.search(key) is not None


def identity(text: str) -> str:
    """A key made of a result's ids, for a tool whose arguments are not known."""

    def ids(value: Any) -> Iterator[tuple[str, Any]]:
        for key, item in value.items() if isinstance(value, dict) else ():
            if isinstance(item, str | int) and is_id(key):
                yield key, item
            yield from ids(item)

    value = read_record(text).value
    found = sorted(ids(value), key=str)
    lists = [key for key, item in value.items() if isinstance(item, list)] if found else []
    # The top-level ids may be a customer's, with different records each time, so add each list's first.
    return (
        dump_record([found, [list(ids(item)) for key in lists for item in value[key][:1]]]) if found else text
    )


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]|\[[\d*]*\]|^\$\.", "", name).casefold()


@lru_cache(maxsize=256)
def matcher(names: tuple[str, ...]) -> Callable[[Path], bool]:
    """Tests a path against fields' names, whatever their letter case and word separators."""
    pattern = re.compile("|".join(translate(_plain(name)) for name in names) or "(?!)")

    @lru_cache(maxsize=1024)
    def matches(path: Path) -> bool:
        parts = [_plain(key) for key in path]
        return any(pattern.match(".".join(parts[start:])) for start in range(len(parts)))

    return matches


def deny_fields(data: Any, names: Sequence[str]) -> Any:
    """Remove the named fields from a result. Text stays text, and is returned as is if it has none of them.

    JSON inside a string is searched too. In plain text, what follows `name:` or `name=` is removed.
    """
    if not names:
        return data
    denied = matcher(tuple(names))
    # Plain text has no paths, so there a path's last key stands for it.
    denied_label = matcher(tuple(name.removesuffix(".*").rpartition(".")[2] for name in names))

    def without(value: Any, path: Path) -> Any:
        if isinstance(value, dict):
            paths = ((key, (*path, str(key))) for key in value)
            return {key: without(value[key], below) for key, below in paths if not denied(below)}
        if isinstance(value, list | tuple):
            return [without(item, path) for item in value]
        if not isinstance(value, str):
            return value
        label = _label_of_json(value)
        has_record = "{" in value and not (label and denied_label(label))
        record = read_record(value) if has_record else Record(None, value)
        prose = _without_labelled(record.prose, denied_label)
        kept = without(record.value, path)
        if label:
            kept = without(kept, (*path, *label))
        if (kept, prose) == record:
            return value
        return prose if kept is None else f"{prose}\n{dump_record(kept)}".lstrip()

    return without(data, ())


def _label_of_json(text: str) -> Path:
    """The name in `name: {...}`, if the text's first JSON follows one."""
    start = _START.search(text) if "{" in text else None
    if not start:
        return ()
    at = start.end() - len(start[0].lstrip())
    return tuple(label[1] for label in _LABEL.finditer(text, 0, at) if label.end() == at)


def _without_labelled(text: str, denied: Callable[[Path], bool]) -> str:
    parts, position = [], 0
    for label in _LABEL.finditer(text):
        if label.start() >= position and denied((label[1],)):
            parts.append(text[position : label.start()].removesuffix('"'))
            position = _value_end(text, label.end())
    return "".join(parts) + text[position:]


def _value_end(text: str, start: int) -> int:
    depth = 0
    for part in _VALUE_PART.finditer(text, start):
        if part[0] in "[{":
            depth += 1
        elif depth:
            depth -= part[0] in "]}"
        elif len(part[0]) == 1:
            return part.start()
    return len(text)
