"""Fit a ranking into a request. The library, the runtime and what-if differ only in layout and counter.

A template adds its own text around what is kept, so only the finished request can be counted.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from chatloom.context.ranking import Ranking
from chatloom.context.selection import Exchange, Origin, Part, Selection

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Fit(Generic[T]):
    selection: Selection
    messages: T
    tokens: int


async def fit(
    pack: Callable[[int], Awaitable[Selection]],
    layout: Callable[[Selection], Awaitable[T]],
    count: Callable[[T], Awaitable[int]],
    *,
    fixed: int,
    allowance: int,
    reserve: int,
    is_stuck: Callable[[], bool] = lambda: False,
) -> Fit[T]:
    """Pack, lay out and count, packing less each time, until the request is within `fixed + allowance`.

    The steps are awaited because the runtime renders templates in another process.

    Args:
        pack: Selects from an existing ranking, within a number of tokens.
        reserve: Tokens that the layout is expected to add, held back on the first try.
        is_stuck: Whether the last layout showed that packing less would not help.
    """
    asked = allowance - reserve
    while True:
        selection = await pack(asked)
        messages = await layout(selection)
        tokens = await count(messages)
        if is_stuck() or tokens <= fixed + allowance or not selection.tokens:
            return Fit(selection, messages, tokens)
        asked = selection.tokens * allowance // (tokens - fixed)


def fit_now(
    ranking: Ranking,
    layout: Callable[[Selection], T],
    count: Callable[[T], int],
    *,
    fixed: int,
    allowance: int,
    reserve: int,
    history: Sequence[Exchange] = (),
) -> Fit[T]:
    """`fit` for synchronous steps, with no event loop. `history`, if given, is sent whole."""

    async def pack(tokens: int) -> Selection:
        selection = ranking.pack(tokens)
        return replace(selection, history=history) if history else selection

    async def lay_out(selection: Selection) -> T:
        return layout(selection)

    async def measure(messages: T) -> int:
        return count(messages)

    fitting = fit(pack, lay_out, measure, fixed=fixed, allowance=allowance, reserve=reserve)
    try:
        fitting.send(None)
    except StopIteration as done:
        result: Fit[T] = done.value
        return result
    raise RuntimeError("A step of a synchronous fit waited.")


@dataclass(frozen=True, slots=True)
class Span:
    """Where `messages[message]["content"][start:end]` came from."""

    message: int
    start: int
    end: int
    origin: Origin
    number: int | None
    """The citation number of evidence."""
    turn: int | None


def spans_of(parts: Sequence[Part], message: int = 0) -> list[Span]:
    """Spans that cover the message in order, without gaps. Adjacent template text is merged."""
    spans: list[Span] = []
    end = 0
    for part in parts:
        start, end = end, end + len(part.text)
        if spans and spans[-1].origin == part.origin == "template":
            start = spans.pop().start
        if start < end:
            spans.append(Span(message, start, end, part.origin, part.number, part.turn))
    return spans
