from io import BytesIO

import docx
import pytest

from chatloom.documents import extract_text, read_document
from chatloom.knowledge.indexing.chunking import split
from chatloom.knowledge.settings import Chunking
from tests.documents.samples import NAMESPACES, png, rows, saved, scan, with_parts, word_of


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def paragraph(*runs, properties=""):
    return f"<w:p><w:pPr>{properties}</w:pPr>{''.join(runs)}</w:p>"


def math(tag, **parts):
    inner = (text if text.startswith("<") else f"<m:r><m:t>{text}</m:t></m:r>" for text in parts.values())
    children = (f"<m:{name}>{xml}</m:{name}>" for name, xml in zip(parts, inner, strict=True))
    return f"<m:{tag}>{''.join(children)}</m:{tag}>"


def field(instruction, *result, data=""):
    marks = [
        f'<w:r><w:fldChar w:fldCharType="{kind}">{data}</w:fldChar></w:r>'
        for kind in ("begin", "separate", "end")
    ]
    return (
        f"{marks[0]}<w:r><w:instrText>{instruction}</w:instrText></w:r>{marks[1]}{''.join(result)}{marks[2]}"
    )


HALF = math("f", num="1", den="2")


@pytest.mark.parametrize(
    ("before", "equation", "wanted"),
    [
        ("Take ", HALF, "Take 1/2"),
        ("Take 1", HALF, "Take 1 1/2"),
        ("", "<m:r><m:t>2</m:t></m:r>" + HALF + "<m:r><m:t>x</m:t></m:r>", "2 1/2 x"),
        ("", math("f", num="a+b", den="2c"), "(a+b)/(2c)"),
        ("", math("sSup", e="10", sup="-3"), "10^(-3)"),
        ("", math("sSubSup", e="x", sub="1", sup="2"), "x_1^2"),
        ("", math("rad", deg="", e="16"), "√16"),
        ("", math("rad", deg="3", e="27"), "27^(1/3)"),
        ("", math("d", e="a+b"), "(a+b)"),
        ("", math("sPre", sub="6", sup="14", e="C"), "_6^14 C"),
        ("", math("func", fName="sin", e="2x"), "sin(2x)"),
        ("", math("limLow", e="lim", lim="n→∞"), "lim_(n→∞)"),
        ("", math("bar", e="x"), "x\u0305"),
        ("", "<m:r><w:rPr><w:strike/></w:rPr><m:t>3</m:t></m:r>" + HALF, "1/2"),
        ("", math("nary", sub="0", sup="1", e="x"), "∫_0^1 x"),
        ("", math("m", mr=math("e", r="<m:t>1</m:t>") + math("e", r="<m:t>2</m:t>")), "1, 2"),
    ],
)
def test_an_equation_keeps_its_value(before, equation, wanted):
    assert extract_text("a.docx", word_of(paragraph(run(before), f"<m:oMath>{equation}</m:oMath>"))) == wanted


@pytest.mark.parametrize(
    ("old", "named"),
    [
        (run("30", "<w:strike/>"), "struck-out"),
        (run("30", "<w:dstrike/>"), "struck-out"),
        (run("30", "<w:vanish/>"), "hidden"),
        (run("30", '<w:color w:val="FFFFFF"/>'), "hidden"),
        (run("30", '<w:rStyle w:val="Child"/>'), "struck-out"),
        ("<w:del><w:r><w:delText>30</w:delText></w:r></w:del>", "deletions"),
        (f"<w:moveFrom>{run('30')}</w:moveFrom>", "deletions"),
        ('<w:r><w:commentReference w:id="1"/></w:r>', "comments"),
    ],
)
def test_what_is_withdrawn_is_left_out_and_named(old, named):
    styles = '<w:style w:styleId="Old"><w:rPr><w:strike/></w:rPr></w:style>'
    styles += '<w:style w:styleId="Child"><w:basedOn w:val="Old"/></w:style>'
    current = run("60 days", '<w:rStyle w:val="Old"/><w:strike w:val="0"/>')
    text, [warning] = read_document("a.docx", word_of(paragraph(run("In "), old, current), styles=styles))
    assert text == "In 60 days"
    assert warning.startswith("a.docx: left out") and named in warning


