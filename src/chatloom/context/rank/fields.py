"""Value each field of a tool's JSON for the query, and rebuild the JSON from those that are kept."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from chatloom.context.pack.pieces import Offer, Piece, PieceOwner, Tier
from chatloom.context.rank.sampling import count_fields, holds_field, sample
from chatloom.context.scoring import Features, packing_value, shares
from chatloom.context.text.analysis import analyse
from chatloom.context.text.marks import excerpt
from chatloom.context.text.records import Path, dump_record, is_id, matcher
from chatloom.context.text.terms import Term, find_term, fold

_LONG_TEXT = 240
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])")
_NAME = re.compile(r"name$|title$|名称$|名字$|标题$|名前$", re.I)
_TIME = re.compile(r"\d{4}[-/.年]\d\d?[-/.月]\d|1\d{9}(?:\d{3})?$")
_TIME_KEY = re.compile(r"(?i:time|date|stamp|^ts$|^at$|_at$|created)|At$|时间|日期|日時")
_SMALL_RECORD = 160
"""Characters."""
_WEAKEST_ANCHOR = 0.7
_LIST_END = 0.6
"""Below 1, so that a record's own fields come before those of the lists in it."""
_LIKELY_FIELD = 0.001
"""A field of lower value only fills room that is left."""


class Match(NamedTuple):
    """How well a whole result matches a query."""

    coverage: float
    named: float
    quoted: float


@dataclass(eq=False, slots=True)
class _JsonNode:
    """An object, a list or a field. The sentences of a long string are the children of a field."""

    value: Any
    key: str | int
    path: Path
    parent: "_JsonNode | None"
    piece: Piece
    prior: float
    children: list["_JsonNode"] = field(default_factory=list)
    """In a very large value, only the children that `sample` chose."""
    size: int = 0
    """How many children it would have if all were read."""
    anchor: float = 0
    """How well the values in or near its record match the query."""
    is_latest: bool = False
    """True for the newest record of a chronological list."""


@lru_cache(maxsize=4096)
def _fold_key(key: str) -> str:
    folded = fold(_CAMEL.sub(" ", key))
    return folded + fold("date time") if folded.endswith(" at ") else folded


def _is_small(value: list[Any] | dict[str, Any]) -> bool:
    """Whether it holds only a few plain values, and so is best kept whole."""
    items = value.values() if isinstance(value, dict) else value
    is_flat = len(items) <= 8 and not any(isinstance(item, dict | list) for item in items)
    return is_flat and len(str(value)) <= _SMALL_RECORD


def _time_order(items: list[Any]) -> tuple[str | None, int | None]:
    """For a chronological list: the key of its records' timestamps, if any, and the newest position."""
    records = [item if isinstance(item, dict) else {None: item} for item in items]
    for key, first in records[0].items():
        if (
            isinstance(first, str | int)
            and _TIME.match(str(first)[:20])
            and (not str(first).isdecimal() or _TIME_KEY.search(key or ""))
        ):
            times = [(*map(int, re.findall(r"\d+", str(record.get(key))[:30])),) for record in records]
            if times[0] != times[-1] and sorted(times) in (times, times[::-1]):
                return key, len(items) - 1 if times[0] < times[-1] else 0
    return None, None


