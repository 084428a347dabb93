"""Which module reads which kind of file."""

import re

from chatloom.documents.limits import UnreadableError

_OFFICE = "application/vnd.openxmlformats-officedocument"
_OPEN_DOCUMENT = "application/vnd.oasis.opendocument"

# format: its extensions, its MIME types
_FORMATS = {
    "text": (
        "txt text md markdown mdx rst adoc org tex jsonl yaml yml xml srt",
        "application/xml application/yaml application/x-yaml",
    ),
    "json": ("json", "application/json"),
    "html": ("html htm xhtml", "text/html application/xhtml+xml"),
    "pdf": ("pdf", "application/pdf"),
    "word": ("docx docm dotx", f"{_OFFICE}.wordprocessingml.document"),
    "xlsx": ("xlsx xlsm xltx", f"{_OFFICE}.spreadsheetml.sheet"),
    "xls": ("xls et", "application/vnd.ms-excel"),
    "delimited": ("csv tsv", "text/csv text/tab-separated-values"),
    "slides": ("pptx pptm ppsx", f"{_OFFICE}.presentationml.presentation"),
    "legacy": (
        "doc wps rtf ppt pps xlsb",
        "application/msword application/rtf text/rtf application/vnd.ms-powerpoint "
        "application/vnd.ms-excel.sheet.binary.macroenabled.12",
    ),
    "epub": ("epub", "application/epub+zip"),
    "opendocument": (
        "odt odp ods",
        f"{_OPEN_DOCUMENT}.text {_OPEN_DOCUMENT}.presentation {_OPEN_DOCUMENT}.spreadsheet",
    ),
    "mail": ("eml mht mhtml", "message/rfc822"),
    "outlook": ("msg", "application/vnd.ms-outlook"),
    "picture": ("png jpg jpeg webp bmp tif tiff", "image/png image/jpeg image/webp image/bmp image/tiff"),
    "vtt": ("vtt", "text/vtt"),
    "properties": ("properties", "text/x-java-properties"),
}
_PACKAGES = {
    "office": ("word", "slides", "legacy", "opendocument"),
    "spreadsheets": ("xlsx", "xls", "xml_workbook", "delimited"),
}
_MODULES = {"pdf": "pdf.reader"} | {
    name: f"{package}.{name}" for package, names in _PACKAGES.items() for name in names
}
BY_EXTENSION = {name: module for module, (names, _) in _FORMATS.items() for name in names.split()}
BY_MIME_TYPE = {name: module for module, (_, names) in _FORMATS.items() for name in names.split()}
SPREADSHEETS = ("xlsx", "xlsm", "xltx", "xls", "xlsb", "et", "ods", "csv", "tsv")
IN_SUBPROCESS = ("pdf", "xlsx", "xls", "legacy", "outlook", "opendocument")
"""These formats are read in a subprocess."""
WITH_PICTURES = ("picture", "word", "slides")
"""These formats may need OCR, so they are read in a subprocess if OCR is installed."""

_SOURCE = (
    "c h cpp hpp cc cxx c++ cs py js mjs ts jsx tsx vue java php rb go rs swift kt scala sh bash bat ps1 "
    "sql r m pl lua vim asm s css scss less sass ini cfg conf toml env log"
)
SOURCE_EXTENSIONS = frozenset(_SOURCE.split())

CONVERT_FIRST = {"pages": "docx", "numbers": "xlsx"}

OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_ZIPPED = {
    "word": rb"word[/\\]document\d?\.xml",
    "slides": rb"ppt[/\\]presentation\.xml",
    "xlsx": rb"xl[/\\]workbook\.xml",
    "legacy": rb"xl[/\\]workbook\.bin",
    "opendocument": rb"content\.xml",
}
_ZIP_ENTRY = rb"(?s)PK\x01\x02.{42}"  # what precedes a name in an archive's directory
_WEB_PAGE = re.compile(rb"<(?:html|table|body|div|p)[\s>]", re.IGNORECASE)


def of(extension: str, mime_type: str, data: bytes) -> str:
    named = _named(extension, mime_type.partition(";")[0].strip().lower())
    return _by_content(named, data) if named in (*_ZIPPED, "xls") else named


def module_of(format_name: str) -> str:
    return f"chatloom.documents.{_MODULES.get(format_name, format_name)}"


def _named(extension: str, mime_type: str) -> str:
    if extension in SOURCE_EXTENSIONS:
        return "text"
    if extension in CONVERT_FIRST:
        raise UnreadableError(f".{extension} files are not read. Save it as .{CONVERT_FIRST[extension]}")
    if found := BY_EXTENSION.get(extension) or BY_MIME_TYPE.get(mime_type):
        return found
    if mime_type.startswith("text/"):
        return "text"
    kind = f"a .{extension} file is not a document that can be read" if extension else "it has no extension"
    raise UnreadableError(f"{kind}. Use text, Markdown, HTML, PDF, Word, Excel, CSV or PowerPoint")


def _by_content(named: str, data: bytes) -> str:
    """Office opens a file by its content, so many systems export other formats with its extensions."""
    is_sheet = named in ("xls", "xlsx")
    if data.startswith(b"PK"):
        return next((name for name, part in _ZIPPED.items() if re.search(_ZIP_ENTRY + part, data)), named)
    if data.startswith(OLD_OFFICE):
        return "xls" if is_sheet else "legacy"
    head = data[:100_000].replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    if head.startswith(b"{\\rtf"):
        return "legacy"
    if head.startswith(b"%PDF"):
        return "pdf"
    if re.search(rb"(?im)^MIME-Version:", head[:1000]):
        return "mail"
    if re.search(rb"<(?:\w+:)?Workbook\s", head[:1000]):
        return "xml_workbook"
    if re.search(rb"<(?:w:wordDocument|pkg:package)\s", head[:1000]):
        raise UnreadableError("it is in Word's single-file XML format. Save it as .docx")
    if _WEB_PAGE.search(head):
        return "html"
    if is_sheet:
        return "xls" if data.startswith(b"\x09") and b"\0" in data[:4] else "delimited"
    return "text" if named == "legacy" and head else named
