"""Reads untrusted YAML and JSON files, within limits on size, nesting and aliases."""

import json
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from chatloom.errors import InputError
from chatloom.values import is_deeper_than

MAX_BYTES = 20_000_000
MAX_DEPTH = 100
MAX_EXPANDED = 40_000_000
"""Characters, plus `_VALUE_COST` per value, after every alias is expanded."""
_VALUE_COST = 20
_COMMON_MISTAKES = {
    "^```": "Remove the ``` lines around it.",
    "^ *\t": "Indent with spaces, not tabs.",
    "(^ *|:)[\xa0\u3000]": "Replace the no-break or full-width space there with a plain one.",
    "^[ -]*[a-z_]+：": "Replace the full-width colon there with a plain one and a space.",
}


class _Loader(yaml.CSafeLoader):
    """Keeps dates and a bare `=` as text: values are JSON, and `=` is one of Dify's operators."""


for _tag in ("timestamp", "value", "binary"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.yaml_constructors["tag:yaml.org,2002:str"])


class _LiteralLoader(_Loader):
    """For files typed by hand, where `1.10`, `007`, `12:30` and `no` are meant as they are spelled."""

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """YAML keeps the last of a repeated key, so a forgotten `- ` would silently drop an item."""
        seen = set()
        for key, _ in () if node in self.checked else node.value:
            if str(key.value) in seen:
                problem = f"`{key.value}` is given twice. Begin each item with `- `"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        self.checked.add(node)
        super().flatten_mapping(node)

    @cached_property
    def checked(self) -> set[yaml.MappingNode]:
        """Mappings already checked. A merged mapping is flattened again, and by then holds merged keys."""
        return set()


def _if_lossless(loader: _LiteralLoader, node: yaml.ScalarNode) -> Any:
    value = _Loader.yaml_constructors[node.tag](loader, node)
    return value if json.dumps(value) == node.value else node.value


for _tag in ("int", "float", "bool"):
    _LiteralLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", _if_lossless)


def read_yaml(path: Path, *, as_written: bool = False) -> Any:
    """The file's data. Raises `InputError`, naming the file and the cause.

    With `as_written`, a number or a boolean stays text unless JSON would spell it the same way.
    """
    try:
        with path.open("rb") as file:
            return parse_yaml(file.read(MAX_BYTES + 1), str(path), as_written=as_written)
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}).") from error


def parse_yaml(data: bytes, name: str, *, as_written: bool = False) -> Any:
    if len(data) > MAX_BYTES:
        raise InputError(f"{name}: larger than the limit of {MAX_BYTES // 1_000_000} MB.")
    # YAML refuses some JSON, above all an emoji written as a surrogate pair.
    with suppress(ValueError, RecursionError):
        return _shallow(json.loads(data, parse_constant=str), name)
    try:
        _check_limits(data, name)
        return yaml.load(data, _LiteralLoader if as_written else _Loader)
    except yaml.MarkedYAMLError as error:
        where = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = _typing_hint(data, error.problem_mark.line) if error.problem_mark else ""
        raise InputError(f"{name}: not valid YAML{where}: {error.problem}.{hint}") from error
    except yaml.reader.ReaderError as error:
        raise InputError(f"{name}: not UTF-8 text ({error.reason}). Save it as UTF-8.") from error
    except ValueError as error:
        raise InputError(f"{name}: not valid YAML: {error}.") from error


def _typing_hint(data: bytes, line: int) -> str:
    """A hint for a mistake that is hard to see. The parser may report the line after it."""
    near = b"\n".join(data.splitlines()[max(line - 1, 0) : line + 1]).decode("utf-8-sig", "replace")
    return next(
        (f" {hint}" for pattern, hint in _COMMON_MISTAKES.items() if re.search(pattern, near, re.MULTILINE)),
        "",
    )


def _too_deep(name: str) -> InputError:
    return InputError(f"{name}: nested deeper than the limit of {MAX_DEPTH} levels.")


def _shallow(value: Any, name: str) -> Any:
    if is_deeper_than(value, MAX_DEPTH):
        raise _too_deep(name)
    return value


def _check_limits(data: bytes, name: str) -> None:
    """Measure from the parser's events, before anything is built."""
    total = 0
    anchored: dict[str | None, tuple[int, int]] = {}  # anchor: its size and height
    open_collections: list[tuple[str | None, int]] = []
    heights = [0]
    for event in yaml.parse(data, _Loader):
        height = 0
        if isinstance(event, yaml.CollectionStartEvent):
            anchored[event.anchor] = (MAX_EXPANDED, 0)  # an alias inside its own anchor never ends
            open_collections.append((event.anchor, total))
            heights.append(0)
            total += _VALUE_COST
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = open_collections.pop()
            height = heights.pop() + 1
            anchored[anchor] = (total - before, height)
        elif isinstance(event, yaml.ScalarEvent):
            anchored[event.anchor] = (len(event.value) + _VALUE_COST, 0)
            total += len(event.value) + _VALUE_COST
        elif isinstance(event, yaml.AliasEvent):
            size, height = anchored.get(event.anchor, (0, 0))
            total += size
        heights[-1] = max(heights[-1], height)
        if len(open_collections) + height > MAX_DEPTH:
            raise _too_deep(name)
        if total > MAX_EXPANDED:
            raise InputError(f"{name}: too large once its YAML aliases are expanded.")
