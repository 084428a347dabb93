"""Who is calling. Each function admits one kind of caller, or raises."""

from dataclasses import dataclass
from urllib.parse import unquote

from starlette.requests import Request

from chatloom.app import App
from chatloom.server.features.quotas import Meter
from chatloom.server.features.settings import Features
from chatloom.server.http.errors import ApiError
from chatloom.server.state import Server
from chatloom.store.features.keys import Key, Kind, find_key
from chatloom.store.queries.conversations import Owner

DEV_DATASET_KEY = "dataset"
_REMEDIES = {
    "app": "an app's key, from `chatloom keys create APP`",
    "dataset": "a dataset key, from `chatloom keys create --dataset`",
}


@dataclass(slots=True)
class HttpCall:
    server: Server
    request: Request


@dataclass(slots=True)
class KeyCall(HttpCall):
    key: Key | None
    """None under `--dev`, which asks for no login."""


@dataclass(slots=True)
class AppCall(HttpCall):
    app: App
    features: Features
    meter: Meter

    def owner(self, user: str) -> Owner:
        return Owner(self.app.name, user)


async def anyone(request: Request) -> HttpCall:
    return HttpCall(Server.of(request), request)


async def any_key(request: Request) -> KeyCall:
    server = Server.of(request)
    return KeyCall(server, request, None if server.dev else await _key(server, _secret(request), None))


async def app_key(request: Request) -> AppCall:
    server, secret = Server.of(request), _secret(request)
    names = (name for name in (secret, unquote(secret)) if name in server.apps) if server.dev else iter(())
    served = server.apps.get(next(names, None) or (await _key(server, secret, "app")).app)
    meter = Meter(server.host, served.app.name, served.limits, {"key": secret})
    if served.limits and is_counted(request):
        await meter.count_request()
    return AppCall(server, request, served.app, served.features, meter)


def is_counted(request: Request) -> bool:
    """Whether the request counts towards the rate limit. Reads and stops do not."""
    return request.method == "POST" and not request.scope["path"].endswith("/stop")


async def dataset_key(request: Request) -> HttpCall:
    server, secret = Server.of(request), _secret(request)
    if not (server.dev and secret == DEV_DATASET_KEY):
        await _key(server, secret, "dataset")
    return HttpCall(server, request)


def _secret(request: Request) -> str:
    header = request.headers.get("authorization", "").encode("latin-1").decode(errors="replace")
    scheme, _, secret = header.strip().partition(" ")
    if scheme.lower() != "bearer" or not secret.strip():
        raise ApiError(401, "unauthorized", "Send the header `Authorization: Bearer KEY`.")
    return secret.strip()


async def _key(server: Server, secret: str, kind: Kind | None) -> Key:
    key = await server.database.read(lambda connection: find_key(connection, secret))
    if key and kind in (None, key.kind):
        return key
    remedy = _REMEDIES.get(kind or "", "a key from `chatloom keys create`")
    if server.dev:
        names = [DEV_DATASET_KEY] if kind == "dataset" else sorted(server.apps.ready)
        remedy += f". Under --dev these do as well: {', '.join(names)}"
    raise ApiError(401, "unauthorized", f"The key is not valid here. Use {remedy}.")
