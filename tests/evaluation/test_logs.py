"""Files of conversations, as people export them."""

import csv
import gzip
import io
import json

import openpyxl
import pytest

from tests import apps
from tests.evaluation import shop
from tests.evaluation.shop import build, handle_turn, rows, weight_turn

TURNS = [
    ("c1", *weight_turn("Aurora"), "2026-03-01 09:00:00", "Aurora"),
    ("c2", *handle_turn("Cedar"), "2026-03-02 09:00:00", "Cedar"),
    ("c1", "And | its\nhandle?", handle_turn("Aurora")[1], "2026-03-14 09:01:00", "Aurora"),
]
HEADER = ["conversation_id", "query", "answer", "created_at", "retriever_resources"]


def cited(name):
    return [{"document_name": title, "content": text} for title, text in shop.pages(name).items()]


ITEMS = [dict(zip(HEADER, (*turn[:4], cited(turn[4])), strict=True)) for turn in TURNS]
CELLS = [[*turn[:4], json.dumps(cited(turn[4]))] for turn in TURNS]


def lines(items):
    return "\n".join(map(json.dumps, items)).encode()


def table(cells, encoding="utf-8", **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(cells)
    return text.getvalue().encode(encoding)


def workbook(cells):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for row in cells:
        book.active.append(row)
    notes = book.create_sheet("Notes")
    for row in (["Name", "Role"], ["Ann", "Support"]):
        notes.append(row)
    book.save(data)
    return data.getvalue()


def messages():
    for conversation, query, answer, at, passages in CELLS:
        yield [conversation, "User", query, at, ""]
        yield [conversation, "Assistant", answer, at, passages]


def dated(spell):
    return table([HEADER, *([*row[:3], spell(row[3]), row[4]] for row in CELLS)])


FILES = {
    "packed.jsonl.gz": gzip.compress(lines(ITEMS)),
    "windows.jsonl": b"\xef\xbb\xbf" + lines(ITEMS).replace(b"\n", b"\r\n\r\n"),
    "list.json": json.dumps(ITEMS[::-1], indent=2).encode(),
    "page.json": json.dumps({"has_more": False, "data": ITEMS}).encode(),
    "talks.jsonl": lines([{"id": "c1", "turns": ITEMS[::2]}, {"id": "c2", "turns": ITEMS[1:2]}]),
    "plain.csv": table([HEADER, *CELLS]),
    "titled.CSV": table(
        [["March log"], [], [name.upper() for name in HEADER], *CELLS], "utf-16", delimiter=";"
    ),
    "chinese.csv": table([["会话ID", "用户问题", "AI 回复", "时间", "检索结果"], *CELLS], "utf-8-sig"),
    "messages.csv": table([["Session ID", "Role", "Content", "Time", "Passages"], *messages()]),
    "european.csv": dated(lambda at: f"{at[8:10]}.03.2026 {at[11:]}"),
    "american.csv": dated(lambda at: f"3/{at[8:10]}/26 {at[11:16]} AM"),
    "in-words.csv": dated(lambda at: f"2026年3月{at[8:10]}日 上午{at[11:]}"),
    "book.xlsx": workbook([["March log"], HEADER, *CELLS]),
}


def figures(chatloom, folder, name, data, *options):
    (folder / name).write_bytes(data)
    found = rows(chatloom, build(folder), "--log", name, "--budgets", 60, *options)
    return [(row["turns"], row["scored"], row["kept"], row["tokens"]) for row in found.values()]


@pytest.mark.parametrize("name", FILES)
def test_every_form_gives_the_same_result(chatloom, folder, name):
    expected = figures(chatloom, folder, "clean.jsonl", lines(ITEMS), "--since", "2026-03-02")
    assert [row[:3] for row in expected] == [(2, 2, 100), (2, 2, 0)]
    assert figures(chatloom, folder, name, FILES[name], "--since", "2026-03-02") == expected


def test_a_log_without_passages_is_replayed_by_searching(chatloom, folder):
    said = [
        {"role": role, "content": text}
        for role, text in zip(("user", "assistant"), handle_turn("Dune"), strict=True)
    ]
    (folder / "log.jsonl").write_bytes(
        lines([{"messages": [{"role": "system", "content": "Be kind."}, *said]}])
    )
    assert "Add --search" in chatloom("evaluate", build(folder), "--log", "log.jsonl", code=1).stderr
    found = figures(chatloom, folder, "log.jsonl", (folder / "log.jsonl").read_bytes(), "--search")
    assert [row[2] for row in found] == [100, 0]


def test_a_log_may_give_inputs_and_a_tools_result(chatloom, folder):
    graph = shop.nodes("{{#start.shop#}} {{#get.body#}}", get=apps.http("http://127.0.0.1/"))
    app = build(folder, graph, inputs=[apps.field("shop")])
    turn = {
        "query": "Where is it?",
        "answer": "With Heron, as 88412.",
        "passages": [],
        "data": {"Heron": 88412},
    }
    sizes = []
    for name in ("Acme", "Acme and Sons of Leeds"):
        (folder / "log.jsonl").write_bytes(lines([turn | {"shop": name}]))
        row = rows(chatloom, app, "--log", "log.jsonl")["none"]
        sizes.append(row["tokens"])
        assert row["kept"] == 100
    assert sizes[0] < sizes[1]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.jsonl", b"", "holds no turn"),
        ("a.jsonl", lines(ITEMS) + b'\n{"query": ', "line 4"),
        ("a.jsonl", lines([ITEMS[0], "text"]), "line 2: it must be an object"),
        ("a.jsonl", b"[" * 100_000, "nested too deeply"),
        ("a.jsonl", b"\xff\xd8\xff\xe0", "not UTF-8"),
        ("a.jsonl.gz", b"plain", "cannot be read"),
        ("a.jsonl", lines([{"frage": "Hi", "answer": "Hi"}]), "no turn has the field `query`"),
        ("a.jsonl", lines([ITEMS[0] | {"created_at": "soon"}]), "line 1: `soon` is not a time"),
        ("a.jsonl", lines([ITEMS[0] | {"retriever_resources": [{"id": 1}]}]), "a passage must be"),
        ("a.jsonl", lines([{"role": "narrator", "content": "Hi"}]), "role `narrator`"),
        ("a.csv", table([["a", "b"], ["1", "2"]]), "Name the columns"),
        ("a.csv", dated(lambda _: "01/02/2026"), "record 1: `01/02/2026` can be read as two days"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_place_and_cause(chatloom, folder, name, data, message):
    (folder / name).write_bytes(data)
    assert message in chatloom("evaluate", build(folder), "--log", name, code=1).stderr


def test_an_option_settles_an_ambiguous_date(chatloom, folder):
    data = dated(lambda _: "01/02/2026")
    assert figures(chatloom, folder, "a.csv", data, "--day-first", "--since", "2026-02-01")[0][0] == 3
    refused = chatloom(
        "evaluate", "shop.yml", "--log", "a.csv", "--month-first", "--since", "2026-02-01", code=1
    )
    assert "None of the 3 turns" in refused.stderr
