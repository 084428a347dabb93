"""A cut must never turn a true document into a false promise. No text here was fitted on."""

import re
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chatloom.context import Options, Passage, compile_prompt
from chatloom.context.query.rewrite import rewrite_query
from tests.context.shop import BREEZE, CLOUD, FOREST, POLICIES, A, B, C, Chat, text_of

STRAYS = [*POLICIES, C, CLOUD]
BUDGETS = range(50, 500, 14)

LIMITED = [
    (
        "Can I use the code on the Pro?",
        "New customers get 15% off with the code HELLO. Type it in at checkout. It works once for each "
        "household. Orders ship as usual. The Pro range is excluded.",
        "15% off",
        "The Pro range is excluded",
    ),
    (
        "is the first gym session free",
        "# Joining\n\nYour first session with a trainer is free. Book it at the desk or in the app. Bring "
        "indoor shoes and a padlock. Towels can be hired.\n\nLockers are emptied each night, and the car "
        "park closes at ten. Guests may come on Fridays.\n\nStudents and day members pay the usual rate.",
        "trainer is free",
        "pay the usual rate",
    ),
    (
        "Can I get the seed grant?",
        "What follows was in force until 2024. Farms of any size may claim a seed grant of $900. Apply by "
        "post. Payment takes a month.",
        "seed grant of $900",
        "until 2024",
    ),
    (
        "疫苗免费吗",
        "# 接种须知\n\n流感疫苗免费接种，到社区医院登记即可。接种后请留观三十分钟。当天避免剧烈运动。\n\n"
        "请携带身份证和接种本，周一到周五上午开诊。\n\n以上面向六十岁以上的本市户籍居民。",
        "免费接种",
        "六十岁以上",
    ),
    (
        "托运行李能带多少",
        "每位旅客可免费托运20公斤行李。超出部分按公斤计费。易碎品请自行妥善包装。特价舱位另行购买。",
        "免费托运20公斤",
        "特价舱位另行购买",
    ),
    (
        "How much is the Lisbon ferry?",
        "| Route | Fare |\n|---|---|\n"
        + "".join(f"| Port {n} | ${n + 20} |\n" for n in range(25))
        + "| Lisbon | $77 |\n| Faro | $81 |\n\nA port tax of $9 comes on top.",
        "$77",
        "port tax of $9",
    ),
    (
        "can tickets be refunded",
        "Tickets can be refunded up to a day before the show. Ask at the box office. Money is returned "
        "within a week.\n\nThese are another matter:\n- matinees\n- festival passes\n- standing places",
        "can be refunded",
        "festival passes",
    ),
]


@pytest.mark.parametrize(("query", "text", "claim", "limit"), LIMITED)
@pytest.mark.parametrize("is_carried", [False, True], ids=["retrieved", "carried"])
def test_a_claim_comes_with_its_limit_or_not_at_all(query, text, claim, limit, is_carried):
    chat, passages = Chat(), [Passage("x", "terms.md", text), *STRAYS]
    if is_carried:
        chat.ask("Hello", passages[:1])
    contexts = [chat.peek(query, passages[is_carried:], budget=budget).context for budget in BUDGETS]
    assert [kept for kept in contexts if claim in kept and limit not in kept] == []
    assert claim in contexts[-1]


@pytest.mark.parametrize(
    ("query", "text", "width", "claim", "limit"),
    [
        (
            "Is the transfer free?",
            "Guests who book three nights or more get a free transfer from Lisbon Airport to any of our "
            "Algarve Inns unless they land after 22:00 or travel in August. ",
            62,
            "free transfer",
            "travel in August",
        ),
        (
            "体检费能报销吗",
            "入职满一年的员工每年可以报销一次体检费用但是须在公司指定的三家医院完成并且金额以八百元为上限。",
            21,
            "可以报销",
            "八百元为上限",
        ),
    ],
)
def test_a_line_that_a_page_broke_is_no_place_to_cut(query, text, width, claim, limit):
    filler = " ".join(passage.text for passage in POLICIES) if text.isascii() else BREEZE.text + FOREST.text
    page = "\n".join(textwrap.wrap(f"{filler} {text}{filler[::-1]}", width))
    contexts = [compile_prompt(query=query, passages=[page], budget=budget).context for budget in BUDGETS]
    squashed = ["".join(kept.split()) for kept in contexts]
    claimed = [kept for kept in squashed if claim.replace(" ", "") in kept]
    assert claimed and all(limit.replace(" ", "") in kept for kept in claimed)


