"""Fill an allowance greedily with offers of every kind, by value per token."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from operator import attrgetter

from chatloom.context.options import Options
from chatloom.context.pack.pieces import Offer, Piece, PieceOwner, Tier
from chatloom.context.selection import MAX_DROPPED, Dropped, Reason
from chatloom.context.tokens import Counter, rough_tokens

_OVERHEAD = 4.0
_SUREST = 0.9
_MOST_MISSES = 4
_ROUGHNESS = 1.5


class Packer:
    """The constructor does the packing."""

    def __init__(self, offers: Sequence[Offer], allowance: int, options: Options, counter: Counter) -> None:
        self.batches: list[list[Piece]] = []
        """The pieces of each accepted offer, least valuable last. A batch never needs a later one."""
        self.over_limit: set[Piece] = set()
        """The pieces that were refused only because of their source's `max_tokens`."""
        self._room, self._limits, self._counter = allowance, options.max_tokens, counter
        self._spent: defaultdict[str, int] = defaultdict(int)
        self._kept: set[Piece] = set()
        self._covered: set[Piece] = set()  # the originals whose content a kept piece shows
        self._misses = 0
        tiers: list[list[Offer]] = [[] for _ in Tier]
        for offer in offers:
            tiers[offer.tier].append(offer)
        self._fill(tiers[Tier.PINNED])
        for source, least in options.min_tokens.items():
            for tier in tiers[Tier.LIKELY :]:
                self._fill([offer for offer in tier if offer.pieces[0].owner.source == source], least)
        for tier in tiers[Tier.LIKELY :]:
            self._fill(tier)
        self.spent = allowance - self._room

    def _fill(self, offers: Sequence[Offer], until: float = math.inf) -> None:
        """Repeatedly take the best offer that fits, until its source has `until` tokens."""
        if self._room <= 0:
            return
        queue: list[tuple[float, int, Offer, list[Piece]]] = []
        waiting: defaultdict[PieceOwner, list[Offer]] = defaultdict(list)
        settled: set[Offer] = set()
        order = count()

        def enqueue(offers: Iterable[Offer]) -> None:
            # A loop, since a recursive closure is a reference cycle that would keep every piece alive.
            stack = [iter(offers)]
            while stack:
                for offer in stack[-1]:
                    batch, density = self._missing(offer)
                    if density >= 0:
                        heapq.heappush(queue, (-density, next(order), offer, batch))
                    elif batch and offer.smaller:
                        settled.add(offer)
                        stack.append(iter(offer.smaller()))
                        break
                else:
                    stack.pop()

        for offer in offers:
            waiting[offer.pieces[0].owner].append(offer)
        enqueue(offers)
        while queue and self._room > 0:
            _, _, offer, batch = heapq.heappop(queue)
            owner = offer.pieces[0].owner
            if self._spent[owner.source] >= until:
                return
            if offer in settled:
                continue
            if not self._kept.isdisjoint(batch):  # another offer has brought some of its pieces
                enqueue([offer])
                continue
            settled.add(offer)
            if self._take(batch):
                # The owner's title and qualifiers are now paid for, so its other offers cost less.
                enqueue(waiting.pop(owner, ()))
            elif offer.smaller:
                enqueue(offer.smaller())

    def _missing(self, offer: Offer) -> tuple[list[Piece], float]:
        """The pieces and needs that an offer would add, and its value per token: -1 if it cannot fit."""
        kept, covered = self._kept, self._covered
        found, seen, is_frames_only = [], set(), True
        for piece in offer.pieces:
            if piece not in kept and piece not in seen:
                seen.add(piece)
                found.append(piece)
                is_frames_only = is_frames_only and piece.is_frame
        if is_frames_only:
            return [], -1
        # Counting tokens is slow, so after several misses an estimate rejects what is far too large.
        largest = _ROUGHNESS * self._room if self._misses >= _MOST_MISSES else math.inf
        probability, size = 0.0, 0.0
        for piece in found:
            for need in piece.needs:
                if need not in seen and need not in kept:
                    seen.add(need)
                    found.append(need)
            if (piece.original or piece) not in covered:
                if not piece.size:
                    piece.size = rough_tokens(piece.text)
                probability += piece.value
                size += piece.size
                if size > largest:
                    return found, -1
        # An answer needs all of its facts, so a near certainty outweighs several maybes of the same sum.
        return found, -math.log1p(-_SUREST * (probability if probability < 1 else 1)) / (size + _OVERHEAD)

    def _take(self, batch: list[Piece]) -> bool:
        covered, room = self._covered, self._room
        new, size = [], 0.0
        for piece in batch:
            if (piece.original or piece) not in covered:
                new.append(piece)
                size += piece.size
        if self._misses >= _MOST_MISSES and size > _ROUGHNESS * room:
            return False
        cost, source = 0, batch[0].owner.source
        for piece in new:
            cost += self._counter(piece.text)
            if cost > room:
                self._misses += 1
                return False
        if cost > self._limits.get(source, math.inf) - self._spent[source]:
            self.over_limit.update(batch)
            return False
        self._room -= cost
        self._spent[source] += cost
        self._kept.update(batch)
        self._covered.update(piece.original or piece for piece in new if not piece.is_fragment)
        self.batches.append(batch)
        return True


def explain(left_out: Mapping[Piece, Reason]) -> list[Dropped]:
    groups: defaultdict[tuple[PieceOwner, Reason], list[Piece]] = defaultdict(list)
    for piece in sorted(left_out, key=attrgetter("value"), reverse=True):
        if piece.text and not piece.is_frame:
            groups[piece.owner, left_out[piece]].append(piece)
    nearest_first = sorted(groups.items(), key=lambda group: group[0][1] == "irrelevant")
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
        for ((origin, source, label, turn), reason), group in nearest_first[:MAX_DROPPED]
    ]