@pytest.mark.parametrize(
    ("runs", "wanted"),
    [
        ([run("2"), *(run(digit, '<w:vertAlign w:val="superscript"/>') for digit in "10")], "2^10"),
        ([run("5 "), '<w:r><w:sym w:font="Symbol" w:char="F06D"/></w:r>', run("g")], "5 μg"),
        ([run("5 "), run("m", '<w:rFonts w:ascii="Symbol"/>'), run("g")], "5 μg"),
        (['<w:r><w:sym w:font="Wingdings" w:char="F0FC"/></w:r>'], "✓"),
        ([field('HYPERLINK "https://example.com/a"', run("terms"))], "[terms](https://example.com/a)"),
        (
            [field("IF </w:instrText></w:r>" + field("REF a", run("1")) + "<w:r><w:instrText>", run("Yes"))],
            "Yes",
        ),
        ([field("FORMCHECKBOX", data="<w:ffData><w:checkBox><w:checked/></w:checkBox></w:ffData>")], "☒"),
    ],
)
def test_signs_and_fields_read_as_they_are_shown(runs, wanted):
    assert extract_text("a.docx", word_of(paragraph(*runs))) == wanted


def level(depth, style, text, start=1, more=""):
    return (
        f'<w:lvl w:ilvl="{depth}"><w:start w:val="{start}"/><w:numFmt w:val="{style}"/>{more}'
        f'<w:lvlText w:val="{text}"/></w:lvl>'
    )


def numbered(levels, items, style=""):
    """Lists 1 and 2 share a definition, and list 3 starts it again."""
    again = '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="1"/></w:lvlOverride>'
    numbering = f'<w:abstractNum w:abstractNumId="0">{"".join(levels)}</w:abstractNum>' + "".join(
        f'<w:num w:numId="{key}"><w:abstractNumId w:val="0"/>{again * (key == 3)}</w:num>'
        for key in (1, 2, 3)
    )
    lists = (
        f'{style}<w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="{key}"/></w:numPr>' for key, depth in items
    )
    body = "".join(paragraph(run("x"), properties=properties) for properties in lists)
    return [
        line.removesuffix("x").strip()
        for line in extract_text("a.docx", word_of(body, numbering)).split("\n\n")
    ]


@pytest.mark.parametrize(
    ("levels", "depths", "wanted"),
    [
        ([level(0, "decimal", "%1", 7), level(1, "decimal", "%1.%2")], "01101", "7 7.1 7.2 8 8.1"),
        ([level(0, "upperRoman", "%1.", 4), level(1, "lowerLetter", "(%2)")], "0110", "IV. (a) (b) V."),
        ([level(0, "chineseCountingThousand", "第%1条", 10)], "00", "第十条 第十一条"),
        ([level(0, "chineseCounting", "%1、", 101)], "0", "一百零一、"),
        ([level(0, "upperRoman", "%1"), level(1, "decimal", "%1.%2", more="<w:isLgl/>")], "01", "I 1.1"),
        (
            [level(0, "decimal", "%1"), level(1, "decimal", "%2)", more='<w:lvlRestart w:val="0"/>')],
            "0101",
            "1 1) 2 2)",
        ),
        ([level(0, "decimalEnclosedCircle", "%1"), level(1, "bullet", "o")], "010", "① - ②"),
    ],
)
def test_numbers_are_those_that_word_shows(levels, depths, wanted):
    assert numbered(levels, [(1, depth) for depth in depths]) == wanted.split()


def test_a_list_counts_on_unless_it_is_restarted():
    items = [(1, 0), (2, 0), (3, 0), (3, 0), (0, 0)]
    assert numbered([level(0, "decimal", "%1.")], items) == ["1.", "2.", "1.", "2.", ""]