class JsonFields:
    """A JSON value as pieces. A field needs the brackets around it, and the ids of its records."""

    def __init__(
        self,
        value: Any,
        label: str,
        owner: PieceOwner,
        terms: Sequence[Term],
        pinned: tuple[str, ...],
        room: int | None,
    ) -> None:
        """If `room` is given, only about so many characters are read, chosen by `terms` and `pinned`."""
        self._owner, self._terms, self._pinned = owner, terms, pinned
        self._unread_fields = 0
        self._nodes: list[_JsonNode] = []
        self._root = self._add(value, "", (), None, 1, room)
        self._root.piece.text = f'{label}{{"'
        self.leaves = [node for node in self._nodes if not node.children]
        self.pieces = [node.piece for node in self._nodes]
        self.features: list[Features] = []
        self._asked_for: set[_JsonNode] = set()
        self._best_anchor = 0.0
        self._notes = Piece(owner, "", is_frame=True)

    def __del__(self) -> None:
        # A record and its fields refer to each other. Left to the garbage collector, they pause all threads.
        for node in self._nodes:
            node.parent = None
            node.piece.needs.clear()

    def _add(
        self, value: Any, key: str | int, path: Path, parent: _JsonNode | None, prior: float, room: int | None
    ) -> _JsonNode:
        name = f'{key}":' if isinstance(key, str) else ""
        piece = Piece(self._owner, "", needs=[parent.piece] if parent else [])
        node = _JsonNode(value, key, path, parent, piece, prior)
        self._nodes.append(node)
        if isinstance(value, dict):
            members = list(value.items())
            for at, own_room in self._to_read(node, members, room).items():
                inner, item = members[at]
                node.children.append(self._add(item, inner, (*path, inner), node, prior, own_room))
        elif isinstance(value, list):
            if value and not (isinstance(key, int) and _is_small(value)):  # a table's row is one piece
                self._add_items(node, room)
        elif (
            isinstance(value, str)
            and len(value) > _LONG_TEXT
            and not (parent and isinstance(parent.value, str))
        ):
            self._add_sentences(node, room)
        piece.is_frame = bool(node.children)
        if node.children:
            piece.text = f'{name}{{"'
        else:
            piece.text = (
                f'{name}{dump_record(value)},"' if name else dump_record(value)[isinstance(value, str) :]
            )
        return node

    def _to_read(
        self, node: _JsonNode, members: list[Any], room: int | None, newest: int = 0
    ) -> dict[int, int | None]:
        node.size = len(members)
        if room is None:
            return dict.fromkeys(range(node.size))
        is_record = isinstance(node.value, dict)
        values, is_pinned = node.value.values() if is_record else members, matcher(self._pinned)
        pinned = [
            at
            for at, member in enumerate(members if self._pinned else ())
            if holds_field(dict([member]) if is_record else member, node.path, is_pinned)
        ]
        chosen = sample(members, self._terms, pinned, room, newest)
        self._unread_fields += sum(count_fields(item) for at, item in enumerate(values) if at not in chosen)
        return chosen

    def _add_sentences(self, node: _JsonNode, room: int | None) -> None:
        analysis = analyse(node.value, verbatim=True)
        if len(analysis.units) <= 1:
            return
        node.size = len(analysis.units)
        indices: Sequence[int] = range(node.size)
        if room is not None:
            near_terms = analysis.candidates([self._terms], max(room // _LONG_TEXT, 8))
            indices = sorted({index for near in near_terms for index in analysis.outline.around(near)})
            self._unread_fields += node.size - len(indices)
        node.children = [
            self._add(
                analysis.unit_text(index), index, node.path, node, node.prior / (1 + index) ** 0.5, None
            )
            for index in indices
        ]

    def _add_items(self, node: _JsonNode, room: int | None) -> None:
        time_key, newest = _time_order(node.value)
        # With nothing to tell them apart, a long list's elements share about one field's probability.
        share = 0.6 / len(node.value) ** 0.7
        # In a log the newest entry matters most, and in a timetable or a forecast the first.
        end = min(100 * share, _LIST_END)
        ends = {} if newest is None else {0: 0.4 * end, newest: end}
        for index, own_room in self._to_read(node, node.value, room, newest or 0).items():
            probability = ends.get(index) or share / (1 + abs(index - (newest or 0))) ** 0.2
            child = self._add(node.value[index], index, node.path, node, probability * node.prior, own_room)
            child.is_latest = index == newest
            child.piece.needs += (when.piece for when in child.children if when.key == time_key)
            node.children.append(child)

    def match(self) -> Match:
        """Work out each field's features."""
        leaves, terms = self.leaves, self._terms
        texts = [leaf.value if isinstance(leaf.value, str) else dump_record(leaf.value) for leaf in leaves]
        values = [fold(text) for text in texts]
        own_keys = [_fold_key(leaf.path[-1]) if leaf.path else "" for leaf in leaves]
        outer_keys = ["".join(map(_fold_key, leaf.path[:-1])) for leaf in leaves]
        # The newest event in a log gives the current status, whatever its keys are.
        outer_keys = [
            keys + _fold_key("status") if leaf.parent and leaf.parent.is_latest else keys
            for leaf, keys in zip(leaves, outer_keys, strict=True)
        ]
        named = [0.0] * len(leaves)
        quoted = [0.0] * len(leaves)
        arguments = [fold(self._owner.label)]
        matched = 0.0
        for term in terms:
            in_values = find_term(term, values, texts)
            weights = dict.fromkeys(in_values, 0.5 if term.is_attribute else 0.2)
            weights |= dict.fromkeys(find_term(term, outer_keys), 0.5)
            in_keys = find_term(term, own_keys)
            weights |= dict.fromkeys(in_keys, 1.0)
            self._asked_for.update(leaves[index] for index in in_keys)
            matched += term.weight * bool(weights or find_term(term, arguments))
            for index, share in weights.items():
                is_prose = len(texts[index]) > 60 and term.needles[0] in values[index]
                named[index] += term.weight * (1 if is_prose else share) / len(weights) ** 0.2
            if not term.is_attribute and in_values:
                weight = term.weight / len(in_values) ** 0.5
                self._anchor([leaves[index] for index in in_values], weight)
                for index in in_values:
                    quoted[index] += weight
        self._add_ids(
            {
                leaf: weight
                for leaf, weight, text in zip(leaves, quoted, texts, strict=True)
                if len(text) <= 60
            }
        )

        anchors = [leaf.parent.anchor - self._root.anchor if leaf.parent else 0 for leaf in leaves]
        best_anchor, best_named = max(*anchors, _WEAKEST_ANCHOR), max(*named, 0.6)
        seen: set[tuple[Path, str]] = set()
        for leaf, text, anchor, name in zip(leaves, texts, anchors, named, strict=True):
            is_repeat = (
                (leaf.path[-1:], text) in seen and len(text) > 8 and is_id(leaf.path[-1] if leaf.path else "")
            )
            seen.add((leaf.path[-1:], text))
            self.features.append(
                {
                    "place": math.log(leaf.prior),
                    "place_but_record_found": math.log(leaf.prior) * anchor / best_anchor,
                    "record_found": anchor / best_anchor,
                    "key_named": name / best_named,
                    "empty_or_repeated": is_repeat or leaf.value in (None, "", [], {}),
                    "length": math.log(min(len(text), 60) + 1),
                }
            )
        self._best_anchor = max(anchors)
        return Match(matched / (sum(term.weight for term in terms) or 1), max(named), max(quoted))

    def weigh(self, probability: float) -> None:
        for leaf, share in zip(self.leaves, shares("field", self.features), strict=True):
            leaf.piece.value = packing_value(probability) * share

    def offers(self, *, is_new: bool) -> Iterator[Offer]:
        """A list's small records come whole or not at all, unless the query picks the record or the field."""
        is_found, is_pinned = self._best_anchor >= _WEAKEST_ANCHOR / 2, matcher(self._pinned)
        for record in self._nodes:
            leaves = [child for child in record.children if not child.children]
            leaves += [record] * (record is self._root and not record.children)
            is_small = (
                isinstance(record.key, int) and isinstance(record.value, dict) and _is_small(record.value)
            )
            is_picked = record.is_latest or (
                is_found and record.anchor - self._root.anchor >= self._best_anchor
            )
            sentences = {leaf.key: leaf.piece for leaf in leaves} if isinstance(record.value, str) else {}
            singles = []
            for leaf in leaves:
                pieces = [leaf.piece]
                if leaf is not record and isinstance(record.value, str):
                    around = analyse(record.value, verbatim=True).outline.around(int(leaf.key))
                    if not all(index in sentences for index in around):  # what may limit it was not read
                        continue
                    pieces = [sentences[index] for index in around]
                if any(is_pinned(leaf.path[: end + 1]) for end in range(len(leaf.path))):
                    yield Offer(pieces, Tier.PINNED)
                elif is_small and not (leaf in self._asked_for and not is_found):
                    singles += self._offer(pieces, is_new)
                else:
                    yield from self._offer(pieces, is_new)
            if singles:
                whole = [leaf.piece for leaf in leaves]
                yield from self._offer(whole, is_new, singles.copy if is_picked else None)

    def _offer(
        self, pieces: list[Piece], is_new: bool, smaller: Callable[[], list[Offer]] | None = None
    ) -> list[Offer]:
        is_likely = sum(piece.value for piece in pieces) >= _LIKELY_FIELD
        return [Offer(pieces, Tier.LIKELY if is_likely else Tier.SPARE, smaller)] * (is_likely or is_new)

    def _anchor(self, hits: Sequence[_JsonNode], weight: float) -> None:
        """Credit a matched value to its record, and less to each enclosing record."""
        reach: dict[_JsonNode, float] = {}
        for hit in hits:
            node, share = hit.parent, 1.0
            while node and reach.get(node, 0) < share:
                reach[node] = share
                if isinstance(node.value, dict):
                    share *= 0.5 if isinstance(node.key, int) else 0.8
                node = node.parent
        for node in self._nodes:  # parents come first
            if node.children:
                is_list = not isinstance(node.value, dict)
                above = reach[node.parent] if node.parent else 0
                reach[node] = above if is_list else max(reach.get(node, 0), above)
                node.anchor += weight * reach[node]

    def _add_ids(self, quoted: dict[_JsonNode, float]) -> None:
        """A record comes with its first id, its name, and the values by which the query found it."""
        for node in self._nodes:
            if isinstance(node.value, dict):
                fields = [child for child in node.children if child in quoted]
                is_record = not node.parent or isinstance(node.key, int) or len(node.path) == 1
                ids = [child for child in fields if is_record and is_id(str(child.key))][:1]
                if isinstance(node.key, int):
                    names = [child for child in fields if _NAME.search(str(child.key))]
                    ids += (names or ids or [child for child in fields if isinstance(child.value, str)])[:1]
                found = sorted(
                    (child for child in fields if quoted[child] >= 0.5), key=lambda child: -quoted[child]
                )
                node.piece.needs += (child.piece for child in ids + found[:2])

    def add_notes(self, batches: list[list[Piece]]) -> None:
        """Rank the notes on cut lists just below the best field: they are worth less than the answer."""
        first = next((at for at, batch in enumerate(batches) if self._root.piece in batch), None)
        if first is not None:
            batches.insert(first + 1, [self._notes])

    def render(self, kept: set[Piece]) -> Any:
        """The value with only the kept fields, or None if there are none.

        A list that was cut says so beside itself, so that a template can still loop over it.
        """
        if self._root.piece not in kept:
            return None
        value, count = self._rebuild(self._root, kept), sum(leaf.piece in kept for leaf in self.leaves)
        if isinstance(value, dict) and self._notes in kept and _lacks_a_field(self._root, kept):
            return value | {"fields_shown": f"{count} of {len(self.leaves) + self._unread_fields}"}
        return value

    def _rebuild(self, node: _JsonNode, kept: set[Piece]) -> Any:
        children = [child for child in node.children if child.piece in kept]
        if not children:
            return node.value
        if isinstance(node.value, dict):
            fields = {}
            for child in children:
                fields[child.key] = self._rebuild(child, kept)
                if note := self._count_note(child, kept):
                    fields.setdefault(f"{child.key}_shown", note)
            return fields
        if isinstance(node.value, list):
            note = "" if isinstance(node.key, str) and node.parent else self._count_note(node, kept)
            return [self._rebuild(child, kept) for child in children] + [{"shown": note}] * bool(note)
        if len(children) == node.size:
            return node.value
        return excerpt(analyse(node.value, verbatim=True), (int(child.key) for child in children))

    def _count_note(self, node: _JsonNode, kept: set[Piece]) -> str:
        count = sum(child.piece in kept for child in node.children)
        is_cut = isinstance(node.value, list) and count < node.size
        return f"{count} of {node.size}" if is_cut and self._notes in kept else ""


def _lacks_a_field(node: _JsonNode, kept: set[Piece]) -> bool:
    """Whether any record that is shown, at or below this node, has lost a field."""
    present = [child for child in node.children if child.piece in kept]
    lacks = isinstance(node.value, dict) and len(present) < node.size
    return lacks or any(_lacks_a_field(child, kept) for child in present)
