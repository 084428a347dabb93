"""Finding a turn, seeing what it lost, and trying a change on it."""

import json
import re
from datetime import date, timedelta

import pytest

from tests import apps as exports
from tests.apps import answer, end, export, field, llm, when
from tests.models.mock import MockProvider
from tests.pages.driving import converse, data, expect
from tests.pages.shop import COMPARE, A, B, reply
from tests.server.serving import Serving

CONFIG = """
[apps.summed]
budget = 200
summary = { every = 3 }
[apps.faithful]
budget = 20
faithful = true
[apps.tried.trial]
name = "short"
share = 0.5
model = "openai:gpt-4o"
"""


def talker(system="Be kind.", temperature=0.1, **more):
    node = llm(system, memory=True, model=exports.model(temperature=temperature), **more)
    return {"model": node, "say": answer("{{#model.text#}}")}


def write_apps(folder):
    for name in ("edited", "summed", "faithful", "tried"):
        exports.write(folder, export(talker()), name)
    both = {name: llm("Translate.", "{{#sys.query#}}") for name in ("left", "right")}
    edges = [("start", "left"), ("start", "right"), ("left", "say"), ("right", "say")]
    exports.write(
        folder, export(both | {"say": answer("{{#left.text#}}/{{#right.text#}}")}, edges), "parallel"
    )
    forks = {"sort": when("sys.query", "contains", "refund")} | both | {"say": answer("Done.")}
    edges = [("start", "sort"), ("sort", "left", "true"), ("sort", "right", "false"), *edges[2:]]
    exports.write(folder, export(forks, edges), "forked")
    handling = talker(error_strategy="default-value", default_value=[{"key": "text", "value": "Sorry."}])
    exports.write(folder, export(handling), "handled")
    flow = {"model": llm("Write.", "{{#start.text#}}"), "done": end(text="model.text")}
    exports.write(folder, export(flow, mode="workflow", inputs=[field("text")]), "flow")
    (folder / "chatloom.toml").write_text(CONFIG)
    return folder


def answering(received):
    if "Summarise" in received.json["messages"][0]["content"]:
        return "They counted."
    return reply(received)


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    folder = write_apps(tmp_path_factory.mktemp("own"))
    with MockProvider(answering) as model, Serving(folder, model, folder / ".store.db") as serving:
        yield serving


def saved_test_passes(page, server):
    with page.expect_download() as download:
        page.get_by_role("button", name="Save as a test").click()
    download.value.save_as(path := server.path / f".{download.value.suggested_filename}")
    calls, tested = len(server.model.requests), server.cli("test", str(path))
    assert tested.returncode == 0, tested.stdout + tested.stderr
    assert len(server.model.requests) == calls
    return path.read_text("utf-8")


def test_after_an_edit_replay_offers_both_requests_and_what_if_fills_new_references(open_page, own, tmp_path):
    conversation, (run,) = converse(own, "edited", "Hello")
    exports.write(tmp_path, export(talker("Be curt with {{#sys.user_id#}}.", 0.9)), "edited")
    with Serving(tmp_path, own.model, own.database) as edited:
        page = open_page(f"inspect?conversation={conversation}&run={run}", url=edited.url)
        expect(page.get_by_role("note")).to_contain_text("another version of the app")
        for button, label, system, temperature in (
            ("Replay the old request", "Replayed", "Be kind.", 0.1),
            ("Replay with today's app", "Today's app", "Be curt with ann.", 0.9),
        ):
            page.get_by_role("button", name=button).click()
            expect(page.get_by_text(label, exact=True)).to_be_visible()
            sent = own.model.requests[-1].json
            assert (sent["messages"][0]["content"], sent["temperature"]) == (system, temperature)
        page.get_by_role("link", name="What if").click()
        expect(page.get_by_role("region", name="With this budget")).to_contain_text("Be curt with ann.")


def test_what_if_leaves_a_faithful_node_whole(open_page, own):
    conversation, runs = converse(own, "faithful", *(f"Line {number} of many words." for number in range(6)))
    sent = data(own, f"runs/{runs[-1]}").json()["tokens"]
    page = open_page(
        f"inspect?conversation={conversation}&run={runs[-1]}&view=what-if&budget=20", url=own.url
    )
    expect(page.get_by_role("region", name="With this budget").locator(".budget strong")).to_have_text(
        str(sent)
    )
    expect(page.get_by_role("note")).to_contain_text("No budget applies")


def test_failed_turns_and_a_failed_workflow_are_saved_as_tests_that_pass(open_page, own):
    for app in ("edited", "handled"):
        page = open_page(f"inspect?conversation={converse(own, app, 'One', 'Fail', 'Three')[0]}", url=own.url)
        expect(page.get_by_role("button", name="all 3 turns")).to_be_visible()
        assert "out of order" in " ".join(saved_test_passes(page, own).split())
    run = own.client("flow").post("/workflows/run", inputs={"text": "Fail"})["workflow_run_id"]
    assert "value: failed" in saved_test_passes(open_page(f"inspect?run={run}", url=own.url), own)


def test_parallel_branches_are_saved_by_node(open_page, own):
    own.model.replies[:0] = ["un", "eins"]
    page = open_page(f"inspect?conversation={converse(own, 'parallel', 'one')[0]}", url=own.url)
    assert re.search(r"replies:\s+left: \w+\s+right: \w+", saved_test_passes(page, own))


