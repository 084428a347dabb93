"""Shows a cell's value through its number format, as ECMA-376 part 1, section 18.8.31 defines them."""

import calendar
import math
import operator
import re
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from chatloom.documents.office.numerals import chinese

# A file refers to these formats by number alone. Those that follow the reader's locale are written the ISO
# way, and without a currency sign, which the file does not hold.
BUILT_IN = {
    1: "0",
    2: "0.00",
    3: "#,##0",
    4: "#,##0.00",
    9: "0%",
    10: "0.00%",
    11: "0.00E+00",
    12: "# ?/?",
    13: "# ??/??",
    14: "yyyy-mm-dd",
    15: "d-mmm-yy",
    16: "d-mmm",
    17: "mmm-yy",
    18: "h:mm AM/PM",
    19: "h:mm:ss AM/PM",
    20: "h:mm",
    21: "h:mm:ss",
    22: "yyyy-mm-dd h:mm",
    45: "mm:ss",
    46: "[h]:mm:ss",
    47: "mm:ss.0",
    48: "##0.0E+0",
    49: "@",
    **dict.fromkeys((5, 6, 37, 38, 41, 42), "#,##0;(#,##0)"),
    **dict.fromkeys((7, 8, 39, 40, 43, 44), "#,##0.00;(#,##0.00)"),
    **dict.fromkeys((27, 36, 50, 52, 57), 'yyyy"年"m"月"'),
    **dict.fromkeys((28, 29, 51, 53, 54, 58), 'm"月"d"日"'),
    30: "yyyy-mm-dd",
    31: 'yyyy"年"m"月"d"日"',
    32: 'h"时"mm"分"',
    33: 'h"时"mm"分"ss"秒"',
    **dict.fromkeys((34, 55), '上午/下午h"时"mm"分"'),
    **dict.fromkeys((35, 56), '上午/下午h"时"mm"分"ss"秒"'),
}

_TOKEN = re.compile(
    r'"(?P<quoted>[^"]*)"?|[\\!](?P<escaped>.)|(?P<padding>[_*].)|\[(?P<elapsed>h+|m+|s+)\]|\[(?P<bracket>[^\]]*)\]'
    r"|(?P<general>general|G/通用格式|G/標準)|(?P<noon>AM/PM|A/P|上午/下午)|(?P<exponent>e[+-])"
    r"|(?P<date>y+|m+|d+|h+|s+|e+|g+|a{3,})|(?P<digit>[0#?])|(?P<sign>[.,%/@;])|(?P<other>.)",
    re.IGNORECASE | re.DOTALL,
)
_PLAIN = re.compile(r"(x*)(#,##)?0(?:\.(0+))?(x*)")
_CONDITION = re.compile(r"(<=|>=|<>|<|>|=) *(-?\d+(?:\.\d+)?)")
_COMPARE = {"<": operator.lt, ">": operator.gt, "=": operator.eq}
_COMPARE |= {"<=": operator.le, ">=": operator.ge, "<>": operator.ne}
_LONGEST_FORMAT = 255
_EXACT = Context(prec=1000, rounding=ROUND_HALF_UP)
_LAST_DAY = 2_957_003  # the year 9995

Token = tuple[str, str]
"""A kind and a text."""


class _Section(NamedTuple):
    tokens: list[Token]
    kinds: list[str]
    condition: re.Match[str] | None
    numerals: str
    plain: re.Match[str] | None
    """Set if the format is one run of digits, as most are. Python formats those several times faster."""


def format_value(value: float | str, code: str, is_1904: bool = False) -> str:
    """`is_1904` says that the workbook counts days from 1904, not 1900."""
    sections = _parse(code[:_LONGEST_FORMAT] or "General")
    if isinstance(value, str):
        if len(sections) < 4 and "@" not in sections[-1].kinds:
            return value
        return "".join(value if kind == "@" else text for kind, text in sections[-1].tokens)
    if not math.isfinite(value):
        return "#NUM!"
    section, is_signed = _choose([s for s in sections[:3] if "@" not in s.kinds] or _parse("General"), value)
    if "date" in section.kinds or "elapsed" in section.kinds:
        return _date(section, value, is_1904) if abs(value) < _LAST_DAY else general(value)
    text = _number(section, abs(value))
    is_zero = "digit" in section.kinds and not re.search("[1-9]", text)
    return ("-" if value < 0 and is_signed and text and not is_zero else "") + text.strip()


def general(value: float) -> str:
    """Excel's 15 significant digits, with no exponent. An integer, such as a bar code, keeps them all."""
    return str(int(value)) if value == int(value) and abs(value) < 2**53 else f"{_decimal(value):f}"


