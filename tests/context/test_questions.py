import pytest
from hypothesis import given
from hypothesis import strategies as st

from chatloom.context.query.questions import questions


@pytest.mark.parametrize(
    "parts",
    [
        ["What is the price of kettle A,", " and how heavy is kettle B?"],
        ["Which nuts and bolts fit the rack", " or what glue does the shelf take"],
        ["1) who founded the firm 2)", " where is its main office"],
        ["Two things, then. When does the shop open?", " Who signs for large boxes?"],
        ["What is a mesh filter?", " And: the lamp colour of kettle C"],
        ["kettle A price\n", "kettle B weight"],
        ["清风的滤网在哪里买？", "森语主要适合哪里？"],
        ["清风售价多少，", "森语噪音多大"],
        ["清风售价多少 ", "森语噪音多大"],
    ],
)
def test_several_questions_are_told_apart(parts):
    assert [part.strip() for part in questions("".join(parts))] == [part.strip() for part in parts]


@pytest.mark.parametrize(
    "query",
    [
        "What is the difference between kettle A and kettle B?",
        "When the lamp glows red, what does it mean?",
        "How heavy is the base? I mean the glass kettle.",
        "我买了清风净化器。滤网多久换一次？",
        "用了什么材料，使得任何房间都能摆放？",
    ],
)
def test_one_question_stays_whole_with_its_remarks(query):
    assert questions(query) == [query]


@given(
    st.lists(st.sampled_from([*"?？，。\n /和价格", "what", "什么", "and ", "2) ", "kettle "])).map("".join)
)
def test_no_word_is_lost(query):
    assert [*filter(str.isalnum, "".join(questions(query)))] == [*filter(str.isalnum, query)]
