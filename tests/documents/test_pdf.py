from io import BytesIO

import pptx
import pytest
from reportlab.pdfbase.pdfdoc import PDFArray, PDFDictionary
from reportlab.platypus import SimpleDocTemplate, Table

from chatloom.documents import extract_text, ocr, read_document
from tests.documents.samples import drawn, png, rows, saved, scan

LEDGER = [["Item", "Debit", "Credit"], ["Rent", "500", ""], ["Sale", "", "500"], ["Fee", "1,020.50", ""]]


def built(cells, *style):
    stream = BytesIO()
    SimpleDocTemplate(stream).build([Table(cells, colWidths=110, style=style)])
    return stream.getvalue()


@pytest.mark.parametrize(
    "style",
    [
        [],
        [("GRID", (0, 0), (-1, -1), 0.5, "black")],
        [("ALIGN", (1, 1), (-1, -1), "RIGHT")],
        [("LINEBELOW", (0, 0), (-1, -1), 1, "black")],
    ],
)
def test_a_table_keeps_its_columns_and_its_empty_cells(style):
    cells = [*LEDGER, ["Total", "1,520.50", "500"]]
    assert rows(extract_text("a.pdf", built(cells, *style))) == cells
    assert rows(extract_text("a.pdf", built(LEDGER, *style))) == LEDGER


@pytest.mark.parametrize("style", [[], [("GRID", (0, 0), (-1, -1), 0.5, "black")]])
def test_a_table_goes_on_under_its_header_on_the_next_page(style):
    cells = [*LEDGER, *([f"Sale number {at}", "", f"{at}.00"] for at in range(70))]
    assert rows(extract_text("a.pdf", built(cells, *style))) == cells


@pytest.mark.parametrize("style", [[], [("GRID", (0, 0), (-1, -1), 0.5, "black")]])
def test_a_wrapped_cell_stays_in_its_row(style):
    cells = [["Item", "Note", "Price"], ["A", "Steel, with\na lid", "199"], ["B", "Tin", "99"]]
    assert rows(extract_text("a.pdf", built(cells, ("VALIGN", (0, 0), (-1, -1), "TOP"), *style)))[1:] == [
        ["A", "Steel, with a lid", "199"],
        ["B", "Tin", "99"],
    ]


def test_a_merged_cell_of_a_ruled_table_fills_what_it_covers():
    cells = [["Feature", "Free", "Pro"], ["Mail", "Included", ""], ["Seats", "1", "5"]]
    data = built(cells, ("GRID", (0, 0), (-1, -1), 0.5, "black"), ("SPAN", (1, 1), (2, 1)))
    assert rows(extract_text("a.pdf", data))[1] == ["Mail", "Included", "Included"]


def test_a_table_that_is_stored_column_by_column():
    def draw(canvas):
        for column, cells in enumerate(zip(*LEDGER, strict=True)):
            for row, text in enumerate(cells):
                canvas.drawString(50 + 100 * column, 700 - 18 * row, text)

    assert rows(extract_text("a.pdf", drawn(draw))) == LEDGER


def test_columns_of_prose_and_lists_are_not_tables():
    def draw(canvas):
        for left, side in ((40, "left"), (310, "right")):
            for row in range(8):
                canvas.drawString(
                    left, 700 - 12 * row, f"This is line {row} of the column on the {side} side."
                )
        for row in range(3):
            canvas.drawString(40, 500 - 14 * row, f"{row + 1}.")
            canvas.drawString(70, 500 - 14 * row, "Rinse it")

    lines = extract_text("a.pdf", drawn(draw)).split("\n")
    assert ["left" in line for line in lines[:16]] == [True] * 8 + [False] * 8
    assert lines[16:] == ["1. Rinse it", "2. Rinse it", "3. Rinse it"]


def test_a_filled_form_has_its_values_beside_their_labels():
    def draw(canvas):
        for row, label in enumerate(["Name:", "Plan:", "Insured:", "Smoker:"]):
            canvas.drawString(40, 700 - 40 * row, label)
        form = canvas.acroForm
        form.textfield(name="name", value="Ann Lee", x=120, y=694, height=20)
        form.choice(name="plan", value="p", options=[("Free", "f"), ("Pro", "p")], x=120, y=654, height=20)
        form.checkbox(name="insured", checked=True, x=120, y=614)
        form.checkbox(name="smoker", x=120, y=574)

    assert extract_text("a.pdf", drawn(draw)).split("\n") == [
        "Name: Ann Lee",
        "Plan: Pro",
        "Insured: ☒",
        "Smoker: ☐",
    ]


def struck(canvas):
    canvas.drawString(100, 700, "30")
    canvas.line(100, 703, 111, 703)


def white(canvas):
    canvas.setFillColor("white")
    canvas.drawString(100, 700, "30")


def covered(canvas):
    canvas.drawString(100, 700, "30")
    canvas.rect(98, 695, 14, 15, fill=True)


def invisible(canvas):
    canvas.drawString(100, 700, "30", mode=3)


def off_the_page(canvas):
    canvas.drawString(-100, 700, "30")