def test_a_heading_keeps_its_number():
    levels = [level(0, "decimal", "%1"), level(1, "decimal", "%1.%2")]
    assert numbered(levels, [(1, 1), (1, 1)], '<w:pStyle w:val="Heading2"/>') == ["## 1.1", "## 1.2"]


def table_of(cells, *merges):
    document = docx.Document()
    table = document.add_table(len(cells), len(cells[0]))
    for top, left, bottom, right in merges:
        table.cell(top, left).merge(table.cell(bottom, right))
    for row, texts in enumerate(cells):
        for column, text in enumerate(texts):
            if text:
                table.cell(row, column).text = text
    return document


def test_every_cell_that_a_merge_covers_has_its_text():
    cells = [
        ["Item", "2023", "", "2024", ""],
        ["", "Q1", "Q2", "Q1", "Q2"],
        ["Support", "Included", "", "", "5"],
    ]
    document = table_of(cells, (0, 0, 1, 0), (0, 1, 0, 2), (0, 3, 0, 4), (2, 1, 2, 3))
    assert rows(extract_text("a.docx", saved(document))) == [
        ["Item", "2023 Q1", "2023 Q2", "2024 Q1", "2024 Q2"],
        ["Support", "Included", "Included", "Included", "5"],
    ]


def test_each_segment_of_a_long_table_has_its_title_its_section_and_the_real_header():
    body = [[f"Kettle number {at}", f"{at}.90"] for at in range(120)]
    cells = [["Price list", ""], ["Model", "Price"], *body[:60], ["Refurbished", ""], *body[60:]]
    text = extract_text("a.docx", saved(table_of(cells, (0, 0, 0, 1), (62, 0, 62, 1))))
    segments = [draft.content for draft in split(text, Chunking())]
    assert all("Price list" in segment and "| Model | Price |" in segment for segment in segments)
    assert ["Refurbished" in segment for segment in segments] == [False] * 60 + [True] * 60


def test_pictures_give_their_alt_text_and_margins_their_words():
    document = docx.Document()
    document.add_picture(BytesIO(png(scan("x"))))._inline.docPr.set("descr", "The filter's lid")
    document.sections[0].header.paragraphs[0].text = "Valid until 2026"
    text, warnings = read_document("a.docx", saved(document))
    assert text == "The filter's lid\n\nValid until 2026"
    assert warnings == ["a.docx: left out pictures, except for their alt text."]


def cell(text, properties=""):
    return f"<w:tc><w:tcPr>{properties}</w:tcPr>{paragraph(run(text))}</w:tc>"


def drawing(inner):
    return f"<w:r><w:drawing>{inner}</w:drawing></w:r>"


TERMS = "https://example.com/terms"
LINKS = [
    ("terms", "hyperlink", TERMS),
    ("notes", "footnotes", "notes.xml"),
    ("page", "aFChunk", "page.html"),
    ("other", "aFChunk", "other.rtf"),
    ("plot", "chart", "plot.xml"),
    ("steps", "diagramData", "steps.xml"),
]
PARTS = {
    "word/notes.xml": f'<w:footnotes {NAMESPACES}><w:footnote w:id="2">{paragraph(run("Working days."))}'
    f'</w:footnote><w:footnote w:id="3">{paragraph(run("Never cited."))}</w:footnote></w:footnotes>',
    "word/page.html": "<h2>退货</h2><p>七天内。</p>",
    "word/plot.xml": '<chart><ser><tx><v>Sold</v></tx><xVal><pt idx="0"><v>May</v></pt></xVal>'
    '<yVal><pt idx="0"><v>12</v></pt></yVal></ser></chart>',
    "word/steps.xml": "<data><pt/><pt><p><r><t>Fill</t></r></p></pt>"
    "<pt><p><r><t>Boil</t></r></p></pt></data>",
}
BOX = f"<w:txbxContent>{paragraph(run('Boxed'))}</w:txbxContent>"
CONTENT = {
    "footnote": (
        paragraph(run("5 days"), '<w:r><w:footnoteReference w:id="2"/></w:r>'),
        "5 days[^2]\n\n[^2]: Working days.",
    ),
    "link": (
        paragraph(f'<w:hyperlink r:id="terms" w:anchor="fees">{run("Fees")}</w:hyperlink>'),
        f"[Fees]({TERMS}#fees)",
    ),
    "link field": (
        paragraph(f'<w:fldSimple w:instr="HYPERLINK {TERMS}">{run("Terms")}</w:fldSimple>'),
        f"[Terms]({TERMS})",
    ),
    "ruby": (
        paragraph(
            f"<w:r><w:ruby><w:rt>{run('hú')}</w:rt><w:rubyBase>{run('壶')}</w:rubyBase></w:ruby></w:r>"
        ),
        "壶",
    ),
    "text box": (
        paragraph(run("Before "), drawing(f"<Choice>{BOX}</Choice><Fallback>{BOX}</Fallback>"), run("after")),
        "Before after\n\nBoxed",
    ),
    "chart": (paragraph(drawing('<chart r:id="plot"/>')), "|  | Sold |\n| --- | --- |\n| May | 12 |"),
    "diagram": (paragraph(drawing('<relIds r:dm="steps"/>')), "Fill\nBoil"),
    "web page": ('<w:altChunk r:id="page"/>', "## 退货\n\n七天内。"),
}


