"""URLs that are parsed once, so that the host that is checked is the host that is called."""

from dataclasses import dataclass, field, replace
from typing import Self
from urllib.parse import quote, urlencode, urlsplit

from chatloom.errors import NodeError
from chatloom.outbound.addresses import authority, canonical
from chatloom.outbound.messages import Pairs

_DEFAULT_PORTS = {"http": 80, "https": 443}
# Existing escapes are kept as they are, since a signed URL breaks if they change.
_UNESCAPED = "%/:@!$&'()*+,;=?"


@dataclass(frozen=True, slots=True)
class Url:
    scheme: str
    host: str
    port: int
    path: str = field(repr=False)
    query: str = field(repr=False)
    userinfo: str = field(repr=False)

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            parts = urlsplit(text.strip())
            if parts.scheme not in _DEFAULT_PORTS:
                raise NodeError("The URL must begin with http:// or https://.")
            return cls(
                parts.scheme,
                canonical(parts.hostname or ""),
                parts.port or _DEFAULT_PORTS[parts.scheme],
                quote(parts.path, _UNESCAPED),
                quote(parts.query, _UNESCAPED),
                parts.netloc.rpartition("@")[0],
            )
        except ValueError:
            raise NodeError("The URL has no valid host and port.") from None

    @property
    def origin(self) -> str:
        """The only part that an error may show, since keys are also put in paths."""
        place = authority(self.host, self.port).removesuffix(f":{_DEFAULT_PORTS[self.scheme]}")
        return f"{self.scheme}://{place}"

    def with_params(self, params: Pairs) -> Self:
        return replace(self, query="&".join(filter(None, [self.query, urlencode(params)])))

    def under(self, base: Self) -> Self:
        """The same path and query, below another base URL."""
        return replace(base, path=base.path.rstrip("/") + self.path, query=self.query)

    def __str__(self) -> str:
        return f"{self.origin}{self.path or '/'}{'?' if self.query else ''}{self.query}"
