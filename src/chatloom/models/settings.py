"""The `[providers.NAME]` and `[models.NAME]` sections of the config."""

from decimal import Decimal
from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from chatloom.settings import Settings
from chatloom.values import FileKind

WireName = Literal["openai", "responses", "anthropic", "gemini", "ollama", "bedrock"]


class ProviderSettings(Settings):
    """Adjusts a known provider, or defines a new one."""

    base_url: str = Field("", repr=False)
    api_key: str = Field("", repr=False)
    wire: WireName | None = None
    """The protocol that the server speaks. For a new provider the default is OpenAI's."""
    headers: dict[str, str] = Field({}, repr=False)
    connect_timeout: PositiveFloat = 10
    first_byte_timeout: PositiveFloat = 300
    """Seconds until the reply starts. Reasoning models can think silently for minutes."""
    stall_timeout: PositiveFloat = 120
    """Seconds of silence once the reply has started."""
    retries: NonNegativeInt = 2
    region: str = ""
    """For Bedrock and Vertex AI."""
    project: str = ""
    """For Vertex AI."""
    files: Literal["base64", "url"] = "base64"


class ModelSettings(Settings):
    """For one model, named `NAME` or `PROVIDER:NAME`. What is not set comes from the catalogue."""

    use: str = ""
    """Another model to call in its place, written as for `--model`."""
    window: PositiveInt | None = None
    token_ratio: PositiveFloat | None = None
    accepts: frozenset[FileKind] | None = None
    tools: bool | None = None
    json_schema: bool | None = None
    prompt_price: Decimal | None = Field(None, ge=0)
    """Per million tokens, as is `completion_price`."""
    completion_price: Decimal | None = Field(None, ge=0)
    currency: str | None = None
    cache_discount: float | None = Field(None, ge=0, le=1)
    """Setting this implies no surcharge, minimum or expiry, unless the next three say otherwise."""
    cache_surcharge: float | None = Field(None, ge=0)
    cache_minimum: NonNegativeInt | None = None
    cache_lifetime: PositiveFloat | None = None
    extra_body: dict[str, Any] = Field({})
    """Merged into each chat request, under the provider's own names."""