@pytest.mark.parametrize(("body", "wanted"), CONTENT.values(), ids=CONTENT)
def test_content_from_outside_the_runs_stands_in_its_place(body, wanted):
    data = with_parts(word_of(body), "word/document.xml", LINKS, PARTS)
    assert read_document("a.docx", data) == (wanted, [])


@pytest.mark.parametrize("body", ['<w:altChunk r:id="other"/>', paragraph("<w:r><w:object/></w:r>")])
def test_an_embedded_file_is_named_as_left_out(body):
    data = with_parts(word_of(paragraph(run("Terms")) + body), "word/document.xml", LINKS, PARTS)
    assert read_document("a.docx", data) == ("Terms", ["a.docx: left out embedded files and media."])


def test_a_table_loses_its_deleted_row_and_repeats_a_cell_merged_across():
    cells = [
        cell("Plan") + cell("Mail") + cell("Chat"),
        "<w:trPr><w:del/></w:trPr>" + cell("Old") + cell("No") + cell("No"),
        cell("Pro") + cell("Yes", '<w:hMerge w:val="restart"/>') + cell("", "<w:hMerge/>"),
    ]
    table = "".join(f"<w:tr>{row}</w:tr>" for row in cells)
    text, [warning] = read_document("a.docx", word_of(f"<w:tbl>{table}</w:tbl>"))
    assert rows(text) == [["Plan", "Mail", "Chat"], ["Pro", "Yes", "Yes"]]
    assert "deletions" in warning


@pytest.mark.parametrize(
    ("style", "start", "wanted"),
    [
        ("decimalZero", 9, "09 10"),
        ("ordinal", 2, "2nd 3rd"),
        ("ordinal", 11, "11th 12th"),
        ("ideographDigital", 10, "一〇 一一"),
        ("lowerRoman", 0, "0 i"),
    ],
)
def test_a_list_counts_in_its_style_and_skips_a_deleted_item(style, start, wanted):
    level = f'<w:start w:val="{start}"/><w:numFmt w:val="{style}"/><w:lvlText w:val="%1"/>'
    numbering = f'<w:abstractNum w:abstractNumId="1"><w:lvl w:ilvl="0">{level}</w:lvl></w:abstractNum>'
    numbering += '<w:num w:numId="1"><w:abstractNumId w:val="1"/></w:num>'
    listed = '<w:numPr><w:numId w:val="1"/></w:numPr>'
    item = paragraph(run("Rinse"), properties=listed)
    body = item + paragraph(properties=f"{listed}<w:rPr><w:del/></w:rPr>") + item
    text = extract_text("a.docx", word_of(body, numbering))
    assert text.split("\n\n") == [f"{label} Rinse" for label in wanted.split()]