def _decimal(value: float) -> Decimal:
    return Decimal(int(value)) if value == int(value) and abs(value) < 2**53 else Decimal(f"{value:.15g}")


@lru_cache(maxsize=1024)
def _parse(code: str) -> list[_Section]:
    parts: list[list[Token]] = [[]]
    for match in _TOKEN.finditer(code):
        kind = match.lastgroup or ""
        if kind == "sign" and match[0] == ";":
            parts.append([])
        elif kind != "padding":
            parts[-1].append((match[0] if kind == "sign" else kind, match[kind]))
    return [_section(part) for part in parts]


def _section(part: list[Token]) -> _Section:
    brackets = [text for kind, text in part if kind == "bracket"]
    if any(re.fullmatch(r"(?i)\$-(F800|x-sysdate)", text) for text in brackets):
        return _parse(BUILT_IN[14])[0]  # the long date of the reader's locale
    # Of the codes in brackets, only a currency is shown: [$€-407].
    tokens = [
        ("quoted", text[1:].partition("-")[0]) if kind == "bracket" else (kind, text)
        for kind, text in part
        if kind != "bracket" or text.startswith("$")
    ]
    if any(kind in ("general", "digit") for kind, _ in tokens) and ("date", "s") not in [
        (kind, text[:1].lower()) for kind, text in tokens
    ]:  # letters beside a number are its unit, though they were not quoted
        tokens = [("other" if kind == "date" else kind, text) for kind, text in tokens]
    numerals = next((text.lower() for text in brackets if text.lower() in ("dbnum1", "dbnum2")), "")
    condition = next(filter(None, map(_CONDITION.fullmatch, brackets)), None)
    shape = "".join(
        text if kind in ("digit", ".", ",", "/", "%") else "e" if kind == "exponent" else "x"
        for kind, text in tokens
    )
    return _Section(tokens, [kind for kind, _ in tokens], condition, numerals, _PLAIN.fullmatch(shape))


def _choose(sections: list[_Section], value: float) -> tuple[_Section, bool]:
    """The section for a value, and whether a minus must be added to it."""
    if not any(section.condition for section in sections):
        at = 1 if value < 0 else 2 if value == 0 else 0
        return (sections[at], False) if at < len(sections) else (sections[0], True)
    for at, section in enumerate(sections):
        if test := section.condition:
            if _COMPARE[test[1]](value, float(test[2])):
                return section, not (test[1] in ("<", "<=") and float(test[2]) <= 0)
        elif at == len(sections) - 1 or value < 0:
            return section, at == len(sections) - 1
    return _parse("General")[0], True


def _number(section: _Section, value: float) -> str:
    tokens, kinds = section.tokens, section.kinds
    if plain := section.plain:
        rounded = _decimal(value).quantize(Decimal(1).scaleb(-len(plain[3] or "")), context=_EXACT)
        digits = ("digit", format(rounded, ",f" if plain[2] else "f"))
        return "".join([text for _, text in (*tokens[: plain.end(1)], digits, *tokens[plain.start(4) :])])
    if "digit" not in kinds:
        text = general(value)
        if section.numerals and text.isdigit():
            text = chinese(int(text), is_formal=section.numerals == "dbnum2")
        return "".join(text if kind == "general" else literal for kind, literal in tokens)
    if "/" in kinds and "digit" in kinds[: kinds.index("/")][-1:]:
        return _fraction(tokens, kinds.index("/"), value)
    end = kinds.index("exponent") if "exponent" in kinds else len(kinds)
    point = kinds.index(".") if "." in kinds[:end] else end
    pattern = "".join("0" if kind == "digit" else kind if kind in (",", ".") else " " for kind in kinds[:end])
    thousands = sum(len(commas) for commas in re.findall(r"(?<=0),+(?![,0])", pattern))
    number = _decimal(value).scaleb(2 * kinds.count("%") - 3 * thousands, _EXACT)
    unit, power = Decimal(1).scaleb(-kinds[point:end].count("digit")), ""
    if end < len(kinds):
        width = max(kinds[:point].count("digit"), 1)
        exponent = number.adjusted() // width * width if number else 0
        if number.scaleb(-exponent).quantize(unit, context=_EXACT) >= 10**width:
            exponent += width
        number = number.scaleb(-exponent)
        sign = "-" if exponent < 0 else tokens[end][1][1].strip("-")
        power = tokens[end][1][0] + sign + _whole(tokens[end + 1 :], str(abs(exponent)), False)
    whole, _, decimals = f"{number.quantize(unit, context=_EXACT):f}".partition(".")
    text = _whole(tokens[:point], whole.lstrip("0"), bool(re.search("0,+0", pattern[:point])))
    return text + _decimals(tokens[point:end], decimals) + power


