import datetime
import zipfile
from io import BytesIO

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.chart import BarChart, Reference
from openpyxl.comments import Comment
from openpyxl.styles import Font
from openpyxl.worksheet.table import Table

from chatloom.documents import extract_text, read_document
from chatloom.documents.spreadsheets.number_formats import format_value
from tests.documents.samples import rows, saved, workbook, zipped

MOMENT = 45352 + (14 * 3600 + 5 * 60 + 9) / 86400  # Friday 1 March 2024, 14:05:09


@pytest.mark.parametrize(
    ("value", "code", "wanted"),
    [
        (0.125, "0.0%", "12.5%"),
        (0.125, "0%", "13%"),
        (2.675, "0.00", "2.68"),
        (-0.001, "0.00", "0.00"),
        (0.5, "#.##", ".5"),
        (-1234.5, '"$"#,##0.00', "-$1,234.50"),
        (-1234.5, "#,##0.00_);[Red](#,##0.00)", "(1,234.50)"),
        (1234.5, "#,##0.00\\ [$€-407]", "1,234.50 €"),
        (1234.5, "¥#,##0", "¥1,235"),
        (0, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "$-"),
        (42, "00000", "00042"),
        (13812345678, "000-0000-0000", "138-1234-5678"),
        (1234567, '#,##0,"K"', "1,235K"),
        (1234567, '0.0,,"M"', "1.2M"),
        (123456, '0\\.0,"万"', "12.3万"),
        (1.5, "# ?/?", "1 1/2"),
        (0.3, "?/8", "2/8"),
        (12345, "0.00E+00", "1.23E+04"),
        (0.00012, "##0.0E+0", "120.0E-6"),
        (150, '[>100]"many";0', "many"),
        (-50, '[>100]"many";0', "-50"),
        (5, '[=1]"one";[=2]"two"', "5"),
        (5, 'General" kg"', "5 kg"),
        (5, "0 ml", "5 ml"),
        (5, ";;;", ""),
        (5, "@", "5"),
        ("x", '@" kg"', "x kg"),
        (10203, "[DBNum2][$-804]General", "壹万零贰佰零叁"),
        (MOMENT, 'yyyy"年"m"月"d"日" aaaa', "2024年3月1日 星期五"),
        (MOMENT, "mmm-yy", "Mar-24"),
        (MOMENT, "dddd dd/mm/yyyy hh:mm:ss", "Friday 01/03/2024 14:05:09"),
        (MOMENT, "h:mm AM/PM", "2:05 PM"),
        (1.5, "[h]:mm", "36:00"),
        (61.25 / 86400, "mm:ss.00", "01:01.25"),
        (1, "yyyy-mm-dd", "1900-01-01"),
    ],
)
def test_a_value_is_shown_through_its_format(value, code, wanted):
    assert format_value(value, code) == wanted


@given(st.floats(), st.text('0#?.,/%;[]"\\_*@Ee+-<>=$ymdhsaAMP19 '))
def test_any_format_shows_any_number(value, code):
    assert isinstance(format_value(value, code), str)


def read(cells, *merges):
    book = workbook(Sheet1=cells)
    for merge in merges:
        book["Sheet1"].merge_cells(merge)
    return extract_text("a.xlsx", saved(book))


def tables_in(text):
    return [rows(block) for block in text.split("\n\n") if block.startswith("|")]


PRICES = [["Model", "Price"], ["A", "199"], ["B", "299"]]


@pytest.mark.parametrize(
    "second",
    [
        [["City", "Days"], ["Paris", "3"]],
        [["Team", "Phone", "Hours"], ["Sales", "555-0101", "Mornings"]],
        [["Question", "Answer"], ["Refunds?", "In a week"]],
        [["Model", "2024"], ["A", "12"]],
    ],
)
@pytest.mark.parametrize("between", [[[]], [[], [], ["Second"]], [[], ["Second"], []], [["Second"]]])
def test_each_table_on_a_sheet_has_its_own_header(second, between):
    cells = [*PRICES, *between, *second]
    assert tables_in(read(cells)) == [PRICES, second]
    assert tables_in(extract_text("a.csv", "\n".join(map(",".join, cells)).encode())) == [PRICES, second]


