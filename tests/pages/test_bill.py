"""The bill, as the pages, the commands and the metrics show it."""

import json
import re
import shutil
from os.path import commonprefix

import pytest
from prometheus_client.parser import text_string_to_metric_families

from chatloom.context.tokens import count_tokens
from tests.apps import answer, export, llm, retrieval, write
from tests.chat import documents
from tests.models.mock import MockProvider, Raw, delta, sse
from tests.pages.driving import converse, data, expect
from tests.prompts.shop import POLICIES
from tests.release.sampled import SAMPLES
from tests.server.serving import Serving, eventually

RULES = " ".join(f"Rule {number}: be exact and be kind." for number in range(40))
QUERIES = [f"{topic}说明" for topic in ("退货", "换货", "发票", "保修", "运费")]
CONFIG = """
[models."gpt-4o-mini"]
cache_discount = 0.9
[apps.saves]
budget = "auto"
knowledge = "docs"
[apps.loses]
budget = 680
summary = { every = 4 }
"""
RED, GREEN = "rgb(190, 43, 52)", "rgb(21, 115, 74)"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, seen = tmp_path_factory.mktemp("billed"), [""]

    def reply(received):
        text = "".join(f"<{message['role']}>{message['content']}" for message in received.json["messages"])
        cached = count_tokens(max((commonprefix([text, old]) for old in seen), key=len))  # noqa: RUF071
        seen.append(text)
        usage = {"prompt_tokens": count_tokens(text), "completion_tokens": 70}
        usage["prompt_tokens_details"] = {"cached_tokens": cached}
        last = [] if text.endswith("Unbilled") else [{"choices": [], "usage": usage}]
        return Raw(sse(delta(content="A long and careful answer. " * 12), delta("stop"), *last, "[DONE]"))

    say, reader = (
        {"say": answer("{{#m.text#}}")},
        llm("{{#context#}}\n" + RULES, memory=True, context="f.result"),
    )
    write(folder, export({"f": retrieval(top_k=1), "m": reader} | say), "saves")
    write(folder, export({"m": llm(RULES, memory=True)} | say), "loses")
    documents(folder, **POLICIES)
    (folder / "chatloom.toml").write_text(CONFIG, encoding="utf-8")
    with MockProvider(reply) as model, Serving(folder, model, folder / "chatloom.db") as serving:
        yield serving


@pytest.fixture(scope="module")
def talks(server):
    found = {app: converse(server, app, *QUERIES) for app in ("saves", "loses")}
    eventually(lambda: priced(server, found["loses"][0])["summary_price"])
    return found


def priced(server, conversation):
    (prices,) = data(server, f"conversations/{conversation}").json()["conversation"]["bill"]["prices"]
    return prices


def test_metrics_agree_with_the_stored_bills(server, talks):
    def value(name, **labels):
        families = text_string_to_metric_families(server.client(labels["app"]).raw("GET", "/../metrics").text)
        samples = (sample for family in families for sample in family.samples if sample.name == name)
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def agrees(app):
        listed = data(server, "conversations", app=app).json()["items"]
        saved = sum(prices["saved_price"] for item in listed for prices in item["bill"]["prices"])
        difference = value("chatloom_faithful_price_total", app=app) - value("chatloom_price_total", app=app)
        return [difference, value("chatloom_saved_price", app=app)] == pytest.approx([saved, saved])

    eventually(lambda: agrees("saves") and agrees("loses"))
    assert value("chatloom_saved_price", app="loses") < 0 < value("chatloom_saved_price", app="saves")
    assert value("chatloom_price_total", app="loses", kind="summary") > 0
    assert value("chatloom_tokens_added_total", app="saves") > 0
    assert value("chatloom_prompt_tokens_total", app="saves", cache="read") > 0


def test_the_commands_name_a_saving_and_a_loss(server, talks):
    saved, lost = (server.cli("explain", talks[app][1][-1]).stdout for app in ("saves", "loses"))
    assert re.search(r"[\d,]+ cached, [\d,]+ uncached", saved) and re.search(r"Saved 0\.0\d+ USD", saved)
    assert re.search(r"A loss of 0\.0\d+ USD", lost) and "Saved" not in lost
    assert "and summaries 0.0" in server.cli("explain", talks["loses"][1][3]).stdout
    explained = json.loads(server.cli("explain", talks["saves"][1][-1], "--json").stdout)
    assert explained["bill"]["prices"][0]["saved_price"] == pytest.approx(
        explained["calls"][0]["bill"]["saved_price"]
    )
    asked = ("会员说明", "安装说明", "预售说明")
    footers = [server.cli("run", server.path / "saves.yml", query, "-c").stderr for query in asked]
    assert " cached, " in footers[-1] and "for Dify's prompts. Saved 0.0" in footers[-1]


