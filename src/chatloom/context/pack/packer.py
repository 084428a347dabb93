"""Share one allowance among offers of every kind, by chance for each token."""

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
    """Packs once, when it is made."""

    def __init__(self, offers: Sequence[Offer], allowance: int, options: Options, counter: Counter) -> None:
        self.batches: list[list[Piece]] = []
        """What was taken, the least wanted last. A batch needs nothing from a later one."""
        self.over_limit: set[Piece] = set()
        """What was refused only by its source's `max_tokens`."""
        self._room, self._limits, self._counter = allowance, options.max_tokens, counter
        self._spent: defaultdict[str, int] = defaultdict(int)
        self._kept: set[Piece] = set()
        self._said: set[Piece] = set()
        self._misses = 0
        tiers: list[list[Offer]] = [[] for _ in Tier]
        for offer in offers:
            tiers[offer.tier].append(offer)
        self._serve(tiers[Tier.PINNED])
        for source, least in options.min_tokens.items():
            for tier in tiers[Tier.LIKELY :]:
                self._serve([offer for offer in tier if offer.pieces[0].owner.source == source], least)
        for tier in tiers[Tier.LIKELY :]:
            self._serve(tier)
        self.spent = allowance - self._room

    def _serve(self, offers: Sequence[Offer], until: float = math.inf) -> None:
        """Take the best offer that fits, again and again. Each taking changes what the others would add."""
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
                    batch, worth = self._missing(offer)
                    if worth >= 0:
                        heapq.heappush(queue, (-worth, next(order), offer, batch))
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
            if not self._kept.isdisjoint(batch):  # some of it has come with another
                enqueue([offer])
                continue
            settled.add(offer)
            if self._take(batch):
                # Its title and notes are now paid for, so its other parts cost less.
                enqueue(waiting.pop(owner, ()))
            elif offer.smaller:
                enqueue(offer.smaller())

    def _missing(self, offer: Offer) -> tuple[list[Piece], float]:
        """What an offer and its needs would add, and its worth for each token: -1 if it cannot fit."""
        kept, said = self._kept, self._said
        found, seen, is_frames_only = [], set(), True
        for piece in offer.pieces:
            if piece not in kept and piece not in seen:
                seen.add(piece)
                found.append(piece)
                is_frames_only = is_frames_only and piece.is_frame
        if is_frames_only:
            return [], -1
        # Counting is slow, and late in the packing nearly everything is too large.
        largest = _ROUGHNESS * self._room if self._misses >= _MOST_MISSES else math.inf
        chance, size = 0.0, 0.0
        for piece in found:
            for need in piece.needs:
                if need not in seen and need not in kept:
                    seen.add(need)
                    found.append(need)
            if (piece.original or piece) not in said:
                if not piece.size:
                    piece.size = rough_tokens(piece.text)
                chance += piece.value
                size += piece.size
                if size > largest:
                    return found, -1
        # An answer needs all of its facts, so a near certainty outweighs several maybes of the same sum.
        return found, -math.log1p(-_SUREST * (chance if chance < 1 else 1)) / (size + _OVERHEAD)

    def _take(self, batch: list[Piece]) -> bool:
        said, room = self._said, self._room
        new, size = [], 0.0
        for piece in batch:
            if (piece.original or piece) not in said:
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
        self._said.update(piece.original or piece for piece in new if not piece.is_stump)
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
