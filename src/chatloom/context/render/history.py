"""Render the kept pieces of history as exchanges, with a mark wherever something was left out."""

from collections.abc import Iterator, Sequence

from chatloom.context.pack.pieces import Piece
from chatloom.context.rank.history import HistoryCandidate
from chatloom.context.selection import Exchange, Part
from chatloom.context.text.marks import marks_for


def render_history(history: Sequence[HistoryCandidate], kept: set[Piece]) -> Iterator[Exchange]:
    """A question whose answer was left out joins the next user message.

    A mark in place of each such answer teaches a small model to reply with that mark. Only the last
    exchange may hold one, since the current query is never changed.
    """
    shown = [(exchange, query) for exchange in history if (query := exchange.question.render(kept))]
    next_position = 0
    preface: list[Part] = []
    for exchange, query in shown:
        marks, number, answer = marks_for(query), exchange.turn.number, exchange.answer.render(kept)
        missing, next_position = exchange.position - next_position, exchange.position + 1
        gap = f"{marks.turns.format(missing)}\n" if missing else ""
        if answer or exchange is shown[-1][0]:
            ending = [Part("\n", "history", turn=preface[-1].turn)] if preface else []
            yield Exchange(number, gap + query, answer or marks.answer, [*preface, *ending])
            preface = []
        else:
            preface = preface or [Part(f"{marks.earlier}\n", "history", turn=number)]
            preface.append(Part(f"{gap}- {query}\n", "history", turn=number))
