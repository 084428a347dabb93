"""What a call cost beside Dify's prompt. The estimate is checked against a run with no budget."""

from dataclasses import replace
from decimal import Decimal
from functools import partial
from os.path import commonprefix

import pytest

from chatloom.context.tokens import count_tokens
from chatloom.models.base import Finish
from chatloom.models.catalog import profile_of
from chatloom.models.providers import PROVIDERS
from chatloom.models.settings import ModelSettings
from chatloom.prompts.recording.bill import estimated_bill
from chatloom.store.database.connection import Database
from chatloom.store.journal.traces import read_trace
from chatloom.store.queries.bills import total_bill
from chatloom.testing import ScriptedModel
from tests.agents.parts import agent_app, call, node, order, run
from tests.apps import answer, field, llm, load, retrieval, template
from tests.chat import chatting, documents
from tests.prompts.shop import POLICIES

RULES = " ".join(f"Rule {number}: be exact and be kind." for number in range(40))
QUERIES = [f"{topic}说明" for topic in ("退货", "换货", "换货", "发票", "保修", "运费")]
SAY = {"say": answer("{{#m.text#}}")}
FIND = {"find": retrieval(top_k=1)}
SHAPES = {
    "evidence last": FIND | {"m": llm(RULES + "\n{{#context#}}", memory=True, context="find.result")},
    "evidence first": FIND | {"m": llm("{{#context#}}\n" + RULES, memory=True, context="find.result")},
    "a steady value": FIND
    | {"m": llm("{{#start.tone#}} " + RULES + "\n{{#context#}}", memory=True, context="find.result")},
    "a changing value": {"m": llm("Turn {{#sys.dialogue_count#}}. " + RULES, memory=True)},
    "a template": FIND
    | {
        "t": template(
            "{{ tone }} " + RULES + "{% for p in found %}{{ p.content }}{% endfor %}",
            tone="start.tone",
            found="find.result",
        ),
        "m": llm("{{#t.output#}}", memory=True),
    },
    "history": {"m": llm(RULES, memory=True)},
    "a sliding window": {"m": llm(RULES, memory={"window": {"enabled": True, "size": 3}})},
}


class Provider(ScriptedModel):
    """Caches every prefix that it has seen, and charges 1 for a token."""

    def __init__(self, reply=None, **terms):
        super().__init__(reply or (lambda _: f"{len(self.requests)}. " + "A long answer. " * 18), 1000)
        self.info = replace(self.info, **{"prompt_price": Decimal(10**6), "cache_discount": 0.9} | terms)
        self._seen = [""]

    async def stream(self, request):
        async for chunk in super().stream(request):
            yield replace(chunk, usage=self._usage(request)) if isinstance(chunk, Finish) else chunk

    def _usage(self, request):
        said = (f"<{m.role}> {m.text}{[c.arguments for c in m.tool_calls] or ''}\n" for m in request.messages)
        text = str([tool.name for tool in request.tools]) + "".join(said)
        cached = count_tokens(max((commonprefix([text, old]) for old in self._seen), key=len))  # noqa: RUF071
        self._seen.append(text)
        is_marked = any(message.cache_mark for message in request.messages)
        is_cached = cached >= self.info.cache_minimum and (
            is_marked or self.info.cache_unmarked_discount is None
        )
        return self.info.usage(count_tokens(text), 10, cached_tokens=cached * is_cached)


async def talk(folder, shape, budget, model, config=None, **options):
    config = {"knowledge": str(documents(folder, **POLICIES)), "rewrite_query": False} | (config or {})
    app = load(folder, SHAPES[shape] | SAY, config=config, inputs=[field("tone")])
    async with chatting(app, model, budget=budget, **options) as chat:
        return [await chat.ask(query, inputs={"tone": "Be warm."}) for query in QUERIES]


def calls_of(results):
    return [made for result in results for step in result.nodes for made in step.calls]


def summed(results, name):
    return sum(made["bill"][name] for made in calls_of(results))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    "terms", [{}, {"cache_minimum": 450}, {"cache_unmarked_discount": 0.0}], ids=["any", "minimum", "marks"]
)
async def test_difys_price_is_what_a_run_with_no_budget_pays(tmp_path, shape, terms):
    plain, auto = [await talk(tmp_path, shape, budget, Provider(**terms)) for budget in (None, "auto")]
    assert [made["bill"]["saved_price"] for made in calls_of(plain)] == [0] * len(QUERIES)
    assert summed(auto, "faithful_price") == pytest.approx(summed(plain, "price"), rel=0.06)
    assert summed(auto, "price") == pytest.approx(sum(float(result.usage.prompt_price) for result in auto))


