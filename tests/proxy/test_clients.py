"""Clients that others wrote hold a conversation through the proxy, and a browser then inspects one."""

import json
import site
from pathlib import Path

import pytest

from tests.models.mock import USAGE, Raw, Refusal
from tests.pages.conftest import browser
from tests.proxy.shop import COMPARE, KETTLE, Customer, text_of
from tests.server.test_clients import installed, run

__all__ = ["browser", "installed"]

SCRIPTS = Path(__file__).with_name("clients")


def seen_or_not(received):
    body = received.json
    if body["model"] == "busy":
        return Refusal(429, headers={"Retry-After": "17"})
    text = "Seen." if "1.2 kg" in text_of(body.get("messages", ())) else "Not seen."
    if body.get("stream") or "input" in body:
        return text
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    whole = {"id": "c", "object": "chat.completion", "model": "stand-in", "choices": [choice], "usage": USAGE}
    return Raw(json.dumps(whole).encode(), "application/json")


@pytest.fixture
def base_url(proxy):
    proxy.model.replies = [seen_or_not]
    return f"{proxy.url}/v1"


def test_openai_langchain_and_llamaindex(installed, base_url, tmp_path):
    # The script also calls the compiler, so it is given our packages after its own.
    ours = [str(Path(__file__).parents[2] / "src"), *site.getsitepackages()]
    start = f"import runpy, sys; sys.path += {ours!r}; runpy.run_path({str(SCRIPTS / 'libraries.py')!r})"
    run(installed / "libraries/bin/python", "-c", start, base_url, cwd=tmp_path)


def test_difys_own_model_class(installed, base_url, tmp_path):
    run(installed / "dify/bin/python", SCRIPTS / "dify_model.py", base_url, cwd=tmp_path)


def test_openai_for_node(installed, base_url):
    source = (SCRIPTS / "openai.mjs").read_text()
    run("node", "--input-type=module", "--eval", source, base_url, cwd=installed / "node")


def test_the_inspector_shows_a_call_and_another_budget(browser, proxy):
    from playwright.sync_api import expect

    customer, faults = Customer(proxy), []
    customer.ask("Tell me of the Aurora, for the browser.", KETTLE)
    customer.ask(COMPARE)
    page = browser.new_page(locale="en-GB", viewport={"width": 1440, "height": 900})
    page.on("pageerror", lambda error: faults.append(error))
    page.goto(f"{proxy.url}/#/inspect")
    page.get_by_label("Password").fill("open sesame")
    page.keyboard.press("Enter")
    page.get_by_text("for the browser").first.click()
    page.get_by_text(COMPARE).first.click()
    expect(page.get_by_label("Request", exact=True)).to_contain_text("1.2 kg")
    page.get_by_role("link", name="What if").click()
    expect(page.get_by_role("main")).to_contain_text("1.2 kg")
    assert not faults
