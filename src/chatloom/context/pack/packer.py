"""Share one allowance among offers of every kind, by chance for each token."""

import heapq
import math
from collections import Counter as Tally
from collections.abc import Iterable, Mapping, Sequence
from itertools import count

from chatloom.context.options import Options
from chatloom.context.pack.pieces import Offer, Piece, PieceOwner, Tier
from chatloom.context.selection import MAX_DROPPED, Dropped, Reason
from chatloom.context.tokens import Counter, rough_tokens

_OVERHEAD = 4.0
_SUREST = 0.9
_MOST_MISSES = 4
_ROUGHNESS = 1.5


class Packer:
    """Packs once, when it is made."""

    def __init__(self, offers: Sequence[Offer], allowance: int, options: Options, counter: Counter) -> None:
        self.batches: list[list[Piece]] = []
        """What was taken, the least wanted last. A batch needs nothing from a later one."""
        self.over_limit: set[Piece] = set()
        """What was refused only by its source's `max_tokens`."""
        self._room, self._limits, self._counter = allowance, options.max_tokens, counter
        self._spent: Tally[str] = Tally()
        self._kept: set[Piece] = set()
        self._said: set[Piece] = set()
        self._misses = 0
        tiers = [[offer for offer in offers if offer.tier == tier] for tier in Tier]
        self._serve(tiers[Tier.PINNED])
        for source, least in options.min_tokens.items():
            for tier in tiers[Tier.LIKELY :]:
                self._serve([offer for offer in tier if offer.pieces[0].owner.source == source], least)
        for tier in tiers[Tier.LIKELY :]:
            self._serve(tier)
        self.spent = allowance - self._room

    def _serve(self, offers: Iterable[Offer], until: float = math.inf) -> None:
        """Take the best offer that fits, again and again. Each taking changes what the others would add."""
        queue: list[tuple[float, int, Offer, list[Piece]]] = []
        waiting: dict[PieceOwner, list[Offer]] = {}
        settled: set[Offer] = set()
        order = count()

        def enqueue(offer: Offer) -> None:
            batch, worth = self._missing(offer)
            if worth >= 0:
                heapq.heappush(queue, (-worth, next(order), offer, batch))
            elif batch and offer.smaller:
                settled.add(offer)
                for other in offer.smaller():
                    enqueue(other)

        for offer in offers:
            waiting.setdefault(offer.pieces[0].owner, []).append(offer)
            enqueue(offer)
        while queue and self._room > 0:
            _, _, offer, batch = heapq.heappop(queue)
            owner = offer.pieces[0].owner
            if self._spent[owner.source] >= until:
                return
            if offer in settled:
                continue
            if not self._kept.isdisjoint(batch):  # some of it has come with another
                enqueue(offer)
                continue
            settled.add(offer)
            if self._take(batch):
                # Its title and notes are now paid for, so its other parts cost less.
                for other in waiting.pop(owner, ()):
                    enqueue(other)
            elif offer.smaller:
                for other in offer.smaller():
                    enqueue(other)

    def _missing(self, offer: Offer) -> tuple[list[Piece], float]:
        """What an offer and its needs would add, and its worth for each token: -1 if it cannot fit."""
        kept, said = self._kept, self._said
        found = [piece for piece in dict.fromkeys(offer.pieces) if piece not in kept]
        if not found or (found[0].is_frame and all(piece.is_frame for piece in found)):
            return [], -1
        seen = set(found)
        chance, size = 0.0, 0.0
        for piece in found:
            for need in piece.needs:
                if need not in kept and need not in seen:
                    seen.add(need)
                    found.append(need)
            if (piece.original or piece) not in said:
                piece.size = piece.size or rough_tokens(piece.text)
                chance += piece.value
                size += piece.size
        # Counting is slow, and late in the packing nearly everything is too large.
        if self._misses >= _MOST_MISSES and size > _ROUGHNESS * self._room:
            return found, -1
        # An answer needs all of its facts, so a near certainty outweighs several maybes of the same sum.
        return found, -math.log1p(-_SUREST * min(chance, 1)) / (size + _OVERHEAD)

    def _take(self, batch: list[Piece]) -> bool:
        source = batch[0].owner.source
        source_room = self._limits.get(source, math.inf) - self._spent[source]
        new = [piece for piece in batch if (piece.original or piece) not in self._said]
        if self._misses >= _MOST_MISSES and sum([piece.size for piece in new]) > _ROUGHNESS * self._room:
            return False
        cost = 0
        for piece in new:
            cost += self._counter(piece.text)
            if cost > self._room:
                self._misses += 1
                return False
        if cost > source_room:
            self.over_limit.update(batch)
            return False
        self._room -= cost
        self._spent[source] += cost
        self._kept.update(batch)
        self._said.update(piece.original or piece for piece in new if not piece.is_stump)
        self.batches.append(batch)
        return True


def explain(left_out: Mapping[Piece, Reason]) -> list[Dropped]:
    groups: dict[tuple[PieceOwner, Reason], list[Piece]] = {}
    for piece in sorted(left_out, key=lambda piece: (left_out[piece] == "irrelevant", -piece.value)):
        if piece.text and not piece.is_frame:
            groups.setdefault((piece.owner, left_out[piece]), []).append(piece)
    return [
        Dropped(
            origin,
            source,
            label[:80],
            turn,
            reason,
            len(group),
            group[0].text[:80].strip(),
            [piece.text for piece in group],
        )
        for ((origin, source, label, turn), reason), group in list(groups.items())[:MAX_DROPPED]
    ]