@pytest.mark.parametrize("rest", [[["C", "399"], ["D", "499"]], [["C", "n/a"], ["D", "499"]], [["C", "399"]]])
def test_an_empty_row_alone_starts_no_table(rest):
    assert rows(read([*PRICES, [], *rest])) == PRICES + rest


def test_tables_of_words_are_told_apart_by_their_styles_or_else_the_doubt_is_named():
    first, second = [["Name", "Team"], ["Ann", "Sales"]], [["City", "Land"], ["Paris", "France"]]
    book = workbook(Sheet1=[*first, [], *second])
    assert "under the header above them (City)" in read_document("a.xlsx", saved(book)).warnings[0]
    for cell in (*book["Sheet1"][1], *book["Sheet1"][4]):
        cell.font = Font(bold=True)
    assert tables_in(extract_text("a.xlsx", saved(book))) == [first, second]


def test_tables_side_by_side_are_parted_but_a_spacer_parts_nothing():
    beside = [["City", "Days"], ["Paris", "3"], ["Rome", "4"], ["Oslo", "5"]]
    cells = [[*left, None, *right] for left, right in zip([*PRICES, [None] * 2], beside, strict=True)]
    assert tables_in(read(cells)) == [PRICES, beside]
    assert rows(read(cells[:3]))[1] == ["A", "199", "Paris", "3"]


@pytest.mark.parametrize("corner", [["Item", None], [None, "Item"]])
def test_years_above_quarters_merged_or_not(corner):
    cells = [[corner[0], 2023, None, 2024, None], [corner[1], "Q1", "Q2", "Q1", "Q2"], ["Sales", 1, 2, 3, 4]]
    wanted = [["Item", "2023 Q1", "2023 Q2", "2024 Q1", "2024 Q2"], ["Sales", "1", "2", "3", "4"]]
    assert rows(read(cells, "B1:C1", "D1:E1")) == rows(read(cells)) == wanted


def test_a_merge_fills_every_cell_that_it_covers():
    cells = [
        ["Plans"],
        ["Feature", "Free", "Pro", "Team"],
        ["Mail", "Included"],
        ["Chat"],
        ["Seats", 1, 5, 9],
    ]
    text = read(cells, "A1:D1", "B3:D4")
    assert text.startswith("### Plans\n")
    assert rows(text)[1:3] == [["Mail", *["Included"] * 3], ["Chat", *["Included"] * 3]]


@pytest.mark.parametrize(
    "cells",
    [
        [["Model", "Colour", ""], ["A", "Red", "new"], ["B2", "Blue", "5 left"]],
        [["Model", ""], ["A", "199"], ["B", "299"]],
        [["", "Price", "Stock", ""], ["A", "Low", "None", "new"], ["B", "12", "3", "old"]],
    ],
)
def test_an_unnamed_column_leaves_the_header_alone(cells):
    assert rows(read(cells)) == cells


def test_what_a_sheet_does_not_show_is_left_out_and_named():
    book = workbook(
        Now=[["Model", "Cost", "Price"], ["A", 1, 199], ["Gone", 2, 3], ["B", 4], ["C", 5, "=1+1"]],
        Old=PRICES,
    )
    sheet, book["Old"].sheet_state = book["Now"], "hidden"
    sheet.row_dimensions[3].hidden = sheet.column_dimensions["B"].hidden = True
    sheet["C2"].font, sheet["A2"].comment = Font(strike=True), Comment("Ask Ann", "Bo")
    sheet["C4"] = CellRichText(TextBlock(InlineFont(strike=True), "30"), "60 days")
    text, warnings = read_document("a.xlsx", saved(book))
    assert rows(text) == [["Model", "Price"], ["A", ""], ["B", "60 days"], ["C", ""]]
    for named in (
        "struck-out",
        "hidden rows or columns (Now)",
        "hidden sheets (Old)",
        "comments",
        "never calculated",
    ):
        assert named in " ".join(warnings)


