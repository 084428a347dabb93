import datetime
from concurrent.futures import ThreadPoolExecutor

import docx
import pptx
import pytest
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from pptx.oxml.ns import qn

from chatloom.documents import extract_text, read_document
from chatloom.documents.pdf.reader import as_typed
from chatloom.errors import ChatloomError
from tests.documents.samples import pdf, rezipped, rows, saved, word, workbook, zipped


def test_word_keeps_headings_lists_and_tables_in_place():
    document = docx.Document()
    document.add_heading("水壶", 1)
    document.add_paragraph("Fill it", "List Number")
    document.add_paragraph("Boil it", "List Number")
    table = document.add_table(3, 2)
    for (row, column), text in {(0, 0): "Range", (0, 1): "Model", (1, 1): "A", (2, 1): "B"}.items():
        table.cell(row, column).text = text
    table.cell(1, 0).merge(table.cell(2, 0)).text = "Steel"
    document.add_heading("Care", 2)
    document.add_paragraph("Descale", "List Bullet")
    assert extract_text("a.docx", saved(document)).split("\n\n") == [
        "# 水壶",
        "1. Fill it",
        "2. Boil it",
        "| Range | Model |\n| --- | --- |\n| Steel | A |\n| Steel | B |",
        "## Care",
        "- Descale",
    ]


def test_word_shows_tracked_changes_as_accepted():
    changes = b"<w:del><w:r><w:t>one</w:t></w:r></w:del><w:ins><w:r><w:t>two</w:t></w:r></w:ins></w:p>"
    data = rezipped(word("Years: "), "word/document.xml", lambda xml: xml.replace(b"</w:p>", changes))
    assert extract_text("a.docx", data) == "Years: two"


def test_excel_with_a_title_row_empty_rows_and_an_empty_sheet():
    cells = [[], [None, "价目表"], [], [None, "型号", "价格", "上市"], []]
    cells += [[None, "A", 199, datetime.date(2024, 3, 1)], [None, "B", 0.1 + 0.2, True]]
    assert extract_text("a.xlsx", saved(workbook(Empty=[], Kettles=cells))).split("\n\n") == [
        "## Kettles",
        "### 价目表",
        "| 型号 | 价格 | 上市 |\n| --- | --- | --- |\n| A | 199 | 2024-03-01 |\n| B | 0.3 | TRUE |",
    ]


def test_a_merged_cell_is_repeated_down_its_rows():
    book = workbook(Sheet1=[["Range", "Model"], ["Steel", "A"], [None, "B"]])
    book["Sheet1"].merge_cells("A2:A3")
    assert (
        extract_text("a.xlsx", saved(book))
        == "| Range | Model |\n| --- | --- |\n| Steel | A |\n| Steel | B |"
    )


def test_csv_or_html_saved_under_excels_name():
    table = "| a | b |\n| --- | --- |\n| 1 | 2 |"
    assert extract_text("a.xls", b"a\tb\n1\t2") == table
    assert extract_text("a.xls", b"<table><tr><td>a<td>b<tr><td>1<td>2</table>") == table


def test_slides_in_their_shown_order_with_tables_and_notes():
    deck = pptx.Presentation()
    last, first = (deck.slides.add_slide(deck.slide_layouts[1]) for _ in range(2))
    order = deck.slides._sldIdLst
    order.append(order[0])
    first.shapes.title.text, first.placeholders[1].text = "Kettle A", "Steel\n1.7 l"
    first.notes_slide.notes_text_frame.text = "Mention the price."
    table = last.shapes.add_table(2, 1, 0, 0, 100, 100).table
    table.cell(0, 0).text, table.cell(1, 0).text = "Price", "199"
    assert extract_text("a.pptx", saved(deck)).split("\n\n") == [
        "## Kettle A",
        "Steel\n1.7 l",
        "Mention the price.",
        "## Slide 2",
        "| Price |\n| --- |\n| 199 |",
    ]


def test_pdf_has_headings_and_whole_sentences():
    data = pdf(
        (20, "Kettle A"),
        (10, "The kettle switches itself off as soon as the water in it"),
        (10, "has boiled."),
        (14, "保修"),
        (10, "本产品自购买之日起享有为期两年的免费保"),
        (10, "修服务。"),
    )
    assert extract_text("a.pdf", data).split("\n\n") == [
        "# Kettle A",
        "The kettle switches itself off as soon as the water in it has boiled.",
        "## 保修",
        "本产品自购买之日起享有为期两年的免费保修服务。",
    ]


