import json
import os
import subprocess
import sys
from dataclasses import asdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError

from chatloom.context import BudgetError, Memory, Options, Passage, compile_prompt
from chatloom.context.tokens import count_tokens
from tests.context.shop import BREEZE, POLICIES, SYSTEM, A, B, Chat, order, text_of

FRAGMENTS = [
    *("Kettle A", "It weighs 2 kg", "the first one", "which is lighter?", "第二款", "该产品很轻", "それは"),
    *(". ", "。", "？", ":", " ", "\n", "\n\n", "\r\n", "\t", "# ", "- ", "1. ", "  ", "price"),
    *("| a | b |", "|---|---|", "```", "<p>", "</p>", "<li>", "<tr>", "<think>", "</think>", "<C>"),
    *("![](/a.png)", '{"id":', "}", "[", chr(0xD800), chr(0)),
]
texts = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=4), max_size=30).map("".join)
ids, titles = st.sampled_from(["", "1", "a"]), st.sampled_from(["", "A", "a.md"])
passages = st.lists(st.builds(Passage, ids, titles, texts), max_size=4)
keys = st.sampled_from(["id", "price", "", "名"])
values = st.recursive(
    st.none() | st.integers() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner),
    max_leaves=8,
)
turns = st.fixed_dictionaries({"query": texts, "answer": texts, "passages": passages, "data": values})
options = st.builds(
    Options,
    whole_passages=st.booleans(),
    citations=st.booleans(),
    evidence_last=st.booleans(),
    max_tokens=st.sampled_from([{}, {"context": 20}]),
    deny_fields=st.sampled_from([(), ("price",)]),
    echoed_tags=st.sampled_from([(), ("C",)]),
)
counters = st.sampled_from([count_tokens, len, lambda text: len(text) // 4])


@settings(max_examples=100)
@given(st.lists(turns, min_size=1, max_size=4), st.integers(0, 250), options, counters)
def test_any_prompt_fits_alternates_and_is_tiled_by_its_spans(conversation, room, options, counter):
    chat = Chat(options=options, counter=counter)
    for turn in conversation:
        query = turn["query"]
        budget = counter(SYSTEM) + counter(query) + 2 + room
        prompt = chat.peek(query, turn["passages"], turn["data"], budget=budget)
        contents = [message["content"] for message in prompt.messages]
        assert max(counter("\n".join(contents)), sum(map(counter, contents))) == prompt.tokens <= budget
        assert contents[0].startswith(SYSTEM)
        assert contents[-1].endswith(query)
        assert all(content.strip() for content in contents[:-1])
        exchanges = ["user", "assistant"] * (len(contents) // 2 - 1)
        assert [message["role"] for message in prompt.messages] == ["system", *exchanges, "user"]
        reached = [0] * len(contents)
        for span in prompt.spans:
            assert span.start == reached[span.message] < span.end
            reached[span.message] = span.end
        assert reached == [len(content) for content in contents]
        chat.memory.add_turn(**turn)


@given(st.lists(passages, max_size=6))
def test_citation_numbers_are_distinct_and_survive_a_round_trip(retrievals):
    chat = Chat(5000)
    for retrieved in retrievals:
        shown = chat.ask("Kettle A price", retrieved).sources
        assert len({excerpt.number for excerpt in shown}) == len(shown)
        chat.memory = Memory.from_json(chat.memory.to_json())
        again = {(e.passage.title, e.passage.text): e.number for e in chat.peek("Kettle", retrieved).sources}
        assert all(again.get((e.passage.title, e.passage.text), e.number) == e.number for e in shown)


def test_spans_name_their_origins():
    chat = Chat(2000)
    chat.ask("About kettle A", [A], answer="A fine kettle.")
    chat.memory.set_summary("Shopping.", 1)
    prompt = chat.peek("Kettle A or Kettle B?", [B], {"stock": 3})
    found = {s.origin: prompt.messages[s.message]["content"][s.start : s.end] for s in prompt.spans}
    assert found.pop("carried").startswith("Kettle A\n")
    assert found == {
        "template": "\n\n",
        "summary": "Shopping.",
        "evidence": f"Kettle B\n{B.text}",
        "data": '{"stock":3}',
        "history": "A fine kettle.",
        "query": "Kettle A or Kettle B?",
    }


def test_fixed_parts_that_do_not_fit_are_refused_with_the_numbers():
    exact = compile_prompt(system=SYSTEM, query="Hello", budget=100).tokens
    assert compile_prompt(system=SYSTEM, query="Hello", passages=[A], budget=exact).tokens == exact
    with pytest.raises(BudgetError, match=f"need {exact} tokens, and the budget is {exact - 1}"):
        compile_prompt(system=SYSTEM, query="Hello", budget=exact - 1)


def test_evidence_can_come_last():
    prompt = Chat(options=Options(evidence_last=True)).peek("Price?", [A])
    assert [message["content"] for message in prompt.messages] == [SYSTEM, f"{prompt.context}\n\nPrice?"]


def test_many_long_passages_fit_and_the_record_of_cuts_stays_small():
    passages = [
        Passage(str(n), f"Fan F{n}", " ".join(f"Blade {k} of fan F{n} is grey." for k in range(40)))
        for n in range(50)
    ]
    prompt = compile_prompt(query="Blade 7 of fan F3?", passages=passages, budget=1500)
    assert "Blade 7 of fan F3 is grey." in prompt.context
    assert 0 < len(prompt.dropped) <= 40
    assert len(json.dumps([asdict(dropped) | {"texts": ()} for dropped in prompt.dropped])) < 10_000


def test_chinese_that_fits_is_not_cut():
    text = "".join(f"第{n}条规定了退换货的办法。" for n in range(150))
    assert compile_prompt(query="退货", passages=[text], budget=8192 - 450).context == text


def test_counting_takes_any_text():
    assert count_tokens("") == 0
    assert count_tokens("hello world") == 2
    assert count_tokens("<|endoftext|>") > 1
    assert count_tokens("a" + chr(0xD800)) == count_tokens("a" + chr(0xFFFD))
    assert 10_000 < count_tokens("a" * 200_000) < 100_000


@pytest.mark.parametrize(
    "bad",
    [
        {"carry": -1},
        {"min_tokens": {"kb": 9}, "max_tokens": {"kb": 8}},
        {"deny_fields": "phone"},
        {"echoed_tags": [""]},
    ],
)
def test_bad_options_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        Options(**bad)
    with pytest.raises(ValidationError, match=next(iter(bad))):
        TypeAdapter(Options).validate_python(bad)


def test_a_config_can_carry_everything_or_one_turn():
    load = TypeAdapter(Options).validate_python
    assert load({"carry": True}).carry is True
    assert type(load({"carry": 1}).carry) is int


def long_chat():
    chat = Chat(250)
    for n in range(80):
        passages = [Passage(f"p{n}", f"Fan F{n}", f"{POLICIES[n % 4].text} Fan F{n} is quiet."), BREEZE]
        chat.memory.add_turn(query=f"Fan F{n}?", answer="Quiet.", passages=passages, data=order(f"SO-{n}"))
    return text_of(chat.peek("Can fan F12 from order SO-70 be wrapped or returned?", [A]))


def test_the_result_does_not_depend_on_the_process():
    code = "from tests.context.test_prompt import long_chat; print(ascii(long_chat()))"
    environment = os.environ | {"PYTHONHASHSEED": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    other = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert other.strip() == ascii(long_chat())


@pytest.mark.parametrize("wrong", [{"query": None}, {"budget": 300.0}, {"budget": "300"}])
def test_an_argument_of_the_wrong_type_is_named(wrong):
    with pytest.raises(TypeError, match="budget a whole number"):
        compile_prompt(**{"query": "Hi", "budget": 300} | wrong)
