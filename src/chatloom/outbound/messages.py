"""Request bodies, timeouts and responses."""

import email.message
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from chatloom.decoding import decode, is_markup

Pairs = Mapping[str, str] | Sequence[tuple[str, str]]


@dataclass(frozen=True, slots=True)
class FormBody:
    """A body of type `application/x-www-form-urlencoded`."""

    fields: Pairs


@dataclass(frozen=True, slots=True)
class MultipartField:
    name: str
    value: str | bytes
    filename: str | None = None
    mime_type: str | None = None


@dataclass(frozen=True, slots=True)
class Multipart:
    """A body of type `multipart/form-data`. It sets Content-Type, which must carry its boundary."""

    parts: Sequence[MultipartField]


Body = bytes | str | FormBody | Multipart


@dataclass(frozen=True, slots=True)
class Timeouts:
    """Seconds. The `timeout` of `[network]` bounds the whole request whatever these say."""

    connect: float = 10
    read: float | None = None
    """The longest wait for more data."""


@dataclass(frozen=True, slots=True)
class Response:
    status: int
    headers: Mapping[str, str]
    """Names are in lower case; repeated values are joined by commas."""
    body: bytes
    url: str
    """The URL after redirects, without credentials, and before any route is applied."""

    @property
    def mime_type(self) -> str:
        """Empty if the server named none."""
        return self.headers.get("content-type", "").partition(";")[0].strip().lower()

    @property
    def charset(self) -> str | None:
        return self._header("content-type").get_content_charset()

    @property
    def text(self) -> str:
        return decode(self.body, self.charset, is_markup=is_markup(self.mime_type)).text

    @property
    def filename(self) -> str:
        """From Content-Disposition, or else the URL. May be empty."""
        name = self._header("content-disposition").get_filename() or unquote(urlsplit(self.url).path)
        return PurePosixPath(name.replace("\\", "/")).name

    def _header(self, name: str) -> email.message.Message:
        message = email.message.Message()
        message[name] = self.headers.get(name, "")
        return message
