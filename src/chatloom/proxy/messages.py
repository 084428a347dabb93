"""One message of a request. Its text can be rewritten, and all its other fields go through as they came."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from chatloom.context.internal import BREAK, Origin, Part, count_tokens, escape_fences, lazy
from chatloom.prompts.limits import MESSAGE_TOKENS


class LeftUnchanged(Exception):
    """Carries the reason why a request is forwarded unchanged. The reason never quotes the request."""


@dataclass(frozen=True)
class RequestMessage:
    given: Mapping[str, Any]
    texts: Sequence[Sequence[Part]]
    """The parts of each text in the message's content. There is at least one text."""
    turn: int | None = None
    """The turn number, if this is a question or an answer in the history."""
    cache_mark: bool = False

    @classmethod
    def read(cls, given: Any) -> Self:
        if not isinstance(given, Mapping) or not isinstance(given.get("role"), str):
            raise LeftUnchanged("a message has no role")
        content = given.get("content") or ""
        if isinstance(content, str):
            return cls(given, [[Part(content, "template")]])
        if not isinstance(content, list | tuple) or not all(isinstance(item, Mapping) for item in content):
            raise LeftUnchanged("a message's content is neither text nor a list of parts")
        return cls(given, [[Part(item["text"], "template")] for item in content if _is_text(item)] or [[]])

    @property
    def role(self) -> str:
        return str(self.given["role"])

    @property
    def is_system(self) -> bool:
        return self.role in ("system", "developer")

    @property
    def is_result(self) -> bool:
        return self.role in ("tool", "function")

    @lazy
    def parts(self) -> list[Part]:
        return [part for text in self.texts for part in (Part("\n", "template"), *text)][1:]

    @lazy
    def text(self) -> str:
        return _joined(self.parts)

    @property
    def attachments(self) -> list[Mapping[str, Any]]:
        content = self.given.get("content")
        return [item for item in content if not _is_text(item)] if isinstance(content, list | tuple) else []

    @property
    def has_cache_control(self) -> bool:
        content = self.given.get("content")
        items = content if isinstance(content, list | tuple) else ()
        return any("cache_control" in item for item in (self.given, *items))

    @lazy
    def tool_calls(self) -> list[tuple[str, str, str]]:
        """The id, name and arguments of each call."""
        calls = self.given.get("tool_calls") or ()
        if not isinstance(calls, list | tuple) or not all(isinstance(call, Mapping) for call in calls):
            raise LeftUnchanged("a message's tool calls are not a list of objects")
        if isinstance(function := self.given.get("function_call"), Mapping):  # OpenAI's older form
            calls = [*calls, {"id": function.get("name"), "function": function}]
        found = []
        for call in calls:
            tool = call.get("function") or call.get("custom")
            tool = tool if isinstance(tool, Mapping) else {}
            arguments = tool.get("arguments") or tool.get("input") or ""
            found.append((str(call.get("id", "")), str(tool.get("name", "")), str(arguments)))
        return found

    @lazy
    def tokens(self) -> int:
        calls = sum(count_tokens(name + arguments) for _, name, arguments in self.tool_calls)
        return count_tokens(self.text) + calls + MESSAGE_TOKENS

    def rewritten(self, rewrite: Callable[[Sequence[Part]], Sequence[Part]]) -> Self:
        return replace(self, texts=[rewrite(text) for text in self.texts])

    def with_origin(self, origin: Origin, turn: int | None = None) -> Self:
        texts = [[Part(part.text, origin, None, turn) for part in text] for text in self.texts]
        return replace(self, texts=texts, turn=turn)

    def with_text(self, part: Part) -> Self:
        return replace(self, texts=[[part], *([] for _ in self.texts[1:])])

    def defused(self) -> Self:
        safe = self.rewritten(escape_fences)
        return self if safe.text == self.text else safe

    def preceded_by(self, parts: Sequence[Part]) -> Self:
        return replace(self, texts=[[*parts, *self.texts[0]], *self.texts[1:]]) if parts else self

    def followed_by(self, part: Part) -> Self:
        return replace(self, texts=[*self.texts[:-1], [*self.texts[-1], *[BREAK] * bool(self.text), part]])

    def to_openai(self) -> dict[str, Any]:
        content, texts = self.given.get("content"), [_joined(text) for text in self.texts]
        if not content or isinstance(content, str):
            if not (self.cache_mark and texts[0]):
                return {**self.given, "content": texts[0]} if texts[0] else dict(self.given)
            content = []
        if texts[0] and not any(map(_is_text, content)):
            content = [{"type": "text", "text": ""}, *content]
        remaining = iter(texts)
        items = [{**item, "text": next(remaining)} if _is_text(item) else item for item in content]
        # Some providers refuse a text that is empty.
        items = [new for old, new in zip(content, items, strict=True) if new == old or new["text"]]
        if self.cache_mark:
            items[-1] = {**items[-1], "cache_control": {"type": "ephemeral"}}
        return {**self.given, "content": items}


def count_messages(messages: Sequence[RequestMessage]) -> int:
    return sum(message.tokens for message in messages)


def _is_text(item: Mapping[str, Any]) -> bool:
    return item.get("type") == "text" and isinstance(item.get("text"), str)


def _joined(parts: Sequence[Part]) -> str:
    return "".join([part.text for part in parts])
