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
    """An origin as a browser writes it. It goes into a header, so anything else is refused."""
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
    """The sites whose pages may embed the widget."""
    sources: bool | None = None
    """Whether sources are shown. By default they are, unless the export turns citations off."""
    secret: str = Field("", repr=False)
    """The key with which the site signs its customers' tokens."""
    guests: bool = True
    """Whether a visitor without a token may chat."""

    @model_validator(mode="after")
    def _someone_may_chat(self) -> Self:
        if not (self.guests or self.secret):
            raise ValueError("with `guests = false`, set the `secret` that signs customers' tokens")
        return self

    def key(self) -> str:
        """The secret. Anyone with a token can guess at it offline, so a short secret is refused."""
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
    """With this table, customers and the flow may ask for a person. An operator can take over without it."""

    enabled: bool = True
    variable: str = "handoff"
    """The conversation variable that the flow sets to ask for a person."""
    webhook: str = Field("", pattern=r"^((https?://|\$\{)\S+)?$", repr=False)
    secret: str = Field("", repr=False)

    @model_validator(mode="after")
    def _signed(self) -> Self:
        if self.webhook and not self.secret:
            raise ValueError("a `webhook` needs the `secret` that signs it")
        return self

    def reason_in(self, written: dict[str, Any]) -> str | None:
        """The handoff's reason, if a turn that wrote these variables asks for a person. Otherwise None."""
        value = written.get(self.variable) if self.enabled else None
        if not value or str(value).strip().lower() in ("", "false", "no", "0", "否"):
            return None
        return value if isinstance(value, str) else ""
