import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chatloom.context import Memory, Options, compile_prompt
from chatloom.context.sources import Source
from chatloom.context.text.records import deny_fields
from tests.context.selecting import select
from tests.context.shop import POLICIES, Chat, order, text_of

TEXT = json.dumps(order(), indent=1)


def context(query, data, budget=70, **options):
    return compile_prompt(query=query, data=data, budget=budget, options=Options(**options)).context


@pytest.mark.parametrize(
    "data",
    [
        order(),
        TEXT,
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n }", ",\n }").replace("\n ]", ",\n ]"),
        f"```json\n{TEXT}\n```",
        f"Result [ok]:\n{TEXT}\nDone.",
        TEXT[:-40],
        repr(order()),
        json.dumps(TEXT),
    ],
    ids=["value", "text", "windows", "commas", "fence", "prose", "cut", "python", "twice"],
)
def test_a_field_comes_with_the_ids_that_locate_it(data):
    kept = json.loads(context("What colour is the milk frother?", data).split("\n")[-1])
    assert kept["order_id"] == "SO-1001"
    wanted = {"sku": "K-1", "name": "Milk frother", "colour": "black"}
    assert any(item.items() >= wanted.items() for item in kept["items"])


@pytest.mark.parametrize(
    ("query", "field"),
    [
        ("我的快递单号是多少？", '"trackingNo":"ZX-4100"'),
        ("Where will it be delivered?", '"address":"杭州市文三路 90 号"'),
        ("注文の状況は？", '"status":"shipped"'),
        ("Who handled stage 17?", '"worker":"w17"'),
    ],
)
def test_fields_are_found_across_languages_and_stay_unescaped(query, field):
    assert field in context(query, TEXT)


def test_all_of_it_stays_when_it_fits():
    assert json.loads(context("status?", TEXT, budget=2000)) == order()


def test_data_and_passages_share_the_budget():
    query = "Has my order shipped, and can opened filters be returned?"
    kept = compile_prompt(query=query, passages=POLICIES, data=TEXT, budget=120).context
    assert '"status":"shipped"' in kept
    assert "Opened filters cannot be returned." in kept


def test_a_long_string_is_cut_to_its_sentences():
    results = [{"title": passage.title, "body": f"{passage.text} " * 3} for passage in POLICIES]
    kept = json.loads(context("When do points lapse?", results))
    assert "Points lapse after eighteen months." in kept[-2]["body"]
    assert kept[-1] == {"shown": f"{len(kept) - 1} of {len(results)}"}


def events(when, count=20):
    return [{"created": when(day), "text": f"depot {day}"} for day in range(1, count + 1)]


@pytest.mark.parametrize("query", ["我的快递到哪了？", "any news?"])
@pytest.mark.parametrize("step", [1, -1], ids=["oldest first", "newest first"])
@pytest.mark.parametrize(
    "when", ["2026-01-{:02} 10:00".format, "2026/1/{}".format, "2026年1月{}日".format, "17670{:02}000".format]
)
def test_a_list_in_order_of_time_keeps_its_newest(query, step, when):
    kept = json.loads(context(query, {"no": "YT55", "traces": events(when)[::step]}))
    assert kept["traces"][::step][-1] == {"created": when(20), "text": "depot 20"}


def test_both_ends_stay_since_a_list_may_look_ahead():
    lines = [f"2026-01-{day:02} rain, {day} mm" for day in range(1, 29)]
    assert {lines[0], lines[-1]} <= set(json.loads(context("forecast?", {"days": lines}))["days"])


def test_an_old_event_is_still_found():
    kept = json.loads(context("When was it at depot 3?", {"traces": events("2026-01-{:02}".format)}))
    assert {"created": "2026-01-03", "text": "depot 3"} in kept["traces"]


ITEMS = [{"sku": f"K{n}", "name": f"商品{n}", "qty": n, "price": 10 * n} for n in range(12)]


