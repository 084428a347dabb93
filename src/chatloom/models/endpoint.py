"""One provider's address and key, and what to do when a request to it fails."""

import asyncio
import io
import json
import os
import random
import re
import time
from collections.abc import AsyncGenerator, Iterable, Mapping
from contextlib import aclosing, closing, suppress
from functools import cached_property
from math import inf
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from chatloom.errors import ModelError, SetupError
from chatloom.models.catalog import Profile
from chatloom.models.client import HttpClient
from chatloom.models.providers import Provider
from chatloom.models.retirement import notice_for, use_line
from chatloom.models.settings import ProviderSettings, WireName
from chatloom.settings import expand
from chatloom.values import clean_text, redact

if TYPE_CHECKING:
    from aiohttp import StreamReader

MAX_REPLY_BYTES = 256 * 2**20
LONGEST_RETRY_WAIT = 60
_FIRST_RETRY_WAIT = 0.5
_ERROR_BYTES = 2**16
_LARGEST_SINGLE_WRITE = 2**19
_KEY_HEADERS = {"anthropic": "x-api-key", "gemini": "x-goog-api-key"}
# These providers serve under /openai/v1, but their environment variables hold the bare host.
_UNDER_OPENAI_PATH = ("azure_openai", "groq")
_PASTED_ROUTE = re.compile(r"/(chat/completions|completions|responses|embeddings|rerank|messages|api/chat)$")
_MASKED_KEY = re.compile(r"[\w-]*\*{3,}[\w-]*", re.ASCII)
# OpenAI, Moonshot and Zhipu answer 429 for an empty account too, which no retry will fix.
_NO_CREDIT = re.compile(r'insufficient_quota|exceeded_current_quota|"code": ?"1113"')
# Google and Moonshot ask for a wait in the body.
_WAIT_IN_BODY = re.compile(r'(?:"retryDelay": ?"|try again after )(\d+(?:\.\d+)?)(?:s"| seconds?)')
_MAY_MEAN_NO_MODEL = (400, 403, 404, 410, 422)
_NO_MODEL = re.compile(
    r"model.{0,80}(exist|not found|is invalid|deprecated|decommissioned|retired|end of (its )?life)"
    r"|模型.{0,20}(不存在|下线)"
    r"|(invalid|unknown|unsupported|valid|supported( api)?) model",
    re.IGNORECASE,
)
_SECRET_HEADER = re.compile("auth|key|token|secret|cookie", re.IGNORECASE)


class AttemptError(Exception):
    """One attempt failed. The text continues a sentence that begins with the model's name.

    `wait` is the delay that the provider asked for before a retry.
    """

    def __init__(
        self, text: str, *, is_retryable: bool = False, wait: float | None = None, status: int = 0
    ) -> None:
        super().__init__(text)
        self.status = status
        self.is_retryable = is_retryable
        self.wait = wait


class Interruption(AttemptError):
    """The connection went silent or was lost."""


class Deadline:
    """When to stop waiting for the provider. The reader moves it each time there is progress."""

    def __init__(self, seconds: float, setting: str) -> None:
        self.move(seconds, setting)

    def move(self, seconds: float, setting: str) -> None:
        self.seconds, self.setting = seconds, setting
        self.when = asyncio.get_running_loop().time() + seconds


class _TimedBody:
    """Reads a reply until a deadline. One timer serves many reads: a new one would cost more than a chunk."""

    def __init__(self, content: "StreamReader", deadline: Deadline) -> None:
        self._content, self._deadline = content, deadline
        self._timer: asyncio.TimerHandle | None = None
        self._timer_due = inf
        self._is_reading = False

    async def read(self) -> bytes:
        if self._deadline.when < self._timer_due:
            self._set_timer()
        self._is_reading = True
        data = await self._content.readany()
        self._is_reading = False
        return data

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._timer_due = None, inf

    def _set_timer(self) -> None:
        self.close()
        self._timer_due = self._deadline.when
        self._timer = asyncio.get_running_loop().call_at(self._timer_due, self._on_timer)

    def _on_timer(self) -> None:
        if not self._is_reading:
            self.close()
        elif self._deadline.when > self._timer_due:
            self._set_timer()
        else:
            self._content.set_exception(TimeoutError())