def test_pdfs_are_read_from_many_threads_at_once():
    texts = [f"Manual number {number}" for number in range(8)]
    files = [pdf((10, text)) for text in texts]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(extract_text, ["a.pdf"] * 8, files)) == texts


def test_epub_in_reading_order():
    package = """<package xmlns="http://www.idpf.org/2007/opf"><manifest><item id="a" href="a.xhtml"/>
    <item id="b" href="part%202.xhtml"/></manifest>
    <spine><itemref idref="b"/><itemref idref="a"/></spine></package>"""
    parts = {
        "META-INF/container.xml": '<container><rootfile full-path="book/content.opf"/></container>',
        "book/content.opf": package,
        "book/a.xhtml": '<?xml version="1.0"?><html><head><title/></head><body><p>Last</p></body></html>',
        "book/part 2.xhtml": "<h1>First</h1>",
    }
    assert extract_text("a.epub", zipped(parts)) == "# First\n\nLast"


def test_odt():
    content = """<o:document-content xmlns:o="o" xmlns:t="t"><o:body><o:text>
    <t:h t:outline-level="2">Care</t:h>
    <t:p>Use<t:s/><t:span>vinegar</t:span>.</t:p>
    <t:list><t:list-item><t:p>Monthly</t:p></t:list-item>
    <t:list-item><t:list><t:list-item><t:p><t:a t:href="https://example.com">More</t:a></t:p>
    </t:list-item></t:list></t:list-item></t:list>
    </o:text></o:body></o:document-content>"""
    assert extract_text("a.odt", zipped({"content.xml": content})).split("\n\n") == [
        "## Care",
        "Use vinegar.",
        "- Monthly",
        "  - [More](https://example.com)",
    ]


def test_excel_numbers_have_no_exponent():
    book = workbook(Sheet1=[["Code", "Dose"], [6901234567890123, 0.00001]])
    assert extract_text("a.xlsx", saved(book)).endswith("| 6901234567890123 | 0.00001 |")


def test_word_marks_a_power():
    document = docx.Document()
    document.add_paragraph("10").add_run("3").font.superscript = True
    assert extract_text("a.docx", saved(document)) == "10^3"


def test_pdf_joins_chinese_prose_that_has_spaces_but_not_rows():
    lines = [
        "额定流量为每分钟 1.5 升，适用于市政自来",
        "水。",
        "云杉净水器 家用型 不锈钢 两年保修",
        "松木净水器 商用型",
    ]
    assert extract_text("a.pdf", pdf(*((10, line) for line in lines))).split("\n") == [
        lines[0] + lines[1],
        *lines[2:],
    ]


def test_pdf_characters_are_those_that_were_typed():
    assert as_typed("使\u2f64时\u2ed3 de\ufffescale the KT\ufffeA2") == "使用时长 descale the KT-A2"


def one_slide():
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[1])
    slide.shapes.title.text = "Care"
    return deck, slide


@pytest.mark.parametrize(
    ("scheme", "labels"),
    [("arabicPeriod", "3. 3. 4."), ("alphaLcParenBoth", "(c) (c) (d)"), ("ea1ChsPlain", "三 三 四")],
)
def test_a_slide_numbers_each_level_of_a_list(scheme, labels):
    deck, slide = one_slide()
    frame = slide.placeholders[1].text_frame
    frame.text = "Fill\nCold\nBoil"
    for paragraph, level in zip(frame.paragraphs, (0, 1, 0), strict=True):
        paragraph.level = level
        properties = paragraph._p.get_or_add_pPr()
        properties.append(properties.makeelement(qn("a:buAutoNum"), type=scheme, startAt="3"))
    lines = extract_text("a.pptx", saved(deck)).split("\n")[2:]
    assert [line.split() for line in lines] == [
        list(pair) for pair in zip(labels.split(), ("Fill", "Cold", "Boil"), strict=True)
    ]