@pytest.mark.parametrize("budget", range(60, 160, 11))
@pytest.mark.parametrize("query", ["商品7多少钱", "我买了什么", "发票开了吗"])
def test_a_cut_list_says_so_and_holds_whole_records(query, budget):
    kept = json.loads(context(query, {"items": ITEMS}, budget))
    assert kept["items_shown"] == f"{len(kept['items'])} of 12"
    assert [item for item in kept["items"] if item not in ITEMS] == []


def test_one_field_of_every_record_comes_with_its_name():
    kept = json.loads(context("List the prices", {"items": ITEMS}, 150))["items"]
    assert all({"name", "price"} <= item.keys() for item in kept)


def test_a_note_gives_way_to_the_answer():
    kept = [json.loads(context("商品7多少钱", {"items": ITEMS}, budget) or "{}") for budget in range(20, 45)]
    first = next(filter(None, kept))
    assert first["items"][0]["price"] == 70 and "items_shown" not in first
    assert "items_shown" in kept[-1]


def test_a_row_of_a_table_stays_whole():
    rows = [[f"town {n}", n, n * n] for n in range(30)]
    kept = json.loads(context("town 17", {"rows": rows}))["rows"]
    assert rows[17] in kept
    assert [row for row in kept if row not in rows] == []


VALUES = st.recursive(
    st.none() | st.integers() | st.text(max_size=8) | st.dates().map(str),
    lambda inner: (
        st.lists(inner, max_size=5) | st.dictionaries(st.sampled_from(["id", "name", "at", ""]), inner)
    ),
)


@given(st.lists(VALUES, min_size=1), st.integers(10, 80))
def test_any_json_stays_json_and_is_whole_when_it_fits(value, budget):
    json.loads(context("name?", value, budget) or "null")
    assert json.loads(context("name?", value, 100_000)) == value


@pytest.mark.parametrize(
    "text",
    ["parcel ZX-41 left on Monday", "See note [1] and {braces}.", "42", "[" * 300 + "]" * 300],
    ids=["prose", "brackets", "number", "deep"],
)
def test_what_is_not_json_is_text(text):
    assert context("parcel", text, budget=2000) == text


def test_pinned_and_ruled_fields():
    rules = {"shelf": ["bin"]}
    assert context("status?", TEXT, budget=100, field_rules=rules).count('"bin"') < 2
    assert context("Which Shelf?", TEXT, budget=100, field_rules=rules).count('"bin"') == 4
    assert context("status?", TEXT, budget=100, allow_fields=["items.bin"]).count('"bin"') == 4


@pytest.mark.parametrize("name", ["phone", "PHONE", "customer.phone", "customer", "*one"])
@pytest.mark.parametrize(
    "data",
    [
        order(),
        TEXT,
        f"Found:\n{TEXT[:-40]}",
        {"body": TEXT},
        "status: shipped\ncustomer:\n  phone: 13800001111",
    ],
    ids=["value", "text", "cut", "nested", "plain"],
)
def test_the_deny_list_always_wins(name, data):
    assert "13800001111" not in str(deny_fields(data, [name]))
    assert "shipped" in str(deny_fields(data, [name]))
    chat = Chat(3000, options=Options(deny_fields=[name], allow_fields=["phone"]))
    for prompt in (chat.ask("My phone?", data=data), chat.peek("My phone again?")):
        assert "13800001111" not in repr(prompt)


def test_data_with_nothing_to_deny_is_untouched():
    assert deny_fields(TEXT, ["password"]) is TEXT


def test_a_result_is_still_there_next_turn():
    chat = Chat()
    chat.ask("Where is my parcel?", data="parcel ZX-41 left on Monday")
    assert "(1 turn ago) parcel ZX-41 left on Monday" in text_of(chat.peek("What was the parcel number?"))


def test_a_result_outlasts_a_turn_that_looked_nothing_up():
    chat = Chat(300)
    chat.ask("Where is order SO-1001?", data=order())
    chat.ask("What did I buy?")
    assert "SO-1001" in chat.peek("Can I return it?", POLICIES[:1]).context


