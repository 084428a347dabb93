from tests.pages.driving import ask, expect, say
from tests.pages.shop import COMPARE, MARKUP, A, B


def test_a_conversation_cites_carried_evidence_and_can_be_come_back_to(open_page):
    page = open_page("chat")
    page.get_by_label("App", exact=True).select_option("support")
    page.get_by_role("button", name=A).click()
    expect(page.get_by_role("link", name="Inspect", exact=True)).to_be_visible()
    ask(page, B)
    reply = ask(page, COMPARE)
    expect(reply.locator("strong")).to_have_text(["1.9 kg", "5.4 kg"])
    reply.get_by_role("button", name="Badger").click()
    expect(page.get_by_role("dialog")).to_contain_text("weighs 5.4 kg")
    expect(page.get_by_role("dialog")).to_contain_text("Carried from an earlier turn")
    page.keyboard.press("Escape")

    page.get_by_role("link", name="New conversation").click()
    expect(page.get_by_role("article")).to_have_count(0)
    page.get_by_role("link", name=A).first.click()
    page.reload()
    expect(page.get_by_role("article")).to_have_count(3)
    page.get_by_role("link", name="Inspect", exact=True).last.click()
    expect(page.locator("mark[data-origin=carried]").first).to_contain_text("5.4 kg")


def test_markup_stays_text_and_nothing_remote_is_fetched(open_page, server):
    page = open_page("chat?app=echo")
    remote = f"{server.model.origin}/pixel.png?secret=1"
    reply = ask(page, f"{MARKUP}\n\n[run](javascript:window.ran=true) ![pixel]({remote}) 😀")
    expect(reply).to_contain_text(MARKUP)
    expect(reply.get_by_role("link", name="run")).to_have_count(0)
    expect(reply.get_by_role("link", name="pixel")).to_have_attribute("href", remote)
    expect(page.locator("main img, main script")).to_have_count(0)
    reply.get_by_role("link", name="Inspect").click()
    expect(page.locator("mark[data-origin=query]")).to_contain_text(MARKUP)
    expect(page.locator("main img, main script")).to_have_count(0)
    assert page.evaluate("window.ran") is None


def test_a_streaming_answer_survives_a_reload_and_can_be_stopped(open_page, server):
    page = open_page("chat?app=echo")
    page.get_by_label("tone").select_option("warmly")
    expect(say(page, "Stall")).to_contain_text("The first words")
    assert "Speak warmly" in server.model.requests[-1].json["messages"][0]["content"]
    page.reload()
    expect(page.get_by_role("article")).to_contain_text("The first words")
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_role("article")).to_contain_text("Stopped")
    expect(page.get_by_role("article").locator(".markdown")).to_have_text("The first words")
    expect(ask(page, "Fail").get_by_role("alert")).to_contain_text("out of order")


def test_a_form_waits_across_a_reload_and_its_run_goes_on(open_page):
    page = open_page("chat?app=refund")
    ask(page, "It is torn")
    page.reload()
    form = page.get_by_role("form", name="Approve the refund")
    expect(form).to_contain_text("The customer wrote: It is torn")
    form.get_by_label("note").fill("send a new one")
    form.get_by_role("button", name="Approve").click()
    expect(form).to_have_count(0)
    expect(page.get_by_role("article").locator(".markdown")).to_have_text(
        "One moment. Approved: send a new one"
    )


def test_a_workflow_runs_from_its_form_and_its_graph_shows_the_path(open_page):
    page = open_page("chat?app=batch")
    page.get_by_label("text").fill("Good evening")
    page.get_by_role("button", name="Run").click()
    expect(page.get_by_role("region", name="original")).to_contain_text("Good evening")
    page.get_by_role("link", name="Inspect", exact=True).click()
    expect(page.locator(".node.skipped")).to_have_text(["report"])
    expect(page.locator(".edges .taken")).to_have_count(5)
    container, inner = (page.locator(".node", has_text=name).bounding_box() for name in ("each", "translate"))
    assert container["x"] < inner["x"] < inner["x"] + inner["width"] < container["x"] + container["width"]
    page.get_by_role("navigation", name="Steps").get_by_role("link", name="translate #1").click()
    expect(page.get_by_role("region", name="Request")).to_contain_text("Translate into French.")
    page.keyboard.press("ArrowDown")
    expect(page.get_by_role("region", name="Request")).to_contain_text("Translate into German.")


