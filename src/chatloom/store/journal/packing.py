"""Stores each value of a trace, a pause or a bookmark once, however many nodes or turns used it.

In a packed mapping, `{"$value": N}` stands for item N of the document's `values`. That item is
`{"is": VALUE}`, or for a long one `{"pieces": ROOT}`.
"""

import json
from collections.abc import Callable, Collection, Sequence
from typing import Any

from sqlalchemy import Connection

from chatloom.offload import weigh
from chatloom.store.journal.pieces import Pieces, read_pieces
from chatloom.values import Json, dumps

_MARK = "$value"
_SHORTEST_SHARED = 256
_SHORTEST_CUT = 32_000  # a shorter one compresses better with the rest of its trace
_CHARACTERS_PER_ITEM = 8
_NODE_FIELDS = ("inputs", "outputs", "details")
_CALL_FIELDS = ("messages", "reply", "tool_specs")


class ValuePacker:
    """Packs one trace, pause or bookmark."""

    def __init__(self, pieces: Pieces) -> None:
        self._pieces = pieces
        self.values: list[Json] = []
        self._marks: dict[str | int, tuple[Json, Any]] = {}
        """Each value's mark, by its text or its id. The value is kept, so that its id is not reused."""

    def nodes(self, nodes: Sequence[Json]) -> list[Json]:
        return _changed_nodes(nodes, self._marked)

    def mapping(self, named: Json) -> Json:
        return _changed(named, self._marked)

    def _marked(self, value: Any) -> Any:
        key = value if isinstance(value, str) else id(value)
        if key not in self._marks:
            size = weigh(value, _SHORTEST_CUT, _CHARACTERS_PER_ITEM)
            if size < _SHORTEST_SHARED and not _is_mark(value):  # a user's value may look like a mark
                return value
            self._marks[key] = {_MARK: len(self.values)}, value
            if size < _SHORTEST_CUT:
                self.values.append({"is": value})
            else:
                self.values.append({"pieces": self._pieces.keep(dumps(value).encode(errors="replace"))})
        return self._marks[key][0]


class Unpacker:
    """Equal marks unpack to one shared object, so the result must not be changed in place."""

    def __init__(self, connection: Connection, values: Sequence[Json]) -> None:
        texts = read_pieces(connection, [value["pieces"] for value in values if "pieces" in value])
        self._values = [value["is"] if "is" in value else loads(next(texts)) for value in values]

    def nodes(self, nodes: Sequence[Json]) -> list[Json]:
        return _changed_nodes(nodes, self._unmarked)

    def mapping(self, named: Json) -> Json:
        return _changed(named, self._unmarked)

    def _unmarked(self, value: Any) -> Any:
        return self._values[value[_MARK]] if _is_mark(value) else value


def loads(data: bytes) -> Any:
    """The parser releases the GIL only while it calls Python code, hence the hook that does nothing."""
    return json.loads(data, object_hook=lambda parsed: parsed)


def _is_mark(value: Any) -> bool:
    return isinstance(value, dict) and _MARK in value


def _changed(named: Json, change: Callable[[Any], Any], only: Collection[str] = ()) -> Json:
    return {name: change(value) if not only or name in only else value for name, value in named.items()}


def _changed_nodes(nodes: Sequence[Json], change: Callable[[Any], Any]) -> list[Json]:
    return [
        node
        | {name: _changed(node[name], change) for name in _NODE_FIELDS if node[name]}
        | {"calls": [_changed(call, change, _CALL_FIELDS) for call in node["calls"]]}
        for node in nodes
    ]
