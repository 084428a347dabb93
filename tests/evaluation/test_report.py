"""The report, its words, and the arithmetic behind it."""

import random
from string import Formatter

import pytest
from selectolax.lexbor import LexborHTMLParser

from chatloom.evaluation.rates import Rate
from chatloom.evaluation.support import SentText, find_supports
from chatloom.evaluation.words import words
from tests.evaluation.shop import build, handle_turn, record, secret

MARKUP = '</dd><script>alert(1)</script><img src="x" onerror="alert(1)"> {{ 7 * 7 }}'


@pytest.mark.parametrize(("query", "language"), [("Cedar kettle?", "en"), ("介绍一下 Cedar kettle", "zh")])
def test_the_report_stands_alone_and_text_stays_text(chatloom, folder, query, language):
    app = build(folder)
    record(app, [(f"{query} {MARKUP}", handle_turn("Cedar")[1] + MARKUP)])
    chatloom("evaluate", app, "--budgets", "90,auto", "--report", "out/report.html")
    page = LexborHTMLParser((folder / "out" / "report.html").read_text("utf-8"))
    assert page.css_first("html").attributes["lang"] == language
    assert not page.css("script, img, link, [src], [href]")
    assert [point.text(strip=True) for point in page.css("svg .point")] == ["none", "auto", "90"]
    text = page.body.text()
    assert all(part in text for part in (MARKUP, secret("Cedar"), words(language)["no_gains"]))


def test_both_languages_have_every_phrase_with_the_same_blanks():
    def blanks(language):
        return {
            key: {part[1] for part in Formatter().parse(text)} - {None}
            for key, text in words(language).items()
        }

    assert blanks("en") == blanks("zh")


@pytest.mark.parametrize("spread", [0, 0.25])
def test_an_interval_holds_the_true_rate_even_if_conversations_differ(spread):
    chance, held = random.Random(1), 0
    for _ in range(300):
        rates = [0.7 + chance.choice((-spread, spread)) for _ in range(20)]
        rate = Rate.of(
            (str(at), chance.random() < share) for at, share in enumerate(rates) for _ in range(10)
        )
        held += rate.low <= 70 <= rate.high
    assert held >= 0.92 * 300


def test_one_long_conversation_proves_little_and_nearly_all_is_not_all():
    assert Rate.of([("one", True)] * 1000).low < 90 < Rate.of((str(n), True) for n in range(40)).low
    assert str(Rate.of((str(n), n > 0) for n in range(1000))).startswith("99%")


def sent(text, origin="evidence"):
    spans = [{"start": 0, "end": len(text), "origin": origin}]
    return SentText([{"messages": [{"role": "system", "text": text, "spans": spans}]}])


@pytest.mark.parametrize(
    ("given", "origin", "answer", "expected"),
    [
        ("滤芯售价229元。机身是白色的。", "evidence", "滤芯229元一个。", ["滤芯售价229元。"]),
        ("It costs $1,299.00. It is red.", "evidence", "That is 1299 dollars [2].", ["It costs $1,299.00."]),
        (
            '{"a": [{"id": "YQ-884", "to": "\\u4e0a\\u6d77\\u6d66\\u4e1c"}]}',
            "data",
            "YQ-884 寄往上海浦东",
            ["id: YQ-884", "to: 上海浦东"],
        ),
        (
            "I live in Anchorage, Alaska.",
            "history",
            "We ship to Anchorage, Alaska.",
            ["I live in Anchorage, Alaska."],
        ),
        ("Its poles are aluminium. It is red.", "evidence", "Aluminium.", ["Its poles are aluminium."]),
        ("Step 2 is to wait. Rule 1 is rest.", "evidence", "1. Hello there [2]", []),
    ],
)
def test_supports_are_found_across_spellings(given, origin, answer, expected):
    assert [support.text for support in find_supports("Well?", answer, sent(given, origin))] == expected


def test_a_fact_in_other_words_is_kept_and_another_number_is_not():
    (support,) = find_supports("How heavy?", "It weighs 917 grams.", sent("The kettle weighs 917 grams."))
    assert sent("Yes: it weighs 917 grams, as I said.", "history").holds(support)
    assert not sent("The kettle weighs 9170 grams.").holds(support)
    assert not sent("The kettle weighs 91.7 grams.").holds(support)
    assert not sent("The kettle weighs 917 grams.", "query").holds(support)
