"""The same content in other formats, and public files that were once refused or misread."""

from pathlib import Path

import pptx
import pytest
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from chatloom.documents import extract_text, read_document
from tests.apps import answer, load
from tests.chat import once
from tests.documents.samples import rows, saved, word

FILES = Path(__file__).parent / "files"


def read(path):
    return read_document(path.name, path.read_bytes())


@pytest.mark.parametrize("name", ["terms.doc", "terms.rtf", "terms.odt"])
def test_a_text_with_struck_hidden_and_deleted_figures(name):
    text, warnings = read(FILES / name)
    assert text.removeprefix("# ").split("\n\n") == [
        "退货 terms",
        "7 Returns",
        "  7.1 Within 60 days",
        "  7.2 Up to 10^3 items",
        "| Feature | Free | Pro |\n| --- | --- | --- |\n| Mail | Included | Included |",
    ]
    assert all(named in " ".join(warnings) for named in ("struck", "hidden", "delet"))


@pytest.mark.parametrize("name", ["prices.xls", "prices.ods"])
def test_a_workbook_with_a_struck_cell_a_hidden_row_and_a_hidden_sheet(name):
    text, warnings = read(FILES / name)
    assert rows(text) == [
        ["Item", "2024 Q1", "2024 Q2"],
        ["Rate", "12.5%", "¥1,234.50"],
        ["Mail", "Included", "Included"],
        ["[Terms](https://example.com/terms)", "", "60"],
    ]
    assert len(warnings) == 3


def test_a_presentation_with_a_struck_figure_and_a_hidden_slide():
    text, warnings = read(FILES / "deck.odp")
    assert (text, len(warnings)) == ("## Kettle\n\n- 60 days", 2)


def test_slides_give_their_charts_and_links_but_not_what_is_withdrawn():
    deck = pptx.Presentation()
    slide, hidden = (deck.slides.add_slide(deck.slide_layouts[1]) for _ in range(2))
    hidden.shapes.title.text = "Draft"
    hidden.element.set("show", "0")
    old, new = (slide.placeholders[1].text_frame.paragraphs[0].add_run() for _ in range(2))
    old.text, new.text, new.hyperlink.address = "30", "60 days", "https://example.com/terms"
    old.font._rPr.set("strike", "sngStrike")
    slide.shapes.add_textbox(deck.slide_width + 1, 0, 100, 100).text = "Draft"
    values = CategoryChartData(number_format="0%")
    values.categories = ["Q1", "Q2"]
    values.add_series("Returns", [0.05, 0.12])
    slide.shapes.add_chart(XL_CHART_TYPE.LINE, 0, 0, 100, 100, values)
    text, warnings = read_document("a.pptx", saved(deck))
    assert text.startswith("## Slide 1\n\n[60 days](https://example.com/terms)\n") and "Draft" not in text
    assert rows(text) == [["", "Returns"], ["Q1", "5%"], ["Q2", "12%"]]
    assert warnings == [
        "a.pptx: left out shapes that lie off their slide (slide 1).",
        "a.pptx: left out struck-out text (slide 1).",
        "a.pptx: left out hidden slides (slide 2).",
    ]


@pytest.mark.parametrize("name", ["a.doc", "a.docx", "a.rtf"])
@pytest.mark.parametrize(
    "content",
    [
        rb"{\rtf1\ansi\ansicpg936 \'cd\'cb\'bb\'f5}",
        "<html><p>退货</p></html>".encode("utf-16"),
        "MIME-Version: 1.0\nContent-Type: text/html; charset=gbk\n\n<p>退货".encode("gbk"),
        word("退货"),
    ],
    ids=["rtf", "html", "mht", "docx"],
)
def test_an_office_file_is_read_by_what_it_holds(name, content):
    assert extract_text(name, content) == "退货"


SAMPLES = {
    "calamine/date.ods": "| 01/01/2021 10:10 AM | 16 |",
    "calamine/date.xlsb": "| 255:10:10 | 17 |",
    "calamine/hyperlinks.xlsx": "(https://www.rust-lang.org/)",
    "calamine/issue_530.xlsx": "| 领域 | 平台 | 小微 |",
    "calamine/merged_cells.ods": "| A |  | C |",
    "docling/docx_rich_cells.docx": "with bold, and italic",
    "docling/pptx_chart.pptx": "| 2020 | 130 | 95 |",
    "docling/right_to_left_01.pdf": "المشكلات من خلال",
    "docling/skipped_1page.pdf": "오탐율을 줄이고",
    "docling/table_with_equations.docx": "x=(-b±√(b^2-4ac))/(2a)",
    "docling/unit_test_headers_numbered.docx": "## 1.2. Section 1.2\n",
    "unstructured/2023-half-year-analyses-by-segment.xlsx": "| January–June<br>2022 Impairment of<br>good",
    "unstructured/eng_spa_mult.ppt": "Todos los seres humanos",
    "unstructured/fake-doc-emphasized-text.doc": "[A Link example](http://github.com/)",
    "unstructured/fake-doc.rtf": "| Row 2, Cell 1 | Row 2, Cell 2 |",
    "unstructured/fake-email-utf-16.eml": "- Roses are red",
    "unstructured/fake-email-with-cc-and-bcc.msg": "Cc: steve@",
    "unstructured/simple.doc": "This is my third thought.",
}


@pytest.mark.parametrize("name", SAMPLES)
def test_public_samples(shared, name):
    assert SAMPLES[name] in read(shared / "document-samples" / name).text


def test_letters_that_a_font_does_not_name_are_left_out_and_named(shared):
    text, warnings = read(shared / "document-samples/docling/skipped_1page.pdf")
    assert "컪" not in text and "which letters it draws (page 2)" in " ".join(warnings)


async def test_the_extractor_warns_of_what_it_left_out(tmp_path):
    (tmp_path / "a.html").write_text("<s>30</s> 60 days")
    nodes = {"read": {"type": "document-extractor", "variable_selector": ["sys", "files"]}}
    result = await once(
        load(tmp_path, nodes | {"say": answer("{{#read.text#}}")}), "Hi", files=[tmp_path / "a.html"]
    )
    assert "60 days" in result.answer and result.warnings == ["a.html: left out struck-out text."]


def test_what_the_library_passes_over_in_rich_text_is_named():
    data = rb"{\rtf1{\header Draft\par}Body{\*\annotation Ask Ann}\par}"
    assert read_document("a.rtf", data) == (
        "Body",
        ["a.rtf: left out headers and footers.", "a.rtf: left out comments."],
    )
