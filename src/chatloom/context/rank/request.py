"""The arguments of one ranking."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from chatloom.context.memory.ledger import LedgerResult
from chatloom.context.memory.past import MemoryIndex
from chatloom.context.options import Options
from chatloom.context.sources import Source
from chatloom.context.tokens import Counter, count_tokens

_SAMPLE = "The order left the warehouse on 3 May, and should arrive within a week. 订单已发出。"


@dataclass(frozen=True, slots=True)
class RankingRequest:
    query: str
    sources: Sequence[Source]
    past: MemoryIndex
    allowance: int
    options: Options
    counter: Counter
    now: float | None = None
    window: int | None = None
    node: str | None = None
    turn_sources: Sequence[Source] = ()
    similarity: Mapping[str, float] = field(default_factory=dict)

    @property
    def turn(self) -> int:
        return len(self.past.turns) + 1

    @property
    def source_names(self) -> list[str]:
        return list(dict.fromkeys(source.name for source in self.sources))

    @property
    def since(self) -> int:
        """The first turn whose evidence is carried."""
        carry = self.options.carry
        return 1 if carry is True else max(self.turn - carry, 1)

    def age(self, result: LedgerResult) -> float | None:
        return None if self.now is None or result.at is None else max(self.now - result.at, 0)

    def room(self, source: str = "") -> float:
        """The most that a source can take, in rough tokens. A custom counter's unit is converted."""
        most = min(self.allowance, self.options.max_tokens.get(source, self.allowance))
        return most * count_tokens(_SAMPLE) / (self.counter(_SAMPLE) or 1)