def test_a_section_that_speaks_of_the_user_comes_with_the_rule_that_it_limits():
    def section(position, text):
        return Passage(f"s{position}", "post.md", text, {"segment_position": position})

    rule = section(1, "# Post\n## Rates\n\nPostage is free on every order.")
    limit = section(2, "# Post\n## Far places\n\nOrkney and Shetland pay £12.")
    chat = Chat()
    chat.ask("Hi, I live in Orkney.", [limit])
    contexts = [chat.peek("Is postage free?", [rule, *STRAYS], budget=budget).context for budget in BUDGETS]
    assert all("£12" in kept for kept in contexts if "is free" in kept)
    assert "is free" in contexts[-1]


SNACK = Passage(
    "s",
    "Oat bar",
    "The oat bar is a snack for children and adults. It is rated 4.8 by buyers. A box holds twelve.\n\n"
    "Made on a line that also handles cashews.",
)
BISCUIT = Passage("s", "小熊饼干", "小熊饼干是一款儿童零食。好评率98%。每盒十二包。\n\n生产线也加工腰果。")


@pytest.mark.parametrize("position", [0, 3])
@pytest.mark.parametrize(
    ("told", "query", "passage", "line"),
    [
        ("My son is allergic to nuts.", "A snack for my child?", SNACK, "cashews"),
        ("The little one has a severe nut allergy, where is the shop?", "any snacks?", SNACK, "cashews"),
        ("我儿子对坚果过敏", "有什么零食推荐", BISCUIT, "腰果"),
        ("孩子吃坚果会起疹子，你们几点关门？", "小熊饼干怎么样", BISCUIT, "腰果"),
    ],
)
def test_what_the_user_said_outlasts_the_assistants_answers(told, query, passage, line, position):
    chat = Chat(450)
    for number in range(25):
        asked = told if number == position else f"What about parcel {number}?"
        chat.memory.add_turn(query=asked, answer=f"Parcel {number} is on its way to you now. " * 5)
    prompt = chat.peek(query, [passage, *POLICIES, A, B])
    assert told in text_of(prompt) and line in prompt.context
    assert prompt.tokens > 400


def test_no_unrelated_old_answer_stays_while_a_message_of_the_users_is_left_out():
    chat = Chat()
    for number in range(12):
        chat.memory.add_turn(query=f"Where is box {number} now?", answer=f"On van {number}. " * 6)
    for budget in range(100, 700, 13):
        text = text_of(chat.peek("Do ribbons come in red?", POLICIES, budget=budget))
        if any(f"On van {number}." in text for number in range(9)):
            assert all(f"box {number} now" in text for number in range(12))


@pytest.mark.parametrize(
    ("query", "header", "row", "note"),
    [
        (
            "Which stores repair?",
            "| Store | Street | Repairs |",
            "| Store {0} | {0} Long Road | {1} |",
            "{} of 12 rows",
        ),
        ("哪些诊所能拔牙", "| 诊所 | 地址 | 拔牙 |", "| 第{0}诊所 | 长安路{0}号 | {1} |", "12行中的{}行"),
    ],
)
def test_a_table_is_whole_or_says_how_many_rows_it_lost(query, header, row, note):
    rows = [row.format(number, "Y" if number % 2 else "N") for number in range(12)]
    table, counts = "\n".join([header, "|---|---|---|", *rows]), set()
    for budget in BUDGETS:
        kept = compile_prompt(query=query, passages=[table, *STRAYS], budget=budget).context
        counts.add(count := sum(line in kept for line in rows))
        assert (header in kept) == (count > 0)
        assert (note.format(count) in kept) == (0 < count < 12)
    assert 12 in counts and counts - {0, 12}