@pytest.mark.parametrize("withdraw", [struck, white, covered, invisible, off_the_page])
def test_what_a_page_does_not_show_is_left_out_and_named(withdraw):
    def draw(canvas):
        canvas.saveState()
        withdraw(canvas)
        canvas.restoreState()
        canvas.drawString(114, 700, "60 days")
        canvas.line(114, 698, 150, 698)

    text, [warning] = read_document("a.pdf", drawn(draw))
    assert text == "60 days"
    assert "left out" in warning and "(page 1)" in warning


def test_white_on_a_dark_band_a_link_and_a_power_are_read():
    def draw(canvas):
        canvas.rect(30, 690, 300, 25, fill=True)
        canvas.setFillColor("white")
        canvas.drawString(40, 700, "Terms")
        canvas.linkURL("https://example.com/terms", (38, 695, 72, 712))
        canvas.setFillColor("black")
        text = canvas.beginText(40, 650)
        text.textOut("10")
        text.setFont("Helvetica", 7)
        text.setRise(4)
        text.textOut("3")
        canvas.drawText(text)

    assert read_document("a.pdf", drawn(draw)) == ("[Terms](https://example.com/terms)\n10^3", [])


def test_a_turned_page_keeps_its_table():
    def draw(canvas):
        canvas.setPageRotation(90)
        canvas.translate(500, 0)
        canvas.rotate(90)
        for row, cells in enumerate(LEDGER):
            for column, text in enumerate(cells):
                canvas.drawString(50 + 100 * column, 300 - 18 * row, text)

    assert rows(extract_text("a.pdf", drawn(draw))) == LEDGER


def partly_scanned():
    def scanned(canvas):
        canvas.drawInlineImage(scan("The warranty lasts 24 months."), 0, 400, 595, 300)

    return drawn(lambda canvas: canvas.drawString(40, 700, "Cover"), scanned, scanned)


def test_scanned_pages_are_named():
    text, [warning] = read_document("a.pdf", partly_scanned())
    assert text == "Cover"
    assert "`ocr` extra" in warning and warning.endswith("(page 2, page 3).")


@pytest.fixture
def with_ocr(monkeypatch):
    monkeypatch.delenv("CHATLOOM_OCR")
    if not ocr.is_available():
        pytest.skip("the ocr extra is not installed")


def test_ocr_reads_scanned_pages_and_says_so(with_ocr):
    text, [warning] = read_document("a.pdf", partly_scanned())
    assert text.split("\n") == ["Cover", *["The warranty lasts 24 months."] * 2]
    assert "read by OCR" in warning


def test_ocr_reads_a_deck_of_pictures(with_ocr):
    deck = pptx.Presentation()
    deck.slides.add_slide(deck.slide_layouts[6]).shapes.add_picture(
        BytesIO(png(scan("Returns take 14 days."))), 0, 0
    )
    assert "Returns take 14 days." in extract_text("a.pptx", saved(deck))


def test_ocr_keeps_the_columns_of_a_table_that_is_upside_down(with_ocr):
    import pypdfium2

    picture = pypdfium2.PdfDocument(built(LEDGER))[0].render(scale=2).to_pil().rotate(180)
    assert rows(extract_text("a.png", png(picture))) == LEDGER


THIRTY = {"Rect": [99, 697, 111.2, 710]}


@pytest.mark.parametrize(
    ("annotation", "wanted", "left_out"),
    [
        ({"Subtype": "/StrikeOut", **THIRTY}, "60 days", "struck-out"),
        (
            {
                "Subtype": "/StrikeOut",
                "Rect": [0, 690, 500, 720],
                "QuadPoints": [99, 710, 111.2, 710, 99, 697, 111.2, 697],
            },
            "60 days",
            "struck-out",
        ),
        ({"Subtype": "/StrikeOut", "F": 2, **THIRTY}, "3060 days", ""),
        ({"Subtype": "/Text", "Contents": "(Too long?)", **THIRTY}, "3060 days", "comments"),
        ({"Subtype": "/FreeText", "Contents": "(Paid)", "Rect": [100, 600, 150, 614]}, "3060 days\nPaid", ""),
    ],
    ids=["strike", "strike by corners", "hidden strike", "comment", "typed text"],
)
def test_a_reviewers_marks_are_read_as_they_are_shown(annotation, wanted, left_out):
    def draw(canvas):
        canvas.drawString(100, 700, "3060 days")
        fields = {key: PDFArray(v) if isinstance(v, list) else v for key, v in annotation.items()}
        canvas._addAnnotation(PDFDictionary({"Type": "/Annot", **fields}))

    text, warnings = read_document("a.pdf", drawn(draw))
    assert text == wanted
    assert [left_out in warning for warning in warnings] == [True] * bool(left_out)


def test_a_forms_password_is_not_read():
    def draw(canvas):
        canvas.drawString(40, 700, "PIN:")
        canvas.acroForm.textfield(name="pin", value="4711", fieldFlags="password", x=120, y=694, height=20)

    assert extract_text("a.pdf", drawn(draw)) == "PIN:"
