"""The widget in Firefox, with third-party cookies blocked. It is driven by WebDriver BiDi."""

import asyncio
import json
import re
import shutil
from itertools import count

import aiohttp
import pytest

from tests.pages.shop import A

PREFERENCES = {
    "network.cookie.cookieBehavior": 1,
    "intl.accept_languages": "en",
    # Firefox calls its maker's services unasked. A proxy of the test's own keeps all of that on loopback.
    "network.proxy.type": 1,
    "network.proxy.http": "127.0.0.1",
    "network.proxy.ssl": "127.0.0.1",
    "network.proxy.allow_bypass": False,
    "network.proxy.failover_direct": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disablePrefetch": True,
    "network.trr.mode": 5,
}


class Firefox:
    def __init__(self, socket):
        self._socket, self._ids = socket, count()

    async def call(self, method, **params):
        await self._socket.send_json({"id": next(self._ids), "method": method, "params": params})
        answer = await self._socket.receive_json(timeout=60)
        assert answer["type"] == "success", answer
        return answer["result"]

    async def contexts(self):
        """The page, and then its frames."""
        page = (await self.call("browsingContext.getTree"))["contexts"][0]
        return [context["context"] for context in (page, *page["children"])]

    async def until(self, expression, place=0):
        """Waits until a script's value is true in the page or, with `place` 1, in the widget."""
        async with asyncio.timeout(30):
            while True:
                for context in (await self.contexts())[place : place + 1]:
                    where = {"target": {"context": context}, "awaitPromise": False}
                    ran = await self.call("script.evaluate", expression=f"Boolean({expression})", **where)
                    if ran.get("result", {}).get("value"):
                        return
                await asyncio.sleep(0.1)

    async def click(self, x, y):
        presses = [{"type": move, "button": 0} for move in ("pointerDown", "pointerUp")]
        source = {
            "type": "pointer",
            "id": "mouse",
            "actions": [{"type": "pointerMove", "x": x, "y": y}, *presses],
        }
        await self.call("input.performActions", context=(await self.contexts())[0], actions=[source])

    async def type(self, text, place=0):
        keys = [{"type": move, "value": key} for key in text for move in ("keyDown", "keyUp")]
        source = {"type": "key", "id": "keyboard", "actions": keys}
        await self.call("input.performActions", context=(await self.contexts())[place], actions=[source])


@pytest.fixture
async def firefox(tmp_path, web):
    if not (path := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("needs Firefox on the PATH")
    preferences = PREFERENCES | {f"network.proxy.{kind}_port": web.shop.port for kind in ("http", "ssl")}
    lines = (f'user_pref("{name}", {json.dumps(value)});' for name, value in preferences.items())
    (tmp_path / "user.js").write_text("\n".join(lines))
    options = ("--headless", "--no-remote", "--profile", tmp_path, "--remote-debugging-port", "0")
    process = await asyncio.create_subprocess_exec(path, *options, stderr=asyncio.subprocess.PIPE)
    try:
        while not (address := re.search(r"ws://\S+", (line := await process.stderr.readline()).decode())):
            assert line, "Firefox did not start"
        async with aiohttp.ClientSession() as session, session.ws_connect(f"{address[0]}/session") as socket:
            browser = Firefox(socket)
            await browser.call("session.new", capabilities={"alwaysMatch": {"acceptInsecureCerts": True}})
            yield browser
    finally:
        process.terminate()
        await process.wait()


async def test_a_guest_chats_and_comes_back_though_the_frame_has_no_storage(web, firefox):
    enter, (page,) = "\ue007", await firefox.contexts()
    go = {"context": page, "url": f"{web.shop.url}/?app=tents", "wait": "complete"}
    await firefox.call("browsingContext.navigate", **go)
    await firefox.call("browsingContext.setViewport", context=page, viewport={"width": 900, "height": 800})
    await firefox.until('document.querySelector("chatloom-widget")')
    await firefox.click(852, 752)  # the launcher
    await firefox.until('document.activeElement.matches("textarea, .bar h1")', 1)
    await firefox.until('(document.querySelector("textarea").focus(), true)', 1)
    await firefox.until("(() => { try { localStorage.length } catch { return true } })()", 1)
    await firefox.type(A + enter, 1)
    await firefox.until('document.querySelector(".cite")', 1)
    await firefox.type("&copy; &check;" + enter, 1)
    both = '/sleeps four.*© ✓/s.test(document.querySelector(".log").textContent)'
    await firefox.until(both, 1)
    await firefox.call("browsingContext.navigate", **go | {"url": f"{web.shop.url}/other?app=tents"})
    await firefox.until(both, 1)
