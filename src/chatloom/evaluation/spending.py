"""Sends requests to real models, and stops before they cost more than a cap."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from chatloom.context.internal import count_tokens, strip_reasoning
from chatloom.errors import ChatloomError
from chatloom.models.base import Model, ModelInfo, Request, Usage
from chatloom.prompts.reply import read_reply

_UNLIMITED_REPLY_TOKENS = 1024
"""Reserved for a reply that has no `max_tokens`."""


class CapReached(ChatloomError):
    pass


@dataclass(frozen=True, slots=True)
class Cost:
    tokens: int = 0
    prices: dict[str, float] = field(default_factory=dict)
    """By currency."""
    unpriced_tokens: int = 0

    @classmethod
    def of(cls, usage: Usage) -> Self:
        if not usage.total_price:
            return cls(usage.total_tokens, {}, usage.total_tokens)
        return cls(usage.total_tokens, {usage.currency: float(usage.total_price)})

    @classmethod
    def of_call(cls, model: ModelInfo, prompt_tokens: int, reply_tokens: int) -> Self:
        """Assumes that nothing is cached."""
        return cls.of(model.usage(round(prompt_tokens * model.token_ratio), reply_tokens))

    def __str__(self) -> str:
        money = [f"{price:.{2 if price >= 0.1 else 4}f} {name}" for name, price in self.prices.items()]
        unpriced = [f"no price is known for {self.unpriced_tokens:,} of them"] * bool(self.unpriced_tokens)
        return ", ".join([f"{self.tokens:,} tokens", *money, *unpriced])


def total(costs: Iterable[Cost]) -> Cost:
    tokens = unpriced = 0
    prices: Counter[str] = Counter()
    for cost in costs:
        tokens, unpriced = tokens + cost.tokens, unpriced + cost.unpriced_tokens
        prices.update(cost.prices)
    return Cost(tokens, dict(prices), unpriced)


@dataclass(frozen=True, slots=True)
class Cap:
    price: float
    """The limit in each currency that is billed."""
    tokens: int
    """This also limits a model with no known price."""

    def allows(self, cost: Cost) -> bool:
        return cost.tokens <= self.tokens and all(price <= self.price for price in cost.prices.values())


class CappedClient:
    def __init__(self, cap: Cap) -> None:
        self._cap = cap
        self._reserved: list[Cost] = []
        self.spent = Cost()

    async def ask(self, model: Model, request: Request) -> str:
        """Raises `CapReached` if the request and its longest reply might not fit under the cap."""
        longest = request.parameters.get("max_tokens")
        tokens = sum(count_tokens(message.text) for message in request.messages)
        most = Cost.of_call(
            model.info, tokens, longest if isinstance(longest, int) else _UNLIMITED_REPLY_TOKENS
        )
        if not self._cap.allows(total([self.spent, *self._reserved, most])):
            raise CapReached
        self._reserved.append(most)
        try:
            reply = await read_reply(model, request)
        finally:
            self._reserved.remove(most)
        self.spent = total([self.spent, Cost.of(reply.usage)])
        return strip_reasoning(reply.text).strip()