async def test_difys_agent_has_its_earlier_rounds_cached(tmp_path):
    script = [*(call("order", f"c{n}", number=f"A{n}") for n in range(4)), "Done."]
    app = agent_app(tmp_path, "order", rounds=10)
    plain, auto = [
        node(await run(app, Provider(script), "Where are my orders?", budget=budget, order=order)).calls
        for budget in (None, "auto")
    ]
    assert plain[-1]["bill"]["cached_tokens"] > plain[-1]["bill"]["uncached_tokens"]
    assert auto[-1]["bill"]["faithful_cached_tokens"] == pytest.approx(
        plain[-1]["bill"]["cached_tokens"], rel=0.1
    )


async def test_more_tokens_can_cost_less_and_fewer_can_cost_more(tmp_path):
    longer = calls_of(await talk(tmp_path, "evidence first", "auto", Provider()))[-1]
    assert longer["tokens"] > longer["faithful_tokens"] and longer["bill"]["saved_price"] > 0
    shorter = calls_of(await talk(tmp_path, "history", 700, Provider()))[-1]
    assert shorter["tokens"] < shorter["faithful_tokens"] and shorter["bill"]["saved_price"] < 0


async def test_a_conversation_that_was_held_before_is_cached_for_dify_too(tmp_path):
    model = Provider("Noted.")
    await talk(tmp_path, "evidence first", "auto", model)
    again = calls_of(await talk(tmp_path, "evidence first", "auto", model))
    assert all(made["bill"]["uncached_tokens"] == 0 and made["bill"]["saved_price"] < 0 for made in again)


async def test_with_no_price_there_are_only_tokens(tmp_path):
    results = await talk(tmp_path, "evidence first", "auto", Provider(prompt_price=Decimal(0)))
    bill = calls_of(results)[-1]["bill"]
    assert bill["cached_tokens"] > 0 and bill["price"] is bill["saved_price"] is None
    assert (results[-1].bill["prices"], results[-1].bill["unpriced_calls"]) == ([], 1)


@pytest.mark.parametrize("when", ["before", "background"])
async def test_summaries_count_against_the_saving(tmp_path, when, database_location):
    model, config = (
        Provider(cache_discount=0.0),
        {"summary": {"every": 2, "when": when, "prompt": "CONDENSE"}},
    )
    results = await talk(tmp_path, "history", 500, model, config, database=database_location)
    database = Database(database_location)
    stored = [await database.read(partial(read_trace, run_id=result.run_id)) for result in results]
    await database.close()
    summaries = [usage for trace in stored for usage in trace["summaries"]]
    assert len(summaries) == sum(r.messages[0].text == "CONDENSE" for r in model.requests) > 0
    (priced,) = total_bill(calls_of(results), summaries)["prices"]
    assert priced["summary_price"] > 100
    assert priced["saved_price"] == pytest.approx(summed(results, "saved_price") - priced["summary_price"])


async def test_a_summary_of_evidence_is_in_its_runs_bill(tmp_path):
    nodes = {"find": retrieval(top_k=10), "m": llm("{{#context#}}", memory=True, context="find.result")}
    app = load(tmp_path, nodes | SAY, config={"evidence_summary": {"prompt": "CONDENSE"}})
    async with chatting(
        app, Provider("好的。"), budget=200, knowledge=documents(tmp_path, **POLICIES)
    ) as chat:
        result = await chat.ask("订单的退货申请要在几天内提交？")
    (priced,) = result.bill["prices"]
    assert priced["summary_price"] > 200
    assert priced["saved_price"] == pytest.approx(summed([result], "saved_price") - priced["summary_price"])


async def test_currencies_are_kept_apart(tmp_path):
    calls = calls_of(await talk(tmp_path, "evidence first", "auto", Provider()))
    yuan = Provider(currency="CNY").info.usage(70, 0).to_json()
    prices = {priced["currency"]: priced["saved_price"] for priced in total_bill(calls, [yuan])["prices"]}
    assert prices == {"USD": pytest.approx(sum(made["bill"]["saved_price"] for made in calls)), "CNY": -70}


async def test_a_request_that_was_not_sent_is_priced_as_one_that_was(tmp_path):
    model = Provider()
    *_, previous, last = calls_of(await talk(tmp_path, "evidence first", "auto", model))
    estimate = estimated_bill(last, model.info, previous)
    for name in ("cached_tokens", "price", "faithful_price"):
        assert estimate[name] == pytest.approx(last["bill"][name], rel=0.1)
    cold = last | {"faithful_start": last["faithful_start"] | {"idle_seconds": 301}}
    assert estimated_bill(cold, replace(model.info, cache_lifetime=300), previous)["cached_tokens"] == 0


@pytest.mark.parametrize(
    ("provider", "name", "discount"),
    [("anthropic", "claude-sonnet-4-5", 0), ("tongyi", "qwen-plus", 0.8), ("openai", "gpt-4o-mini", None)],
)
def test_the_catalogue_says_what_a_request_with_no_marks_gets(provider, name, discount):
    info = profile_of(provider, PROVIDERS[provider], name, ModelSettings()).info
    assert info.cache_unmarked_discount == discount
