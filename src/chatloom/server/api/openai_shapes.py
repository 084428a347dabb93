"""The replies of the routes for OpenAI's clients."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from chatloom.server.dify.shapes import ResourceShape
from chatloom.server.http.errors import ErrorShape


class OpenAIErrorDetailShape(TypedDict):
    message: str
    type: Literal["server_error", "invalid_request_error"]
    param: None
    code: str


class OpenAIErrorShape(ErrorShape):
    error: OpenAIErrorDetailShape


class ModelShape(TypedDict):
    id: str
    object: Literal["model"]
    created: int
    owned_by: str


class ModelListShape(TypedDict):
    object: Literal["list"]
    data: list[ModelShape]


class CachedTokensShape(TypedDict):
    cached_tokens: int


class CompletionUsageShape(TypedDict):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int
    prompt_tokens_details: CachedTokensShape


class CompletionIds(TypedDict):
    id: str
    created: int
    model: str


class AssistantMessageShape(TypedDict):
    role: Literal["assistant"]
    content: str


class ChoiceShape(TypedDict):
    index: int
    message: AssistantMessageShape
    finish_reason: Literal["stop"]


class CompletionShape(CompletionIds):
    object: Literal["chat.completion"]
    choices: list[ChoiceShape]
    usage: CompletionUsageShape
    retriever_resources: list[ResourceShape]


class DeltaShape(TypedDict, total=False):
    role: Literal["assistant"]
    content: str
    reasoning_content: str


class ChunkChoiceShape(TypedDict):
    index: int
    delta: DeltaShape
    finish_reason: Literal["stop"] | None


class ChunkShape(CompletionIds):
    """`retriever_resources` comes with the finish reason, and `usage` in a last chunk with no choices."""

    object: Literal["chat.completion.chunk"]
    choices: list[ChunkChoiceShape]
    usage: NotRequired[CompletionUsageShape]
    retriever_resources: NotRequired[list[ResourceShape]]


CompletionEvent = ChunkShape | OpenAIErrorShape | Literal["[DONE]"]
