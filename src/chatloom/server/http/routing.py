"""Declares routes. A handler's types give the route its validation and its entry in the OpenAPI document."""

import json
import logging
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Generic, Literal, TypeVar, get_type_hints

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    InstanceOf,
    ValidationError,
    WithJsonSchema,
)
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from typing_extensions import TypedDict

from chatloom.dsl.section import Section
from chatloom.errors import ChatloomError, InputError
from chatloom.offload import LONG, copying_size, offload
from chatloom.server.http.access import HttpCall
from chatloom.server.http.bodies import Upload, read_form, read_json
from chatloom.server.http.errors import ApiError, ErrorShape
from chatloom.server.settings import MEGABYTE
from chatloom.settings import describe, read_budget
from chatloom.values import File, Json, clean_text

log = logging.getLogger(__name__)

C = TypeVar("C", bound=HttpCall)
T = TypeVar("T")
Handler = Callable[[C, Any], Awaitable[Mapping[str, Any] | list[Any] | Response | None]]
H = TypeVar("H", bound=Handler[Any])

DEFAULT_USER = "DEFAULT-USER"
MAX_PAGE = 100

User = Annotated[str, Field(min_length=1, max_length=255)]
Id = Annotated[str, Field(max_length=255)]
Limit = Annotated[int, Field(ge=1), AfterValidator(lambda limit: min(limit, MAX_PAGE))]
RequestedBudget = Annotated[
    Annotated[int, Field(ge=1, le=10_000_000)] | Literal["auto"], BeforeValidator(read_budget)
]
FormFile = Annotated[InstanceOf[Upload], WithJsonSchema({"type": "string", "format": "binary"})]


class Params(Section):
    """What a route takes from its path and its query or body. Unknown and null fields are ignored."""


class UserParams(Params):
    """For routes where Dify lets `user` be omitted. Omitting it selects one default user, never all users."""

    user: Annotated[str, Field(max_length=255), AfterValidator(lambda user: user or DEFAULT_USER)] = (
        DEFAULT_USER
    )


class ListShape(TypedDict, Generic[T]):
    data: list[T]


class CursorPageShape(TypedDict, Generic[T]):
    data: list[T]
    limit: int
    has_more: bool


class PageNumbers(TypedDict):
    page: int
    limit: int
    total: int
    has_more: bool


class PageShape(PageNumbers, Generic[T]):
    data: list[T]


class PageParams(Params):
    page: int = Field(1, ge=1, le=1_000_000)
    limit: Limit = 20

    @property
    def offset(self) -> int:
        return (self.page - 1) * self.limit

    def page_of(self, data: list[T], total: int) -> PageShape[T]:
        has_more = self.offset + self.limit < total
        return {"page": self.page, "limit": self.limit, "total": total, "has_more": has_more, "data": data}


class JsonResponse(Response):
    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return _ENCODER.encode(content).encode(errors="replace")


def error_response(error: ApiError, shape: Callable[[ApiError], ErrorShape] = ApiError.body) -> Response:
    retry = {"Retry-After": str(error.retry_after)} if error.status in (429, 503) else None
    return JsonResponse(shape(error), error.status, retry)


@dataclass(frozen=True)
class Route(Generic[C]):
    method: str
    path: str
    handler: Handler[C]
    router: "Router[C]"
    status: int
    events: Any
    media_type: str

    @cached_property
    def params(self) -> type[Params]:
        """The type of the handler's second argument."""
        declared: type[Params] = list(get_type_hints(self.handler).values())[1]
        return declared

    @cached_property
    def takes_file(self) -> bool:
        return "file" in self.params.model_fields

    async def respond(self, request: Request) -> Response:
        try:
            call = await self.router.admit(request)
            reply = await self.handler(call, await self._read(call))
            if self.method == "DELETE":
                await call.server.database.empty_log()
        except ChatloomError as error:
            return error_response(ApiError.of(error), self.router.error_shape)
        except ApiError as error:
            return error_response(error, self.router.error_shape)
        except ClientDisconnect:
            return Response(status_code=400)
        except Exception:
            log.exception("%s %s met an unexpected error", self.method, self.path)
            unexpected = ApiError(
                500, "internal_server_error", "The server met an error. Its log has the cause."
            )
            return error_response(unexpected, self.router.error_shape)
        if isinstance(reply, Response):
            return reply
        if reply is None:
            return Response(status_code=self.status)
        if (size := copying_size(reply)) < LONG:
            return JsonResponse(reply, self.status)
        # Unlike `encode`, `iterencode` lets other threads run.
        body = await offload(lambda: "".join(_ENCODER.iterencode(reply)).encode(errors="replace"), size)
        return Response(body, self.status, media_type=JsonResponse.media_type)

    async def _read(self, call: C) -> Params:
        request, settings = call.request, call.server.settings
        given = _non_empty(request.query_params) if request.scope["query_string"] else {}
        if self.takes_file:
            given |= await read_form(request, settings.upload_mb.largest)
        elif self.method != "GET":
            given |= await read_json(request, int(settings.body_mb * MEGABYTE))
        try:
            return self.params.model_validate(given | _non_empty(request.path_params))
        except ValidationError as error:
            raise InputError(f"{describe(error)}.") from None


@dataclass(eq=False)
class Router(Generic[C]):
    """Routes on one subject, open to the callers that `admit` lets in."""

    subject: str
    admit: Callable[[Request], Awaitable[C]]
    error_shape: Callable[[ApiError], ErrorShape] = ApiError.body
    routes: list[Route[C]] = field(default_factory=list)

    def __call__(
        self,
        line: str,
        *,
        status: int = 200,
        events: Any = None,
        media_type: str = "application/json",
    ) -> Callable[[H], H]:
        """Declare a route such as `GET /v1/info`.

        The handler's docstring and return type describe it in OpenAPI. `events` is the type of the events
        that it may stream instead.
        """
        method, path = line.split()

        def declare(handler: H) -> H:
            self.routes.append(Route(method, path, handler, self, status, events, media_type))
            return handler

        return declare


def _non_empty(given: Mapping[str, str]) -> Json:
    """Drops empty parameters, which is how clients write those that they do not set."""
    return {name: clean_text(value) for name, value in given.items() if value}


def _encodable(value: BaseModel | File) -> Json:
    return value.model_dump() if isinstance(value, BaseModel) else value.to_json()


_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_encodable)