def test_chinese_prose_keeps_its_bold_its_ranges_and_the_ends_of_its_links(open_page):
    text = (
        "**容量：**1.7升，**“青松”**卖100~200元或300~400元，~~停产~~。见https://example.com/a。`**甲：**乙`"
    )
    answer = ask(open_page("chat?app=echo"), text).locator(".markdown")
    expect(answer.locator("strong")).to_have_text(["容量：", "“青松”"])
    expect(answer).to_contain_text("卖100~200元或300~400元")
    expect(answer.locator("del")).to_have_text("停产")
    expect(answer.get_by_role("link")).to_have_attribute("href", "https://example.com/a")
    expect(answer.locator("code")).to_have_text("**甲：**乙")


def test_a_greeting_and_its_suggestions_are_filled_in(open_page):
    page = open_page("chat?app=greeter")
    expect(page.locator(".answer")).to_have_text("Hello, you have 0 orders. {{unknown}}")
    page.get_by_label("name").fill("Ann")
    page.get_by_role("button", name="Show the orders of Ann").click()
    expect(page.get_by_role("article")).to_contain_text("Show the orders of Ann")


def test_entities_are_read_and_an_empty_reply_says_so(open_page):
    page = open_page("chat?app=brief")
    answer = ask(page, "&copy; &#20013;&#x6587; &check; &amp;lt; &notice; `&copy;`").locator(".markdown")
    expect(answer).to_have_text("© 中文 ✓ &lt; &notice; &copy;")
    expect(ask(page, "Nothing")).to_contain_text("The reply was empty.")


def test_the_servers_errors_are_explained_in_chinese(open_page):
    page = open_page("chat?app=echo", locale="zh-CN")
    page.get_by_label("消息").fill("Fail")
    page.get_by_label("消息").press("Enter")
    for _ in ("on the chat page", "in the inspector"):
        alert = page.get_by_role("alert").first
        expect(alert).to_contain_text("调用模型 openai:gpt-4o-mini 失败")
        expect(alert.get_by_text("out of order")).to_be_hidden()
        alert.get_by_text("英文原文").click()
        expect(alert.get_by_text("out of order")).to_be_visible()
        if (inspect := page.get_by_role("link", name="查看详情")).count():
            inspect.click()
            expect(inspect).to_have_count(0)


def test_a_waiting_form_is_marked_and_an_answer_in_another_tab_shows(open_page):
    page = open_page("chat?app=refund")
    ask(page, "The zip is stuck")
    entry = page.get_by_role("link", name="The zip is stuck")
    expect(entry).to_contain_text("Waiting for a person")
    open_page(page.url.partition("#/")[2]).get_by_role("button", name="Refuse").click()
    expect(page.get_by_role("article")).to_contain_text("Refused.")
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)
    expect(entry).not_to_contain_text("Waiting for a person")


def test_on_a_phone_the_drawer_closes_and_a_wide_table_scrolls(open_page):
    page = open_page("chat?app=echo", viewport={"width": 375, "height": 700}, is_mobile=True)
    table = ask(page, "\n".join(cell * 8 + "|" for cell in ("|防水指数", "|-", "|三千毫米"))).locator(
        ".scrolls"
    )
    assert table.evaluate("box => box.scrollWidth > box.clientWidth")
    assert table.locator("td").first.bounding_box()["height"] < 45
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    page.get_by_role("button", name="Apps and history").click()
    page.get_by_role("navigation", name="Recent").locator("[aria-current=true]").click()
    expect(page.get_by_label("Message")).to_be_visible()
