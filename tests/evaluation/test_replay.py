"""The free pass over the store."""

import asyncio
import json
import random
import sqlite3
from contextlib import closing
from datetime import datetime
from unittest.mock import patch

import pytest

from chatloom import App, Runtime
from chatloom.errors import ModelError
from chatloom.evaluation import measuring
from chatloom.runtime.retriever_resources import sources_from_resources
from chatloom.settings import default_database
from chatloom.store.database.connection import Database
from chatloom.store.journal.records import RunRecord
from chatloom.store.journal.transcripts import ImportedTurn, append_turns
from chatloom.testing import ScriptedModel
from tests import apps
from tests.agents.parts import agent_node, call, mixed, order, tool_node
from tests.evaluation import shop
from tests.evaluation.shop import WEIGHTS, build, handle_turn, record, rows, tokens_sent, weight_turn
from tests.models.mock import MockProvider, Raw, Refusal

NETWORK = '[network]\nallow = ["127.0.0.1"]'


def redate(seconds):
    with closing(sqlite3.connect(default_database())) as store, store:
        store.execute(f"UPDATE runs SET created_at = {seconds}")


def test_each_budget_has_a_row_that_names_what_it_lost(chatloom, folder):
    app = build(folder)
    record(app, [weight_turn("Aurora"), ("Thanks!", "Any time.")], [handle_turn("Cedar")])
    found = rows(chatloom, app, "--budgets", "auto,60")
    assert [(row["budget"], row["turns"], row["scored"], row["kept"]) for row in found.values()] == [
        (None, 3, 2, 100),
        (60, 3, 2, 50),
        ("auto", 3, 2, 100),
    ]
    (worst,) = found["60"]["worst"]
    assert worst["lost"] == [{"text": shop.secret("Cedar"), "origin": "evidence"}]
    shown = chatloom("evaluate", app, "--budgets", 60).stdout
    assert "lost: Wood for the Cedar" in shown
    assert "cannot see a gain" in shown
    assert "too small" in shown


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("budget", [None, 150, "auto"])
def test_a_replay_sends_what_a_real_run_would_have(chatloom, folder, seed, budget):
    chance = random.Random(seed)
    talk = [chance.choice([weight_turn, handle_turn])(chance.choice([*WEIGHTS])) for _ in range(6)]
    app = build(folder, config="rewrite_query = false")
    record(app, talk, budget=chance.choice([None, 90, "auto"]))
    row = rows(chatloom, app, "--budgets", "150,auto")[str(budget or "none")]
    assert row["tokens"] == tokens_sent(record(app, talk, budget=budget, store=False))


def test_the_bill_follows_the_cache_and_its_lifetime(chatloom, folder):
    app = build(folder)
    talk = [weight_turn("Aurora")] * 6
    record(app, talk)
    redate("1e9 + 100 * turn")
    warm = rows(chatloom, app, "--budgets", "auto")["auto"]
    assert warm["bill"] < 0.4 * warm["tokens"]
    assert warm["price"] == pytest.approx(warm["bill"] * 0.15 / 1e6, rel=0.01)
    for terms in ("cache_discount = 0", "cache_discount = 0.9\ncache_lifetime = 30"):
        (folder / "chatloom.toml").write_text(f'[models."gpt-4o-mini"]\n{terms}')
        cold = rows(chatloom, app, "--budgets", "auto")["none"]
        assert cold["bill"] > 0.95 * cold["tokens"]


def test_nothing_is_called_and_the_store_is_unchanged(chatloom, folder, provider):
    calls = []
    parcel = json.dumps({"parcel": {"carrier": "Heron Freight", "tracking": "88412"}}).encode()
    with MockProvider(Raw(parcel, "application/json")) as site:
        before = {
            "post": apps.http(f"{site.origin}/orders", method="post"),
            "refund": tool_node("refund", why=mixed("{{#sys.query#}}")),
        }
        app = build(
            folder, shop.nodes("{{#context#}} {{#post.body#}} {{#refund.text#}}", **before), config=NETWORK
        )
        talk = [("Where is it?", "Heron Freight has it, as 88412.")] * 2
        results = record(app, talk, tools={"refund": lambda why: calls.append(why) or "Refunded."})
        with closing(sqlite3.connect(default_database())) as store:
            stored = list(store.iterdump())
            row = rows(chatloom, app)["none"]
            assert list(store.iterdump()) == stored
        assert (len(site.requests), len(calls), provider.requests) == (2, 2, [])
    assert (row["replayed"], row["scored"], row["kept"], row["tokens"]) == (2, 2, 100, tokens_sent(results))


