"""The embedding and reranking interfaces that knowledge bases use, and their HTTP clients."""

import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

from chatloom.errors import ModelError
from chatloom.models.embedding_routes import embedding_route, in_order

if TYPE_CHECKING:
    from chatloom.models.endpoint import Endpoint

_TOO_LONG = re.compile(
    r"answered (413|(400|422|500): .*(token|length|too (long|large)|长度|过长|超长))", re.IGNORECASE
)
_SHORTEST_PIECE = 128
_TONGYI_RERANK = "/api/v1/services/rerank/text-rerank/text-rerank"
_RERANK_BATCH = 100


class Embedder(Protocol):
    @property
    def name(self) -> str:
        """Identifies the model. Vectors made under different names must not be compared."""
        ...

    async def embed(self, texts: Sequence[str], *, query: bool = False) -> list[list[float]]:
        """A unit vector for each text. `query` says that they are questions and not passages."""
        ...


class Reranker(Protocol):
    async def rerank(self, query: str, texts: Sequence[str]) -> list[float]:
        """How well each text answers the query, from 0 to 1, in the texts' order."""
        ...


class RemoteEmbedder:
    """A text that is too long for the model is embedded in pieces, and its vector is their mean."""

    def __init__(self, endpoint: "Endpoint", model: str) -> None:
        self.name = f"{endpoint.name}:{model}"
        self._endpoint = endpoint
        self._model = model
        self._route = embedding_route(endpoint, model)
        self._longest: int | None = None
        """The longest accepted text, learnt from refusals. In UTF-8 bytes, which track tokens in any
        language."""

    async def embed(self, texts: Sequence[str], *, query: bool = False) -> list[list[float]]:
        vectors: list[list[float]] = []
        for start in range(0, len(texts), self._route.batch):
            # Providers refuse an empty text, and with it the whole batch.
            vectors += await self._fitted(
                [text or " " for text in texts[start : start + self._route.batch]], query
            )
        return vectors

    async def _fitted(self, texts: Sequence[str], query: bool) -> list[list[float]]:
        longest = self._longest
        while True:
            split = [_pieces(text, longest) for text in texts]
            pieces = [piece for each in split for piece in each]
            try:
                vectors = iter(await self._vectors(pieces, query))
                break
            except ModelError as error:
                longest = max(map(_size, pieces)) * 2 // 3
                if longest < _SHORTEST_PIECE or not _TOO_LONG.search(str(error)):
                    raise
        self._longest = longest
        return [_mean([next(vectors) for _ in each]) for each in split]

    async def _vectors(self, texts: Sequence[str], query: bool) -> list[list[float]]:
        route, vectors = self._route, list[list[float]]()
        for start in range(0, len(texts), route.batch):
            batch = texts[start : start + route.batch]
            reply = await self._endpoint.ask(self._model, route.path, route.body(batch, query))
            try:
                vectors += [_unit(vector) for _, vector in zip(batch, route.vectors(reply), strict=True)]
            except (AttributeError, LookupError, TypeError, ValueError):
                raise self._endpoint.error(
                    self._model, "did not answer with one vector for each text"
                ) from None
        return vectors


class RemoteReranker:
    """The `/rerank` that Cohere, Jina, SiliconFlow, vLLM and llama.cpp share, or Tongyi's own route."""

    def __init__(self, endpoint: "Endpoint", model: str) -> None:
        self._endpoint = endpoint
        self._model = model

    async def rerank(self, query: str, texts: Sequence[str]) -> list[float]:
        scores = await self.raw_scores(query, texts)
        # Hosted services send probabilities; some model servers send logits.
        return scores if all(0 <= score <= 1 for score in scores) else list(map(sigmoid, scores))

    async def raw_scores(self, query: str, texts: Sequence[str]) -> list[float]:
        scores: list[float] = []
        for start in range(0, len(texts), _RERANK_BATCH):
            batch = [text or " " for text in texts[start : start + _RERANK_BATCH]]
            reply = await self._ask(query, batch)
            try:
                rows = in_order(reply.get("output", reply)["results"])
                scores += [float(row["relevance_score"]) for _, row in zip(batch, rows, strict=True)]
            except (AttributeError, LookupError, TypeError, ValueError):
                raise self._endpoint.error(
                    self._model, "did not answer with one score for each text"
                ) from None
        return scores

    async def _ask(self, query: str, texts: list[str]) -> Any:
        endpoint, given = self._endpoint, {"query": query, "documents": texts}
        if endpoint.name != "tongyi":
            return await endpoint.ask(
                self._model, "/rerank", {"model": self._model, **given, "top_n": len(texts)}
            )
        url = re.sub(r"(/compatible-mode)?/v1$", "", endpoint.base_url) + _TONGYI_RERANK
        body = {"model": self._model, "input": given, "parameters": {"top_n": len(texts)}}
        return await endpoint.ask(self._model, url, body)


def sigmoid(logit: float) -> float:
    return (1 + math.tanh(logit / 2)) / 2


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))


def _pieces(text: str, longest: int | None) -> list[str]:
    if longest is None or _size(text) <= longest:
        return [text]
    step = math.ceil(len(text) / math.ceil(_size(text) / longest))
    return [
        piece for start in range(0, len(text), step) for piece in _pieces(text[start : start + step], longest)
    ]


def _mean(vectors: Sequence[list[float]]) -> list[float]:
    return vectors[0] if len(vectors) == 1 else _unit([sum(values) for values in zip(*vectors, strict=True)])


def _unit(vector: list[float]) -> list[float]:
    length = math.hypot(*vector)
    if not vector or not math.isfinite(length):
        raise ValueError
    return [value / (length or 1) for value in vector]
