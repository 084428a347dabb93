import asyncio
import json
import re
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest
from sqlalchemy import create_engine

from chatloom import App
from chatloom.store.journal.records import RunRecord
from chatloom.store.journal.transcripts import ImportedTurn, append_turns
from tests.chat import chatting
from tests.pages.driving import converse, expect
from tests.pages.shop import CHINESE, COMPARE, A, B
from tests.server.serving import Serving


@pytest.fixture(scope="module")
def comparison(server):
    conversation, runs = converse(server, "support", A, B, COMPARE)
    return f"inspect?conversation={conversation}&run={runs[2]}", server.model.requests[-1].json


def test_the_request_is_copied_and_replayed_as_it_was_sent(open_page, server, comparison):
    view, sent = comparison
    page = open_page(view, permissions=["clipboard-read", "clipboard-write"])
    shown = page.get_by_role("region", name="Request").locator("pre")
    expect(shown).to_have_count(len(sent["messages"]))
    assert shown.all_text_contents() == [message["content"] for message in sent["messages"]]
    expect(page.get_by_role("region", name="Left out")).to_contain_text("No room in the budget")
    page.get_by_role("button", name="Copy the request").click()
    copied = json.loads(page.evaluate("navigator.clipboard.readText()"))
    assert (copied["model"], copied["messages"]) == (sent["model"], sent["messages"])
    calls = len(server.model.requests)
    page.get_by_role("button", name="Replay").click()
    expect(page.get_by_text("Replayed")).to_be_visible()
    assert [request.json for request in server.model.requests[calls:]] == [sent]


def test_the_slider_compiles_again_beside_the_faithful_prompt(open_page, server, comparison):
    page, calls = open_page(comparison[0]), len(server.model.requests)
    page.get_by_role("link", name="What if").click()
    compiled, faithful = (
        page.get_by_role("region", name=n) for n in ("With this budget", "Without the compiler")
    )
    expect(compiled).to_contain_text("weighs 5.4 kg")
    expect(faithful).to_contain_text("with no budget")
    expect(faithful).not_to_contain_text("weighs 5.4 kg")
    page.get_by_role("slider").fill("120")
    expect(compiled).to_contain_text("of 120 tokens")
    assert int(compiled.locator(".budget strong").inner_text()) <= 120
    assert "budget=120" in page.url and len(server.model.requests) == calls
    page.get_by_role("slider").fill("10")
    expect(compiled).to_contain_text("over the budget of 10")


def test_two_turns_are_compared_and_the_ledger_shows_what_was_carried(open_page, server, comparison):
    page = open_page(f"{comparison[0]}&view=compare")
    expect(page.locator("ins", has_text="weighs 5.4 kg")).to_have_count(1)
    page.get_by_role("link", name="Overview").click()
    uses = page.get_by_role("row", name=re.compile("^Badger")).get_by_role("img")
    expect(uses.first).to_have_accessible_name("Retrieved and sent")
    expect(uses.last).to_have_accessible_name("Carried")
    expect(page.get_by_role("link", name=re.compile(r"^Turn \d: \d+ sent"))).to_have_count(3)

    conversation, runs = converse(server, "echo", "one", "two", "three")
    page = open_page(f"inspect?conversation={conversation}&run={runs[2]}&view=compare&with={runs[0]}")
    variables = page.get_by_role("region", name="Conversation variables")
    expect(variables.locator("del, ins")).to_have_text(["one", "three"])


def test_a_saved_conversation_passes_as_a_test(open_page, server, apps, comparison):
    page = open_page(comparison[0])
    with page.expect_download() as download:
        page.get_by_role("button", name="Save as a test").click()
    download.value.save_as(path := apps / "en" / f".{download.value.suggested_filename}")
    assert COMPARE in path.read_text(encoding="utf-8")
    tested = server.cli("test", str(path))
    assert tested.returncode == 0, tested.stdout + tested.stderr


def test_search_and_the_failures_filter_lead_to_the_turn(open_page, server):
    converse(server, "echo", "a needle that is fine")
    converse(server, "echo", "a needle that breaks", "Fail", "and goes on")
    page = open_page("inspect")
    page.get_by_role("searchbox").fill("NEEDLE")
    expect(page.locator("tbody tr")).to_have_count(2)
    page.get_by_label("Failures only").click()
    expect(page.locator("tbody tr")).to_have_count(1)
    page.reload()
    page.get_by_role("link", name="a needle that breaks").click()
    page.get_by_role("navigation", name="Turns").get_by_role("link", name="Failed").click()
    expect(page.get_by_role("region", name="model").get_by_role("alert")).to_contain_text("out of order")


