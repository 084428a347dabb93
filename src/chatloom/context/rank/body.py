"""A passage or a long message as pieces, and the offers into which it may safely be cut."""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from functools import partial

from chatloom.context.chances import Features
from chatloom.context.pack.pieces import Offer, Piece, PieceOwner, Tier
from chatloom.context.text.analysis import Analysis
from chatloom.context.text.marks import excerpt
from chatloom.context.text.outline import SHORT, OutlineNode
from chatloom.context.tokens import GAP

_WHOLE_SHARE = 0.25
"""A stretch that takes no more of the allowance is offered in parts only if it does not fit."""
_LARGEST_WHOLE = 600
_TABLE_SHARE = 0.6
_STANDS_OUT = 2.5
_WORTH_CUTTING = 0.15
"""Below this chance, a text that is offered whole is not offered again in parts."""
_COUNT_MARK = "\n(1 of 10 rows)"
_MOST_PICTURES = 2


class Body:
    """`scored` are the units that compete. A unit becomes a piece when it is weighed, or brought along."""

    def __init__(
        self,
        analysis: Analysis,
        owner: PieceOwner,
        scored: Sequence[int],
        head: Piece,
        *,
        is_nameless: bool = False,
    ) -> None:
        """`head` comes with any part. A nameless text has its subjects in its paragraphs' first sentences."""
        self.analysis, self.owner, self.scored, self.head = analysis, owner, scored, head
        self.chance = 0.0
        self.features: list[Features] = []
        """Of the scored units."""
        self.companions: list[Piece] = []
        """Pieces of other texts that may limit any part of this one."""
        self.pieces: dict[int, Piece] = {}
        self._is_nameless = is_nameless
        self._gap = Piece(owner, f" {GAP} {GAP}", is_frame=True)
        self._count = Piece(owner, _COUNT_MARK, is_frame=True)

    def piece(self, index: int) -> Piece:
        if index not in self.pieces:
            unit, text = self.analysis.units[index], self.analysis.unit_text(index)
            spaced = f" {text}" if unit.kind == "sentence" and text[0].isascii() else text
            self.pieces[index] = piece = Piece(self.owner, spaced)
            piece.needs = [self.head, *map(self.piece, unit.needs)]
            if self._is_nameless and unit.kind == "sentence" and not unit.needs and index != unit.group:
                piece.needs.append(self.piece(unit.group))
        return self.pieces[index]

    def weigh(self, chance: float, values: Sequence[float]) -> None:
        self.chance = chance
        for index, value in zip(self.scored, values, strict=True):
            self.piece(index).value = value

    def whole(self, tier: Tier) -> Offer:
        return Offer([*map(self.piece, range(len(self.analysis.units))), *self.companions], tier)

    def gist(self, tier: Tier) -> Offer:
        """The unit that gives the attribute asked for, with its nearest limits: the next and the last."""
        states_it = {at for at, row in zip(self.scored, self.features, strict=False) if row["attribute"]}
        best = max(states_it or self.scored, key=lambda index: (self.piece(index).value, -index))
        units = self.analysis.units
        around = self.analysis.outline.around(best)
        if self.analysis.outline.parts:
            around = [index for index in around if index in (best, best + 1, len(units) - 1)]
        return Offer([*map(self.piece, around), self._gap], tier)

    def offers(self, tier: Tier, allowance: float) -> Iterator[Offer]:
        """`allowance` is in rough tokens."""
        return self._offers([self.analysis.outline], tier, allowance)

    def _offers(self, stretches: Sequence[OutlineNode], tier: Tier, allowance: float) -> Iterator[Offer]:
        for stretch in stretches:
            at = bisect_left(self.scored, stretch.units.start)
            if at == len(self.scored) or self.scored[at] not in stretch.units:
                continue
            parts = partial(self._offers, stretch.parts, tier, allowance)
            if not stretch.parts:
                yield self._offer(stretch, tier)
            elif self._is_unit(stretch, allowance):
                is_worth_cutting = self.chance >= _WORTH_CUTTING or stretch.size > allowance
                yield self._offer(stretch, tier, parts if is_worth_cutting else None)
            else:
                if stretch.size <= allowance:
                    yield self._offer(stretch, tier)
                yield from parts()

    def _is_unit(self, stretch: OutlineNode, allowance: float) -> bool:
        if stretch.is_list:
            return stretch.size <= allowance
        if stretch.is_table and stretch.size <= _TABLE_SHARE * allowance:
            # If no row stands out, the question is about them all.
            values = [self.pieces[index].value for index in stretch.units if index in self.pieces]
            if max(values) <= _STANDS_OUT * sum(values) / len(values):
                return True
        is_short_prose = (
            stretch is self.analysis.outline and stretch.size <= SHORT and not stretch.has_records
        )
        return is_short_prose or stretch.size <= min(_WHOLE_SHARE * allowance, _LARGEST_WHOLE)

    def _offer(
        self, stretch: OutlineNode, tier: Tier, smaller: "partial[Iterator[Offer]] | None" = None
    ) -> Offer:
        units = self.analysis.units
        pieces = [*map(self.piece, stretch.units), *map(self.piece, stretch.limits), *self.companions]
        if len(stretch.units) == len(units):
            return Offer(pieces, tier, smaller)
        is_entry = not stretch.parts and units[stretch.units[-1]].kind in ("row", "item", "step")
        offer = Offer([*pieces, self._count if is_entry else self._gap], tier, smaller)
        if "/" not in self.analysis.text:
            return offer
        after = range(stretch.units.stop, len(units))[
            : _MOST_PICTURES if len(units) > len(self.scored) else 16
        ]
        pictures = [self.piece(index) for index in after if units[index].kind == "media"][:_MOST_PICTURES]
        return Offer([*offer.pieces, *pictures], tier, lambda: [offer]) if pictures else offer

    def render(self, kept: Collection[Piece], elsewhere: Collection[Piece] = ()) -> str:
        shown = [index for index, piece in self.pieces.items() if piece in kept]
        if not shown:
            return ""
        return excerpt(self.analysis, shown, {at for at, piece in self.pieces.items() if piece in elsewhere})
