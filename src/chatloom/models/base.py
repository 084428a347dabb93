"""The requests and replies of every model, whichever provider is behind it."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from decimal import Decimal
from typing import Any, Literal, Protocol, Self

from chatloom.errors import ModelError
from chatloom.values import FileKind

Role = Literal["system", "user", "assistant", "tool"]
CACHE_TERMS = (
    "cache_discount",
    "cache_surcharge",
    "cache_minimum",
    "cache_lifetime",
    "cache_unmarked_discount",
)


@dataclass(frozen=True, slots=True)
class Attachment:
    """A file in a message: its bytes, or else a URL for the provider to fetch."""

    kind: FileKind
    mime_type: str
    name: str
    data: bytes | None = None
    url: str = ""
    detail: str = "high"


@dataclass(frozen=True, slots=True)
class ToolSpec:
    name: str
    description: str
    parameters: Mapping[str, Any]
    """A JSON schema of type object."""


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: str
    """JSON text, as the model wrote it."""
    signature: str = ""
    """Opaque state that some providers want back with the call."""


@dataclass(frozen=True, slots=True)
class Message:
    role: Role
    text: str
    attachments: Sequence[Attachment] = ()
    """Sent before the text."""
    tool_calls: Sequence[ToolCall] = ()
    tool_call_id: str = ""
    cache_mark: bool = False
    """A later request is expected to share the prefix that ends with this message."""


@dataclass(frozen=True, slots=True)
class Request:
    messages: Sequence[Message]
    parameters: Mapping[str, Any] = field(default_factory=dict)
    """The node's `completion_params`, under Dify's names, without `stop`."""
    stop: Sequence[str] = ()
    tools: Sequence[ToolSpec] = ()
    require_tool: bool = False
    json_schema: Mapping[str, Any] | None = None
    """Only for a model whose info has `json_schema`."""
    completion: bool = False
    """The node is in completion mode: the one user message is the whole prompt."""
    brief: bool = False
    """`max_tokens` is for the answer alone: thinking is turned off, or else given extra tokens."""


@dataclass(frozen=True, slots=True)
class Usage:
    prompt_tokens: int = 0
    completion_tokens: int = 0
    prompt_price: Decimal = Decimal(0)
    completion_price: Decimal = Decimal(0)
    currency: str = "USD"
    latency: float = 0.0
    cached_tokens: int = 0
    """The part of `prompt_tokens` that was read from the provider's cache."""
    cache_write_tokens: int = 0
    """The part of `prompt_tokens` that the provider says it wrote to its cache."""
    is_estimated: bool = field(default=False, compare=False)
    """The provider did not report `prompt_tokens`, so they were counted here."""

    @property
    def total_tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    @property
    def total_price(self) -> Decimal:
        return self.prompt_price + self.completion_price

    def __add__(self, other: Self) -> "Usage":
        return Usage(
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
            self.prompt_price + other.prompt_price,
            self.completion_price + other.completion_price,
            self.currency if self.total_price else other.currency,
            self.latency + other.latency,
            self.cached_tokens + other.cached_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            self.is_estimated or other.is_estimated,
        )

    def to_json(self) -> dict[str, Any]:
        """The `usage` output of a node. A unit price is the mean paid for a million tokens."""
        data: dict[str, Any] = {}
        for side, tokens, price in (
            ("prompt", self.prompt_tokens, self.prompt_price),
            ("completion", self.completion_tokens, self.completion_price),
        ):
            data[f"{side}_tokens"] = tokens
            unit_price = round(price * 1_000_000 / tokens, 9) if price else Decimal(0)
            data[f"{side}_unit_price"] = f"{unit_price.normalize():f}"
            data[f"{side}_price_unit"] = "0.000001" if price else "0"
            data[f"{side}_price"] = f"{price:f}"
        return data | {
            "total_tokens": self.total_tokens,
            "total_price": f"{self.total_price:f}",
            "currency": self.currency,
            "latency": self.latency,
            "cached_tokens": self.cached_tokens,
            "cache_write_tokens": self.cache_write_tokens,
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return cls(
            data["prompt_tokens"],
            data["completion_tokens"],
            Decimal(data["prompt_price"]),
            Decimal(data["completion_price"]),
            data["currency"],
            data["latency"],
            data.get("cached_tokens", 0),
            data.get("cache_write_tokens", 0),
        )


@dataclass(frozen=True, slots=True)
class Reasoning:
    """Reasoning that the provider sends separately from the reply's text."""

    text: str


@dataclass(frozen=True, slots=True)
class Finish:
    reason: str
    usage: Usage


Chunk = str | Reasoning | ToolCall | Attachment | Finish
"""A piece of a reply. Text is a bare string, a tool call or a file arrives whole, and `Finish` is last."""


@dataclass(frozen=True, slots=True)
class ModelInfo:
    provider: str
    name: str
    window: int | None = None
    """The context window in tokens, if known."""
    _: KW_ONLY
    token_ratio: float = 1.0
    """How many of this model's tokens to allow for each o200k_base token."""
    accepts: frozenset[FileKind] = frozenset()
    tools: bool = False
    json_schema: bool = False
    prompt_price: Decimal = Decimal(0)
    """Per million tokens, as is `completion_price`."""
    completion_price: Decimal = Decimal(0)
    currency: str = "USD"
    files_by_url: bool = False
    """Send a file that has a link as that link, for the provider to fetch, rather than as bytes."""
    tools_assumed: bool = False
    """`tools` is a guess: it depends on which model the server runs, and on how the server was started."""
    cache_discount: float = 0.0
    """The share of the price taken off a token that is read from the prompt cache. 0 if there is no cache."""
    cache_surcharge: float = 0.0
    """The share of the price added to a token that is written to the cache."""
    cache_minimum: int = 0
    """The shortest prefix that is cached, in tokens."""
    cache_lifetime: float | None = None
    """Seconds that an unused prefix stays cached. None if it is assumed never to expire."""
    cache_unmarked_discount: float | None = None
    """The discount on a request with no cache mark. None if the cache needs no marks."""

    def usage(
        self,
        prompt_tokens: int,
        completion_tokens: int,
        latency: float = 0.0,
        *,
        cached_tokens: int = 0,
        cache_write_tokens: int = 0,
    ) -> Usage:
        """The usage and cost of these token counts. The last two are parts of `prompt_tokens`."""
        cached_tokens = min(cached_tokens, prompt_tokens)
        cache_write_tokens = min(cache_write_tokens, prompt_tokens - cached_tokens)
        billed = Decimal(prompt_tokens)
        if cached_tokens:
            billed -= cached_tokens * Decimal(str(self.cache_discount))
        if cache_write_tokens:
            billed += cache_write_tokens * Decimal(str(self.cache_surcharge))
        return Usage(
            prompt_tokens,
            completion_tokens,
            self.prompt_price * billed / 1_000_000,
            self.completion_price * completion_tokens / 1_000_000,
            self.currency,
            latency,
            cached_tokens,
            cache_write_tokens,
        )


class ToolsRefused(ModelError):
    """The server turned out not to support tools. The model's `info` has been updated to say so."""


class Model(Protocol):
    @property
    def info(self) -> ModelInfo: ...

    def stream(self, request: Request) -> AsyncGenerator[Chunk, None]:
        """Send the request. Raises `ModelError`, or `SetupError` for a missing key."""
        ...