def test_a_provider_that_reports_no_usage_gives_no_saving(server):
    _, (_, run) = converse(server, "saves", QUERIES[0], "Unbilled")
    assert "reported no usage" in (text := server.cli("explain", run).stdout) and "USD" not in text
    assert data(server, f"runs/{run}").json()["bill"]["prices"] == []


def test_an_appended_call_is_replayed_and_compiled_again_as_it_was(server):
    _, (*_, run) = converse(server, "saves", *QUERIES[::-1])
    sent = server.model.requests[-1]
    (node,) = [node for node in data(server, f"runs/{run}").json()["trace"]["nodes"] if node["calls"]]
    path, (call,) = f"runs/{run}/nodes/{node['index']}", node["calls"]
    assert call["mode"] == "appended"
    for asked in ({}, {"budget": "auto"}):
        assert data(server, f"{path}/replay", asked).ok
        assert server.model.requests[-1] is not sent and server.model.requests[-1].json == sent.json
    again = data(server, f"{path}/what-if", budget="auto").json()
    assert again["messages"] == call["messages"]
    assert again["bill"]["price"] == pytest.approx(call["bill"]["price"], rel=0.1)


@pytest.mark.parametrize(
    ("app", "locale", "words", "total", "colour"),
    [
        ("saves", "en-GB", "Saved 0.0", "Cost saved", GREEN),
        ("loses", "en-GB", "A loss of 0.0", "Loss", RED),
        ("loses", "zh-CN", "亏损 0.0", "亏损", RED),
    ],
)
def test_each_view_says_which_it_was(open_page, server, talks, app, locale, words, total, colour):
    conversation, runs = talks[app]
    page = open_page(f"inspect?app={app}", locale=locale)
    expect(page.locator(f"tr:has(a[href*='{conversation}'])").get_by_text(words)).to_have_css("color", colour)
    page.goto(f"{server.url}/#/inspect?conversation={conversation}")
    expect(page.locator(f".totals dt:text-is('{total}') + dd")).to_have_css("color", colour)
    page.goto(f"{server.url}/#/inspect?conversation={conversation}&run={runs[-1]}")
    for part in (".view-bar", ".bill"):
        expect(page.locator(part).get_by_text(words)).to_have_css("color", colour)
    expect(page.locator("body")).not_to_contain_text(re.compile("NaN|undefined"))


def test_what_if_and_compare_know_auto(open_page, talks):
    conversation, runs = talks["saves"]
    page = open_page(f"inspect?conversation={conversation}&run={runs[-1]}&view=what-if")
    compiled, auto = (
        page.get_by_role("region", name="With this budget"),
        page.get_by_role("checkbox", name="Auto"),
    )
    expect(auto).to_be_checked()
    expect(compiled.locator(".budget")).to_contain_text(
        re.compile("provider's cache.*Estimated.*Saved", re.S)
    )
    page.get_by_role("slider").fill("700")
    expect(compiled).to_contain_text("of 700 tokens")
    auto.click()
    expect(page.get_by_role("button", name="Ask the model with the auto budget")).to_be_visible()
    page.get_by_role("link", name="Compare").click()
    expect(page.locator(".sides .bill")).to_have_count(2)
    assert all(bar.bounding_box()["width"] > 50 for bar in page.locator(".sides .bar .faithful").all())


def test_a_trace_with_no_bill_is_still_shown(open_page, server, tmp_path):
    folder = shutil.copytree(SAMPLES / "0.1.0", tmp_path / "apps")
    then = json.loads((folder / "made.json").read_text(encoding="utf-8"))["explained"]
    with Serving(folder, server.model, folder / "chatloom.db") as old:
        page = open_page(f"inspect?conversation={then['conversation_id']}", old.url)
        expect(page.locator(".totals")).to_contain_text("Estimated from tokens")
        page.goto(f"{old.url}/#/inspect?conversation={then['conversation_id']}&run={then['run_id']}")
        expect(page.locator(".budget strong")).to_have_text(str(then["calls"][0]["tokens"]))
        expect(page.locator(".bill")).to_have_count(0)
        page.goto(f"{old.url}/#/inspect")
        expect(page.locator("tbody")).to_contain_text(re.compile("% (fewer|more) tokens"))
