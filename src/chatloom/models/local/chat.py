"""The chat model behind `--model local`."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from chatloom.models.base import Chunk, ModelInfo, Request
from chatloom.models.catalog import Profile, overridden, token_ratio
from chatloom.models.client import HttpClient
from chatloom.models.local import engine
from chatloom.models.providers import LOCAL
from chatloom.models.remote import RemoteModel
from chatloom.models.settings import ModelSettings

_WINDOW = 8192
# A local prompt's cost is the time to read it, and llama.cpp skips a prefix that it has already read.
_CACHE_DISCOUNT = 0.99
# A small model rambles at the temperature that a node sets for a large one, so `min_p` keeps it to likely
# words. There is no repetition penalty, which would steer it away from the facts in its prompt.
_SAMPLING = {
    "temperature": 0.2,
    "top_k": 20,
    "min_p": 0.4,
    "max_tokens": 1024,
    "thinking": False,
}


class LocalModel:
    def __init__(self, source: str, settings: ModelSettings, client: HttpClient) -> None:
        self._source = source
        self._settings = settings
        self._client = client
        self._loaded: RemoteModel | None = None
        self.info = self._info(source or engine.DEFAULTS["chat"])

    async def load(self) -> None:
        """Download and load the model before its first call. After this, `info` names the model in use."""
        await self._load()

    async def stream(self, request: Request) -> AsyncGenerator[Chunk, None]:
        model = self._loaded or await self._load()
        async with aclosing(model.stream(request)) as chunks:
            async for chunk in chunks:
                yield chunk

    async def _load(self) -> RemoteModel:
        running = await engine.load("chat", self._source, self._settings.window or _WINDOW)
        endpoint = running.endpoint(self._client)
        self.info = self._info(running.source)
        profile = Profile(
            self.info, endpoint.provider, extra_body=self._settings.extra_body, defaults=_SAMPLING
        )
        self._loaded = RemoteModel(endpoint, profile)
        return self._loaded

    def _info(self, source: str) -> ModelInfo:
        name = source.replace("\\", "/").rpartition("/")[2].removesuffix(".gguf")
        # Tool support is unknown until the file's chat template is loaded. A schema can always be enforced.
        info = ModelInfo(
            LOCAL,
            name,
            _WINDOW,
            token_ratio=token_ratio(name),
            json_schema=True,
            cache_discount=_CACHE_DISCOUNT,
        )
        return overridden(info, self._settings)
