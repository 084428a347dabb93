"""Share one allowance among pieces of every kind."""

from collections import Counter as Tally
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from chatloom.context.options import Options
from chatloom.context.selection import MAX_DROPPED, Dropped, Origin, Reason
from chatloom.context.tokens import Counter, rough_tokens

_COST_EXPONENT = 0.85
"""Below 1, since a longer piece is also likelier to hold the answer."""
_OVERHEAD = 4
_SHARE_OF_NEEDS = 0.6
_MOST_MISSES = 6


class Owner(NamedTuple):
    """The passage, result or turn that a piece is part of."""

    origin: Origin
    source: str
    label: str
    turn: int


@dataclass(eq=False, slots=True)
class Piece:
    owner: Owner
    text: str
    value: float = 0
    """Roughly the chance that the answer depends on it."""
    needs: list["Piece"] = field(default_factory=list)
    """It is never kept without these."""
    wants: list["Piece"] = field(default_factory=list)
    """These come with it if they all fit."""
    pinned: bool = False
    relevant: bool = False
    expected: bool = False
    """A prompt with no budget would hold it, so it stays, relevant or not, if everything fits."""
    is_frame: bool = False
    """It is a title or a bracket, and only there for others."""
    reason: Reason | None = None
    """Why it is left out."""


def _missing(pieces: Iterable[Piece], kept: set[Piece]) -> list[Piece]:
    """The pieces and all that they need, without those already kept."""
    found: dict[Piece, None] = {}
    waiting = list(pieces)
    while waiting:
        piece = waiting.pop()
        if piece not in kept and piece not in found:
            found[piece] = None
            waiting += piece.needs
    return list(found)


def _priority(piece: Piece) -> tuple[bool, float]:
    cost = rough_tokens(piece.text)
    for need in piece.needs:
        cost += rough_tokens(need.text) * _SHARE_OF_NEEDS
    return not piece.pinned, -piece.value / (cost + _OVERHEAD) ** _COST_EXPONENT


class _Packer:
    def __init__(self, allowance: int, options: Options, counter: Counter) -> None:
        self.room = allowance
        self.limits = options.max_tokens
        self.counter = counter
        self.costs: dict[Piece, int] = {}
        self.spent: Tally[str] = Tally()
        self.kept: set[Piece] = set()
        self.batches: list[list[Piece]] = []

    def take(self, piece: Piece) -> bool:
        taken = (bool(piece.wants) and self._take([piece, *piece.wants], piece)) or self._take([piece], piece)
        if taken:
            piece.reason = None
        return taken

    def _take(self, pieces: list[Piece], first: Piece) -> bool:
        batch = _missing(pieces, self.kept)
        source = first.owner.source
        source_room = self.limits.get(source, self.room + self.spent[source]) - self.spent[source]
        cost = 0
        for piece in batch:
            if piece not in self.costs:
                self.costs[piece] = self.counter(piece.text)
            cost += self.costs[piece]
            if cost > min(self.room, source_room):
                first.reason = "budget" if cost > self.room else "source-limit"
                return False
        self.room -= cost
        self.spent[source] += cost
        self.kept.update(batch)
        if batch:
            self.batches.append(batch)
        return True


def pack(pieces: Sequence[Piece], allowance: int, options: Options, counter: Counter) -> list[list[Piece]]:
    """Choose pieces, in batches, the least wanted last. A batch needs nothing from a later one."""
    packer = _Packer(allowance, options, counter)
    offered = [piece for piece in pieces if not piece.reason and not piece.is_frame]
    ranked = sorted((piece for piece in offered if piece.relevant or piece.pinned), key=_priority)
    spare = [piece for piece in offered if piece.expected and not piece.relevant and not piece.pinned]
    for piece in ranked:
        if piece.pinned:
            packer.take(piece)
    for source, least in options.min_tokens.items():
        for piece in (*ranked, *spare):
            if piece.owner.source == source and packer.spent[source] < least:
                packer.take(piece)
    misses = 0
    for piece in ranked:
        if misses >= _MOST_MISSES and rough_tokens(piece.text) > packer.room:
            piece.reason = "budget"
        elif not packer.take(piece):
            misses += piece.reason == "budget"
    relevant_batches = len(packer.batches)
    if misses or not all(packer.take(piece) or piece.reason == "source-limit" for piece in spare):
        del packer.batches[relevant_batches:]
    for piece in offered:
        if not piece.relevant and not piece.pinned and piece.reason != "source-limit":
            piece.reason = "irrelevant"
    return packer.batches


def explain(pieces: Sequence[Piece], kept: set[Piece]) -> list[Dropped]:
    groups: dict[tuple[Owner, Reason], list[Piece]] = {}
    for piece in sorted(pieces, key=lambda piece: (piece.reason == "irrelevant", -piece.value)):
        if piece not in kept and piece.text and not piece.is_frame:
            groups.setdefault((piece.owner, piece.reason or "budget"), []).append(piece)
    return [
        Dropped(
            origin,
            source,
            label[:80],
            turn,
            reason,
            len(group),
            group[0].text[:80].strip(),
            [p.text for p in group],
        )
        for ((origin, source, label, turn), reason), group in list(groups.items())[:MAX_DROPPED]
    ]
