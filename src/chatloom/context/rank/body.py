"""A passage or a long message as pieces, and the offers into which it may safely be cut."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Sequence
from functools import partial

from chatloom.context.chances import Features
from chatloom.context.lazy import lazy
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


class _Pieces(dict[int, Piece]):
    """A text's pieces by unit. Looking one up creates it, with the pieces that it needs."""

    __slots__ = ("_analysis", "_is_nameless", "_owner", "head")

    def __init__(self, analysis: Analysis, owner: PieceOwner, head: Piece, is_nameless: bool) -> None:
        self._analysis, self._owner, self.head, self._is_nameless = analysis, owner, head, is_nameless

    def __missing__(self, index: int) -> Piece:
        unit, traits, needs = self._analysis.units[index], self._analysis.traits(index), [self.head]
        piece = self[index] = Piece(self._owner, traits.text, 0, needs, size=traits.size)
        for need in unit.needs:
            needs.append(self[need])
        if self._is_nameless and unit.kind == "sentence" and not unit.needs and index != unit.group:
            needs.append(self[unit.group])
        return piece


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
        self.analysis, self.owner, self.scored = analysis, owner, scored
        self.chance = 0.0
        self.features: list[Features] = []
        """Of the scored units."""
        self.companions: list[Piece] = []
        """Pieces of other texts that may limit any part of this one."""
        self.pieces = _Pieces(analysis, owner, head, is_nameless)
        self.piece = self.pieces.__getitem__

    @lazy
    def _gap(self) -> Piece:
        return Piece(self.owner, f" {GAP} {GAP}", is_frame=True)

    @lazy
    def _count(self) -> Piece:
        return Piece(self.owner, _COUNT_MARK, is_frame=True)

    def weigh(self, values: Sequence[float]) -> None:
        pieces = self.pieces
        for index, value in zip(self.scored, values, strict=True):
            pieces[index].value = value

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

    def offers(self, tier: Tier, allowance: float) -> list[Offer]:
        """`allowance` is in rough tokens."""
        return self._offers([self.analysis.outline], tier, allowance)

    def _offers(self, stretches: Sequence[OutlineNode], tier: Tier, allowance: float) -> list[Offer]:
        offers, scored = [], self.scored
        is_sampled = len(scored) < len(self.analysis.units) or not scored
        for stretch in stretches:
            if is_sampled:
                at = bisect_left(scored, stretch.units.start)
                if at == len(scored) or scored[at] not in stretch.units:
                    continue
            if not stretch.parts:
                offers.append(self._offer(stretch, tier))
            elif self._is_unit(stretch, allowance):
                is_worth_cutting = self.chance >= _WORTH_CUTTING or stretch.size > allowance
                parts = partial(self._offers, stretch.parts, tier, allowance) if is_worth_cutting else None
                offers.append(self._offer(stretch, tier, parts))
            else:
                if stretch.size <= allowance:
                    offers.append(self._offer(stretch, tier))
                offers += self._offers(stretch.parts, tier, allowance)
        return offers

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
        self, stretch: OutlineNode, tier: Tier, smaller: Callable[[], list[Offer]] | None = None
    ) -> Offer:
        units = self.analysis.units
        pieces = [*map(self.piece, (*stretch.units, *stretch.limits)), *self.companions]
        if len(stretch.units) == len(units):
            return Offer(pieces, tier, smaller)
        is_entry = not stretch.parts and units[stretch.units[-1]].kind in ("row", "item", "step")
        pieces.append(self._count if is_entry else self._gap)
        offer = Offer(pieces, tier, smaller)
        if not self.analysis.has_media:
            return offer
        after = range(stretch.units.stop, len(units))[
            : _MOST_PICTURES if len(units) > len(self.scored) else 16
        ]
        pictures = [self.piece(index) for index in after if units[index].kind == "media"][:_MOST_PICTURES]
        return Offer([*offer.pieces, *pictures], tier, lambda: [offer]) if pictures else offer

    def render(self, kept: set[Piece], elsewhere: Collection[Piece] = ()) -> str:
        if kept.isdisjoint(self.pieces.values()):
            return ""
        shown = [index for index, piece in self.pieces.items() if piece in kept]
        return excerpt(self.analysis, shown, {at for at, piece in self.pieces.items() if piece in elsewhere})