def test_a_cell_keeps_its_link_and_its_format():
    book = workbook(Sheet1=[["Page", "Rate", "Day"], ["Terms", 0.125, datetime.date(2024, 3, 1)]])
    sheet = book["Sheet1"]
    sheet["A2"].hyperlink = "https://example.com/terms"
    sheet["B2"].number_format, sheet["C2"].number_format = "0.0%", "mm-dd-yy"
    assert rows(extract_text("a.xlsx", saved(book)))[1] == [
        "[Terms](https://example.com/terms)",
        "12.5%",
        "2024-03-01",
    ]


def test_a_far_off_cell_costs_nothing():
    book = workbook(Sheet1=PRICES)
    book["Sheet1"]["XFD1048575"].font = Font(bold=True)
    assert rows(extract_text("a.xlsx", saved(book))) == PRICES
    book["Sheet1"]["XFD1048576"] = "stray"
    text = extract_text("a.xlsx", saved(book))
    assert rows(text) == PRICES and text.endswith("stray")


@pytest.mark.parametrize("rename", [lambda name: name.replace("/", "\\"), str.upper, "/{}".format])
def test_parts_named_as_other_tools_name_them(rename):
    with zipfile.ZipFile(BytesIO(saved(workbook(Sheet1=PRICES)))) as archive:
        data = zipped({rename(name): archive.read(name) for name in archive.namelist()})
    assert rows(extract_text("a.xlsx", data)) == PRICES


def test_excel_2003_xml_under_the_name_xls():
    data = b"""<?xml version="1.0"?><Workbook xmlns:ss="s">
    <Style ss:ID="p"><NumberFormat ss:Format="0.0%"/></Style><Worksheet ss:Name="Sheet1"><Table>
    <Row><Cell><Data>Model</Data></Cell><Cell><Data>Rate</Data></Cell></Row>
    <Row><Cell ss:Index="2" ss:StyleID="p"><Data ss:Type="Number">0.125</Data></Cell></Row>
    </Table></Worksheet></Workbook>"""
    assert rows(extract_text("a.xls", data)) == [["Model", "Rate"], ["", "12.5%"]]


@pytest.mark.parametrize(
    ("content", "header"),
    [
        (
            "Details,,Values,\nModel,Name,Price,Stock\nA,Tin,5,6",
            "Details Model,Details Name,Values Price,Values Stock",
        ),
        ("Model,Weight,Price\n,kg,$\nA,1.2,5", "Model,Weight kg,Price $"),
        ("Exported:,2024-03-01\nBy:,Ann\nModel,Name,Price\nA,Tin,5", "Model,Name,Price"),
    ],
)
def test_groups_units_and_notes_above_the_rows_of_a_csv_file(content, header):
    found = rows(extract_text("a.csv", content.encode()))
    assert found == [header.split(","), content.split("\n")[-1].split(",")]


@given(st.lists(st.integers(1, 6), max_size=4), st.sampled_from([0, 1]))
def test_empty_rows_change_no_table(gaps, which):
    faq = [
        ["Question", "Answer"],
        ["Refunds?", "In a week"],
        ["Who pays?", "We do"],
        ["Lost parcel", "Call us"],
    ]
    faq += [["Is it safe?", "保修两年。"], ["Opening hours", "Mornings"]]
    prices = [
        ["Model", "Price"],
        *([f"KT-{at}00", price] for at, price in enumerate(["5", "6", "Ask", "7", "8"])),
    ]
    cells = [faq, prices][which]
    lines = [",".join(row) + "\n" * gaps.count(at) for at, row in enumerate(cells, 1)]
    assert rows(extract_text("a.csv", "\n".join(lines).encode())) == cells