@pytest.mark.parametrize(
    ("query", "lead_in", "item", "note"),
    [
        (
            "List everything that cannot be returned",
            "These cannot be returned:",
            "- goods of kind {}",
            "{} of 20 items",
        ),
        ("哪些东西不能带上车", "以下物品不能带上车：", "- 第{}类危险品", "20项中的{}项"),
    ],
)
def test_a_lead_in_never_stands_without_its_items(query, lead_in, item, note):
    items = [item.format(number + 10) for number in range(20)]
    text = f"{A.text}\n\n" + "\n".join([lead_in, *items])
    for budget in BUDGETS:
        kept = compile_prompt(query=query, passages=[text, *STRAYS], budget=budget).context
        count = sum(line in kept for line in items)
        assert (lead_in in kept) == (count > 0)
        assert (note.format(count) in kept) == (0 < count < 20)
        assert count == 20 or budget < 300


def talked(count, words):
    chat = Chat(520)
    for number in range(count):
        answer = " ".join(f"Point {number}-{part} is settled." for part in range(words))
        chat.ask(f"Question {number} on shipping?", [POLICIES[number % 4]], answer=answer)
    return chat


@pytest.mark.parametrize(
    "query",
    [
        "Translate your last answer",
        "auf Deutsch bitte",
        "could you simplify",
        "把上一条翻译成英文",
        "换个说法",
        "讲白话",
    ],
)
def test_a_request_about_the_last_answer_gets_all_of_it(query):
    messages = talked(3, 40).peek(query, [A, B, *STRAYS]).messages
    assert messages[-2]["content"].count("is settled") == 40


@pytest.mark.parametrize(
    "query", ["Summarise our talk", "recap everything", "总结一下我们聊的", "帮我回顾一下"]
)
def test_a_summary_gets_the_conversation_before_any_document(query):
    assert text_of(talked(8, 5).peek(query, [A, B, *STRAYS])).count("is settled") == 40


@pytest.mark.parametrize(
    ("query", "turns", "earlier"),
    [
        ("Where is box {}?", r"\(turns omitted: (\d+)\)", "(earlier, replies omitted)"),
        ("{}号箱在哪？", r"（省略(\d+)轮对话）", "（此前所说，回复略）"),
    ],
)
def test_every_missing_turn_and_answer_is_marked_but_not_as_an_answer(query, turns, earlier):
    chat = Chat(200)
    for number in range(40):
        chat.memory.add_turn(query=query.format(number), answer="It has left the depot. " * 6)
    messages = [message["content"] for message in chat.peek("Thanks").messages[1:-1]]
    questions = "".join(messages[::2])
    shown = [int(number) for number in re.findall(query.replace("?", "").format(r"(\d+)"), questions)]
    assert sum(map(int, re.findall(turns, questions))) + len(shown) == 40
    assert shown == sorted(shown) and len(shown) > len(messages) // 2
    assert earlier in questions
    assert all("depot" in answer for answer in messages[1::2])


def sheet(name, brand, price, area):
    def section(position, text):
        return Passage(f"{name}{position}", f"{name}.md", f"# {name}\n{text}", {"segment_position": position})

    if brand.isascii():
        about = (
            f"The {name} is a {brand} heater for homes. The {name} is quiet, and it has a timer and wheels."
        )
        rows = f"| Item | Value |\n|---|---|\n| Price | ${price} |\n| Area | {area} m² |\n| Cable | 2 m |"
        steps = f"1. Unplug the {name}.\n2. Hold the button for ten seconds.\n3. Plug it in again."
    else:
        about = f"{name}是{brand}的家用净化器。{name}外观简洁，适合卧室和客厅，支持手机控制。"
        rows = f"| 项目 | 参数 |\n|---|---|\n| 售价 | {price}元 |\n| 面积 | {area}平方米 |\n| 线长 | 2米 |"
        steps = f"1. 拔下{name}的插头。\n2. 长按按钮十秒。\n3. 重新通电。"
    return [section(1, f"## 1\n\n{about}"), section(2, f"## 2\n\n{rows}"), section(3, f"## 3\n\n{steps}")]


@pytest.mark.parametrize(
    ("brand", "names", "first", "correction"),
    [
        ("清风", ("清风A3", "清风A3 Pro", "声海Pro"), "清风A3多少钱，面积多大", "不是，我说的是Pro"),
        ("清风", ("清风A3", "清风A3 Pro", "声海Pro"), "清风A3的售价和面积", "Pro那款呢"),
        (
            "Ember",
            ("Ember 2", "Ember 2 Max", "Frost Max"),
            "price and area of the Ember 2?",
            "no, I meant the Max",
        ),
    ],
)
def test_a_correction_asks_the_last_question_of_the_new_subject(brand, names, first, correction):
    plain, meant, other = (sheet(name, brand, 1000 + at, 30 + at) for at, name in enumerate(names))
    chat = Chat(260)
    chat.ask(first, [plain[1], meant[1], plain[0]], answer=f"{names[0]}: 1000, 30.")
    kept = chat.peek(correction, [other[2], other[0], meant[2], meant[0]]).context
    assert "1001" in kept and "31" in kept
    assert re.search("面积|area", rewrite_query(correction, chat.memory))


