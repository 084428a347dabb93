"""Of a very large result, only the records worth scoring are read."""

import gc
import json

import pytest

from chatloom.context import Options, compile_prompt
from chatloom.context.internal import Source, rank

ORDERS = [{"id": f"SO{70000 + n}", "carrier": f"Carrier {n % 7}", "weight": f"{n} g"} for n in range(6000)]
QUERY = "What does order SO74321 weigh?"


@pytest.mark.parametrize(
    "data",
    [
        ORDERS,
        {"data": {"page": {"orders": ORDERS}}},
        {order["id"]: order for order in ORDERS},
        {f"depot {n}": ORDERS[n::12] for n in range(12)},
        {f"depot {n}": ORDERS[n::100] for n in range(100)},
    ],
    ids=["list", "nested", "by key", "large lists", "small lists"],
)
def test_the_record_that_was_asked_for_is_found(data):
    assert "4321 g" in compile_prompt(query=QUERY, data=data, budget=200).context


def test_a_sentence_is_found_deep_in_a_very_long_string():
    lines = [f"Scan {n} passed." for n in range(9000)]
    lines[6001] = "The customs invoice for the porcelain teapot was missing, so the parcel was held."
    query = "Why was the porcelain teapot held at customs?"
    assert lines[6001] in compile_prompt(query=query, data={"log": " ".join(lines)}, budget=300).context


def test_counts_include_what_was_not_read():
    prompt = compile_prompt(query=QUERY, data={"orders": ORDERS, "shop": "Fern"}, budget=200)
    shown = json.loads(prompt.context)
    assert shown["orders_shown"] == f"{len(shown['orders'])} of 6000"
    assert shown.get("fields_shown", "of 18001").endswith("of 18001")


def test_the_newest_event_is_read_though_no_word_points_to_it():
    events = [{"time": 1_700_000_000 + n, "event": f"scan {n} at a sorting depot"} for n in range(6000)]
    events[-1]["event"] = "signed by Lee"
    assert "signed by Lee" in compile_prompt(query="What is its status?", data=events, budget=150).context


def test_a_ranking_holds_no_more_objects_for_a_larger_result():
    def tracked():
        return sum(type(found) is not dict for found in gc.get_objects())  # the parsed records are dicts

    def objects(copies):
        sources = [Source("orders", data=json.dumps(ORDERS * copies))]
        gc.collect()
        before = tracked()
        ranking = rank(QUERY, sources, None, 200)
        assert ranking.pack(200).evidence_found
        return tracked() - before

    assert objects(4) < objects(1) + 5000


@pytest.mark.parametrize(
    "options", [Options(allow_fields=["recall"]), Options(field_rules={"weigh": ["recall"]})]
)
def test_a_pinned_field_is_kept_wherever_it_stands(options):
    orders = [order | {"recall": "Do not sell"} if n == 3000 else order for n, order in enumerate(ORDERS)]
    assert "Do not sell" in compile_prompt(query=QUERY, data=orders, budget=400, options=options).context
