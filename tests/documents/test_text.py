import random

import pytest

from chatloom.documents import extract_text

TABLE = "| Model | Price |\n| --- | --- |\n| KT-200 | 19,90 |\n| KT-300 | 29,90 |"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *[("保修期为两年。\n请保留发票。", e) for e in ("utf-8", "utf-8-sig", "utf-16", "utf-32", "gbk")],
        ("你好", "gbk"),
        ("退货政策", "gbk"),
        ("保固期為兩年，請保留發票。", "big5"),
        ("保証期間は二年です。", "shift_jis"),
        ("It’s 5 € at the café", "cp1252"),
        ("The kettle holds 1.7 l", "utf-16-le"),
        pytest.param("An English start. " * 20_000 + "保修期为两年。", "utf-8", id="late-utf-8"),
        pytest.param("sku,名称\n" + "KT-200,不锈钢水壶 with lid\n" * 40, "gbk", id="mixed-gbk"),
        ("", "utf-8"),
        ("BMW 三系的保养周期是一年。", "utf-8"),
        ("BMW 三系的保养周期是一年。", "gbk"),
        ("MZ-200 kettle", "ascii"),
        pytest.param("Saved by an old editor. " * 20 + "\x1a", "ascii", id="control-character"),
    ],
)
def test_text_in_any_usual_encoding(text, encoding):
    assert extract_text("a.txt", text.replace("\n", "\r\n").encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
def test_any_chinese_text_with_a_byte_order_mark(encoding):
    chance = random.Random(0)
    words = [
        "版本",
        "保修",
        "期为",
        "两年",
        "发票",
        "退货",
        "水壶",
        "重量",
        "功能",
        "支持",
        "，",
        "。",
        "KT-200",
        "\n",
    ]
    for _ in range(100):
        text = "".join(chance.choices(words, k=200)).strip()
        assert extract_text("a.txt", f"\ufeff{text}".encode(encoding)) == text


def test_a_stray_byte_spoils_only_itself():
    text = "本产品自购买之日起享有为期两年的免费保修服务，请妥善保管发票。" * 3
    assert extract_text("a.txt", text.encode() + b"\xff end") == text + "\ufffd end"


def test_the_type_decides_when_the_name_does_not():
    assert extract_text("download", b"<h1>Hi</h1>", "text/html; charset=utf-8") == "# Hi"
    assert extract_text("README.MD", b"# Hi", "application/octet-stream") == "# Hi"
    assert extract_text("main.py", b"if x:\n    y()") == "if x:\n    y()"


@pytest.mark.parametrize(
    "content",
    [
        'Model,Price\nKT-200,"19,90"\nKT-300,"29,90"\n',
        "Model;Price\r\nKT-200;19,90\r\nKT-300;29,90",
        "Model\tPrice\nKT-200\t19,90\nKT-300\t29,90\n",
        "\ufeffsep=;\nModel;Price\nKT-200;19,90\nKT-300;29,90\n",
        "\n;;\nModel;Price;\n\nKT-200; 19,90;\n;;\nKT-300;29,90 ;\n\n",
    ],
)
def test_csv_as_people_save_it(content):
    assert extract_text("a.csv", content.encode()) == TABLE


def test_a_title_row_is_not_the_header():
    content = "Prices, spring\nModel;Price\nKT-200;19,90\nKT-300;29,90\n"
    assert extract_text("a.csv", content.encode()) == f"### Prices, spring\n\n{TABLE}"


def test_a_header_of_two_rows():
    content = b"Model,Size,\n,Width,Height\nA,20,30\n"
    assert extract_text("a.csv", content).startswith("| Model | Size Width | Size Height |\n")


def test_json_escapes_are_written_out():
    assert extract_text("a.json", rb'{"name":"\u6c34\u58f6"}') == '{\n  "name": "水壶"\n}'


def test_a_cell_cannot_break_its_table():
    assert extract_text("a.csv", b'a,b\n"x|y","1\n2"\n').endswith("| x\\|y | 1<br>2 |")


def test_one_column_keeps_its_commas():
    assert "| Yes, it does |" in extract_text("a.csv", b"Reply\nNo\nYes, it does\nMaybe\n")


def test_html_keeps_its_structure_and_loses_its_furniture():
    page = """<title>Shop</title><nav><a href="/">Home</a></nav><script>x = "<p>no</p>"</script>
    <h1>Kettle <b>A</b></h1><div>Holds&nbsp;1.7 l.<br>See <a href="https://example.com/a">more</a>.
    <ol><li>Fill<ul><li>cold water</li></ul></li><li>Boil</li></ol></div><pre>a\n  b</pre>
    <table><tr><th>Range<th>Model<tr><td rowspan=2>Steel<td>A<tr><td>B</table>"""
    assert extract_text("a.html", page.encode()).split("\n\n") == [
        "# Kettle A",
        "Holds 1.7 l.\nSee [more](https://example.com/a).",
        "1. Fill\n  - cold water\n2. Boil",
        "```\na\n  b\n```",
        "| Range | Model |\n| --- | --- |\n| Steel | A |\n| Steel | B |",
    ]


def test_mail():
    message = (
        "Subject: =?gb2312?B?zcu79Q==?=\nFrom: a@example.com\nContent-Type: text/html; charset=gbk\n\n"
        "<p>七天内可以退货。</p>"
    )
    assert extract_text("a.eml", message.encode("gbk")) == "# 退货\n\nFrom: a@example.com\n\n七天内可以退货。"


def test_subtitles_become_a_transcript():
    cues = ["<v Ann>Hello", "<v Ann>there &amp; welcome", "<v Bo><i>Thanks</i>"]
    content = "WEBVTT\n\nNOTE x\n\n" + "\n\n".join(f"00:01.000 --> 00:02.000\n{cue}" for cue in cues)
    assert extract_text("a.vtt", content.encode()) == 'Ann "Hello there & welcome"\nBo "Thanks"'


def test_properties():
    content = b"# Labels\nname = \\u6c34\\u58f6\nlong: one \\\n  two\n"
    assert extract_text("a.properties", content) == "# Labels\nname: 水壶\nlong: one two"


def test_padding_does_not_change_the_encoding():
    assert (
        extract_text("a.txt", "The kettle is called 水壶".encode() + bytes(2)) == "The kettle is called 水壶"
    )


@pytest.mark.parametrize(
    "content", ["Question,Answer,\nRefunds?,Yes,note\nHow?,By post,", "Model,,Price\nA,Steel,Low\nB,Tin,High"]
)
def test_a_column_with_no_name_does_not_make_the_first_row_a_header(content):
    header = content.split("\n")[0].replace(",", " | ")
    assert extract_text("a.csv", content.encode()).startswith(f"| {header} |\n")


def test_html_marks_a_power_and_nests_a_sublist_beside_its_item():
    page = b"<ol><li>10<sup>3</sup> on the 2<sup>nd</sup></li><ol><li>a<li>b</ol><li>Last</ol>"
    assert extract_text("a.html", page) == "1. 10^3 on the 2nd\n  1. a\n  2. b\n2. Last"


@pytest.mark.parametrize(
    ("declared", "encoding", "text"),
    [
        ("ISO-2022-JP", "iso2022_jp", "保証は二年です。"),
        ("windows-1251", "cp1251", "Гарантия два года"),
        ("gb2312", "gbk", "喆"),
        ("big5", "big5", "收到"),
        ("iso-8859-1", "cp1252", "It’s “fine” – €5, said the café owner"),
        ("shift_jis", "cp932", "保証は二年です。①"),
        ("euc-kr", "cp949", "똠방각하"),
        ("windows-31j", "cp932", "保証は二年です。"),
        ("iso-8859-8-i", "ascii", "A name that Python lacks."),
    ],
)
def test_mail_is_read_in_the_encoding_that_it_declares_or_means(declared, encoding, text):
    message = f"Content-Type: text/plain; charset={declared}\n\n{text}"
    assert extract_text("a.eml", message.encode(encoding)) == text


@pytest.mark.parametrize("subject", ["朱镕基的退货", "=?gb2312?B?1uzpRrv5tcTNy7v1?="])
def test_a_subject_in_gbk_is_read_whatever_it_declares(subject):
    message = f"Subject: {subject}\nContent-Type: text/plain; charset=gb2312\n\n七天内可以退货。"
    assert extract_text("a.eml", message.encode("gbk")) == "# 朱镕基的退货\n\n七天内可以退货。"
