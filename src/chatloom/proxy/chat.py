"""A request's messages, sorted into instructions, tagged slots, history, the question and tool results."""

import json
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple

from chatloom.context.internal import Part, lazy, strip_reasoning
from chatloom.proxy.messages import LeftUnchanged, RequestMessage
from chatloom.proxy.tags import TaggedSpan, find_spans

MOST_MESSAGES, MOST_CHARACTERS, MOST_SLOTS = 5000, 2_000_000, 32
TOOLS = "tools"
"""The name of the source that holds tools' results."""
_NO_WORDS = "(an attachment)"


class Slot(NamedTuple):
    """The text between an opening and a closing tag."""

    name: str
    text: str
    kind: str
    """The tag's `kind`: `data` is one result that the next replaces, and `once` is never carried."""


class ToolMessage(NamedTuple):
    position: int
    request: str
    """The tool and its arguments."""
    text: str


class ChatTurn(NamedTuple):
    """A question and its answer. Any messages between the two are rounds of tools."""

    first: int
    last: int
    query: str
    answer: str
    results: Sequence[ToolMessage]


@dataclass(frozen=True)
class Chat:
    messages: Sequence[RequestMessage]
    history: Sequence[ChatTurn]
    question: int
    """The index of the last user message."""
    results: Sequence[ToolMessage]
    """The tool results that follow the question."""
    tags: tuple[str, ...]
    slots: Sequence[Slot] = ()
    templates: Mapping[int, Sequence[Sequence[str | Slot]]] = field(default_factory=dict)
    """By a system message's index: each of its texts, split into literals and slots."""

    @property
    def query(self) -> str:
        return _query_text(self.messages[self.question])

    @lazy
    def instructions(self) -> str:
        """The system messages, with nothing between their tags."""
        texts = (text for template in self.templates.values() for text in template)
        return "\n".join("".join(piece for piece in text if isinstance(piece, str)) for text in texts)

    def filled(self, values: Mapping[str, Sequence[Part]]) -> list[RequestMessage]:
        """The messages, with these parts in the slots that they name."""

        def parts(piece: str | Slot) -> Sequence[Part]:
            if isinstance(piece, str):
                return [Part(piece, "template")]
            if piece.name in values:
                return values[piece.name]
            is_data = piece.kind or piece.text.lstrip().startswith("{")
            return [Part(piece.text, "data" if is_data else "evidence")]

        messages = list(self.messages)
        for index, template in self.templates.items():
            texts = [[part for piece in text for part in parts(piece)] for text in template]
            messages[index] = replace(messages[index], texts=texts)
        return messages


def read_chat(given: Any, tags: tuple[str, ...], known: Container[str] = ()) -> Chat:
    """Raises `LeftUnchanged`. `known` holds the instructions of earlier requests."""
    if not isinstance(given, list | tuple) or not given:
        raise LeftUnchanged("it has no list of messages")
    if len(given) > MOST_MESSAGES:
        raise LeftUnchanged(f"it has more than {MOST_MESSAGES:,} messages")
    messages = [RequestMessage.read(message) for message in given]
    if sum(len(message.text) for message in messages) > MOST_CHARACTERS:
        raise LeftUnchanged(f"it has more than {MOST_CHARACTERS:,} characters of text")
    user_indexes = [index for index, message in enumerate(messages) if message.role == "user"]
    if not user_indexes:
        raise LeftUnchanged("it has no user message")
    found = (_exchange(messages, first, end) for first, end in pairwise(user_indexes))
    results = list(_results(messages, user_indexes[-1], len(messages)))
    chat = Chat(messages, [exchange for exchange in found if exchange], user_indexes[-1], results, tags)

    user_texts = [messages[index].text for index in user_indexes]
    spans = {
        (index, number): find_spans(text[0].text if text else "", tags, user_texts)
        for index, message in enumerate(messages)
        if message.is_system
        for number, text in enumerate(message.texts)
    }
    if sum(map(len, spans.values())) > MOST_SLOTS:
        raise LeftUnchanged(f"it has more than {MOST_SLOTS} tagged stretches")
    plain = _with_slots(chat, spans)
    # A passage can itself hold a closing tag and then an opening one. Only earlier requests reveal that.
    merged = (_with_slots(chat, spans | change) for change in _merges(spans))
    if known and plain.instructions not in known:
        return next((other for other in merged if other.instructions in known), plain)
    return plain


_Spans = dict[tuple[int, int], list[TaggedSpan]]


def _merges(spans: _Spans) -> Iterator[_Spans]:
    """Each way to merge neighbouring spans into one."""
    for key, found in spans.items():
        for first in range(len(found)):
            for last in range(first + 1, min(len(found), first + 4)):
                if found[first].tag == found[last].tag:
                    yield {
                        key: [*found[:first], found[first]._replace(end=found[last].end), *found[last + 1 :]]
                    }


def _with_slots(chat: Chat, spans: _Spans) -> Chat:
    slots, uses = [], Counter([TOOLS])
    templates: dict[int, list[list[str | Slot]]] = {}
    for (index, number), found in spans.items():
        text, position = "".join(part.text for part in chat.messages[index].texts[number]), 0
        pieces: list[str | Slot] = []
        for span in found:
            uses[name := span.attributes.get("name") or span.tag] += 1
            inside = text[span.start : span.end]
            # The template's own line breaks stay, so that the instructions do not depend on the content.
            start = span.start + len(inside) - len(inside.removeprefix("\r").removeprefix("\n"))
            end = start + len(text[start : span.end].removesuffix("\n").removesuffix("\r"))
            kind = span.attributes.get("kind", "").lower()
            name = f"{name} {uses[name]}" if uses[name] > 1 else name
            slots.append(Slot(name, text[start:end], kind if kind in ("data", "once") else ""))
            pieces += [text[position:start], slots[-1]]
            position = end
        templates.setdefault(index, []).append([*pieces, text[position:]])
    return replace(chat, slots=slots, templates=templates)


def _exchange(messages: Sequence[RequestMessage], first: int, end: int) -> ChatTurn | None:
    """None if the question got no answer. Such messages are never cut."""
    last = first + 1
    while last < end and (messages[last].is_result or messages[last].tool_calls):
        last += 1
    if last == end or messages[last].role != "assistant" or not strip_reasoning(messages[last].text).strip():
        return None
    results = list(_results(messages, first, last))
    return ChatTurn(first, last, _query_text(messages[first]), messages[last].text, results)


def _results(messages: Sequence[RequestMessage], start: int, end: int) -> Iterator[ToolMessage]:
    requests: dict[str, str] = {}
    uses = Counter[str]()
    for index in range(start, end):
        message = messages[index]
        requests |= {id_: f"{name} {_canonical(arguments)}" for id_, name, arguments in message.tool_calls}
        if message.is_result and message.text.strip():
            call_id = message.given.get("tool_call_id") or message.given.get("name")
            uses[request := requests.get(str(call_id), "tool")] += 1
            # Within one turn the same call can give another page, so neither result replaces the other.
            request = f"{request} ({uses[request]})" if uses[request] > 1 else request
            yield ToolMessage(index, request, message.text)


def _canonical(arguments: str) -> str:
    try:
        return json.dumps(json.loads(arguments), ensure_ascii=False, separators=(",", ":"), sort_keys=True)
    except (ValueError, RecursionError):
        return arguments


def _query_text(message: RequestMessage) -> str:
    return message.text if message.text.strip() else _NO_WORDS
