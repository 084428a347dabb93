from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chatloom.knowledge.indexing.chunking import split
from chatloom.knowledge.settings import Chunking


def contents(text, **settings):
    return [draft.content for draft in split(text, Chunking(**settings))]


def test_each_segment_stands_under_its_headings():
    text = "Kettle A\n====\nSteel.\n\n## Care\n### Scale\nUse vinegar.\n## Soon\n## Code\n```\n# not one\n```"
    assert contents(text) == [
        "# Kettle A\n\nSteel.",
        "# Kettle A\n## Care\n### Scale\n\nUse vinegar.",
        "# Kettle A\n\n## Soon",
        "# Kettle A\n## Code\n\n```\n# not one\n```",
    ]


def test_a_long_table_gives_each_row_its_header_and_a_short_one_stays_whole():
    header = "| Model | Price |\n| --- | --- |\n"
    rows = [f"| KT-{number} | {number} |" for number in range(10)]
    assert contents(header + "\n".join(rows), size=100) == [header + row for row in rows]
    assert contents(f"Prices:\n\n{header}{rows[0]}") == [f"Prices:\n\n{header}{rows[0]}"]


def test_a_sheet_of_questions_and_answers():
    [draft] = split("| 问题 | 答案 | 分类 |\n|-|-|-|\n| 能退吗？ | 能。<br>七天内。 | 售后 |", Chunking())
    assert (draft.content, draft.answer) == ("能退吗？", "能。\n七天内。\n分类: 售后")


def test_chinese_is_cut_between_sentences():
    pieces = contents("这款水壶的容量是一点七升，烧开后会自动断电。" * 60)
    assert len(pieces) > 2
    assert all(piece.endswith("。") and len(piece) <= 400 for piece in pieces)


def test_a_separator_as_dify_writes_it():
    assert contents("One\nmore\n\n# Two\n\n", separator="\\n\\n") == ["One\nmore", "# Two"]


def test_overlap_repeats_whole_sentences():
    text = "Fill it up. Switch it on. Wait a while. Pour it out."
    assert contents(text, size=30, overlap=15) == [
        "Fill it up. Switch it on.",
        "Switch it on. Wait a while.",
        "Wait a while. Pour it out.",
    ]


def test_front_matter_gives_the_title_and_no_other_heading():
    text = '---\ntitle: "Kettle A"\nsidebar: 3\n---\nSteel.\n\n### Care\nUse vinegar.'
    assert contents(text) == ["# Kettle A\n\nsidebar: 3\n\nSteel.", "# Kettle A\n### Care\n\nUse vinegar."]


def test_children():
    [parent] = split("# Care\nUse white vinegar. Rinse it out well.", Chunking(child_size=20))
    assert parent.children == ["Use white vinegar.", "Rinse it out well."]


def test_cleaning_keeps_markdown_links():
    text = "Write  to a@example.com, see https://example.com/x or [this](https://example.com/y)"
    expected = "Write to , see or [this](https://example.com/y)"
    assert contents(text, remove_urls=True, collapse_spaces=True) == [expected]


PARTS = [
    "# ",
    "## ",
    "\n",
    "\n\n",
    "```\n",
    "| a | b |\n",
    "|-|-|\n",
    ". ",
    "。",
    " ",
    "word",
    "水壶",
    "x" * 70,
]


@given(st.lists(st.sampled_from(PARTS), max_size=80).map("".join), st.integers(20, 200), st.booleans())
def test_no_text_is_lost(text, size, overlaps):
    pieces = contents(text, size=size, overlap=size // 4 * overlaps)
    assert all(piece.strip() for piece in pieces)
    assert not Counter(c for c in text if c in "word水壶x") - Counter("".join(pieces))


@given(st.lists(st.sampled_from(PARTS), max_size=80).map("".join), st.integers(20, 200))
def test_a_separators_pieces_keep_to_the_size(text, size):
    assert all(len(piece) <= size for piece in contents(text, size=size, overlap=size // 2, separator="\n\n"))


@pytest.mark.parametrize(
    "matter",
    [
        "--- \ntitle: Kettle A\n---\t\n",
        "\n---\r\n\r\n# a comment\r\nTitle: 'Kettle A'\r\n...\r\n",
        "---\ntitle: >-\n  Kettle\n  A\n---\n",
        '+++\ntitle = "Kettle A"\n+++\n',
    ],
)
def test_front_matter_as_people_write_it(matter):
    assert [draft.content for draft in split(f"{matter}It boils.", Chunking())] == ["# Kettle A\n\nIt boils."]


def test_a_short_document_stays_whole_and_a_long_one_ends_in_no_stub():
    def lengths(sentences, chunking):
        return [len(draft.content) for draft in split("The kettle boils water. " * sentences, chunking)]

    assert len(lengths(90, Chunking())) == 1
    assert len(lengths(90, Chunking(size=1200))) == 2
    assert 400 < min(lengths(102, Chunking())) <= max(lengths(102, Chunking())) <= 1200


def test_a_row_too_long_for_a_segment_is_cut_with_its_name_on_each_piece():
    steps = [f"Step {number} is to rinse it." for number in range(20)]
    pieces = contents(f"| Model | Care |\n|-|-|\n| KT-1 | {' '.join(steps)} |", size=150)
    assert all(piece.startswith("Model: KT-1\n") and len(piece) <= 150 for piece in pieces)
    assert all(any(step in piece for piece in pieces) for step in steps)
