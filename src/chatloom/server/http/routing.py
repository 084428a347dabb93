"""A route is declared once. Its validation, its access rule and its OpenAPI entry all follow from that."""

import json
import logging
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Generic, Literal, TypeVar, get_origin, get_type_hints

from pydantic import AfterValidator, BeforeValidator, Field, InstanceOf, ValidationError, WithJsonSchema
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from chatloom.dsl.section import Section
from chatloom.errors import ChatloomError, InputError
from chatloom.offload import LONG, copying_size, offload
from chatloom.server.http.access import HttpCall
from chatloom.server.http.bodies import Upload, read_form, read_json
from chatloom.server.http.errors import ApiError
from chatloom.server.settings import MEGABYTE
from chatloom.settings import describe, read_budget
from chatloom.values import File, Json, clean_text

log = logging.getLogger(__name__)

C = TypeVar("C", bound=HttpCall)
Handler = Callable[[C, Any], Awaitable[Json | list[Json] | Response | None]]
H = TypeVar("H", bound=Handler[Any])

DEFAULT_USER = "DEFAULT-USER"
MAX_PAGE = 100
SUCCESS = {"result": "success"}

User = Annotated[str, Field(min_length=1, max_length=255)]
Id = Annotated[str, Field(max_length=255)]
Limit = Annotated[int, Field(ge=1), AfterValidator(lambda limit: min(limit, MAX_PAGE))]
RequestedBudget = Annotated[
    Annotated[int, Field(ge=1, le=10_000_000)] | Literal["auto"], BeforeValidator(read_budget)
]
FormFile = Annotated[InstanceOf[Upload], WithJsonSchema({"type": "string", "format": "binary"})]


class Params(Section):
    """What a route takes from its path and its query or body. Unknown and null fields are ignored."""


class ByUser(Params):
    """Where Dify lets `user` be left out, it means this one user and never all of them."""

    user: Annotated[str, Field(max_length=255), AfterValidator(lambda user: user or DEFAULT_USER)] = (
        DEFAULT_USER
    )


class Paged(Params):
    page: int = Field(1, ge=1, le=1_000_000)
    limit: Limit = 20

    @property
    def offset(self) -> int:
        return (self.page - 1) * self.limit

    def of(self, data: list[Json], total: int) -> Json:
        has_more = self.offset + self.limit < total
        return {"page": self.page, "limit": self.limit, "total": total, "has_more": has_more, "data": data}


class JsonResponse(Response):
    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return _ENCODER.encode(content).encode(errors="replace")


def error_response(fault: ApiError, shape: Callable[[ApiError], Json] = ApiError.to_json) -> Response:
    retry = {"Retry-After": str(fault.retry_after)} if fault.status in (429, 503) else None
    return JsonResponse(shape(fault), fault.status, retry)


@dataclass(frozen=True)
class Route(Generic[C]):
    method: str
    path: str
    handler: Handler[C]
    router: "Router[C]"
    status: int
    streams: bool
    media_type: str

    @cached_property
    def params(self) -> type[Params]:
        """The type of the handler's second argument."""
        declared: type[Params] = list(get_type_hints(self.handler).values())[1]
        return declared

    @cached_property
    def gives_list(self) -> bool:
        return get_origin(get_type_hints(self.handler)["return"]) is list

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
        except ApiError as fault:
            return error_response(fault, self.router.error_shape)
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
        given = _texts(request.query_params) if request.scope["query_string"] else {}
        if self.takes_file:
            given |= await read_form(request, settings.upload_mb.largest)
        elif self.method != "GET":
            given |= await read_json(request, int(settings.body_mb * MEGABYTE))
        try:
            return self.params.model_validate(given | _texts(request.path_params))
        except ValidationError as error:
            raise InputError(f"{describe(error)}.") from None


@dataclass(eq=False)
class Router(Generic[C]):
    """Routes on one subject, open to the callers that `admit` lets in."""

    subject: str
    admit: Callable[[Request], Awaitable[C]]
    error_shape: Callable[[ApiError], Json] = ApiError.to_json
    routes: list[Route[C]] = field(default_factory=list)

    def __call__(
        self, line: str, *, status: int = 200, streams: bool = False, media_type: str = "application/json"
    ) -> Callable[[H], H]:
        """Declare a route such as `GET /v1/info`. Its handler's docstring describes it in OpenAPI."""
        method, path = line.split()

        def declare(handler: H) -> H:
            self.routes.append(Route(method, path, handler, self, status, streams, media_type))
            return handler

        return declare


def _texts(given: Mapping[str, str]) -> Json:
    """Clients write a parameter that they do not set as an empty one."""
    return {name: clean_text(value) for name, value in given.items() if value}


_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=File.to_json)
