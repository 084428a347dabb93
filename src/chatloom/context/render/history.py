"""Render the kept pieces of history as exchanges, with a mark wherever something was left out."""

from collections.abc import Iterator, Sequence

from chatloom.context.pack.pieces import Piece
from chatloom.context.rank.history import HistoryCandidate
from chatloom.context.selection import Exchange
from chatloom.context.text.marks import marks_for


def render_history(history: Sequence[HistoryCandidate], kept: set[Piece]) -> Iterator[Exchange]:
    next_position = 0
    for exchange in history:
        if query := exchange.question.render(kept):
            marks = marks_for(query)
            if missing := exchange.position - next_position:
                query = f"{marks.turns.format(missing)}\n{query}"
            yield Exchange(exchange.turn.number, query, exchange.answer.render(kept) or marks.answer)
            next_position = exchange.position + 1