def test_a_slide_leaves_out_a_hidden_shape_and_keeps_a_line_break():
    deck, slide = one_slide()
    slide.placeholders[1].text = "1\v2"
    box = slide.shapes.add_textbox(0, 0, 100, 100)
    box.text = "Old price"
    box._element.nvSpPr.cNvPr.set("hidden", "1")
    assert read_document("a.pptx", saved(deck)) == (
        "## Care\n\n1\n2",
        ["a.pptx: left out hidden text (slide 1)."],
    )


def test_a_charts_categories_carry_their_groups():
    deck, slide = one_slide()
    data = CategoryChartData()
    for year in ("2023", "2024"):
        group = data.add_category(year)
        for half in ("H1", "H2"):
            group.add_sub_category(half)
    data.add_series("Sold", (1, 2, 3, 4))
    slide.shapes.add_chart(XL_CHART_TYPE.LINE, 0, 0, 100, 100, data)
    assert rows(extract_text("a.pptx", saved(deck)))[1:] == [
        ["2023 H1", "1"],
        ["2023 H2", "2"],
        ["2024 H1", "3"],
        ["2024 H2", "4"],
    ]


def odt(body, **parts):
    return zipped({"content.xml": f"<content><body><text>{body}</text></body></content>"} | parts)


@pytest.mark.parametrize(
    ("formula", "wanted"),
    [
        ("<mfrac><mn>1</mn><mrow><mi>a</mi><mo>+</mo><mi>b</mi></mrow></mfrac>", "1/(a+b)"),
        ("<semantics><msup><mn>10</mn><mn>3</mn></msup><annotation>10^3</annotation></semantics>", "10^3"),
        ("<msubsup><mi>x</mi><mn>1</mn><mn>2</mn></msubsup>", "x_1^2"),
        ("<msqrt><mn>16</mn></msqrt>", "√16"),
        ("<mroot><mn>27</mn><mn>3</mn></mroot>", "27^(1/3)"),
        ("<mfenced><mn>1</mn><mn>2</mn></mfenced>", "(1, 2)"),
        ("<mtable><mtr><mn>1</mn><mn>2</mn></mtr><mtr><mn>3</mn><mn>4</mn></mtr></mtable>", "1, 2; 3, 4"),
    ],
)
def test_an_odt_formula_stays_in_its_sentence(formula, wanted):
    frame = '<frame anchor-type="as-char"><object href="./Formula"/><image href="preview"/></frame>'
    data = odt(f"<p>Take{frame}cups</p>", **{"Formula/content.xml": f"<math>{formula}</math>"})
    assert extract_text("a.odt", data).split() == f"Take {wanted} cups".split()


@pytest.mark.parametrize(
    ("body", "wanted", "left_out"),
    [
        ("<p>5 days<note><note-citation>1</note-citation><p>Working</p></note></p>", "5 days (Working)", ""),
        ("<p>A <frame><text-box><p>Boxed</p></text-box></frame>line</p>", "A line\n\nBoxed", ""),
        ('<p><frame><image href="a.png"/><desc>A kettle</desc></frame></p>', "A kettle", "pictures"),
        ("<p>60<annotation><p>Was 30</p></annotation> days</p>", "60 days", "comments"),
        ('<section display="none"><p>30 days</p></section><p>60 days</p>', "60 days", "hidden"),
    ],
)
def test_what_stands_beside_an_odts_text(body, wanted, left_out):
    text, warnings = read_document("a.odt", odt(body))
    assert text == wanted
    assert [left_out in warning for warning in warnings] == [True] * bool(left_out)


def test_an_epub_is_refused_only_if_its_chapters_are_encrypted():
    def book(encrypted):
        return zipped(
            {
                "META-INF/container.xml": '<container><rootfile full-path="book/a.opf"/></container>',
                "META-INF/encryption.xml": f'<encryption><CipherReference URI="{encrypted}"/></encryption>',
                "book/a.opf": '<package><item id="a" href="a.xhtml"/><itemref idref="a"/></package>',
                "book/a.xhtml": "<p>Once</p>",
            }
        )

    assert extract_text("a.epub", book("book/font.otf")) == "Once"
    with pytest.raises(ChatloomError, match="digital rights"):
        extract_text("a.epub", book("book/a.xhtml"))
