"""Writes equations on one line, as people type them: 1/2, x^2, √(a+b)."""

import re
from collections.abc import Iterable
from xml.etree.ElementTree import Element

from chatloom.documents.archive import is_on, value
from chatloom.documents.omissions import STRUCK, leave_out

_ATOM = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d]+|.|\([^()]*\)")
_SIDES = {"sub": "_", "sup": "^"}


def from_office(element: Element) -> str:
    """Office Math, as ECMA-376 part 1, section 22.1 defines it."""
    tag = element.tag

    def part(name: str) -> str:
        return _joined(map(from_office, element.findall(name)))

    def scripts() -> str:
        return "".join(mark + _grouped(text) for name, mark in _SIDES.items() if (text := part(name)))

    if tag == "t":
        return element.text or ""
    if (
        tag in ("del", "moveFrom")
        or tag.endswith("Pr")
        or (tag == "phant" and value(element, "*/show") == "0")
    ):
        return ""
    if tag == "r" and any(is_on(element.find(f"rPr/{name}")) for name in ("strike", "dstrike", "vanish")):
        leave_out(STRUCK)
        return ""
    if tag == "f":
        is_stack = value(element, "fPr/type") == "noBar"
        return f"{part('num')}; {part('den')}" if is_stack else _fraction(part("num"), part("den"))
    if tag in ("sSub", "sSup", "sSubSup"):
        return _grouped(part("e")) + scripts()
    if tag == "sPre":
        return f"{scripts()} {part('e')}"
    if tag == "rad":
        return _root(part("e"), part("deg"))
    if tag == "nary":
        return f"{value(element, 'naryPr/chr', '∫')}{scripts()} {part('e')}"
    if tag == "d":
        inner = value(element, "dPr/sepChr", "|").join(map(from_office, element.findall("e")))
        return value(element, "dPr/begChr", "(") + inner + value(element, "dPr/endChr", ")")
    if tag == "func":
        return f"{part('fName')} {_grouped(part('e'))}".replace(" (", "(", 1)
    if tag in ("limLow", "limUpp"):
        return part("e") + ("_" if tag == "limLow" else "^") + _grouped(part("lim"))
    if tag in ("acc", "bar"):
        return _grouped(part("e")) + value(element, "accPr/chr", "\u0302" if tag == "acc" else "\u0305")
    if tag in ("m", "mr", "eqArr", "oMathPara"):
        return (", " if tag == "mr" else "; ").join(filter(None, map(from_office, element)))
    return _joined(map(from_office, element))


def from_mathml(element: Element) -> str:
    tag, parts = element.tag, [from_mathml(child) for child in element]
    first, second, third = [*parts, "", "", ""][:3]
    if tag in ("annotation", "annotation-xml", "mphantom"):
        return ""
    if tag == "mfrac":
        return _fraction(first, second)
    if tag in ("msup", "mover", "msub", "munder"):
        return _grouped(first) + ("^" if tag in ("msup", "mover") else "_") + _grouped(second)
    if tag in ("msubsup", "munderover"):
        return f"{_grouped(first)}_{_grouped(second)}^{_grouped(third)} "
    if tag in ("msqrt", "mroot"):
        return _root(first, second) if tag == "mroot" else _root(_joined(parts), "")
    if tag == "mfenced":
        return element.get("open", "(") + ", ".join(parts) + element.get("close", ")")
    if tag in ("mtable", "mtr"):
        return (", " if tag == "mtr" else "; ").join(parts)
    return (element.text or "").strip().strip("\u2061\u2062") + _joined(parts)


def spaced_after(before: str, equation: str) -> str:
    """The equation, after a space if it follows a digit: 1½ is not 11/2."""
    return f" {equation}" if before[-1:].isdigit() and equation[:1].isdigit() else equation


def _joined(parts: Iterable[str]) -> str:
    text, is_open = "", False
    for part in filter(None, parts):
        # Text after a fraction or a power needs a space, or it would read as part of it.
        is_compound = bool(re.search(r"[/^_√]", part))
        is_separate = (is_open and part[0].isalnum()) or (
            is_compound and text[-1:].isdigit() and part[0].isdigit()
        )
        text += f" {part}" if is_separate else part
        is_open = is_compound and part[-1].isalnum()
    return text


def _grouped(text: str) -> str:
    return text if not text or _ATOM.fullmatch(text) else f"({text})"


def _fraction(above: str, below: str) -> str:
    return f"{_grouped(above)}/{_grouped(below)}"


def _root(inner: str, degree: str) -> str:
    return f"{_grouped(inner)}^(1/{_grouped(degree)})" if degree else f"√{_grouped(inner)}"
