"""The admin's session: a cookie that is signed with a key that all replicas share."""

import hmac
import os
import secrets
from collections import deque
from hashlib import sha256
from time import monotonic, time
from typing import Literal
from weakref import WeakKeyDictionary

from pydantic import Field
from starlette.requests import Request
from starlette.responses import Response

from chatloom.server.features.quotas import Meter
from chatloom.server.http.access import AppCall, HttpCall
from chatloom.server.http.errors import ApiError
from chatloom.server.http.routing import Params, Router
from chatloom.server.state import Server
from chatloom.settings import expand
from chatloom.store.features import counters
from chatloom.store.features.files import shared_key
from chatloom.values import Json

PASSWORD_VARIABLE = "CHATLOOM_ADMIN_PASSWORD"
COOKIE = "chatloom_admin"
SESSION_SECONDS = 12 * 3600
ATTEMPTS_PER_ADDRESS = 5
ATTEMPTS_IN_TOTAL = 50
ATTEMPT_SECONDS = 60

SessionState = Literal["open", "off", "signed-in", "signed-out"]


class AdminSessions:
    """Signs the admin in and out, and limits the rate of wrong passwords in this process."""

    def __init__(self, server: Server) -> None:
        self._dev, self._database = server.dev, server.database
        self._password = expand(server.settings.admin_password) or os.environ.get(PASSWORD_VARIABLE, "")
        self._key = b""
        self._failures: deque[tuple[float, str]] = deque()

    async def state(self, cookie: str) -> SessionState:
        if self._dev or not self._password:
            return "open" if self._dev else "off"
        session = cookie.partition(".")[0]
        if not _same(cookie, await self._signed(session)) or _expiry(session) <= time():
            return "signed-out"
        ended = await self._database.read(lambda c: counters.read(c, [f"sign-outs {session}"]))
        return "signed-out" if ended else "signed-in"

    async def sign_out(self, cookie: str) -> None:
        """Every replica refuses the cookie from now on, including copies of it."""
        if await self.state(cookie) == "signed-in":
            session = cookie.partition(".")[0]
            await self._database.write(lambda c: counters.add(c, f"sign-outs {session}", 1, _expiry(session)))

    async def sign_in(self, password: str, address: str) -> str:
        """Returns the session cookie's value."""
        if not self._password:
            raise _pages_off()
        failures = self._failures
        while failures and failures[0][0] < monotonic() - ATTEMPT_SECONDS:
            failures.popleft()
        from_address = sum(failed == address for _, failed in failures)
        if from_address >= ATTEMPTS_PER_ADDRESS or len(failures) >= ATTEMPTS_IN_TOTAL:
            raise ApiError(429, "too_many_requests", "Too many attempts. Try again in a minute.")
        if not _same(password, self._password):
            failures.append((monotonic(), address))
            raise ApiError(403, "forbidden", "That is not the password.")
        return await self._signed(f"{int(time()) + SESSION_SECONDS}-{secrets.token_hex(8)}")

    async def _signed(self, session: str) -> str:
        """The password is part of what is signed, so changing it ends every session."""
        self._key = self._key or await self._database.write(lambda c: shared_key(c, "admin sessions"))
        signature = hmac.digest(self._key, _digest(session) + _digest(self._password), "sha256")
        return f"{session}.{signature.hex()}"


_sessions_by_server: WeakKeyDictionary[Server, AdminSessions] = WeakKeyDictionary()


def _sessions(server: Server) -> AdminSessions:
    if server not in _sessions_by_server:
        _sessions_by_server[server] = AdminSessions(server)
    return _sessions_by_server[server]


def _pages_off() -> ApiError:
    remedy = f"Set {PASSWORD_VARIABLE}, or `admin_password` under [server], or use --dev."
    return ApiError(403, "forbidden", f"The pages are off. {remedy}")


def _expiry(session: str) -> int:
    return int(session.partition("-")[0])


def _digest(text: str) -> bytes:
    return sha256(text.encode(errors="replace")).digest()


def _same(given: str, wanted: str) -> bool:
    """Digests are compared, so that timing reveals nothing, not even the length."""
    return hmac.compare_digest(_digest(given), _digest(wanted))


async def own_page(request: Request) -> HttpCall:
    """Guards against CSRF: another site cannot send our header together with the cookie."""
    headers = request.headers
    if "x-chatloom-page" not in headers or headers.get("sec-fetch-site", "same-origin") != "same-origin":
        raise ApiError(403, "forbidden", "Only chatloom's own pages may call this. The API is under /v1.")
    return HttpCall(Server.of(request), request)


async def admin(request: Request) -> HttpCall:
    call = await own_page(request)
    state = await _state(call)
    if state == "off":
        raise _pages_off()
    if state == "signed-out":
        raise ApiError(401, "unauthorized", "Sign in first.")
    return call


async def admin_of_app(request: Request) -> AppCall:
    """Admits the admin's session in place of the key of the app that the path names."""
    server = (await admin(request)).server
    served = server.apps.get(request.path_params["app"])
    return AppCall(server, request, served.app, served.features, Meter(server.host, served.app.name, {}, {}))


async def _state(call: HttpCall) -> SessionState:
    return await _sessions(call.server).state(call.request.cookies.get(COOKIE, ""))


route = Router("Session", own_page)


class LoginParams(Params):
    password: str = Field(max_length=1000, repr=False)


@route("GET /inspector/session")
async def get_session(call: HttpCall, params: Params) -> Json:
    return {"state": await _state(call)}


@route("POST /inspector/session")
async def sign_in(call: HttpCall, params: LoginParams) -> Response:
    client = call.request.client
    cookie = await _sessions(call.server).sign_in(params.password, client.host if client else "")
    return _cookie_response(call, cookie, SESSION_SECONDS)


@route("DELETE /inspector/session")
async def sign_out(call: HttpCall, params: Params) -> Response:
    await _sessions(call.server).sign_out(call.request.cookies.get(COOKIE, ""))
    return _cookie_response(call, "", 0)


def _cookie_response(call: HttpCall, value: str, seconds: int) -> Response:
    """With no path, the cookie is sent only under this route's folder, whatever prefix a proxy adds."""
    response = Response(status_code=204)
    is_https = call.request.headers.get("origin", call.request.url.scheme).startswith("https")
    response.set_cookie(COOKIE, value, seconds, path=None, secure=is_https, httponly=True, samesite="strict")
    return response
