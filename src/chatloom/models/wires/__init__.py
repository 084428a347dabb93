"""Providers' protocols, a module each. They do no I/O: a request becomes a body, and events become chunks."""

import base64
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from mimetypes import guess_extension
from typing import Any, TypeVar

from chatloom.decoding import decode, is_markup
from chatloom.models.base import Attachment, Chunk, Message, Reasoning, Request, ToolCall
from chatloom.models.catalog import Profile
from chatloom.models.endpoint import AttemptError, reason_in
from chatloom.models.framing import Framing, TextFraming
from chatloom.values import FileKind, Json

T = TypeVar("T")

MOST_CACHE_MARKS = 4


@dataclass(frozen=True, slots=True)
class WireRequest:
    path: str
    body: Json
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(slots=True)
class PartialCall:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    signature: str = ""

    def whole(self) -> ToolCall:
        arguments = "".join(self.arguments).strip() or "{}"
        return ToolCall(self.id or f"call_{os.urandom(12).hex()}", self.name, arguments, self.signature)


class Reader:
    """Parses one reply. A protocol fills in these fields as it reads the events."""

    def __init__(self) -> None:
        self.framing: Framing = TextFraming()
        self.reason = ""
        """Why the reply ended, as one of OpenAI's finish reasons. Empty until the provider gives one."""
        self.prompt_tokens = 0
        self.completion_tokens = 0
        self.cached_tokens = 0
        self.cache_write_tokens = 0
        self.calls: list[PartialCall] = []

    def read(self, event: Json) -> Sequence[Chunk]:
        """The text and reasoning in an event. Raises `AttemptError` for an error."""
        raise NotImplementedError

    def tool_calls(self) -> list[ToolCall]:
        return [call.whole() for call in self.calls]


def reported_error(error: Any) -> AttemptError:
    """An error that arrives within a reply whose status was 200."""
    details = error if isinstance(error, dict) else {}
    kind = " ".join(str(details.get(key, "")) for key in ("code", "type", "status")).lower()
    signs = ("429", "500", "502", "503", "529", "overload", "rate_limit", "server_error", "api_error")
    is_retryable = any(word.startswith(signs) for word in kind.split())
    return AttemptError(f"reported an error: {reason_in(error)}", is_retryable=is_retryable)


def generated_file(mime_type: str, data: str) -> Attachment:
    """A file that a model made, from its base64."""
    kind: FileKind = "audio" if mime_type.startswith("audio/") else "image"
    return Attachment(kind, mime_type, f"generated{guess_extension(mime_type) or ''}", base64.b64decode(data))


def pieces(reasoning: str | None, text: str | None) -> list[Chunk]:
    chunks: list[Chunk] = [Reasoning(reasoning)] if reasoning else []
    return [*chunks, text] if text else chunks


def forces_tool(request: Request, profile: Profile) -> bool:
    return bool(request.tools) and request.require_tool and "no_forced_tool" not in profile.features


def tool_names(messages: Sequence[Message]) -> dict[str, str]:
    """By call id, for protocols that match a result to its call by name."""
    return {call.id: call.name for message in messages for call in message.tool_calls}


def encoded(attachment: Attachment) -> str:
    return base64.b64encode(attachment.data or b"").decode()


def link_or_data_url(attachment: Attachment) -> str:
    if attachment.data is None:
        return attachment.url
    return f"data:{attachment.mime_type};base64,{encoded(attachment)}"


def text_of(attachment: Attachment) -> str | None:
    """A text document's content. Few providers take one as a file, and all take it as text."""
    subtype = attachment.mime_type.partition("/")[2]
    is_text = attachment.mime_type.startswith("text/") or subtype in ("json", "xml", "yaml", "x-yaml")
    if attachment.data is None or not is_text:
        return None
    return f"{attachment.name}:\n{decode(attachment.data, is_markup=is_markup(attachment.mime_type)).text}"


def arguments_of(call: ToolCall) -> Json:
    """For protocols that need arguments as an object, even where the model wrote something else."""
    try:
        arguments = json.loads(call.arguments)
    except ValueError:
        return {}
    return arguments if isinstance(arguments, dict) else {}


def kept_marks(places: Sequence[T], limit: int = MOST_CACHE_MARKS) -> list[T]:
    """Over a provider's limit, keep the first mark, which all conversations share, and the latest."""
    return list(places) if len(places) <= limit else [places[0], *places[1 - limit :]]


def add_cache_control(blocks: Sequence[Json], ttl: str = "") -> None:
    """Mark the ends of cacheable prefixes in Anthropic's format, which OpenRouter and Tongyi share."""
    for block in kept_marks(blocks):
        block["cache_control"] = present(type="ephemeral", ttl=ttl)


def joined_text(messages: Sequence[Message]) -> str:
    return "\n\n".join(message.text for message in messages)


def split_system(messages: Sequence[Message]) -> tuple[list[Message], list[Message]]:
    """For protocols that take the system prompt separately, and need a user message first."""
    system = [message for message in messages if message.role == "system" and message.text.strip()]
    rest = [message for message in messages if message.role != "system"]
    if not rest or rest[0].role == "assistant":
        marked = any(message.cache_mark for message in system)
        return [], [Message("user", joined_text(system) or ".", cache_mark=marked), *rest]
    return system, rest


def tool_calls_as_text(messages: Sequence[Message]) -> list[Message]:
    """For protocols that refuse tool calls in a request with no tools, such as an agent's last."""

    def in_words(message: Message) -> Message:
        if message.role == "tool":
            return Message("user", f"The tool gave: {message.text}", cache_mark=message.cache_mark)
        calls = [f"I called {call.name} with {call.arguments}" for call in message.tool_calls]
        return replace(message, text="\n".join(filter(None, [message.text, *calls])), tool_calls=())

    return list(map(in_words, messages))


def turns(parts: Sequence[tuple[str, list[Json]]]) -> Iterator[tuple[str, list[Json]]]:
    """Join neighbours of one role, for protocols whose roles must alternate."""
    role, joined = "", list[Json]()
    for next_role, next_parts in parts:
        if next_parts and next_role != role:
            if joined:
                yield role, joined
            role, joined = next_role, []
        joined += next_parts
    if joined:
        yield role, joined


def present(**values: Any) -> Json:
    """Without the values that are missing or empty. Zero and false are values."""
    return {name: value for name, value in values.items() if value not in (None, "", [], {})}
