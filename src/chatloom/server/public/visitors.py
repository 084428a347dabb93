"""Who is chatting: a guest with a random secret of their own, or a customer whom the shop vouches for."""

import logging
import re
from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha256
from ipaddress import IPv6Address, ip_address, ip_network
from typing import Any

from pydantic import ValidationError
from starlette.requests import Request

from chatloom.dsl.inputs import Input
from chatloom.errors import SetupError
from chatloom.server.apps import ServedApp
from chatloom.server.features.quotas import Meter
from chatloom.server.http.access import AppCall, is_counted
from chatloom.server.http.errors import ApiError
from chatloom.server.http.routing import Params, User
from chatloom.server.state import Server
from chatloom.settings import describe
from chatloom.values import Json, clean

_GUEST_SECRET = re.compile(r"[0-9a-f]{32,64}")
_CLOCK_SKEW_SECONDS = 10

log = logging.getLogger(__name__)


@dataclass(slots=True)
class VisitorCall(AppCall):
    user: str
    token_inputs: Json
    """The inputs that the shop set in the customer's token."""

    @property
    def visible_inputs(self) -> list[Input]:
        """The inputs that the visitor may see and set."""
        return [i for i in self.app.export.inputs if not i.hide and i.variable not in self.token_inputs]

    @property
    def shows_sources(self) -> bool:
        chosen = self.app.settings.chat.sources
        if chosen is None and "retriever_resource" in self.features.model_fields_set:
            return self.features.retriever_resource.enabled
        return chosen is not False


class _Claims(Params):
    sub: User
    inputs: dict[str, Any] = {}


def public_app(server: Server, name: str) -> ServedApp:
    """An app that is private, broken or absent is refused alike, so that no name can be guessed."""
    served = server.apps.ready.get(name)
    if not (served and served.app.settings.public):
        raise ApiError(404, "not_found", "There is no such chat.")
    return served


async def visitor(request: Request) -> VisitorCall:
    """No cookie is used, so another site cannot act for a visitor, and blocking cookies changes nothing."""
    server = Server.of(request)
    served = public_app(server, request.path_params["app"])
    if request.headers.get("sec-fetch-site", "same-origin") != "same-origin":
        raise ApiError(403, "forbidden", "Only the chat's own page may call this.")
    app = served.app
    if token := request.headers.get("x-chatloom-token"):
        claims = _verified(token, served)
    elif app.settings.chat.guests and _GUEST_SECRET.fullmatch(
        secret := request.headers.get("x-chatloom-guest", "")
    ):
        claims = _Claims(sub=f"guest-{sha256(f'{app.name} {secret}'.encode()).hexdigest()[:32]}")
    else:
        raise ApiError(401, "sign_in_required", "Sign in to chat.")
    meter = Meter(server.host, app.name, served.limits, {"visitor": claims.sub, "address": _address(request)})
    await (meter.count_request() if is_counted(request) else meter.count_read())
    return VisitorCall(server, request, app, served.features, meter, claims.sub, claims.inputs)


def _verified(token: str, served: ServedApp) -> _Claims:
    import jwt

    app = served.app
    try:
        claims = jwt.decode(
            token,
            app.settings.chat.key(),
            ["HS256"],
            {"require": ["exp", "sub", "aud"], "verify_sub": False},  # a shop's ids are often numbers
            audience=app.name,
            leeway=_CLOCK_SKEW_SECONDS,
        )
        return _Claims.model_validate(clean(claims))
    except jwt.ExpiredSignatureError:
        raise ApiError(401, "token_expired", "The token has expired.") from None
    except (jwt.PyJWTError, SetupError, ValidationError) as error:
        cause = describe(error) if isinstance(error, ValidationError) else error
        log.warning("A customer's token for %s was refused: %s", app.name, cause)
        raise ApiError(401, "sign_in_required", "Sign in to chat.") from None


def _address(request: Request) -> str:
    """The address to count quotas by. For IPv6 it is the /64, since one client can use all of it."""
    host = request.client.host if request.client else ""
    try:
        address = ip_address(host)
    except ValueError:
        return host
    if address.is_private and host not in request.headers.get("x-forwarded-for", host):
        _warn_of_proxy(host)
    if isinstance(address, IPv6Address):
        return str(address.ipv4_mapped or ip_network((int(address), 64), strict=False))
    return host


@lru_cache(maxsize=100)
def _warn_of_proxy(host: str) -> None:
    log.warning(
        "Visitors come through %s, so they share one address's quota. "
        "If it is your proxy, list it in `trusted_proxies` under [server].",
        host,
    )