def test_one_order_does_not_erase_another_but_a_new_look_replaces_the_old():
    chat = Chat(120)
    chat.ask("Order SO-1001?", data=order(status="packing"))
    chat.ask("Order SO-2002?", data=order("SO-2002", "lost", "QQ-9"))
    assert "packing" in chat.peek("What was the status of SO-1001?").context
    chat.ask("Order SO-1001 now?", data=order(status="delivered"))
    kept = chat.peek("What was the status of SO-1001?", budget=3000).context
    assert "delivered" in kept
    assert "packing" not in kept


def test_results_are_kept_by_arguments_show_their_age_and_expire():
    memory = Memory()
    for city, sky in (("Oslo", "snow"), ("Lima", "fog")):
        source = Source("weather", data={"sky": sky}, arguments=f"city={city}")
        memory.add_turn(query=f"Weather in {city}?", answer="Here.", sources=[source], at=1000)

    def ask(now, **options):
        return select("And in Oslo again?", [Source("weather")], memory, 200, Options(**options), now=now)

    kept = ask(1300).sources["weather"]
    assert kept.text.startswith('(city=Oslo, 5 minutes ago) {"sky":"snow"}')
    assert (kept.data[0].value, kept.data[0].age) == ({"sky": "snow"}, 300)
    for late in (ask(1300, result_seconds=60), ask(None, result_turns=0)):
        assert not late.evidence_found
        assert {dropped.reason for dropped in late.dropped} == {"expired"}


@pytest.mark.parametrize(
    ("query", "field"),
    [
        ("QX7T2M的目的地是哪？", '"destination":"LIS"'),
        ("Which class is QX7T2M in?", '"cabin":"economy"'),
        ("QX7T2M是哪天订的？", '"createdAt":"2031-02-03"'),
    ],
)
def test_a_common_key_is_found_under_another_name(query, field):
    legs = [{"flight": f"ZZ{n}", "date": f"2031-03-0{n}", "price": 90 + n} for n in range(1, 4)]
    others = {f"flag_{letter}": 0 for letter in "abcdefghijkl"}
    booking = {"legs": legs, **others, "destination": "LIS", "cabin": "economy", "createdAt": "2031-02-03"}
    data = {"bookings": [{"booking_id": name, **booking} for name in ("HB4K9D", "QX7T2M")]}
    assert field in compile_prompt(query=query, data=data, budget=75).context


def test_a_response_body_may_be_bytes():
    assert (
        compile_prompt(query="状态", data='{"状态": "已发货"}'.encode(), budget=99).context
        == '{"状态":"已发货"}'
    )


@pytest.mark.parametrize(
    "value", ["[555-0100, 555-0101]", "[(home) [555-0100],\n 555-0101]", '"555-0100\n555-0101"']
)
def test_a_denied_value_in_plain_text_is_removed_to_its_end(value):
    kept = deny_fields(f"id: 7\nphone: {value}\nstatus: shipped", ["phone"])
    assert kept.split() == ["id:", "7", "status:", "shipped"]


def test_a_line_from_a_long_code_block_keeps_its_fences():
    lines = [f"option_{number} = {number * 7}" for number in range(300)]
    block = "\n".join(["```ini", *lines, "```"])
    kept = compile_prompt(query="What is option_123?", passages=[block], budget=90).context
    assert kept.index("```ini") < kept.index("option_123 = 861") < kept.rindex("```")


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ('phone: {"home": "555-0100"}', "phone"),
        ('phone: [{"home": "555-0100"}]', "phone"),
        ('customer: {"phone": "555-0100"}', "customer.phone"),
    ],
)
def test_a_label_before_json_is_part_of_its_path(text, name):
    kept = deny_fields(f"{text}\nstatus: shipped", [name])
    assert "555" not in kept and "status: shipped" in kept
