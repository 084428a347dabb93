"""What the ranking hands to the packer: pieces of text, and the sets in which they may be taken."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from chatloom.context.selection import Origin

LIKELY_ENOUGH = 0.02
"""From this probability, a passage, a result or an answer counts as relevant to the query."""


class PieceOwner(NamedTuple):
    """The passage, result or turn that a piece is part of."""

    origin: Origin
    source: str
    label: str
    turn: int


@dataclass(eq=False, slots=True)
class Piece:
    owner: PieceOwner
    text: str
    value: float = 0
    """Roughly the probability that the answer depends on this piece."""
    needs: list["Piece"] = field(default_factory=list)
    """The pieces without which this one cannot be understood."""
    is_frame: bool = False
    """True for a title, a bracket or the mark of a cut, which is only shown with other pieces."""
    original: "Piece | None" = None
    """The piece that this one duplicates. Only one of the two is shown and paid for."""
    is_fragment: bool = False
    """True if a chunk's edge cut this duplicate short, so that it cannot stand in for its original."""
    size: float = 0
    """In rough tokens, or 0 until the packer estimates it."""


class Tier(IntEnum):
    PINNED = 0
    LIKELY = 1
    SPARE = 2
    """Not relevant, but a prompt with no budget would include it, so it fills any room that is left."""


@dataclass(eq=False, slots=True)
class Offer:
    """Pieces that are taken together or not at all."""

    pieces: Sequence[Piece]
    tier: Tier
    smaller: Callable[[], Iterable["Offer"]] | None = None
    """Makes the offers that replace this one if it does not fit."""
