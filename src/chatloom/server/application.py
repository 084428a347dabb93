"""Puts the routes together as an ASGI application."""

from collections.abc import Awaitable, Callable
from typing import Any

from starlette import routing
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp

from chatloom.server import inspector
from chatloom.server.api import (
    about,
    annotations,
    context,
    conversations,
    datasets,
    documents,
    downloads,
    files,
    forms,
    handoffs,
    health,
    messages,
    metadata,
    openai,
    runs,
    segments,
    speech,
    tags,
    workflow_logs,
)
from chatloom.server.http.access import KeyCall
from chatloom.server.http.errors import ApiError
from chatloom.server.http.middleware import LocalOnly, RequestObserver
from chatloom.server.http.openapi import openapi_document
from chatloom.server.http.routing import Params, Route, Router, error_response
from chatloom.server.public import pages
from chatloom.server.public import routes as chat
from chatloom.server.state import Server
from chatloom.values import Json

ROUTERS: list[Router[Any]] = [
    runs.route,
    workflow_logs.route,
    forms.route,
    messages.route,
    conversations.route,
    handoffs.route,
    files.route,
    files.signed_route,
    about.route,
    annotations.route,
    speech.route,
    openai.route,
    context.route,
    tags.route,  # first, or `tags` would match as a dataset id
    datasets.route,
    metadata.route,
    downloads.route,  # first, or `download-zip` would match as a document id
    downloads.signed_route,
    documents.route,
    segments.route,
    health.route,
    health.open_route,
]


@health.route("GET /openapi.json")
async def describe_api(call: KeyCall, params: Params) -> Json:
    """This document."""
    return openapi_document(ROUTES)


ROUTES = [route for router in ROUTERS for route in router.routes]
_PUBLIC_ROUTES: list[Route[Any]] = [*pages.route.routes, *chat.route.routes]


def create_application(server: Server) -> ASGIApp:
    routes: list[routing.BaseRoute] = [*by_path([*ROUTES, *inspector.routes, *_PUBLIC_ROUTES])]
    origins = server.settings.cors_origins
    middleware = [Middleware(RequestObserver, server.metrics)]
    if server.dev:
        middleware.append(Middleware(LocalOnly, origins))
    if origins:
        middleware.append(Middleware(CORSMiddleware, origins, allow_methods=["*"], allow_headers=["*"]))
    application = Starlette(
        routes=routes, middleware=middleware, exception_handlers={HTTPException: _http_error}
    )
    application.state.server = server
    return application


def by_path(routes: list[Route[Any]]) -> list[routing.Route]:
    """One entry for each path, so that a 405 can name all of its methods."""
    paths: dict[str, dict[str, Route[Any]]] = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.method] = route
    return [routing.Route(path, _endpoint(methods), methods=list(methods)) for path, methods in paths.items()]


def _endpoint(methods: dict[str, Route[Any]]) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        return await methods["GET" if request.method == "HEAD" else request.method].respond(request)

    return endpoint


async def _http_error(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    code = {404: "not_found", 405: "method_not_allowed"}.get(error.status_code, "bad_request")
    hint = " The API's paths begin with /v1, and /openapi.json lists them." if code == "not_found" else ""
    response = error_response(ApiError(error.status_code, code, f"{error.detail.rstrip('.')}.{hint}"))
    response.headers.update(error.headers or {})
    return response
