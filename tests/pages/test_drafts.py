"""What is being written and attached on the chat page, until the server has taken it."""

from tests.pages.driving import ask, expect
from tests.server.serving import Serving


def file(name, text="a", mime_type="text/plain"):
    return {"name": name, "mimeType": mime_type, "buffer": text.encode()}


def holding(page, pattern):
    """The requests that match wait in this list until the test lets them go."""
    held = []
    page.route(pattern, lambda route: held.append(route))
    return held


def wait_for(page, held, count):
    while len(held) < count:
        page.wait_for_timeout(20)


def chips(page):
    return page.locator(".composer .chip")


def test_an_upload_reaches_the_app_and_a_refused_message_is_kept(open_page):
    page = open_page("chat?app=reader")
    page.get_by_label("Attach files").set_input_files(file("笔记.txt", "十二根地钉"))
    page.get_by_label("Message").fill("Read this")
    page.route("**/chat-messages", lambda route: route.abort(), times=1)
    page.get_by_role("button", name="Send").click()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    expect(page.get_by_label("Message")).to_have_value("Read this")
    expect(ask(page, "Read this")).to_contain_text("十二根地钉")
    expect(chips(page)).to_have_count(0)


def test_a_suggestion_takes_the_attached_file_even_while_it_uploads(open_page):
    page = open_page("chat?app=greeter")
    held = holding(page, "**/files")
    page.get_by_label("Attach files").set_input_files(file("order.txt"))
    page.get_by_label("Message").fill("Half a thought")
    page.get_by_role("button", name="Show the orders").click()
    wait_for(page, held, 1)
    held[0].continue_()
    expect(page.get_by_role("article")).to_contain_text("order.txt")
    expect(chips(page)).to_have_count(0)
    expect(page.get_by_label("Message")).to_have_value("Half a thought")


def test_what_was_chosen_last_is_what_is_sent(open_page):
    page = open_page("chat?app=greeter")
    held, picker = holding(page, "**/files"), page.get_by_label("Attach files")
    picker.set_input_files(
        [file("photo.png", mime_type="image/png"), file("a.txt"), file("b.txt"), file("z.txt")]
    )
    expect(page.get_by_role("alert")).to_have_text(
        [
            "photo.png cannot be attached. You can attach: documents.",
            "z.txt was left out. The limit is 2 files.",
        ]
    )
    page.get_by_role("button", name="Remove a.txt").click()
    picker.set_input_files(file("c.txt"))
    expect(page.get_by_role("alert")).to_have_count(0)
    for name in ("old.txt", "new.txt"):
        page.get_by_label("receipt", exact=True).set_input_files(file(name))
    wait_for(page, held, 5)
    for route in reversed(held):
        route.continue_()
    expect(ask(page, "Here").locator(".markdown a")).to_have_text(["b.txt", "c.txt", "new.txt"])


def test_a_file_that_is_too_large_is_refused_at_once_with_its_own_limit(open_page, tmp_path):
    page = open_page("chat?app=greeter")
    held = holding(page, "**/files")
    with (large := tmp_path / "manual.pdf").open("wb") as sparse:
        sparse.truncate(120 * 2**20)
    page.get_by_label("Attach files").set_input_files(large)
    expect(page.get_by_role("alert")).to_have_text("manual.pdf is too large. The limit is 15 MB.")
    ask(page, "Never mind")
    expect(page.get_by_role("alert")).to_have_count(0)
    assert not held


def test_a_message_is_listed_as_sent_after_switching_away_at_once(open_page):
    page = open_page("chat?app=brief")
    ask(page, "An older one")
    page.get_by_role("link", name="New conversation").click()
    expect(page.get_by_role("article")).to_have_count(0)
    held = holding(page, "**/chat-messages")
    page.get_by_label("Message").fill("Sent in haste")
    page.get_by_label("Message").press("Enter")
    page.get_by_role("link", name="An older one").click()
    expect(page.get_by_role("article")).to_contain_text("An older one")
    held[0].continue_()
    expect(page.get_by_role("link", name="Sent in haste")).to_be_visible()
    expect(page.get_by_role("article")).to_contain_text("An older one")
    expect(page.get_by_role("alert")).to_have_count(0)
    page.get_by_role("link", name="New conversation").click()
    expect(page.get_by_role("article")).to_have_count(0)
    expect(page.get_by_label("Message")).to_have_value("")


def test_each_conversation_keeps_its_own_draft(open_page, server, apps, home):
    env = {"CHATLOOM_ADMIN_PASSWORD": "sesame"}
    with Serving(apps / "greeter.yml", server.model, home / "db", dev=False, env=env) as own:
        page = open_page("chat", own.url)

        def sign_in():
            page.get_by_label("Admin password").fill("sesame")
            page.keyboard.press("Enter")

        def has_its_draft():
            expect(page.get_by_role("article")).to_have_count(1)
            expect(page.get_by_label("Message")).to_have_value("Unfinished")
            expect(chips(page)).to_have_text(["a.txt"])

        sign_in()
        ask(page, "First")
        page.get_by_label("Message").fill("Unfinished")
        page.get_by_label("Attach files").set_input_files(
            [file("a.txt"), file("a.png", mime_type="image/png")]
        )
        page.get_by_role("link", name="New conversation").click()
        expect(page.get_by_label("Message")).to_have_value("")
        expect(page.locator(".composer :is(.chip, .notice)")).to_have_count(0)
        page.get_by_role("link", name="First").click()
        has_its_draft()
        page.get_by_role("link", name="Inspect", exact=True).click()
        expect(page.get_by_label("Message")).to_have_count(0)
        page.go_back()
        has_its_draft()
        page.get_by_role("button", name="Sign out").click()
        sign_in()
        has_its_draft()
        page.reload()
        has_its_draft()
        expect(ask(page, "Unfinished")).to_contain_text("a.txt")