def _whole(tokens: list[Token], digits: str, is_grouped: bool) -> str:
    """Fill the digit placeholders from the right. The first takes all the remaining digits."""
    places = [at for at, (kind, _) in enumerate(tokens) if kind == "digit"]
    marks = "".join(tokens[at][1] for at in places)
    digits = digits.zfill(len(marks.lstrip("#?")))
    pieces = ["" if kind in ("digit", ",") else text for kind, text in tokens] + [""]
    for from_right, digit in enumerate(reversed(digits)):
        at = places[max(len(places) - 1 - from_right, 0)] if places else len(tokens)
        pieces[at] = digit + ("," if is_grouped and from_right and from_right % 3 == 0 else "") + pieces[at]
    return "".join(pieces)


def _decimals(tokens: list[Token], digits: str) -> str:
    marks = "".join(text for kind, text in tokens if kind == "digit")
    rest = iter(digits.rstrip("0").ljust(len(marks.rstrip("#?")), "0"))
    return "".join(
        next(rest, "") if kind == "digit" else "" if kind == "," else text for kind, text in tokens
    )


def _fraction(tokens: list[Token], slash: int, value: float) -> str:
    code = "".join(text if kind == "digit" or text.isdigit() else "x" for kind, text in tokens)
    above = re.search(r"([0#?]+x+)?[0#?]+$", code[:slash])
    below = re.match(r"[\d#?]*", code[slash + 1 :])
    assert above and below
    whole = int(value) if above[1] else 0
    if below[0].isdigit() and int(below[0]):
        top, bottom = math.floor((value - whole) * int(below[0]) + 0.5), int(below[0])
    else:
        top, bottom = (
            Fraction(value - whole).limit_denominator(10 ** max(len(below[0]), 1) - 1).as_integer_ratio()
        )
    if above[1] and top in (0, bottom):
        text = str(whole + top // bottom)
    else:
        text = f"{whole or ''} {top}/{bottom}".strip()
    before, after = tokens[: above.start()], tokens[slash + 1 + below.end() :]
    return "".join(
        [*(text for kind, text in before if kind not in ("digit", ",")), text, *(t for _, t in after)]
    )


def _date(section: _Section, value: float, is_1904: bool) -> str:
    tokens, places = section.tokens, min(section.kinds.count("digit"), 3)
    seconds, part = divmod(round(abs(value) * 86400 * 10**places), 10**places)
    # Excel counts a 29 February 1900 that never was.
    start = datetime(1904, 1, 1) if is_1904 else datetime(1899, 12, 31 if value < 60 else 30)
    moment = start + timedelta(seconds=seconds)
    units = [text[0].lower() if kind in ("date", "elapsed") else "" for kind, text in tokens]
    hour = (moment.hour % 12 or 12) if "noon" in section.kinds else moment.hour
    decimals = iter(str(part).zfill(places))
    pieces = ["-" if value < 0 else ""]
    for at, (kind, text) in enumerate(tokens):
        unit, width = units[at], len(text)
        if kind == "elapsed":
            text = str(seconds // {"h": 3600, "m": 60, "s": 1}[unit]).zfill(width)
        elif kind == "noon":
            text = text.split("/")[moment.hour >= 12]
        elif kind == "digit":
            text = next(decimals, "0")
        elif unit in ("h", "s"):
            text = str(hour if unit == "h" else moment.second).zfill(min(width, 2))
        elif (
            unit == "m"
            and width < 3
            and ("".join(units[:at])[-1:] == "h" or "".join(units[at + 1 :])[:1] == "s")
        ):
            text = str(moment.minute).zfill(width)
        elif unit:
            text = _day_part(moment, unit, width)
            if section.numerals and text.isdigit():
                text = (
                    "".join("〇一二三四五六七八九"[int(d)] for d in text)
                    if unit == "y"
                    else chinese(int(text))
                )
        pieces.append(text)
    return "".join(pieces)


def _day_part(day: datetime, unit: str, width: int) -> str:
    if unit in "yeg":  # the year of an era is given as the common year
        return "" if unit == "g" else str(day.year)[2 if unit == "y" and width < 3 else 0 :]
    if unit == "a":
        return ("星期" if width > 3 else "") + "一二三四五六日"[day.weekday()]
    if width < 3:
        return str(day.month if unit == "m" else day.day).zfill(width)
    name = calendar.month_name[day.month] if unit == "m" else calendar.day_name[day.weekday()]
    return name[:3] if width == 3 else name[0] if (unit, width) == ("m", 5) else name
