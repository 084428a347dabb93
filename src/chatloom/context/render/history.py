"""Turn the pieces of history that were kept into exchanges, with a mark wherever something is missing."""

from collections.abc import Iterator, Sequence

from chatloom.context.pack.pieces import Piece
from chatloom.context.rank.history import HistoryCandidate
from chatloom.context.selection import Exchange
from chatloom.context.text.marks import marks_for


def render_history(history: Sequence[HistoryCandidate], kept: set[Piece]) -> Iterator[Exchange]:
    next_position = 0
    for said in history:
        if query := said.asked.render(kept):
            marks = marks_for(query)
            if missing := said.position - next_position:
                query = f"{marks.turns.format(missing)}\n{query}"
            yield Exchange(said.turn.number, query, said.answered.render(kept) or marks.answer)
            next_position = said.position + 1