class Endpoint:
    def __init__(self, name: str, provider: Provider, settings: ProviderSettings, client: HttpClient) -> None:
        self.name = name
        self.provider = provider
        self.settings = settings
        # Responses is one more route on a server that otherwise speaks OpenAI's protocol.
        self.wire: WireName = "openai" if settings.wire == "responses" else settings.wire or provider.wire
        self._client = client

    @cached_property
    def key(self) -> str:
        return expand(self.settings.api_key).strip() or from_environment(self.provider.keys)

    @cached_property
    def base_url(self) -> str:
        url = _PASTED_ROUTE.sub("", (self._given_url() or self.default_url()).rstrip("/"))
        if self.wire == "ollama" and "://" not in url:
            # OLLAMA_HOST is written as Ollama itself reads it: a host, and perhaps a port.
            url = f"http://{url}" if re.search(r":\d+", url) else f"http://{url}:11434"
        if self.name in _UNDER_OPENAI_PATH:
            url = re.sub(r"/openai(/.*)?$", "", url) + "/openai/v1"
        elif self.name == "xinference":
            url = url.removesuffix("/v1") + "/v1"
        elif self.wire != "openai":
            url = re.sub(r"/v1(beta)?$", "", url)
        if not _is_web_address(url):
            raise SetupError(
                f"The address of the provider {self.name} must be like https://host/path, with no user name "
                f"or password. Correct {self.where(self.provider.urls, 'base_url')}."
            )
        return url

    @property
    def is_elsewhere(self) -> bool:
        """Whether `base_url` names another host than the provider's, whose models and routes may differ."""
        try:
            given = self._given_url()
            return bool(given) and urlsplit(given).netloc != urlsplit(self.provider.base_url).netloc
        except (SetupError, ValueError):
            return True

    def _given_url(self) -> str:
        return expand(self.settings.base_url).strip() or from_environment(self.provider.urls)

    def wire_for(self, profile: Profile) -> WireName:
        if self.settings.wire:
            return self.settings.wire
        # Every account on Azure has an address of its own.
        has_responses = self.name == "azure_openai" or not self.is_elsewhere
        return "responses" if "responses" in profile.features and has_responses else self.wire

    def default_url(self) -> str:
        if not self.provider.base_url:
            raise SetupError(
                f"The provider {self.name} has no address. Set {self.where(self.provider.urls, 'base_url')},"
                " or run with --model local."
            )
        return self.provider.base_url

    async def credentials(self, url: str, body: bytes) -> dict[str, str]:
        """The authentication headers."""
        if not self.key:
            if self.provider.needs_key and not any(map(_SECRET_HEADER.search, self.settings.headers)):
                raise SetupError(
                    f"The provider {self.name} has no key. Set {self.where(self.provider.keys, 'api_key')}, "
                    "or run with --model local."
                )
            return {}
        header = self.provider.key_header or _KEY_HEADERS.get(self.wire)
        return {header: self.key} if header else {"Authorization": f"Bearer {self.key}"}

    def secrets(self, shortest: int = 8) -> set[str]:
        """Short stand-ins such as `EMPTY` are not secrets, and masking them would damage ordinary text."""
        values = [from_environment(self.provider.keys)]
        headers = [value for name, value in self.settings.headers.items() if _SECRET_HEADER.search(name)]
        for text in (self.settings.api_key, *headers):
            with suppress(SetupError):
                values.append(expand(text).strip().rpartition(" ")[2])
        return {value for value in values if len(value) >= shortest}

    async def send(
        self, path: str, body: bytes, deadline: Deadline, headers: Mapping[str, str]
    ) -> AsyncGenerator[bytes, None]:
        """Make one attempt and yield the reply, or raise `AttemptError`. `path` may be a whole URL."""
        import aiohttp
        from yarl import URL

        url = self.base_url + path if path.startswith("/") else path
        headers = {
            "Content-Type": "application/json",
            **headers,
            **await self.credentials(url, body),
            **{name: expand(value) for name, value in self.settings.headers.items()},
        }
        if not all(value.isascii() and value.isprintable() for value in headers.values()):
            raise SetupError(
                f"The key or a header of the provider {self.name} holds a line break or a character outside "
                "ASCII. Copy it again."
            )
        host = urlsplit(url).netloc
        try:
            async with asyncio.timeout_at(deadline.when):
                response = await self._client.session.post(
                    # Sent as it was signed: yarl would otherwise unquote parts of the URL.
                    URL(url, encoded=url.isascii()),
                    data=io.BytesIO(body) if len(body) > _LARGEST_SINGLE_WRITE else body,
                    headers=headers,
                    proxy=self._client.proxy_for(self.base_url),
                    timeout=aiohttp.ClientTimeout(connect=self.settings.connect_timeout),
                    # A redirect would carry the key to wherever it points.
                    allow_redirects=False,
                )
            async with response:
                if response.status >= 300:
                    async with asyncio.timeout_at(deadline.when):
                        try:
                            start = await response.content.readexactly(_ERROR_BYTES)
                        except asyncio.IncompleteReadError as shorter:
                            start = shorter.partial
                    raise self._refusal(response.status, response.headers, start.decode(errors="replace"))
                with closing(_TimedBody(response.content, deadline)) as reply:
                    size = 0
                    while data := await reply.read():
                        if (size := size + len(data)) > MAX_REPLY_BYTES:
                            raise AttemptError(f"sent more than {MAX_REPLY_BYTES // 2**20} MB in one reply")
                        yield data
        except aiohttp.ConnectionTimeoutError:
            waited = f"{self.settings.connect_timeout:g} s"
            raise AttemptError(f"could not be reached at {host} within {waited}", is_retryable=True) from None
        except TimeoutError:
            raise Interruption(
                f"sent nothing for {deadline.seconds:g} s. To wait longer, raise {deadline.setting} "
                f"under [providers.{self.name}]"
            ) from None
        except aiohttp.ClientHttpProxyError as error:
            raise AttemptError(f"could not be reached: the proxy answered {error.status}") from None
        except aiohttp.ClientConnectorError as error:
            is_retryable = not isinstance(error, aiohttp.ClientSSLError)
            raise AttemptError(
                f"could not be reached at {host} ({error})", is_retryable=is_retryable
            ) from None
        except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError):
            # Usually an idle connection that the server had just closed, so there is nothing to wait for.
            raise Interruption(
                "closed the connection before its reply was whole", is_retryable=True, wait=0
            ) from None
        except aiohttp.ClientError as error:
            raise Interruption(
                f"broke off before its reply was whole ({type(error).__name__})", is_retryable=True
            ) from None

    async def call(self, model: str, path: str, body: bytes, content_type: str = "application/json") -> bytes:
        """Send a request whose reply is not a stream, with retries."""
        attempt = 0
        while True:
            try:
                reply = self.send(path, body, self.first_deadline(), {"Content-Type": content_type})
                async with aclosing(reply):
                    return b"".join([data async for data in reply])
            except AttemptError as failure:
                await self.wait_to_retry(model, failure, attempt := attempt + 1)

    async def ask(self, model: str, path: str, body: Mapping[str, Any]) -> Any:
        """`call`, with JSON both ways."""
        try:
            return json.loads(await self.call(model, path, encode(body)))
        except (ValueError, RecursionError):
            raise self.error(model, "sent something other than JSON; check its base_url") from None

    def first_deadline(self) -> Deadline:
        return Deadline(self.settings.first_byte_timeout, "first_byte_timeout")

    async def wait_to_retry(self, model: str, failure: AttemptError, attempts: int) -> None:
        """Return when it is time for another attempt, or raise the error for the user."""
        if not failure.is_retryable or attempts > self.settings.retries:
            error = self.error(model, f"{failure} ({attempts} attempts)" if attempts > 1 else str(failure))
            remedy = self._remedy(model, failure)
            raise (ModelError(f"{error} {remedy}") if remedy else error) from None
        if failure.wait is not None and failure.wait > LONGEST_RETRY_WAIT:
            raise self.error(model, f"{failure} (it asks for a wait of {failure.wait:.0f} s)") from None
        backoff = min(_FIRST_RETRY_WAIT * 2 ** (attempts - 1), LONGEST_RETRY_WAIT / 2)
        # The jitter keeps streams that were refused together from returning together.
        await asyncio.sleep((backoff if failure.wait is None else failure.wait) * random.uniform(1, 1.3))

    def _remedy(self, model: str, failure: AttemptError) -> str:
        if failure.status not in _MAY_MEAN_NO_MODEL:
            return ""
        if "/responses" in str(failure) and self.wire == "openai":
            return f'If the server has that route, set wire = "responses" under [providers.{self.name}].'
        if (notice := notice_for(self.name, model)) and notice.is_due:
            return notice.text
        return use_line(self.name, model) if failure.status == 404 or _NO_MODEL.search(str(failure)) else ""

    def error(self, model: str, text: str) -> ModelError:
        text = redact(text, self.secrets(shortest=4))
        text = _MASKED_KEY.sub("[secret]", text if len(text) < 800 else f"{text[:550]} … {text[-250:]}")
        return ModelError(clean_text(f"The model {self.name}:{model} {text.rstrip('.')}."))

    def _refusal(self, status: int, headers: Mapping[str, str], body: str) -> AttemptError:
        try:
            reason = reason_in(json.loads(body))
        except (ValueError, RecursionError):
            reason = re.sub(r"<[^<>]*>", " ", body)
        text = f"answered {status}: {' '.join(reason.split()).rstrip('.') or 'no reason given'}"
        if status in (401, 403):
            text += f". Check {self.where(self.provider.keys, 'api_key')}"
        elif status == 404 or status < 400:
            text += f". Check base_url under [providers.{self.name}] and the model's name"
        is_retryable = (status in (408, 424, 429) or status >= 500) and not _NO_CREDIT.search(body)
        # OpenAI and Anthropic may say in a header whether to retry.
        is_retryable = {"true": True, "false": False}.get(headers.get("X-Should-Retry", ""), is_retryable)
        return AttemptError(text, is_retryable=is_retryable, wait=_retry_delay(headers, body), status=status)

    def where(self, variables: tuple[str, ...], setting: str) -> str:
        place = f"{setting} under [providers.{self.name}] in chatloom.toml"
        return f"{variables[0]} (or {place})" if variables and not getattr(self.settings, setting) else place