@pytest.mark.parametrize("strategy", ["function_calling", "react"])
def test_an_agent_gets_its_recorded_results(chatloom, folder, strategy):
    app = build(
        folder, {"agent": agent_node("order", strategy=strategy), "answer": apps.answer("{{#agent.text#}}")}
    )
    replies = call("order", number="7"), "Heron-7 carries it. Phone 555-0100."
    if strategy == "react":
        replies = (
            'Action: {"action": "order", "action_input": {"number": "7"}}',
            f"Final Answer: {replies[1]}",
        )
    talk = [("Who carries order 7?", *replies)]
    results = record(app, talk, tools={"order": order})
    found = rows(chatloom, app, "--budgets", 300)
    assert (found["none"]["kept"], found["none"]["tokens"]) == (100, tokens_sent(results))
    real = record(app, talk, tools={"order": order}, budget=300, store=False)
    assert found["300"]["tokens"] == tokens_sent(real) < tokens_sent(results)


def routed():
    classes = [{"id": "goods", "name": "Goods"}, {"id": "chat", "name": "Small talk"}]
    sort = {"type": "question-classifier", "model": apps.model(), "classes": classes}
    graph = shop.nodes(sort=sort | {"query_variable_selector": ["sys", "query"]}) | {
        "hello": apps.answer("Hi.")
    }
    edges = [("start", "sort"), ("sort", "find", "goods"), ("sort", "hello", "chat")]
    return graph, [*edges, ("find", "llm"), ("llm", "answer")]


def test_branches_are_the_recorded_ones_and_failed_turns_are_named(chatloom, folder):
    app, (query, answer) = build(folder, *routed()), weight_turn("Dune")
    talk = [
        ("Hello", '{"category_id": "chat"}'),
        ("Boom", ModelError("Down.")),
        (query, '{"category_id": "goods"}', answer),
    ]
    results = record(app, talk)
    row = rows(chatloom, app)["none"]
    assert (row["turns"], row["replayed"], row["scored"]) == (3, 2, 1)
    assert row["tokens"] == tokens_sent(results[::2])
    assert [(turn["turn"], turn["run_id"]) for turn in row["not_replayed"]] == [(2, results[1].run_id)]
    assert "1 turn could not be replayed" in chatloom("evaluate", app).stderr


def test_rounds_code_variables_and_forms_are_replayed_in_a_workflow(chatloom, folder):
    graph = {
        "list": apps.code(
            "def main(text): return {'names': text.split()}", {"names": "array[string]"}, text="start.text"
        ),
        "each": {
            "type": "iteration",
            "iterator_selector": ["list", "names"],
            "output_selector": ["llm", "text"],
            "start_node_id": "in",
        },
        "in": {"type": "iteration-start", "iteration_id": "each"},
        "find": apps.retrieval(top_k=2, query="each.item", iteration_id="each"),
        "llm": apps.llm("{{#context#}}", "{{#each.item#}}", context="find.result", iteration_id="each"),
        "ask": {"type": "human-input", "user_actions": [{"id": "yes", "title": "Send"}]},
        "end": apps.end(texts="each.output"),
    }
    edges = [
        ("start", "list"),
        ("list", "each"),
        ("in", "find"),
        ("find", "llm"),
        ("each", "ask"),
        ("ask", "end", "yes"),
    ]
    path = build(folder, graph, edges, mode="workflow", inputs=[apps.field("text")])

    async def run():
        model = ScriptedModel([weight_turn("Aurora")[1], handle_turn("Dune")[1]])
        async with Runtime(database=default_database(), model=model) as runtime:
            app = App.load(path)
            paused = await runtime.run(app, inputs={"text": "Aurora Dune"})
            return await runtime.submit(app, paused.forms[0].token, "yes")

    result = asyncio.run(run())
    found = rows(chatloom, path, "--budgets", 40)
    assert (found["none"]["kept"], found["none"]["tokens"]) == (100, tokens_sent([result]))
    assert [lost["text"] for lost in found["40"]["worst"][0]["lost"]] == [shop.secret("Dune")]