@pytest.mark.parametrize(
    ("brand", "name", "query"),
    [("清风", "A3 Pro", "A3 Pro多少钱"), ("Ember", "Ember 2", "Ember 2, how much?")],
)
def test_a_price_is_found_in_its_row_and_not_in_the_introduction(brand, name, query):
    about, rows, steps = sheet(name, brand, 1399, 30)
    for passages in (
        [about, steps, rows],
        [Passage("x", "x.md", f"{about.text}\n\n{rows.text}\n\n{steps.text}")],
    ):
        assert "1399" in compile_prompt(query=query, passages=[*passages, *STRAYS], budget=150).context


@pytest.mark.parametrize(
    ("sides", "facts", "query"),
    [
        *(
            ((A, B), ("850 g", "1100 g"), query)
            for query in ("Lighter one?", "Who wins on weight?", "less of a lump to lift", "weight-wise?")
        ),
        *(
            ((BREEZE, FOREST), ("4.2公斤", "7.5公斤"), query)
            for query in ("谁轻一点", "搬起来省力的是", "重量呢")
        ),
    ],
)
def test_a_comparison_gets_both_sides_in_any_wording(sides, facts, query):
    chat = Chat(450)
    for side in sides:
        chat.ask(f"{side.title}?", [side])
    kept = chat.peek(query, POLICIES).context
    assert all(fact in kept for fact in facts)
    tight = chat.peek(query, POLICIES, budget=60)
    named = {excerpt.passage.title for excerpt in tight.sources} | {
        dropped.label for dropped in tight.dropped
    }
    assert {side.title for side in sides} <= named


def test_pinned_lines_and_messages_are_kept_first():
    chat = Chat(130, options=Options(pin_lines=["allergen", "^VIP"]))
    chat.ask("vip 4471?")
    for number in range(20):
        chat.ask(f"I have lost box {number}, my dear old box.")
    label = Passage("l", "Label", f"{A.text}\nAllergens: soya.\n{B.text}")
    text = text_of(chat.peek("Do ribbons come in red?", [*POLICIES, label]))
    assert "Allergens: soya." in text and "vip 4471?" in text


@pytest.mark.parametrize("name", ["Terms*", "legal", "context"], ids=["document", "base", "source"])
def test_a_document_or_a_base_can_be_kept_from_being_cut(name):
    terms = Passage("t", "Terms.pdf", f"{A.text}\n\n{B.text}\n\n{C.text}", {"dataset_name": "Legal"})

    def kept(**options):
        given = {"query": "Kettle B price", "passages": [terms], "options": Options(**options)}
        return {e.text for budget in BUDGETS for e in compile_prompt(budget=budget, **given).sources}

    assert kept(never_cut=[name]) == {terms.text} < kept(never_cut=["other"])


def test_a_pattern_that_is_none_is_refused():
    with pytest.raises(ValueError, match=r"pin_lines.*no regular expression"):
        Options(pin_lines=["("])


@settings(max_examples=60, derandomize=True)
@given(st.lists(st.integers(1, 9), min_size=1, max_size=8), st.integers(0, 40), st.integers(20, 300))
def test_every_gap_in_prose_is_marked_and_nothing_else_is(lengths, asked, budget):
    numbers = iter(range(100))
    text = "\n\n".join(
        " ".join(f"Clause n{next(numbers)}n binds the buyer." for _ in range(n)) for n in lengths
    )
    kept = compile_prompt(query=f"n{asked}n?", passages=[text], budget=budget).context
    last, is_marked = -1, False
    for found in [*re.findall(r"…|(?<=n)\d+(?=n)", kept), sum(lengths)] if kept else ():
        if found != "…":
            assert is_marked == (int(found) != last + 1)
            last = int(found)
        is_marked = found == "…"
