"""What a provider charges for a prefix that it has cached."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class PromptCache:
    """A provider's cache pricing. `PromptCache(discount=0)` means that there is no cache."""

    discount: float = 0.9
    """The share of the price taken off a cached token."""
    surcharge: float = 0
    """The share of the price added to a token that is written to the cache."""
    minimum: int = 0
    """The shortest prefix that is cached, in tokens."""
    lifetime: float | None = None
    """Seconds that an unused prefix stays cached, or None to assume that it never expires."""

    def __post_init__(self) -> None:
        if not 0 <= self.discount <= 1:
            raise ValueError(f"discount must be from 0 to 1, such as 0.9 for 90% off, not {self.discount}")
        for name in ("surcharge", "minimum", "lifetime"):
            if not (getattr(self, name) or 0) >= 0:
                raise ValueError(f"{name} must be 0 or more, not {getattr(self, name)}")


def is_warm(cache: PromptCache, then: float | None, now: float | None) -> bool:
    return cache.lifetime is None or then is None or now is None or now - then <= cache.lifetime


def bill(cache: PromptCache, tokens: int, shared: int) -> float:
    """In full-price tokens, for a request whose first `shared` tokens the provider still holds."""
    if tokens < cache.minimum:
        return tokens
    cached = shared if shared >= cache.minimum else 0
    return cached * (1 - cache.discount) + (tokens - cached) * (1 + cache.surcharge)
