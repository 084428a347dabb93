"""Compile a whole prompt, for programs that have no template of their own."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from chatloom.context.fitting import Span, finish, fit, spans_of
from chatloom.context.memory import Memory
from chatloom.context.options import Options
from chatloom.context.select import candidate_texts, rank
from chatloom.context.selection import BREAK, Dropped, Excerpt, Part, Selection
from chatloom.context.sources import DEFAULT_SOURCE, Passage, default_source
from chatloom.context.tokens import Counter, count_tokens

Message = tuple[str, Sequence[Part]]
"""A role, and what it says."""


class BudgetError(ValueError):
    """The system text and the query, which are never cut, need more than the budget."""

    def __init__(self, needed: int, budget: int) -> None:
        super().__init__(needed, budget)
        self.needed, self.budget = needed, budget

    def __str__(self) -> str:
        return (
            f"The system text and the query need {self.needed} tokens, and the budget is {self.budget}."
            " Raise the budget, or shorten them."
        )


@dataclass(frozen=True, slots=True)
class Prompt:
    messages: list[dict[str, str]]
    tokens: int
    context: str
    """The evidence and data as one text."""
    sources: list[Excerpt]
    """The passages that the model will see, in its order."""
    evidence_found: bool
    """Whether there is any evidence or data: this turn's, or earlier ones that bear on the query."""
    spans: list[Span]
    """These cover every message, in order and without gaps."""
    dropped: list[Dropped]


def compile_prompt(
    *,
    query: str,
    budget: int,
    system: str = "",
    passages: Sequence[Passage | str] | None = (),
    data: Any = None,
    memory: Memory | None = None,
    options: Options | None = None,
    counter: Counter | None = None,
    now: float | None = None,
    scorer: Callable[[list[str]], Iterable[float]] | None = None,
) -> Prompt:
    """Build the messages for one turn within `budget` tokens, or raise `BudgetError`.

    Args:
        passages: This turn's retrieval, best first.
        data: A tool's result: JSON text, a parsed value or plain text.
        counter: Counts a text's tokens. The default is o200k_base.
        now: The time in seconds, on the clock of `Memory.add_turn`'s `at`.
        scorer: Says how near in meaning each of a few dozen texts is to the query, as a cosine does.
    """
    if not isinstance(query, str) or not isinstance(budget, int):
        raise TypeError("The query must be a string, and the budget a whole number of tokens.")
    options, counter = options or Options(), counter or count_tokens
    sources = [default_source(passages, data)]
    selection = Selection({}, (), "", 0, False, ())
    fixed = _count(_messages(system, query, selection, options), counter)
    if fixed > budget:
        raise BudgetError(fixed, budget)
    # Each message that is added may cost a token for the line break before it.
    reserve = 1 + min(2 * memory.turn_count if memory else 0, 2 + budget // 100)
    allowance = budget - fixed
    texts = candidate_texts(query, sources, memory, allowance - reserve, options) if scorer else []
    similarity = dict(zip(texts, scorer(texts), strict=True)) if scorer and texts else None
    ranking = rank(query, sources, memory, allowance - reserve, options, counter, now, similarity)

    async def pack(tokens: int) -> Selection:
        return ranking.pack(tokens)

    async def layout(selection: Selection) -> list[Message]:
        return _messages(system, query, selection, options)

    async def count(messages: list[Message]) -> int:
        return _count(messages, counter)

    fitted = finish(fit(pack, layout, count, fixed=fixed, allowance=allowance, reserve=reserve))
    selection, messages, tokens = fitted.selection, fitted.messages, fitted.tokens
    kept = selection.sources[DEFAULT_SOURCE]
    return Prompt(
        [{"role": role, "content": "".join(part.text for part in parts)} for role, parts in messages],
        tokens,
        kept.text,
        list(kept.excerpts),
        selection.evidence_found,
        [span for index, (_, parts) in enumerate(messages) for span in spans_of(parts, index)],
        list(selection.dropped),
    )


def _messages(system: str, query: str, selection: Selection, options: Options) -> list[Message]:
    context = [part for source in selection.sources.values() for part in source.parts]
    early, late = ([], context) if options.evidence_last else (context, [])
    opening = _joined([Part(system, "template")], [Part(selection.summary, "summary")], early)
    messages: list[Message] = [("system", opening)] if opening else []
    for exchange in selection.history:
        messages.append(("user", [Part(exchange.query, "history", turn=exchange.turn)]))
        messages.append(("assistant", [Part(exchange.answer, "history", turn=exchange.turn)]))
    return [*messages, ("user", _joined(late, [Part(query, "query")]))]


def _joined(*sections: Sequence[Part]) -> list[Part]:
    parts: list[Part] = []
    for section in sections:
        if any(part.text for part in section):
            parts += (BREAK, *section) if parts else section
    return parts


def _count(messages: Sequence[Message], counter: Counter) -> int:
    """The larger of the two ways to count: message by message, and as one text."""
    texts = ["".join(part.text for part in parts) for _, parts in messages]
    return max(sum(map(counter, texts)), counter("\n".join(texts)))
