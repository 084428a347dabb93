import pytest

from chatloom.documents import extract_text, read_document
from chatloom.models.base import Attachment
from chatloom.models.wires import text_of
from chatloom.outbound import Response
from tests.documents.samples import rows


@pytest.mark.parametrize(
    "old",
    [
        *(f"<{tag}>30</{tag}>" for tag in ("s", "del", "strike")),
        '<span style="text-decoration: line-through">30</span>',
        '<span style="DISPLAY:none"><b hidden>3</b>0</span>',
        "<span hidden>30</span>",
        '<style>p .was, .x { text-decoration: line-through }</style><i class="was">30</i>',
        '<style>/* a */ #old { display: none !important }</style><i id="old">30</i>',
    ],
)
def test_what_a_page_does_not_show_is_left_out_and_named(old):
    text, [warning] = read_document("a.html", f"<p>In {old}60 days".encode())
    assert text == "In 60 days" and "left out" in warning


@pytest.mark.parametrize(
    "page",
    [
        "<style>.a { display: none } .open .a { display: block }</style><p class=a>Yes",
        "<style>@media print { p { display: none } }</style><p>Yes",
        "<style>body { display: none } p:::{ display: none }</style><p>Yes",
        "<button aria-controls=a></button><p id=a hidden>Yes",
        "<details><p>Yes</details>",
    ],
)
def test_what_a_click_opens_is_kept(page):
    assert read_document("a.html", page.encode()) == ("Yes", [])


@pytest.mark.parametrize(
    ("page", "wanted"),
    [
        ("Take <math><mfrac><mn>1</mn><mn>2</mn></mfrac></math> tablet", "Take 1/2 tablet"),
        ("<ol type=a start=3><li>x<li value=7>y<li>z</ol>", "c. x\ng. y\nh. z"),
        ("<ol reversed><li>x<li>y</ol>", "2. x\n1. y"),
        ('<a href="mailto:a@example.com">Write</a>', "[Write](mailto:a@example.com)"),
        ("Plan <select><option>A<option selected>B</select><input type=checkbox checked>", "Plan B ☒"),
        ('Name <input value="Ann"><input type=hidden value=k>', "Name Ann"),
    ],
)
def test_a_page_reads_as_it_is_shown(page, wanted):
    assert extract_text("a.html", page.encode()) == wanted


def test_spans_fill_every_cell_and_a_struck_cell_keeps_its_place():
    page = """<table><tr><th rowspan=2>Item<th colspan=2>2024<tr><th>Q1<th>Q2
    <tr><td>Mail<td colspan=2>Included<tr><td>Chat<td style="text-decoration:line-through">5<td>6</table>"""
    assert rows(extract_text("a.html", page.encode())) == [
        ["Item", "2024 Q1", "2024 Q2"],
        ["Mail", "Included", "Included"],
        ["Chat", "", "6"],
    ]


@pytest.mark.parametrize(
    ("head", "encoding", "text"),
    [
        ('<meta charset="windows-1250">', "cp1250", "Záruka příště"),
        ("<META http-equiv=Content-Type content='text/html; charset=gb2312'>", "gb18030", "喆𠮷"),
        ("<!-- <meta charset=koi8-r> --><meta charset=latin1>", "cp1252", "“5 €”"),
        ('<meta charset="utf-16">', "utf-8", "水壶"),
        ('<meta charset="gbk">', "utf-8-sig", "水壶"),
        ('<?xml version="1.0" encoding="windows-1251"?>', "cp1251", "Да"),
    ],
)
def test_a_declared_charset_holds_for_a_file_a_response_and_an_attachment(head, encoding, text):
    page = f"{head}<p>{text}</p>".encode(encoding)
    assert read_document("a.html", page) == (text, [])
    assert text in Response(200, {"content-type": "text/html"}, page, "").text
    assert text in text_of(Attachment(kind="document", name="a.html", mime_type="text/html", data=page))


def test_a_header_overrules_the_page():
    page = '<meta charset="utf-8">喆'.encode("gbk")
    assert Response(200, {"content-type": "text/html; charset=GB2312"}, page, "").text.endswith("喆")


def test_an_encoding_that_was_guessed_is_named():
    text, [warning] = read_document("a.txt", "保修期为两年。".encode("gbk"))
    assert text == "保修期为两年。" and "read as GB18030" in warning


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_mail_gives_the_body_that_people_see_and_names_its_attachments(encoding):
    parts = [
        "Subject: 退货\nContent-Type: multipart/mixed; boundary=a\n\n--a",
        "Content-Type: multipart/alternative; boundary=b\n\n--b",
        "Content-Type: text/plain; charset=utf-8\n\n3060 天\n--b",
        "Content-Type: text/html; charset=utf-8\n\n<s>30</s>60 天\n--b--\n--a",
        "Content-Disposition: attachment; filename=terms.txt\n\nx\n--a--",
    ]
    text, warnings = read_document("a.eml", "\n".join(parts).encode(encoding))
    assert text == "# 退货\n\nAttachment: terms.txt\n\n60 天"
    assert "a.eml: left out attachments (terms.txt)." in warnings
