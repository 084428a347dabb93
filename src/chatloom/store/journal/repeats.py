"""Stores a trace's prompts without the text that their conversation already holds.

A prompt repeats its history, and an appended one the earlier turns' evidence as well. Without this,
storage would grow with the square of a conversation's length. There are two forms:

- A message with `repeats_turn` is that turn's query or answer, and is stored with no text.
- Any other message of an appended prompt has `stretches` in place of `text` and `spans`. Each is
  `[origin, number, turn, text]`, where the text may be a reference, `[index, offset, length]`, into one of
  that turn's texts: its query and answer for history, and otherwise its passages and results.
"""

import json
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from sqlalchemy import Connection, bindparam, select

from chatloom.store.database.prepared import fetch
from chatloom.store.journal.ledger import read_turns
from chatloom.store.tables import runs
from chatloom.values import Json

_SHORTEST_REFERENCE = 8
_EXCHANGES = select(*runs.c["turn", "query", "answer"]).where(
    runs.c.conversation_id == bindparam("conversation"),
    runs.c.turn.between(bindparam("first"), bindparam("last")),
)


class _TurnTexts:
    """The texts of some turns of a conversation. A turn that has not ended has none."""

    def __init__(self, connection: Connection, conversation_id: str, wanted: Collection[tuple[str, int]]):
        self._exchanges: dict[int, list[str]] = {}
        self._evidence: dict[int, list[str]] = {}
        if numbers := [turn for origin, turn in wanted if origin == "history"]:
            span = {"conversation": conversation_id, "first": min(numbers), "last": max(numbers)}
            self._exchanges = {
                row.turn: [row.query, row.answer] for row in fetch(connection, _EXCHANGES, span)
            }
        if numbers := [turn for origin, turn in wanted if origin != "history"]:
            turns = read_turns(connection, conversation_id, min(numbers) - 1, max(numbers))
            self._evidence = {turn.number: _texts_of(turn.sources) for turn in turns}

    def texts(self, origin: str, turn: int) -> Sequence[str]:
        return (self._exchanges if origin == "history" else self._evidence).get(turn, ())


def without_repeats(connection: Connection, conversation_id: str | None, nodes: Sequence[Json]) -> list[Json]:
    def is_split(call: Json, message: Json) -> bool:
        return bool(conversation_id) and call["mode"] == "appended" and "repeats_turn" not in message

    def stored(call: Json, message: Json) -> Json:
        if not is_split(call, message):
            return message | {"text": ""} if "repeats_turn" in message else message
        stretches = [_stretch(message["text"], span, known_texts) for span in message["spans"]]
        rest = {name: value for name, value in message.items() if name not in ("text", "spans")}
        return rest | {"stretches": stretches}

    def stored_call(call: Json) -> Json:
        return call | {"messages": [stored(call, message) for message in call["messages"]]}

    def with_watched(call: Json) -> Json:
        return stored_call(call) | ({"watched": stored_call(call["watched"])} if "watched" in call else {})

    spans = (span for call, m in _messages(nodes) if is_split(call, m) for span in m["spans"])
    known_texts = _TurnTexts(
        connection, conversation_id or "", {(s["origin"], s["turn"]) for s in spans if s["turn"]}
    )
    return [node | {"calls": [with_watched(call) for call in node["calls"]]} for node in nodes]


def restore_repeats(connection: Connection, conversation_id: str, nodes: Sequence[Json]) -> None:
    messages = [message for _, message in _messages(nodes)]
    wanted = {("history", message["repeats_turn"]) for message in messages if "repeats_turn" in message}
    stretches = (stretch for message in messages for stretch in message.get("stretches", ()))
    wanted |= {(origin, turn) for origin, _, turn, text in stretches if not isinstance(text, str)}
    known_texts = _TurnTexts(connection, conversation_id, wanted)
    for message in messages:
        if "repeats_turn" in message:
            query, answer = known_texts.texts("history", message["repeats_turn"])
            message["text"] = query if message["role"] == "user" else answer
        elif "stretches" in message:
            message |= _joined(message.pop("stretches"), known_texts)


def _stretch(whole: str, span: Json, known_texts: _TurnTexts) -> list[Any]:
    text, about = whole[span["start"] : span["end"]], [span["origin"], span["number"], span["turn"]]
    if span["turn"] and len(text) >= _SHORTEST_REFERENCE:
        for index, known in enumerate(known_texts.texts(span["origin"], span["turn"])):
            if (offset := known.find(text)) >= 0:
                return [*about, [index, offset, len(text)]]
    return [*about, text]


def _joined(stretches: Sequence[Sequence[Any]], known_texts: _TurnTexts) -> Json:
    texts, spans, end = [], [], 0
    for origin, number, turn, text in stretches:
        if not isinstance(text, str):
            index, offset, length = text
            text = known_texts.texts(origin, turn)[index][offset : offset + length]
        start, end = end, end + len(text)
        texts.append(text)
        spans.append({"start": start, "end": end, "origin": origin, "number": number, "turn": turn})
    return {"text": "".join(texts), "spans": spans}


def _texts_of(sources: Sequence[Json]) -> list[str]:
    """Stored references count on this order and this spelling of JSON, so neither may change."""
    texts = [passage["text"] for source in sources for passage in source["passages"]]
    for data in (source["data"] for source in sources if source["data"] is not None):
        is_text = isinstance(data, str)
        texts.append(data if is_text else json.dumps(data, ensure_ascii=False, separators=(",", ":")))
    return texts


def _messages(nodes: Sequence[Json]) -> Iterable[tuple[Json, Json]]:
    """Every message with its call, including those that a watching proxy would have sent."""
    calls = (one for node in nodes for call in node["calls"] for one in (call, call.get("watched")) if one)
    return ((call, message) for call in calls for message in call["messages"])
