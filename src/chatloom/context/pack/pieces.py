"""What the ranking hands to the packer: pieces of text, and the sets in which they may be taken."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from chatloom.context.selection import Origin

LIKELY_ENOUGH = 0.02
"""The chance from which a passage, a result or an answer bears on the query."""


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
    """Roughly the chance that the answer depends on it."""
    needs: list["Piece"] = field(default_factory=list)
    """It cannot be understood without these."""
    is_frame: bool = False
    """It is a title, a bracket or the mark of a cut, and only there for others."""
    original: "Piece | None" = None
    """Another piece that says the same. Only one of them is shown and paid for."""
    is_stump: bool = False
    """It says only a part of what its original does, and so cannot stand for that."""
    size: float = 0
    """In rough tokens, once the packer has looked."""


class Tier(IntEnum):
    PINNED = 0
    LIKELY = 1
    SPARE = 2
    """A prompt with no budget would hold it, so it takes the room that is left."""


@dataclass(eq=False, slots=True)
class Offer:
    """Pieces that are taken together or not at all."""

    pieces: Sequence[Piece]
    tier: Tier
    smaller: Callable[[], Iterable["Offer"]] | None = None
    """What is offered in its place if it does not fit."""
