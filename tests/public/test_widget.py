"""The widget on a shop's page of another site, with the server behind an HTTPS proxy and below a prefix."""

import gzip
from importlib.resources import files

import pytest

from tests.pages.conftest import browser  # noqa: F401
from tests.pages.driving import expect
from tests.pages.shop import A
from tests.public.shop import FOLLOW_UPS, HIDDEN, PROMPT, REASON, token

PHONE = {"viewport": {"width": 375, "height": 700}, "is_mobile": True, "has_touch": True}
# As a browser does that blocks third-party cookies.
NO_STORAGE_IN_FRAMES = """
    if (window !== top) for (const name of ["localStorage", "sessionStorage"])
        Object.defineProperty(window, name, { get() { throw new DOMException("", "SecurityError"); } });
"""


@pytest.fixture
def visit(browser, web):  # noqa: F811
    """Opens an address in a new profile. The test fails if a script throws, or if a policy was broken."""
    faults = []

    def visit_(url, **options):
        page = browser.new_page(**{"locale": "en-GB", "ignore_https_errors": True} | options)
        page.add_init_script(NO_STORAGE_IN_FRAMES)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.goto(url)
        return page

    visit_.faults = faults
    yield visit_
    for context in browser.contexts:
        context.close()
    assert not faults


def opened(page, name="Open the chat"):
    page.get_by_role("button", name=name).click()
    return page.frame_locator("iframe")


def write(chat, text):
    chat.get_by_label("Message", exact=True).fill(text)
    expect(chat.get_by_role("button", name="Send")).to_be_enabled()
    chat.get_by_label("Message", exact=True).press("Enter")
    expect(chat.get_by_role("log")).to_contain_text(text)


def test_the_loader_is_small():
    assert len(gzip.compress((files("chatloom.server") / "static" / "embed.js").read_bytes())) < 3500


def test_a_guest_chats_by_keyboard_and_finds_it_all_again_on_the_next_page(visit, web):
    page = visit(f"{web.shop.url}/?app=tents")
    expect(page.get_by_role("button", name="Open the chat")).to_be_visible()
    assert len(page.frames) == 1 and page.evaluate("document.body.children.length") == 4
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    chat = page.frame_locator("iframe")
    expect(chat.get_by_label("Message")).to_be_focused()
    expect(chat.get_by_role("heading", name="Tent shop support")).to_be_visible()
    page.keyboard.type(f"{A}\n")
    chat.get_by_role("button", name="Helpful", exact=True).click()
    expect(chat.get_by_role("button", name="Helpful", exact=True, pressed=True)).to_be_visible()
    chat.locator(".cite").click()
    expect(chat.get_by_role("dialog")).to_contain_text("Badger")
    page.keyboard.press("Escape")
    expect(chat.get_by_role("dialog")).to_have_count(0)

    page.goto(f"{web.shop.url}/other?app=tents")
    page.get_by_label("Search").focus()
    expect(chat.get_by_role("button", name="Helpful", exact=True, pressed=True)).to_be_visible()
    expect(page.get_by_label("Search")).to_be_focused()
    chat.get_by_role("button", name="Your conversations").click()
    chat.get_by_role("button", name=f"Delete {A}").click()
    chat.get_by_role("button", name="Delete", exact=True).click()
    expect(chat.get_by_text("No conversations yet")).to_be_visible()
    chat.get_by_role("button", name="Back").press("Escape")
    expect(page.get_by_role("button", name="Open the chat")).to_be_focused()
    assert page.context.cookies() == []


def test_a_site_that_is_not_listed_gets_no_chat(visit, web):
    page = visit(f"http://127.0.0.1:{web.shop.port}/?app=help")
    with page.expect_console_message(lambda line: "frame-ancestors" in line.text):
        chat = opened(page)
    expect(chat.get_by_label("Message")).to_have_count(0)
    visit.faults.clear()


def test_a_vouched_customer_is_greeted_and_leaves_nothing_for_the_next(visit, web):
    page = visit(f"{web.shop.url}/?app=help&token={token('ann', name='Ann', tier='gold')}")
    chat = opened(page)
    expect(chat.get_by_text("Hello Ann!")).to_be_visible()
    chat.get_by_role("button", name="Where is my order?").click()
    chat.get_by_role("button", name=FOLLOW_UPS[0]).click()
    expect(chat.get_by_role("article").nth(1)).to_contain_text(FOLLOW_UPS[0])
    assert any("Tier: gold. Name: Ann" in str(sent.json) for sent in web.model.requests)
    chat.get_by_label("Message").fill("My card is")

    page.evaluate("chatloom.identify(null)")
    expect(chat.get_by_text("Hello!")).to_be_visible()
    expect(chat.get_by_role("article")).to_have_count(0)
    expect(chat.get_by_label("Message")).to_have_value("")
    renew = """([old, fresh]) => {
        addEventListener("chatloom:expired", () => chatloom.identify(fresh));
        chatloom.identify(old);
    }"""
    page.evaluate(renew, [token("ann", seconds=-60), token("ann", name="Annie")])
    expect(chat.get_by_text("Hello Annie!")).to_be_visible()
    chat.get_by_role("button", name="Your conversations").click()
    expect(chat.get_by_role("listitem")).to_contain_text("Where is my order?")


