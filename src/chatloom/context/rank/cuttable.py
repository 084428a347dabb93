"""A passage or a long message as pieces, and the offers into which it may safely be cut."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Sequence
from functools import partial

from chatloom.context.lazy import lazy
from chatloom.context.pack.pieces import Offer, Piece, PieceOwner, Tier
from chatloom.context.scoring import Features
from chatloom.context.text.analysis import Analysis
from chatloom.context.text.marks import excerpt
from chatloom.context.text.outline import SHORT, OutlineNode
from chatloom.context.tokens import GAP

_WHOLE_SHARE = 0.25
"""An outline node within this share of the allowance is offered in parts only if it does not fit."""
_LARGEST_WHOLE = 600
_TABLE_SHARE = 0.6
_STANDS_OUT = 2.5
_WORTH_CUTTING = 0.15
"""Below this probability, a text that is offered whole is not offered again in parts."""
_COUNT_MARK = "\n(1 of 10 rows)"
_MOST_PICTURES = 2


class _Pieces(dict[int, Piece]):
    """A text's pieces by unit. Looking one up creates it, with the pieces that it needs."""

    __slots__ = ("_analysis", "_is_untitled", "_owner", "head")

    def __init__(self, analysis: Analysis, owner: PieceOwner, head: Piece, is_untitled: bool) -> None:
        self._analysis, self._owner, self.head, self._is_untitled = analysis, owner, head, is_untitled

    def __missing__(self, index: int) -> Piece:
        unit, traits, needs = self._analysis.units[index], self._analysis.traits(index), [self.head]
        piece = self[index] = Piece(self._owner, traits.text, 0, needs, size=traits.size)
        for need in unit.needs:
            needs.append(self[need])
        if self._is_untitled and unit.kind == "sentence" and not unit.needs and index != unit.group:
            needs.append(self[unit.group])
        return piece


class CuttableText:
    """A text that may be sent in part. `scored` lists the units that compete for room."""

    def __init__(
        self,
        analysis: Analysis,
        owner: PieceOwner,
        scored: Sequence[int],
        head: Piece,
        *,
        is_untitled: bool = False,
    ) -> None:
        """`head` comes with any part. In an untitled text, so does its paragraph's first sentence."""
        self.analysis, self.owner, self.scored = analysis, owner, scored
        self.probability = 0.0
        self.features: list[Features] = []
        """For each scored unit."""
        self.companions: list[Piece] = []
        """Pieces of other texts that may qualify any part of this one."""
        self.pieces = _Pieces(analysis, owner, head, is_untitled)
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
        """The unit that gives the attribute asked for, with its nearest qualifiers: the next and last."""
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

    def _offers(self, nodes: Sequence[OutlineNode], tier: Tier, allowance: float) -> list[Offer]:
        offers, scored = [], self.scored
        is_sampled = len(scored) < len(self.analysis.units) or not scored
        for node in nodes:
            if is_sampled:
                at = bisect_left(scored, node.units.start)
                if at == len(scored) or scored[at] not in node.units:
                    continue
            if not node.parts:
                offers.append(self._offer(node, tier))
            elif self._is_kept_whole(node, allowance):
                is_worth_cutting = self.probability >= _WORTH_CUTTING or node.size > allowance
                parts = partial(self._offers, node.parts, tier, allowance) if is_worth_cutting else None
                offers.append(self._offer(node, tier, parts))
            else:
                if node.size <= allowance:
                    offers.append(self._offer(node, tier))
                offers += self._offers(node.parts, tier, allowance)
        return offers

    def _is_kept_whole(self, node: OutlineNode, allowance: float) -> bool:
        if node.is_list:
            return node.size <= allowance
        if node.is_table and node.size <= _TABLE_SHARE * allowance:
            # If no row stands out, the question is about the whole table.
            values = [self.pieces[index].value for index in node.units if index in self.pieces]
            if max(values) <= _STANDS_OUT * sum(values) / len(values):
                return True
        is_short_prose = node is self.analysis.outline and node.size <= SHORT and not node.has_records
        return is_short_prose or node.size <= min(_WHOLE_SHARE * allowance, _LARGEST_WHOLE)

    def _offer(
        self, node: OutlineNode, tier: Tier, smaller: Callable[[], list[Offer]] | None = None
    ) -> Offer:
        units = self.analysis.units
        pieces = [*map(self.piece, (*node.units, *node.qualifiers)), *self.companions]
        if len(node.units) == len(units):
            return Offer(pieces, tier, smaller)
        is_entry = not node.parts and units[node.units[-1]].kind in ("row", "item", "step")
        pieces.append(self._count if is_entry else self._gap)
        offer = Offer(pieces, tier, smaller)
        if not self.analysis.has_media:
            return offer
        after = range(node.units.stop, len(units))[: _MOST_PICTURES if len(units) > len(self.scored) else 16]
        pictures = [self.piece(index) for index in after if units[index].kind == "media"][:_MOST_PICTURES]
        return Offer([*offer.pieces, *pictures], tier, lambda: [offer]) if pictures else offer

    def render(self, kept: set[Piece], elsewhere: Collection[Piece] = ()) -> str:
        if kept.isdisjoint(self.pieces.values()):
            return ""
        shown = [index for index, piece in self.pieces.items() if piece in kept]
        return excerpt(self.analysis, shown, {at for at, piece in self.pieces.items() if piece in elsewhere})
