"""Writes the Markdown that the formats share."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

Span = tuple[str, str]
"""A text and its mark: `^` for superscript, `_` for subscript, or empty."""

_ADDRESS = re.compile(r"(?:https?|ftp)://|mailto:|tel:", re.IGNORECASE)
_MAX_LINK = 2000
_ORDINAL = re.compile(r"st|nd|rd|th|e|er|re|ème|[oaº°]")


def join(blocks: Iterable[str]) -> str:
    return "\n\n".join(block for block in blocks if block.strip())


def one_line(text: str) -> str:
    return " ".join(text.split())


def heading(level: int, text: str) -> str:
    return f"{'#' * min(max(level, 1), 6)} {one_line(text)}" if text.strip() else ""


def caption(text: str) -> str:
    """A table's title. Unlike a heading, it does not apply to the text after the table."""
    return f"**{one_line(text)}**" if text.strip() else ""


def link(text: str, target: str) -> str:
    """A Markdown link, or the bare text if the target is not an address that a reader could follow."""
    label = text.strip()
    if not label or not _ADDRESS.match(target) or len(target) > _MAX_LINK:
        return text
    if label.rstrip("/") in (target.rstrip("/"), target.partition(":")[2]):
        return text
    return text.replace(label, f"[{label}]({target.replace(' ', '%20')})", 1)


def checkbox(is_checked: bool) -> str:
    return "☒" if is_checked else "☐"


def spans(parts: Iterable[Span]) -> str:
    """Join spans, marking scripts only where a number would change: 10³ is 10^3, but 2nd and H2O stay."""
    pieces = [""]
    for mark, group in groupby((part for part in parts if part[0]), lambda part: part[1]):
        text = "".join(text for text, _ in group)
        follows_digit, is_number = pieces[-1][-1:].isdigit(), text.lstrip("-−+")[:1].isdigit()
        is_power = is_number or (
            pieces[-1][-1:].isalnum() and text[0].isalnum() and not _ORDINAL.fullmatch(text.strip())
        )
        if (mark == "^" and is_power) or (mark == "_" and follows_digit and is_number):
            text = f"{mark}({text})" if re.search(r"\w[-−+/]\w", text) else mark + text
        elif pieces[-1].startswith("^") and follows_digit and text[0].isdigit():
            text = f" {text}"
        pieces.append(text)
    return re.sub(r"(?<=\S) {2,}", " ", "".join(pieces))


def table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the header."""
    lines = [f"| {' | '.join(map(_cell, row))} |" for row in rows]
    return "\n".join([lines[0], "|" + " --- |" * len(rows[0]), *lines[1:]]) if lines else ""


def _cell(text: str) -> str:
    return "<br>".join(line.strip() for line in text.splitlines() if line.strip()).replace("|", "\\|")