def test_summaries_are_counted_in_the_overview_and_saved_with_a_test(open_page, own):
    conversation, _ = converse(
        own, "summed", *(f"Count to {number}, {'slowly ' * 20}" for number in range(40))
    )
    page = open_page(f"inspect?conversation={conversation}", url=own.url)
    assert "They counted." in saved_test_passes(page, own)
    shown = data(own, f"conversations/{conversation}").json()
    summaries = shown["conversation"]["bill"]["summary_tokens"]
    assert summaries > 0
    expect(page.get_by_role("main")).to_contain_text(
        f"{summaries + sum(turn['tokens'] for turn in shown['turns']):,}"
    )


@pytest.mark.parametrize(
    ("typed", "shown"),
    [("u17 warranty", "Warranty"), ("ärger", "Ärger"), ('"out of order" u17', "out of order")],
)
def test_search_finds_words_in_any_place_and_case(open_page, own, typed, shown):
    if not data(own, "conversations", end_user="u17").json()["items"]:
        converse(own, "handled", "Hello", "Ärger with the Warranty", "Fail", user="u17")
        converse(own, "handled", "Another warranty", user="u18")
    page = open_page("inspect", url=own.url)
    page.get_by_role("searchbox").fill(typed)
    expect(page.locator("tbody tr mark")).to_have_text([shown])
    expect(page.locator("tbody tr")).to_have_count(1)


def test_filters_and_loaded_pages_are_there_on_the_way_back(open_page, own):
    for number in range(45):
        converse(own, "forked", f"Parcel {number}", user="many")
    page = open_page("inspect?search=parcel", url=own.url)
    rows = page.locator("tbody tr")
    page.get_by_label("User", exact=True).fill("nobody")
    page.keyboard.press("Enter")
    expect(rows).to_have_count(0)
    page.get_by_label("User", exact=True).fill("many")
    page.keyboard.press("Enter")
    expect(rows).to_have_count(40)
    page.get_by_label("From").fill(str(date.today() + timedelta(days=2)))
    expect(rows).to_have_count(0)
    page.get_by_label("From").fill(str(date.today() - timedelta(days=1)))
    page.get_by_role("button", name="Show more").click()
    for go_back in (page.get_by_role("link", name="Conversations").click, page.go_back):
        page.get_by_role("link", name="Parcel 0").click()
        expect(page.get_by_role("navigation", name="Turns")).to_be_visible()
        go_back()
        expect(rows).to_have_count(45)
        expect(page.get_by_role("searchbox")).to_have_value("parcel")
        expect(rows.last).to_be_in_viewport()


def test_left_out_opens_to_every_sentence(open_page, server):
    conversation, runs = converse(server, "support", A, B, COMPARE)
    (call,) = (c for node in data(server, f"runs/{runs[2]}").json()["trace"]["nodes"] for c in node["calls"])
    page = open_page(f"inspect?conversation={conversation}&run={runs[2]}")
    page.get_by_role("button", name="Show every sentence").click()
    pieces = sum(group["pieces"] for group in call["dropped"])
    expect(page.locator(".sentence")).to_have_count(pieces)
    assert pieces > len(call["dropped"])
    assert "texts" not in json.dumps(call["dropped"])


def test_a_comparison_names_the_nodes_of_different_branches(open_page, own):
    conversation, runs = converse(own, "forked", "a refund", "hello")
    page = open_page(f"inspect?conversation={conversation}&run={runs[1]}&view=compare", url=own.url)
    prompts = page.get_by_role("region", name="Prompts")
    expect(prompts.get_by_role("heading")).to_have_text(["Turn 1 · left", "Turn 2 · right"])
    expect(prompts).to_contain_text("different branches")


def test_a_phone_shows_the_user_the_app_and_every_step(open_page, own):
    converse(own, "forked", "On a phone", user="mobile-user")
    page = open_page("inspect?user=mobile-user", url=own.url, viewport={"width": 360, "height": 740})
    expect(page.get_by_text("forked · mobile-user")).to_be_visible()
    assert page.evaluate("(main => main.scrollWidth <= main.clientWidth)(document.querySelector('main'))")
    page.get_by_role("link", name="On a phone").click()
    page.get_by_role("navigation", name="Turns").get_by_role("link", name="1").click()
    expect(page.get_by_text("mobile-user", exact=True)).to_be_visible()
    expect(page.get_by_role("navigation", name="Steps")).to_have_css("max-height", "none")


def test_a_trials_arms_are_compared(open_page, own):
    client = own.client("tried")
    for _ in range(100):
        message = client.chat("A question of a fair length, so that it has a price")
        is_tried = own.model.requests[-1].json["model"] == "gpt-4o"
        client.post(f"/messages/{message['id']}/feedbacks", rating="like" if is_tried else "dislike")
    tried = sum(request.json["model"] == "gpt-4o" for request in own.model.requests)
    page = open_page("inspect", url=own.url)
    page.get_by_role("link", name="Trials").click()
    trial = page.get_by_role("region", name="short")
    expect(trial).to_contain_text("50% of new conversations")
    expect(trial.get_by_role("row", name="Conversations").get_by_role("cell")).to_have_text(
        [str(100 - tried), str(tried), ""]
    )
    for row, verdict in (("Liked", "Better"), ("with an error", "Not clear yet"), ("Cost of", "Worse")):
        expect(trial.get_by_role("row", name=row)).to_contain_text(verdict)
