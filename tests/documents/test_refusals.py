import random
from contextlib import suppress
from io import BytesIO

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msoffcrypto.format.ooxml import OOXMLFile
from PIL import Image

from chatloom.documents import MAX_BYTES, extract_text, subprocess_reader
from chatloom.documents.formats import BY_EXTENSION
from chatloom.errors import InputError
from tests.documents.samples import pdf, rezipped, saved, word, workbook

WORD = word("Hello")
EXCEL = saved(workbook(Sheet1=[["a", "b"], [1, 2]]))
PDF = pdf((10, "Hello"))
SCAN = Image.new("L", (20, 20))


def encrypted(data):
    stream = BytesIO()
    OOXMLFile(BytesIO(data)).encrypt("secret", stream)
    return stream.getvalue()


def with_a_long_diagonal():
    book = workbook(Sheet1=[])
    for at in range(1, 3300):
        book["Sheet1"].cell(at, at, "x")
    return saved(book)


def with_entities(_xml):
    entities = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(10))
    return f'<!DOCTYPE d [<!ENTITY e0 "text">{entities}]><document><body>&e10;</body></document>'


CASES = {
    "scanned.pdf": (lambda: pdf(picture=SCAN), "OCR"),
    "stamped.pdf": (lambda: pdf((8, "Scanned by phone"), picture=SCAN), "OCR"),
    "locked.pdf": (lambda: pdf((10, "Hello"), encrypt="secret"), "password"),
    "locked.docx": (lambda: encrypted(WORD), "password"),
    "locked.xlsx": (lambda: encrypted(EXCEL), "password"),
    "cut.pdf": (lambda: PDF[:300], "cut short"),
    "cut.docx": (lambda: WORD[:3000], "cut short"),
    "cut.xlsx": (lambda: EXCEL[:3000], "cut short"),
    "misnamed.pptx": (lambda: b"Hello", "misnamed"),
    "bomb.docx": (lambda: rezipped(WORD, "word/document.xml", lambda _: b" " * 30_000_000), "unpacks"),
    "bomb.xlsx": (lambda: rezipped(EXCEL, "xl/styles.xml", lambda _: b" " * 30_000_000), "unpacks"),
    "entities.docx": (lambda: rezipped(WORD, "word/document.xml", with_entities), "damaged"),
    "wide.xlsx": (with_a_long_diagonal, "10,000,000 cells"),
    "deep.html": (lambda: b"<div>" * 100_000, "nested"),
    "deep-enough.html": (lambda: b"<div>" * 3000, "nested"),
    "open-quote.csv": (lambda: b'a,b\n"' + b"1,2\n" * 50_000, "quote"),
    "short-open-quote.csv": (lambda: b'a,b\n1,"12 inch\n2,3\n', "line 2 .*quote"),
    "header.eml": (lambda: b"To: a@\n\nHello", "damaged"),
    "binary.txt": (lambda: random.Random(0).randbytes(2000), "not text"),
    "huge.txt": (lambda: bytes(MAX_BYTES + 1), "100 MB"),
    "empty.doc": (lambda: b"", "damaged"),
    "cut.xls": (lambda: encrypted(EXCEL)[:600], "damaged"),
    "locked.xls": (lambda: encrypted(EXCEL), "password"),
    "text.msg": (lambda: b"Hello", "damaged"),
    "apple.pages": (lambda: b"", r"Save it as \.docx"),
    "photo.png": (lambda: b"", "`ocr` extra"),
    "song.mp3": (lambda: b"", "not a document"),
    "nameless": (lambda: b"", "no extension"),
}


@pytest.mark.parametrize("name", CASES)
def test_the_message_names_the_file_and_the_cause(name):
    make, cause = CASES[name]
    with pytest.raises(InputError, match=f"^{name}: .*{cause}"):
        extract_text(name, make())


def test_a_reader_that_takes_too_long_is_stopped(monkeypatch):
    monkeypatch.setattr(subprocess_reader, "MAX_SECONDS", 0)
    with pytest.raises(InputError, match="took longer than the limit"):
        extract_text("a.pdf", PDF)


@given(st.sampled_from(sorted(BY_EXTENSION)), st.binary() | st.text('<>/",;\\u:=\n\0 a1水').map(str.encode))
def test_any_bytes_give_storable_text_or_an_input_error(extension, data):
    with suppress(InputError):
        assert b"\0" not in extract_text(f"a.{extension}", data).encode()


@settings(max_examples=15)
@given(st.sampled_from(["docx", "xlsx", "pdf"]), st.randoms(use_true_random=False))
def test_a_damaged_file_gives_text_or_an_input_error(extension, randomness):
    data = bytearray({"docx": WORD, "xlsx": EXCEL, "pdf": PDF}[extension])
    for _ in range(5):
        data[randomness.randrange(len(data))] = randomness.randrange(256)
    with suppress(InputError):
        assert isinstance(extract_text(f"a.{extension}", bytes(data)), str)
