"""The proxy's compiler as one call, for a program that already builds its `messages`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from chatloom.context.internal import Memory, Options, PromptCache, Source, index_of, strip_reasoning
from chatloom.proxy.chat import Chat, read_chat
from chatloom.proxy.compiling import PROXY_NODE, CompileSettings, compile_chat
from chatloom.proxy.evidence import tool_sources
from chatloom.proxy.messages import LeftUnchanged, count_messages
from chatloom.proxy.tags import tag_names


@dataclass(frozen=True, slots=True)
class CompiledMessages:
    messages: list[Any]
    tokens: int
    original_tokens: int
    """Both counts are 0 if the messages could not be read."""
    unchanged: str = ""
    """Why the messages were left unchanged. Empty if they were compiled."""
    _turn: tuple[Memory, str, Sequence[Source], float | None] | None = field(default=None, repr=False)

    def remember(self, answer: str) -> None:
        """Add this turn, with its evidence, to the memory that it was compiled with."""
        if self._turn:
            memory, query, sources, now = self._turn
            memory.add_turn(query=query, answer=answer, sources=sources, at=now, nodes=[PROXY_NODE])


def compile_messages(
    messages: Sequence[Mapping[str, Any]],
    *,
    budget: int | Literal["auto"] = "auto",
    memory: Memory | None = None,
    tags: Iterable[str] = ("context",),
    options: Options | None = None,
    cache: PromptCache | None = None,
    now: float | None = None,
) -> CompiledMessages:
    """Compile a request in OpenAI's form. What cannot be read, or cannot be fitted, comes back unchanged.

    Args:
        memory: One conversation's evidence. It is used while its last turns are the messages' history.
        tags: The tags that mark evidence in system messages.
        cache: For `auto`, the provider's terms. The default is 90% off, and always warm.
        now: The time in seconds. Without it, ages are counted in turns.
    """
    if budget != "auto" and not (isinstance(budget, int) and budget > 0):
        raise ValueError(f'The budget must be "auto" or a positive number of tokens, not {budget!r}.')
    try:
        chat = read_chat(messages, tag_names(tags))
    except LeftUnchanged as reason:
        return CompiledMessages(list(messages), 0, 0, str(reason))
    current = memory if memory and (not memory.turn_count or _ends_with_history(memory, chat)) else Memory()
    for exchange in () if current.turn_count else chat.history:
        current.add_turn(query=exchange.query, answer=exchange.answer, sources=tool_sources(exchange.results))
    settings = CompileSettings(
        budget=budget, options=options or Options(), cache=cache or PromptCache(), now=now
    )
    compiled = compile_chat(chat, current, settings)
    return CompiledMessages(
        list(messages) if compiled.unchanged else [message.to_openai() for message in compiled.messages],
        count_messages(compiled.messages),
        count_messages(compiled.original),
        compiled.unchanged,
        (memory, chat.query, compiled.sources, now) if memory else None,
    )


def _ends_with_history(memory: Memory, chat: Chat) -> bool:
    answered = [(turn.query, turn.answer) for turn in index_of(memory).turns if turn.answer.strip()]
    history = [(exchange.query, strip_reasoning(exchange.answer)) for exchange in chat.history]
    return not history or answered[-len(history) :] == history