def encode(body: Mapping[str, Any]) -> bytes:
    return json.dumps(body, ensure_ascii=False, default=dict).encode(errors="replace")


def from_environment(names: Iterable[str]) -> str:
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")


def reason_in(error: Any) -> str:
    """The message in an error's body, wherever this provider keeps it."""
    if isinstance(error, list) and error:
        return reason_in(error[0])
    match error:
        case {"loc": [*path], "msg": str(text)}:  # FastAPI gives the field separately.
            return f"{'.'.join(map(str, path))}: {text}"
        case {"message": str(text), "metadata": {"raw": raw}}:  # OpenRouter's own message is generic.
            return f"{text}: {reason_in(raw)}"
        case dict():
            for key in ("error", "errors", "message", "Message", "msg", "detail"):
                if error.get(key):
                    return reason_in(error[key])
    return error if isinstance(error, str) else json.dumps(error, ensure_ascii=False)


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return (
            parts.scheme in ("http", "https")
            and bool(parts.hostname)
            and "@" not in parts.netloc
            and parts.port != 0
        )
    except ValueError:
        return False


def _retry_delay(headers: Mapping[str, str], body: str) -> float | None:
    from email.utils import parsedate_to_datetime

    if in_body := _WAIT_IN_BODY.search(body):
        return float(in_body[1])
    after = headers.get("Retry-After", "")
    with suppress(ValueError):
        return max(0, float(headers.get("Retry-After-Ms", "")) / 1000)
    with suppress(ValueError):
        return max(0, float(after))
    with suppress(ValueError):
        return max(0, parsedate_to_datetime(after).timestamp() - time.time())
    return None