def brought_over(path, *turns):
    """Stores turns as `cutover` does: with their citations, and no trace."""
    app, database = App.load(path), Database(default_database())
    told = []
    for at, (query, answer, *names) in enumerate(turns):
        run = RunRecord(
            f"m{at}", app.name, "ann", "c1", query, {}, [], 1e9 + at, status="succeeded", answer=answer
        )
        cited = [
            {"content": text, "document_name": title}
            for name in names
            for title, text in shop.pages(name).items()
        ]
        told.append(ImportedTurn(run, sources_from_resources(app, cited), app.plan.model_nodes))

    async def write():
        await database.write(lambda connection: append_turns(connection, told))
        await database.close()

    asyncio.run(write())


def test_turns_from_dify_are_rebuilt_from_their_citations(chatloom, folder):
    app = build(folder, *routed())
    brought_over(app, (*handle_turn("Cedar"), "Cedar"), ("Hello", "Hi."))
    found = rows(chatloom, app, "--budgets", 60)
    assert [(row["turns"], row["replayed"], row["kept"]) for row in found.values()] == [
        (2, 1, 100),
        (2, 1, 0),
    ]
    assert "node sort" in found["none"]["not_replayed"][0]["reason"]


@pytest.mark.parametrize("is_read", [True, False])
def test_a_result_that_was_not_recorded_is_not_fetched(chatloom, folder, is_read):
    with MockProvider() as site:
        system = "{{#context#}}" + "{{#post.body#}}" * is_read
        app = build(folder, shop.nodes(system, post=apps.http(site.origin, method="post")), config=NETWORK)
        brought_over(app, (*weight_turn("Cedar"), "Cedar"))
        row = rows(chatloom, app)["none"]
        assert site.requests == []
    assert row["kept"] == 100
    assert any("taken to be empty" in note for note in row["notes"]) is is_read


def test_another_export_or_config_is_compared(chatloom, folder):
    app = build(folder, shop.nodes("Returns are free within 45 days. {{#context#}}"))
    record(app, [("Can I send it back?", "Yes, for 45 days.")], [handle_turn("Dune")])
    apps.write(folder, apps.export(shop.nodes()), "edited")
    (folder / "tight.toml").write_text("[apps.shop]\nbudget = 60")
    found = rows(chatloom, app, "--against", "edited.yml", "--against", "tight.toml")
    lost = {
        name: [one["text"] for turn in row["worst"] for one in turn["lost"]] for name, row in found.items()
    }
    assert lost == {
        "shop.yml": [],
        "edited.yml": ["Returns are free within 45 days."],
        "tight.toml": [shop.secret("Dune")],
    }
    build(folder)
    in_place = rows(chatloom, app)["none"]
    assert in_place["kept"] == 50
    assert any("another version" in note for note in in_place["notes"])


def test_an_edited_search_needs_the_option(chatloom, folder):
    app = build(folder)
    record(app, [weight_turn("Aurora")])
    apps.write(folder, apps.export(shop.nodes() | {"find": apps.retrieval(top_k=1)}), "fewer")
    same, edited = rows(chatloom, app, "--against", "fewer.yml").values()
    assert same["tokens"] == edited["tokens"]
    assert any("was edited" in note for note in edited["notes"])
    same, edited = rows(chatloom, app, "--against", "fewer.yml", "--search").values()
    assert edited["tokens"] < same["tokens"]


def test_turns_are_chosen_by_user_date_and_seed(chatloom, folder):
    app = build(folder)
    for user in ("ann", "bob"):
        record(app, *([handle_turn(name), weight_turn(name)] for name in WEIGHTS), user=user)
    redate(f"{datetime(2026, 3, 1, 12).timestamp()} + (rowid - 1) / 2 * 86400 + turn")

    def chosen(*options):
        row = rows(chatloom, app, "--budgets", 60, *options)["60"]
        return row["turns"], sorted(turn["conversation_id"] for turn in row["worst"])

    assert chosen()[0] == 16
    assert chosen("--user", "bob")[0] == 8
    assert chosen("--since", "2026-03-04", "--until", "2026-03-06", "--user", "bob")[0] == 4
    assert chosen("--sample", 5) == chosen("--sample", 5)
    assert chosen("--sample", 5)[0] == 5
    assert len({str(chosen("--sample", 5, "--seed", seed)) for seed in range(3)}) > 1
    assert "None of the 16 turns" in chatloom("evaluate", app, "--user", "eve", code=1).stderr