def test_on_a_chinese_phone_choosing_characters_sends_nothing(visit, web):
    page = visit(f"{web.proxy.url}/chat/help", locale="zh-CN", **PHONE)
    box, keyboard = page.get_by_label("消息", exact=True), page.context.new_cdp_session(page)
    box.tap()
    keyboard.send("Input.imeSetComposition", {"text": "zhang peng", "selectionStart": 10, "selectionEnd": 10})
    keyboard.send(
        "Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 229}
    )
    keyboard.send("Input.insertText", {"text": "帐篷"})
    expect(box).to_have_value("帐篷")
    page.get_by_role("button", name="发送").tap()
    expect(page.locator(".asked")).to_have_text(["帐篷"])
    box.fill("长" * 4001)
    expect(page.get_by_role("alert")).to_have_text("消息太长，最多 4,000 个字符。")

    page.goto(f"{web.shop.url}/?app=help")
    chat = opened(page, "打开聊天")
    expect(chat.get_by_role("button", name="转人工客服")).to_be_visible()
    assert page.locator("iframe").bounding_box()["width"] == 375
    chat.get_by_role("button", name="关闭聊天").tap()
    expect(page.get_by_role("button", name="打开聊天")).to_be_visible()


def sign_in(visit, web, view):
    page = visit(f"{web.proxy.url}/#/{view}")
    page.get_by_label("Admin password").fill("sesame")
    page.keyboard.press("Enter")
    return page


def test_an_operator_answers_from_the_desk_and_the_customer_sees_it_live(visit, web):
    page = visit(f"{web.shop.url}/?app=help")
    chat = opened(page)
    write(chat, "I will call my lawyer")
    expect(chat.get_by_text("Waiting for our team")).to_be_visible()
    write(chat, "It leaks")
    chat.get_by_role("button", name="Close the chat").click()
    page.reload()

    desk = sign_in(visit, web, "desk")
    desk.get_by_role("link", name="I will call my lawyer").click()
    expect(desk.get_by_role("main")).to_contain_text(REASON)
    expect(desk.get_by_role("log")).to_contain_text("It leaks")
    desk.get_by_label("Reply as").fill("Mia")
    write(desk, "We will replace it.")
    chat = opened(page, "Open the chat: new message")
    expect(chat.get_by_role("article").last).to_have_text("MiaWe will replace it.")
    write(chat, "Thank you")
    expect(desk.get_by_text("Needs a reply")).to_be_visible()
    desk.get_by_role("button", name="Hand back").click()
    expect(chat.get_by_text("The assistant is back")).to_be_visible()
    write(chat, "Fail")
    expect(chat.get_by_role("alert")).to_contain_text("Sorry, that could not be answered.")
    assert "We will replace it." in str(web.model.requests[-1].json)
    assert not any(private in page.frames[1].content() for private in (PROMPT, HIDDEN, REASON))

    desk.get_by_role("link", name="Inspect", exact=True).first.click()
    expect(desk.get_by_role("link", name="It leaks")).to_have_count(1)
    desk.get_by_role("link", name="Numbers").click()
    desk.get_by_label("App", exact=True).select_option("help")
    expect(desk.locator(".totals .card", has_text="Hand-offs")).to_have_text("Hand-offs1")
    expect(desk.get_by_role("region", name="By version")).to_contain_text("Serving")


def test_the_staff_answers_its_form_and_a_workflow_runs_from_its_own(visit, web):
    page = visit(f"{web.proxy.url}/chat/refund#token={token('cy', 'refund')}")
    write(page, "A pole snapped")
    assert "token" not in page.url
    expect(page.get_by_text("Our team is looking at this")).to_be_visible()
    desk = sign_in(visit, web, "inspect?app=refund")
    desk.get_by_role("link", name="A pole snapped").click()
    desk.get_by_role("link", name="Take over").click()
    desk.get_by_role("button", name="Refuse").click()
    expect(page.get_by_role("article")).to_contain_text("Refused.")

    page.goto(f"{web.proxy.url}/chat/quote")
    page.get_by_label("item").fill("A peg")
    page.get_by_role("button", name="Run").click()
    expect(page.get_by_role("region", name="quote")).to_contain_text("A peg costs 12")


def test_both_chats_pick_a_run_up_after_a_cut_and_after_a_restart(visit, web):
    pages = visit(f"{web.proxy.url}/chat/help"), sign_in(visit, web, "chat?app=help")
    for page in pages:
        write(page, "Stall")
        expect(page.get_by_role("article")).to_contain_text("The first words")
    with pages[0].expect_request("**/events"):
        web.proxy.cut()
    web.model.release()
    for page in pages:
        expect(page.get_by_role("button", name="Copy")).to_be_visible()
        expect(page.get_by_role("article").locator(".markdown")).to_have_text("The first words")

    web.model._released.clear()
    for page in pages:
        write(page, "Stall")
        expect(page.get_by_role("article").nth(1)).to_contain_text("The first words")
    web.server.process.kill()
    web.server.close()
    expect(pages[0].get_by_text("Reconnecting…")).to_be_visible()
    web.start()
    expect(pages[0].get_by_role("alert")).to_contain_text("could not be answered", timeout=60_000)
    expect(pages[1].get_by_role("alert")).to_contain_text("interrupted", timeout=60_000)
    write(pages[0], "Still there?")
