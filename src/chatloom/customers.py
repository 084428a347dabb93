"""The config's tables for serving an app to customers: `[chat]`, `[quotas]` and `[handoff]`."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, PositiveInt, model_validator
from yarl import URL

from chatloom.errors import SetupError
from chatloom.settings import Settings, expand

_SHORTEST_SECRET = 32
_ORIGIN = re.compile(r"https?://(\*\.)?[a-z0-9]([a-z0-9.-]*[a-z0-9])?(:\d+)?")


def _origin(text: str) -> str:
    """As a browser writes it. It goes into a header, so nothing else may pass."""
    if text.strip() == "*":
        return "*"
    url = URL(text.strip())
    origin = str(url.origin()) if url.absolute and url.scheme and url.path_qs in ("", "/") else ""
    if not _ORIGIN.fullmatch(origin):
        raise ValueError("write an origin, with a scheme and no path, such as https://shop.example.com")
    return origin


def _not_true(value: Any) -> Any:
    if value is True or (value == 0 and value is not False):
        raise ValueError("give a number above 0, or `false` for no limit")
    return value


_Count = Annotated[PositiveInt | Literal[False], BeforeValidator(_not_true)]
_Amount = Annotated[PositiveFloat | Literal[False], BeforeValidator(_not_true)]


class ChatSettings(Settings):
    origins: tuple[Annotated[str, AfterValidator(_origin)], ...] = ()
    """The sites whose pages may hold the widget."""
    sources: bool | None = None
    """By default they are shown, unless the export turns its citations off."""
    secret: str = Field("", repr=False)
    """With it the shop signs the tokens that vouch for its customers."""
    guests: bool = True
    """Whether a visitor without a token may chat."""

    @model_validator(mode="after")
    def _someone_may_chat(self) -> Self:
        if not (self.guests or self.secret):
            raise ValueError("with `guests = false`, set the `secret` that signs customers' tokens")
        return self

    def key(self) -> str:
        """Anyone with a token can try guesses at the secret, so a short one is refused."""
        if len(secret := expand(self.secret)) < _SHORTEST_SECRET:
            raise SetupError(
                f"Tokens need a `secret` under [chat] of at least {_SHORTEST_SECRET} characters."
            )
        return secret


class Quota(Settings):
    requests_per_minute: _Count = False
    message_characters: _Count = False
    tokens_per_day: _Count = False
    cost_per_day: _Amount = False
    upload_mb_per_day: _Amount = False


class Quotas(Settings):
    visitor: Quota = Field(default_factory=Quota)
    address: Quota = Field(default_factory=Quota)
    key: Quota = Field(default_factory=Quota)
    app: Quota = Field(default_factory=Quota)


class HandoffSettings(Settings):
    """With this table present, customers and the flow may ask for a person. An operator needs no table."""

    enabled: bool = True
    variable: str = "handoff"
    """The conversation variable that the flow sets to ask."""
    webhook: str = Field("", pattern=r"^((https?://|\$\{)\S+)?$", repr=False)
    secret: str = Field("", repr=False)

    @model_validator(mode="after")
    def _signed(self) -> Self:
        if self.webhook and not self.secret:
            raise ValueError("a `webhook` needs the `secret` that signs it")
        return self

    def reason_in(self, written: dict[str, Any]) -> str | None:
        """Why a turn that wrote these variables asks for a person, if it does."""
        value = written.get(self.variable) if self.enabled else None
        if not value or str(value).strip().lower() in ("", "false", "no", "0", "否"):
            return None
        return value if isinstance(value, str) else ""