def test_a_stopped_evaluation_goes_on_and_leaves_nothing_behind(chatloom, folder, home):
    app = build(folder)
    record(app, *([handle_turn(name)] for name in WEIGHTS))
    whole, score, scored = rows(chatloom, app, "--budgets", 60), measuring._score, []

    def interrupted(turn, *arguments, **named):
        scored.append(turn.conversation)
        if len(scored) == 3:
            raise KeyboardInterrupt
        score(turn, *arguments, **named)

    with patch.object(measuring, "_score", interrupted):
        chatloom("evaluate", app, "--budgets", 60, code=130)
        assert rows(chatloom, app, "--budgets", 60) == whole
    assert len(scored) == 5
    assert not list((home / "evaluations").iterdir())


def test_a_threshold_decides_the_exit_code_and_enough_turns_a_recommendation(chatloom, folder):
    app = build(folder)
    record(app, *([handle_turn(name)] for name in [*WEIGHTS] * 10))
    assert "60 keeps 0.0%" in chatloom("evaluate", app, "--budgets", 60, "--min-kept", 90, code=1).stderr
    assert "stay with none" in chatloom("evaluate", app, "--budgets", 60).stdout
    record(app, *([weight_turn(name)] for name in [*WEIGHTS] * 10), user="ann")
    found = rows(chatloom, app, "--budgets", "60,200", "--user", "ann", "--min-kept", 90)
    assert [name for name, row in found.items() if row["recommended"]] == ["60"]


def test_with_nothing_to_score_there_is_no_figure_and_no_pass(chatloom, folder, home):
    app = build(folder)
    assert "has no conversation" in chatloom("evaluate", app, code=1).stderr
    assert not (home / "chatloom.db").exists()
    record(app, [("Hello", "Hi.")])
    assert {row["kept"] for row in rows(chatloom, app, "--min-kept", 0, code=1).values()} == {None}


def test_a_failed_request_takes_its_failure_branch_again_without_being_sent(chatloom, folder):
    with MockProvider(Refusal(500, "Down.")) as site:
        post = apps.http(site.origin, method="post", error_strategy="fail-branch")
        edges = [("start", "post"), ("post", "find", "fail-branch"), ("find", "llm"), ("llm", "answer")]
        graph = shop.nodes("{{#context#}} {{#post.error_message#}}", post=post)
        app = build(folder, graph, edges, config=NETWORK)
        results = record(app, [weight_turn("Aurora")])
        row = rows(chatloom, app)["none"]
        assert len(site.requests) == 1
    assert (row["replayed"], row["kept"], row["tokens"]) == (1, 100, tokens_sent(results))


def test_an_attached_document_is_replayed_from_its_recorded_text(chatloom, folder):
    read = {"type": "document-extractor", "variable_selector": ["sys", "files"]}
    graph = {"read": read, "llm": apps.llm("{{#read.text#}}", memory=True)}
    path = build(folder, graph | {"answer": apps.answer("{{#llm.text#}}")})
    query, answer = weight_turn("Cedar")

    async def run():
        async with Runtime(database=default_database(), model=ScriptedModel(answer)) as runtime:
            return await runtime.run(App.load(path), query, files=[folder / "docs" / "Cedar.md"])

    result = asyncio.run(run())
    row = rows(chatloom, path)["none"]
    assert (row["scored"], row["kept"], row["tokens"]) == (1, 100, tokens_sent([result]))


def test_edited_code_is_run_in_place_of_its_recorded_result(chatloom, folder):
    def graph(text):
        rule = apps.code(f"def main(): return {{'text': {text!r}}}", {"text": "string"})
        return shop.nodes("{{#rule.text#}} {{#context#}}", rule=rule)

    app = build(folder, graph("Returns are free within 45 days."))
    record(app, [("Can I send it back?", "Yes, for 45 days.")])
    apps.write(folder, apps.export(graph("Be kind.")), "edited")
    assert [row["kept"] for row in rows(chatloom, app, "--against", "edited.yml").values()] == [100, 0]


def test_an_agents_turn_from_dify_is_not_replayed(chatloom, folder):
    app = build(folder, {"agent": agent_node("order"), "answer": apps.answer("{{#agent.text#}}")})
    brought_over(app, ("Who carries order 7?", "Heron."))
    row = rows(chatloom, app, code=1)["none"]
    assert row["replayed"] == 0 and "node agent" in row["not_replayed"][0]["reason"]
