import re

import pytest

from chatloom.server.inspector import routes
from tests.pages.driving import PAGE_HEADER, data
from tests.server.serving import Serving

GUARDED = [
    (route.method, re.sub(r"\{\w+\}", "echo", route.path.removeprefix("/inspector/")))
    for route in routes
    if route.path.startswith("/inspector/") and route.path != "/inspector/session"
]


@pytest.fixture
def start(server, apps, home):
    def start_(*options, password=""):
        env = {"CHATLOOM_ADMIN_PASSWORD": password, "OWN_NAME": "open sesame"}
        return Serving(apps / "echo.yml", server.model, home / "db", *options, dev=False, env=env)

    return start_


def statuses(server, headers=PAGE_HEADER):
    return {data(server, path, method=method, headers=headers).status_code for method, path in GUARDED}


def test_with_no_password_the_pages_are_off(start):
    with start() as off:
        assert data(off, "session").json() == {"state": "off"}
        assert statuses(off) == {403}
        assert "CHATLOOM_ADMIN_PASSWORD" in data(off, "session", {"password": ""}).json()["message"]


def test_a_session_holds_across_replicas_until_the_password_changes(start, home):
    (config := home / "chatloom.toml").write_text('[server]\nadmin_password = "${OWN_NAME}"')
    with start("--config", config) as first, start(password="open sesame") as second:
        assert statuses(first) == {401}
        cookie, *flags = data(first, "session", {"password": "open sesame"}).headers["Set-Cookie"].split("; ")
        assert {"HttpOnly", "SameSite=strict"} <= set(flags)
        signed_in = PAGE_HEADER | {"Cookie": cookie}
        assert data(second, "conversations", headers=signed_in).ok
        for altered in (cookie.replace("=", "=9"), cookie[:-1], "chatloom_admin=x"):
            assert data(second, "apps", headers=PAGE_HEADER | {"Cookie": altered}).status_code == 401
        assert statuses(second, {"Cookie": cookie}) == {403}
        assert statuses(second, signed_in | {"Sec-Fetch-Site": "same-site"}) == {403}

        other = data(first, "session", {"password": "open sesame"}).headers["Set-Cookie"].partition(";")[0]
        data(first, "session", method="DELETE", headers=PAGE_HEADER | {"Cookie": other})
        assert data(second, "apps", headers=PAGE_HEADER | {"Cookie": other}).status_code == 401
        assert data(second, "apps", headers=signed_in).ok

        guesses = [*"abcde", "open sesame"]
        assert [data(first, "session", {"password": g}).status_code for g in guesses] == [403] * 5 + [429]
        assert "sesame" not in first.log
    with start(password="another") as changed:
        assert data(changed, "apps", headers=signed_in).status_code == 401
