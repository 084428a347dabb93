"""How each protocol asks for embeddings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from chatloom.errors import SetupError
from chatloom.values import Json

if TYPE_CHECKING:
    from chatloom.models.endpoint import Endpoint


@dataclass(frozen=True, slots=True)
class EmbeddingRoute:
    path: str
    batch: int
    """The most texts in one request."""
    body: Callable[[Sequence[str], bool], Json]
    """Builds the request from the texts, and from whether they are queries."""
    vectors: Callable[[Any], list[list[float]]]


def embedding_route(endpoint: "Endpoint", model: str) -> EmbeddingRoute:
    if endpoint.wire == "gemini":
        name = model.removeprefix("models/")
        return _vertex(name) if endpoint.name == "vertex_ai" else _gemini(name)
    if endpoint.wire == "bedrock":
        return _bedrock(model)
    if endpoint.wire == "anthropic":
        raise SetupError(f"The provider {endpoint.name} cannot be used for embeddings. Name another.")
    return EmbeddingRoute(
        "/v1/embeddings" if endpoint.wire == "ollama" or endpoint.name == "local" else "/embeddings",
        10 if endpoint.name == "tongyi" else 32,
        lambda texts, _: {"model": model, "input": list(texts)},
        lambda reply: [row["embedding"] for row in in_order(reply["data"])],
    )


def in_order(rows: list[Json]) -> list[Json]:
    by_index = {row.get("index", position): row for position, row in enumerate(rows)}
    return [by_index[index] for index in range(len(rows))]


def _google_task(is_query: bool) -> str:
    return "RETRIEVAL_QUERY" if is_query else "RETRIEVAL_DOCUMENT"


def _gemini(model: str) -> EmbeddingRoute:
    def body(texts: Sequence[str], is_query: bool) -> Json:
        common = {"model": f"models/{model}", "taskType": _google_task(is_query)}
        return {"requests": [common | {"content": {"parts": [{"text": text}]}} for text in texts]}

    path = f"/v1beta/models/{quote(model)}:batchEmbedContents"
    return EmbeddingRoute(path, 100, body, lambda reply: [row["values"] for row in reply["embeddings"]])


def _vertex(model: str) -> EmbeddingRoute:
    return EmbeddingRoute(
        f"/publishers/google/models/{quote(model, safe='@')}:predict",
        1 if model.startswith("gemini") else 5,
        lambda texts, is_query: {
            "instances": [{"content": text, "task_type": _google_task(is_query)} for text in texts]
        },
        lambda reply: [row["embeddings"]["values"] for row in reply["predictions"]],
    )


def _bedrock(model: str) -> EmbeddingRoute:
    path = f"/model/{quote(model, safe='')}/invoke"
    if "titan" in model:
        return EmbeddingRoute(
            path, 1, lambda texts, _: {"inputText": texts[0]}, lambda reply: [reply["embedding"]]
        )
    if "cohere" not in model:
        raise SetupError(f"bedrock:{model} cannot be used for embeddings. Name one of Titan's or Cohere's.")

    def body(texts: Sequence[str], is_query: bool) -> Json:
        kind = "search_query" if is_query else "search_document"
        return {"texts": list(texts), "input_type": kind, "embedding_types": ["float"]}

    def vectors(reply: Any) -> Any:
        found = reply["embeddings"]
        return found["float"] if isinstance(found, dict) else found

    return EmbeddingRoute(path, 96, body, vectors)