def xml_workbook(table, options="", more=""):
    styles = '<Style ID="old"><Font StrikeThrough="1"/></Style>'
    sheet = f'<Worksheet Name="Sheet1"><Table>{table}</Table>{options}</Worksheet>'
    return f'<?xml version="1.0"?><Workbook xmlns:ss="s">{styles}{sheet}{more}</Workbook>'.encode()


def xml_row(*texts, attributes=""):
    return f"<Row {attributes}>{''.join(f'<Cell><Data>{text}</Data></Cell>' for text in texts)}</Row>"


@pytest.mark.parametrize(
    ("cell", "wanted"),
    [
        ('<Cell><Data Type="DateTime">2024-03-01T00:00:00.000</Data></Cell>', "2024-03-01"),
        ('<Cell><Data Type="DateTime">2024-03-01T14:05:09.000</Data></Cell>', "2024-03-01 14:05:09"),
        ('<Cell><Data Type="DateTime">1899-12-31T14:05:00.000</Data></Cell>', "14:05:00"),
        ('<Cell><Data Type="DateTime">1899-12-31T00:00:00.000</Data></Cell>', "00:00:00"),
        ('<Cell><Data Type="Boolean">1</Data></Cell>', "TRUE"),
        ('<Cell StyleID="old"><Data>30</Data></Cell>', ""),
        ("<Cell/>", ""),
    ],
)
def test_an_excel_2003_cell_is_read_as_it_is_shown(cell, wanted):
    table = xml_row("Model", "Value", "Price") + xml_row("A", "5").replace("</Cell>", f"</Cell>{cell}", 1)
    assert rows(extract_text("a.xls", xml_workbook(table)))[1] == ["A", wanted, "5"]


def test_excel_2003_leaves_out_only_what_is_hidden():
    def shown(state):
        return f"<WorksheetOptions><Visible>{state}</Visible></WorksheetOptions>"

    table = '<Column Index="2" Span="1" Hidden="1"/>' + xml_row("Model", "Cost", "Margin", "Price")
    table += xml_row("A", "90", "109", "199") + xml_row("Old", "1", "1", "2", attributes='Hidden="1"')
    table += xml_row("B", "95", "204", "299")
    costs = f'<Worksheet Name="Costs"><Table>{xml_row("Rent")}</Table>{shown("SheetHidden")}</Worksheet>'
    text, warnings = read_document("a.xls", xml_workbook(table, shown("SheetVisible"), costs))
    assert rows(text) == PRICES and "Rent" not in text
    assert "a.xls: left out hidden sheets (Costs)." in warnings


def test_dates_stored_as_text_and_link_formulas():
    link = '=HYPERLINK("https://example.com/a")'
    book = workbook(Sheet1=[["Sold", "Page"], [datetime.date(2024, 3, 1), link]])
    book.iso_dates = True
    book["Sheet1"]["A2"].number_format = "d mmm yyyy"
    sold, page = rows(extract_text("a.xlsx", saved(book)))[1]
    assert sold == "1 Mar 2024" and "https://example.com/a" in page


def test_a_declared_table_gives_its_header_and_a_chart_its_title():
    cells = [["2023", "2024"], ["5", "6"], ["7", "8"]]
    book = workbook(Sheet1=cells)
    book["Sheet1"].add_table(Table(displayName="Sales", ref="A1:B3"))
    chart = BarChart()
    chart.title = "Kettles sold"
    chart.add_data(Reference(book["Sheet1"], 1, 1, 2, 3))
    book["Sheet1"].add_chart(chart)
    text, [warning] = read_document("a.xlsx", saved(book))
    assert rows(text) == cells and "Kettles sold" in text
    assert "the values of charts" in warning
