"""Compile a whole prompt, for programs that have no template of their own."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from chatloom.context.auto.arrangement import Arrangement, arrange
from chatloom.context.auto.cache import PromptCache
from chatloom.context.auto.compact import plan_compact
from chatloom.context.auto.fence import escape_fences, wording_for
from chatloom.context.auto.planner import plan_turn
from chatloom.context.auto.setup import AutoSetup, limit_for
from chatloom.context.fitting import Span, fit_now, spans_of
from chatloom.context.memory import Memory
from chatloom.context.options import Options
from chatloom.context.ranking import candidate_texts, rank
from chatloom.context.selection import Dropped, Excerpt, Exchange, Part, Selection, spaced
from chatloom.context.sources import DEFAULT_SOURCE, Passage, Source, default_source
from chatloom.context.tokens import Counter, count_tokens

Message = tuple[str, Sequence[Part]]
"""A role and its content."""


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
    """The passages that the model will see, in its order. Under `auto`, the likeliest to matter first."""
    evidence_found: bool
    """Whether there is any evidence or data: this turn's, or earlier material relevant to the query."""
    spans: list[Span]
    """These cover every message, in order and without gaps."""
    dropped: list[Dropped]


def compile_prompt(
    *,
    query: str,
    budget: int | Literal["auto"],
    system: str = "",
    passages: Sequence[Passage | str | Any] | None = (),
    data: Any = None,
    memory: Memory | None = None,
    options: Options | None = None,
    counter: Counter | None = None,
    now: float | None = None,
    scorer: Callable[[list[str]], Iterable[float]] | None = None,
    cache: PromptCache | None = None,
) -> Prompt:
    """Build the messages for one turn within `budget` tokens, or raise `BudgetError`.

    With `"auto"` for a budget, each prompt adds to the last, so that a provider's cache pays for most of it.

    Args:
        passages: This turn's retrieval, best first. Dicts, LangChain's and LlamaIndex's objects also do.
        data: A tool's result: JSON text, a parsed value or plain text.
        counter: Counts a text's tokens. The default is o200k_base.
        now: The time in seconds, on the clock of `Memory.add_turn`'s `at`.
        scorer: Gives the cosine similarity to the query of each of a few dozen texts.
        cache: For `auto`, the provider's cache pricing. The default is 90% off, with no expiry.
    """
    if not isinstance(query, str) or not (isinstance(budget, int) or budget == "auto"):
        raise TypeError('The query must be a string, and the budget a whole number of tokens or "auto".')
    options, counter = options or Options(), counter or count_tokens
    sources = [default_source(passages, data)]
    selection = Selection({}, (), "", 0, False, ())
    fixed = _count(_messages(system, query, selection, options), counter)
    history: Sequence[Exchange] = ()
    if isinstance(budget, str):
        memory = memory or Memory()
        setup = AutoSetup(
            wires=(DEFAULT_SOURCE,),
            fixed=counter(system),
            limit=limit_for(options, counter(system)),
            cache=cache or PromptCache(),
            options=options,
            counter=counter,
        )
        if appended := _appended(setup, system, query, sources, memory, now):
            return appended
        compact = plan_compact(replace(setup, fixed=fixed), memory, query, sources, now)
        budget, options, history = fixed + compact.allowance, compact.options, compact.history
        fixed = _count(_messages(system, query, replace(selection, history=history), options), counter)
        budget = max(budget, fixed)
    elif options.budget_covers == "elastic":
        budget += fixed
    if fixed > budget:
        raise BudgetError(fixed, budget)
    # Each message that is added may cost a token for the line break before it.
    reserve = 1 + min(2 * memory.turn_count if memory else 0, 2 + budget // 100)
    allowance = budget - fixed
    window = 0 if history else None
    texts = (
        candidate_texts(query, sources, memory, allowance - reserve, options, window=window) if scorer else []
    )
    similarity = dict(zip(texts, scorer(texts), strict=True)) if scorer and texts else None
    ranking = rank(
        query, sources, memory, allowance - reserve, options, counter, now, similarity, window=window
    )
    fitted = fit_now(
        ranking,
        lambda selection: _messages(system, query, selection, options),
        lambda messages: _count(messages, counter),
        fixed=fixed,
        allowance=allowance,
        reserve=reserve,
        history=history,
    )
    return _prompt(fitted.selection, fitted.messages, fitted.tokens)


def _appended(
    setup: AutoSetup, system: str, query: str, sources: Sequence[Source], memory: Memory, now: float | None
) -> Prompt | None:
    """The prompt that extends the last one, or None if there is no cache or the turn must be cut to fit."""
    wording = wording_for(system)
    planned = replace(setup, fixed=setup.fixed + setup.counter(wording.note))
    plan = plan_turn(planned, memory, query, sources, now) if setup.cache.discount else None
    if plan is None:
        return None
    arranged = arrange(plan, planned, memory, sources, now, wording)
    opening = spaced([escape_fences([Part(system, "template")]), [Part(wording.note, "template")]])
    messages = [("system", opening), *_conversation(arranged, query)]
    tokens = _count(messages, setup.counter)
    return _prompt(arranged.selection, messages, tokens) if tokens <= setup.limit else None


def _conversation(arranged: Arrangement, query: str) -> Iterator[Message]:
    for exchange in arranged.selection.history:
        asked = escape_fences([Part(exchange.query, "history", turn=exchange.turn)])
        yield "user", [*arranged.blocks.get(exchange.turn, ()), *asked]
        yield "assistant", escape_fences([Part(exchange.answer, "history", turn=exchange.turn)])
    yield "user", [*arranged.blocks[arranged.turn], *arranged.passing, *escape_fences([Part(query, "query")])]


def _prompt(selection: Selection, messages: Sequence[Message], tokens: int) -> Prompt:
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
    opening = spaced([[Part(system, "template")], [Part(selection.summary, "summary")], early])
    messages: list[Message] = [("system", opening)] if opening else []
    for exchange in selection.history:
        messages.append(("user", [*exchange.preface, Part(exchange.query, "history", turn=exchange.turn)]))
        messages.append(("assistant", [Part(exchange.answer, "history", turn=exchange.turn)]))
    return [*messages, ("user", spaced([late, [Part(query, "query")]]))]


def _count(messages: Sequence[Message], counter: Counter) -> int:
    """The larger of the two ways to count: message by message, and as one text."""
    texts = ["".join(part.text for part in parts) for _, parts in messages]
    return max(sum(map(counter, texts)), counter("\n".join(texts)))