def test_each_view_fits_a_phone_in_chinese_and_the_choices_are_kept(open_page, server):
    conversation, runs = converse(server, "客服", *CHINESE)
    page = open_page(
        f"inspect?conversation={conversation}", locale="zh-CN", viewport={"width": 360, "height": 740}
    )
    fits = "[document.body, document.querySelector('main')].every((e) => e.scrollWidth <= e.clientWidth)"
    expect(page.get_by_role("row", name="棕熊").first).to_be_visible()
    assert page.evaluate(fits)
    page.locator(f".turns a[href*='{runs[2]}']").click()
    for tab, text in (
        ("追踪", "舍弃的内容"),
        ("结果", "run_id"),
        ("预算试算", "未设预算"),
        ("对比", "新证据"),
    ):
        page.get_by_role("link", name=tab, exact=True).click()
        expect(page.get_by_role("main")).to_contain_text(text)
        assert page.evaluate(fits), tab
    page.get_by_role("button", name="深色主题").click()
    page.get_by_role("button", name="English").click()
    page.reload()
    expect(page.get_by_role("button", name="Light theme")).to_be_visible()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")


def test_a_conversation_of_500_turns_opens_without_its_traces(open_page, server, apps):
    async def hold():
        async with chatting(App.load(apps / "brief.yml"), database=server.database) as chat:
            for number in range(1, 501):
                await chat.ask(f"Question {number}", user="chat-page")
            return chat.id

    with ThreadPoolExecutor(1) as thread:  # Playwright has this thread's event loop
        conversation = thread.submit(asyncio.run, hold()).result()
    page = open_page(f"inspect?conversation={conversation}")
    expect(page.locator(".plot a")).to_have_count(500)
    expect(page.get_by_text("met no passage")).to_be_visible()
    fetched = page.evaluate(
        "performance.getEntriesByType('resource').filter((e) => e.initiatorType == 'fetch')"
        ".map((e) => e.decodedBodySize)"
    )
    assert len(fetched) <= 4 and sum(fetched) < 200_000
    page.get_by_role("link", name="Question 500").click()
    expect(page.locator("mark[data-origin=query]")).to_have_text("Question 500")
    page.get_by_role("link", name="Continue").click()
    expect(page.get_by_role("article")).to_have_count(40)
    expect(page.locator(".asked").last).to_be_in_viewport()
    page.get_by_role("button", name="Earlier turns").click()
    expect(page.locator(".asked")).to_have_text([f"Question {number}" for number in range(421, 501)])


def test_the_admin_signs_in_chats_and_signs_out(open_page, server, apps, home):
    env = {"CHATLOOM_ADMIN_PASSWORD": "correct 密码"}
    with Serving(apps / "echo.yml", server.model, home / "own.db", dev=False, env=env) as guarded:
        page = open_page("chat", url=guarded.url)
        for password in ("wrong", "correct 密码"):
            page.get_by_label("Admin password").fill(password)
            page.keyboard.press("Enter")
            expect(page.get_by_role("alert")).to_have_count(int(password == "wrong"))
        page.get_by_label("Message").fill("Hello")
        page.keyboard.press("Enter")
        expect(page.get_by_role("article")).to_contain_text("Hello")
        assert page.evaluate("document.cookie") == ""
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("Admin password")).to_be_visible()
        assert page.context.cookies() == []


def test_a_conversation_from_dify_opens_though_its_citations_lack_fields(open_page, server):
    cited = {"position": 1, "document_name": "Badger.md", "content": "It sleeps four.", "score": None}
    conversation, run = str(uuid4()), str(uuid4())
    told = RunRecord(run, "support", "ann", conversation, A, {}, [], 1.0, 1, "succeeded", "Four [1].")
    told.citations = [cited]
    engine = create_engine(f"sqlite:///{server.database}")
    with engine.begin() as connection:
        append_turns(connection, [ImportedTurn(told)])
    engine.dispose()
    page = open_page(f"inspect?conversation={conversation}")
    expect(page.get_by_role("row", name="Badger.md")).to_be_visible()
    page.get_by_role("navigation", name="Turns").get_by_role("link", name=A).click()
    page.get_by_role("button", name="1", exact=True).click()
    expect(page.get_by_role("dialog")).to_contain_text("It sleeps four.")
