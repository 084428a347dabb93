"""The local embedding and reranking models."""

import re
from collections.abc import Sequence

from chatloom.models.client import HttpClient
from chatloom.models.embeddings import RemoteEmbedder, RemoteReranker, sigmoid
from chatloom.models.endpoint import Endpoint
from chatloom.models.local import engine
from chatloom.models.providers import LOCAL

_WINDOW = 512
_MARKERS = 4
_LONGEST_QUERY = 128
_LONGEST_TOKEN = 16


class LocalEmbedder:
    def __init__(self, source: str, client: HttpClient) -> None:
        self._source = source or engine.DEFAULTS["embed"]
        self._client = client
        self.name = f"{LOCAL}:{self._source}"

    async def embed(self, texts: Sequence[str], *, query: bool = False) -> list[list[float]]:
        if not texts:
            return []
        endpoint = (await engine.load("embed", self._source, _WINDOW)).endpoint(self._client)
        if re.search(r"\be5-", self._source.lower()):  # E5 models were trained with these prefixes
            texts = [f"{'query' if query else 'passage'}: {text}" for text in texts]
        fitted = [(await _fit(endpoint, self._source, text, _WINDOW - _MARKERS))[0] for text in texts]
        return await RemoteEmbedder(endpoint, self._source).embed(fitted)


class LocalReranker:
    def __init__(self, source: str, client: HttpClient) -> None:
        self._source = source or engine.DEFAULTS["rerank"]
        self._client = client

    async def rerank(self, query: str, texts: Sequence[str]) -> list[float]:
        if not texts:
            return []
        endpoint = (await engine.load("rerank", self._source, _WINDOW)).endpoint(self._client)
        query, used = await _fit(endpoint, self._source, query, _LONGEST_QUERY)
        fitted = [(await _fit(endpoint, self._source, text, _WINDOW - _MARKERS - used))[0] for text in texts]
        return list(map(sigmoid, await RemoteReranker(endpoint, self._source).raw_scores(query, fitted)))


async def _fit(endpoint: Endpoint, model: str, text: str, limit: int) -> tuple[str, int]:
    """The longest prefix of the text that fits, and its token count. The engine refuses longer input."""
    text = text[: limit * _LONGEST_TOKEN]
    while True:
        reply = await endpoint.ask(model, "/tokenize", {"content": text, "parse_special": False})
        if (count := len(reply["tokens"])) <= limit:
            return text, count
        text = text[: int(len(text) * limit / count * 0.98)]
