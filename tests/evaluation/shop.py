"""A shop whose answers each rest on one known sentence, and ways to record and evaluate its chats."""

import asyncio
import json

from chatloom import App, Runtime
from chatloom.settings import default_database
from chatloom.testing import ScriptedModel
from tests import apps
from tests.chat import documents

WEIGHTS = {"Aurora": 917, "Borealis": 1432, "Cedar": 2655, "Dune": 781}
PADDING = " and ".join(f"polished by hand {letter}" for letter in "BCDEFGHJKLMNOPQRS")
CACHED = '[models."gpt-4o-mini"]\ncache_discount = 0.9\n'


def fact(name):
    return f"The {name} kettle weighs {WEIGHTS[name]} grams."


def secret(name):
    """The text is too long for a tight budget, however the compiler ranks it."""
    return f"Wood for the {name} kettle is {PADDING} until workshop {WEIGHTS[name] + 5} carves the handle."


def pages(name):
    return {name: fact(name), f"{name}-wood": secret(name)}


def weight_turn(name):
    return f"How heavy is the {name} kettle?", f"It comes to {WEIGHTS[name]} grams."


def handle_turn(name):
    return f"Describe the {name} kettle.", f"Workshop {WEIGHTS[name] + 5} carves the handle."


def nodes(system="Answer from: {{#context#}}", **before):
    return before | {
        "find": apps.retrieval(top_k=2),
        "llm": apps.llm(system, memory=True, context="find.result"),
        "answer": apps.answer("{{#llm.text#}}"),
    }


def build(folder, graph=None, edges=None, *, config="", name="shop", **parts):
    documents(folder, **{title: text for name in WEIGHTS for title, text in pages(name).items()})
    (folder / "chatloom.toml").write_text(f'knowledge = "./docs"\n{config}\n{CACHED}', encoding="utf-8")
    return apps.write(folder, apps.export(graph or nodes(), edges, **parts), name)


def record(path, *talks, user="default", store=True, **options):
    """A talk is a list of turns, each a query and the model's replies. Returns the results."""

    async def play():
        app, results, replies = App.load(path), [], []
        model = ScriptedModel(lambda _: replies.pop(0), 1000)
        database = default_database() if store else None
        async with Runtime(database=database, model=model, **options) as runtime:
            for talk in talks:
                conversation = None
                for query, *replies[:] in talk:
                    results.append(await runtime.run(app, query, conversation_id=conversation, user=user))
                    conversation = results[-1].conversation_id
        return results

    return asyncio.run(play())


def rows(chatloom, *arguments, code=0):
    printed = chatloom("evaluate", *arguments, "--json", code=code).stdout
    return {row["name"]: row for row in json.loads(printed)}


def tokens_sent(results):
    calls = [call for result in results for node in result.nodes for call in node.calls]
    return round(sum(call["tokens"] + call["tool_tokens"] for call in calls) / len(results), 1)
