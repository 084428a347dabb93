"""Decodes bytes to text: by the declared charset if there is one, or else as chardet detects."""

import re
from typing import NamedTuple

import webencodings

# Given every encoding to choose from, chardet often picks a rare one for a short file.
_CANDIDATES = [
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("gb18030", "big5hkscs", "cp932", "cp949", "cp1252"),
]
_DECLARATION = re.compile(
    rb"""<!--.*?-->|(?:<meta\s[^>]*?charset|\A<\?xml\s[^>]*?encoding)\s*=\s*["']?\s*([\w:.-]+)""",
    re.IGNORECASE | re.DOTALL,
)
_HEAD = 8192  # bytes in which a page may declare its charset


class Decoded(NamedTuple):
    text: str
    guess: str = ""
    """The encoding, if it was detected by statistics alone and so may be wrong."""


def decode(data: bytes, charset: str | None = None, *, is_markup: bool = False) -> Decoded:
    """`charset` is a header's label. Without one, HTML or XML may declare its own."""
    declared = _encoding(charset or "") or (_in_markup(data) if is_markup else None)
    if declared:
        return Decoded(webencodings.decode(data, declared)[0])  # a byte-order mark overrules the label
    import chardet

    found = chardet.detect(
        data, max_bytes=len(data) or 1, include_encodings=_CANDIDATES, no_match_encoding="utf-8"
    )
    name = found["encoding"] or "utf-8"
    return Decoded(data.decode(name, "replace"), "" if name.lower().startswith(("utf", "ascii")) else name)


def is_markup(mime_type: str) -> bool:
    return mime_type.endswith(("/html", "/xml", "+xml"))


def _encoding(label: str) -> webencodings.Encoding | None:
    """As browsers read a label: `gb2312` means GB 18030, and `iso-8859-1` means Windows-1252."""
    found = webencodings.lookup(label)
    if found and found.name == "gbk":
        return webencodings.lookup("gb18030")
    return None if found and found.name == "replacement" else found


def _in_markup(data: bytes) -> webencodings.Encoding | None:
    labels = (label.decode() for label in _DECLARATION.findall(data[:_HEAD]))
    found = next(filter(None, map(_encoding, labels)), None)
    # A declaration that could be read as ASCII is not in UTF-16.
    return webencodings.UTF8 if found and found.name.startswith("utf-16") else found
