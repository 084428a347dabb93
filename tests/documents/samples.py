"""Real files, written by the libraries that people write them with."""

import zipfile
from io import BytesIO

import docx
import openpyxl
from PIL import Image, ImageDraw
from reportlab.pdfbase import cidfonts, pdfmetrics
from reportlab.pdfgen.canvas import Canvas


def saved(document):
    stream = BytesIO()
    document.save(stream)
    return stream.getvalue()


def zipped(parts):
    stream = BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return stream.getvalue()


def rezipped(data, name, change):
    with zipfile.ZipFile(BytesIO(data)) as archive:
        parts = {part: archive.read(part) for part in archive.namelist()}
    return zipped(parts | {name: change(parts[name])})


def word(text):
    document = docx.Document()
    document.add_paragraph(text)
    return saved(document)


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def pdf(*lines, picture=None, **options):
    """Each line is a size of type and a text."""
    pdfmetrics.registerFont(cidfonts.UnicodeCIDFont("STSong-Light"))
    canvas = Canvas(BytesIO(), **options)
    if picture:
        canvas.drawInlineImage(picture, 0, 0, 600, 800)
    for position, (size, text) in enumerate(lines):
        canvas.setFont("Helvetica" if text.isascii() else "STSong-Light", size)
        canvas.drawString(40, 800 - 30 * position, text)
    canvas.showPage()
    return canvas.getpdfdata()


NAMESPACES = " ".join(
    f'xmlns:{prefix}="http://schemas.openxmlformats.org/{path}"'
    for prefix, path in {
        "w": "wordprocessingml/2006/main",
        "m": "officeDocument/2006/math",
        "r": "officeDocument/2006/relationships",
    }.items()
)


def word_of(body, numbering="", styles=""):
    """A Word file with this XML as its body."""
    data = rezipped(
        word(""),
        "word/document.xml",
        lambda _: f"<w:document {NAMESPACES}><w:body>{body}</w:body></w:document>",
    )
    data = rezipped(
        data, "word/numbering.xml", lambda _: f"<w:numbering {NAMESPACES}>{numbering}</w:numbering>"
    )
    return rezipped(
        data, "word/styles.xml", lambda xml: xml.decode().replace("</w:styles>", f"{styles}</w:styles>")
    )


def drawn(*pages):
    """A PDF. Each page is a function that draws on the canvas."""
    canvas = Canvas(BytesIO())
    for draw in pages:
        canvas.setFont("Helvetica", 10)
        draw(canvas)
        canvas.showPage()
    return canvas.getpdfdata()


def scan(*lines):
    """A picture of some lines of text."""
    image = Image.new("RGB", (1000, 80 * len(lines) + 420), "white")
    for at, line in enumerate(lines):
        ImageDraw.Draw(image).text((60, 60 + 80 * at), line, "black", font_size=40)
    return image


def png(image):
    stream = BytesIO()
    image.save(stream, "PNG")
    return stream.getvalue()


def rows(text):
    """The cells of every table row in a text, headers too."""
    lines = (line for line in text.split("\n") if line.startswith("|") and not line.startswith("| ---"))
    return [[cell.strip() for cell in line[1:-1].split("|")] for line in lines]


def with_parts(data, source, links, parts):
    """An Office file with more parts. `links` gives each new link from `source`: id, type and target."""
    with zipfile.ZipFile(BytesIO(data)) as archive:
        old = {part: archive.read(part) for part in archive.namelist()}
    folder, _, name = source.rpartition("/")
    listing = f"{folder}/_rels/{name}.rels"
    added = "".join(
        f'<Relationship Id="{key}" Type="types/{kind}" Target="{target}" '
        f'TargetMode="{"External" if "://" in target else "Internal"}"/>'
        for key, kind, target in links
    )
    linked = old[listing].decode().replace("</Relationships>", f"{added}</Relationships>")
    return zipped(old | parts | {listing: linked})
