"""Parses a log's times in any common format. A date whose day and month are ambiguous is refused."""

import re
import unicodedata
from collections.abc import Sequence
from datetime import datetime, timedelta

from dateutil import parser

from chatloom.errors import InputError

_NUMERIC_DAY = re.compile(r"(?<![\d/.:-])(\d{1,2})([/.-])(\d{1,2})\2\d{2,4}\b")
_CHINESE_MARKS = str.maketrans({"年": "-", "月": "-", "日": " ", "时": ":", "点": ":", "分": ":", "秒": None})
_HALF_OF_DAY = re.compile(r"(上午|下午)\s*([\d:]+)")
_EXCEL_DAYS = (20_000, 80_000)
_LONGEST = 64


def read_times(written: Sequence[tuple[str, str]], day_first: bool | None) -> list[float]:
    """From each time's location and text, to seconds since 1970. A time with no zone is local."""
    days = [(location, text, day) for location, text in written if (day := _NUMERIC_DAY.search(text))]
    if day_first is None:
        orders = {int(day[1]) > 12 for _, _, day in days if max(int(day[1]), int(day[3])) > 12}
        ambiguous = [(location, text) for location, text, day in days if int(day[1]) != int(day[3])]
        if len(orders) != 1 and ambiguous:
            location, text = ambiguous[0]
            raise InputError(
                f"{location}: `{text}` can be read as two days. Add --day-first or --month-first."
            )
        day_first = orders == {True}
    return [_seconds(location, text, day_first) for location, text in written]


def _seconds(location: str, text: str, day_first: bool) -> float:
    try:
        return _moment(unicodedata.normalize("NFKC", text).strip(), day_first).timestamp()
    except (ValueError, ArithmeticError, OSError):
        raise InputError(
            f"{location}: `{text[:_LONGEST]}` is not a time. Write it as 2026-01-31 14:05."
        ) from None


def _moment(text: str, day_first: bool) -> datetime:
    if len(text) > _LONGEST:
        raise ValueError(text)
    if re.fullmatch(r"\d{10}(\.\d+)?|\d{13}", text):
        return datetime.fromtimestamp(float(text) / (1000 if text.isdecimal() and len(text) == 13 else 1))
    if re.fullmatch(r"\d{5}([.,]\d+)?", text) and _EXCEL_DAYS[0] < int(text[:5]) < _EXCEL_DAYS[1]:
        return datetime(1899, 12, 30) + timedelta(seconds=round(float(text.replace(",", ".")) * 86_400))
    text = text.translate(_CHINESE_MARKS).rstrip(": ")
    text = _HALF_OF_DAY.sub(lambda half: f"{half[2]} {'AM' if half[1] == '上午' else 'PM'}", text)
    is_day_first = day_first and bool(_NUMERIC_DAY.search(text))  # or dateutil would swap 2026-01-02 too
    moment = parser.parse(text, default=datetime(1, 1, 1), dayfirst=is_day_first)
    if moment.year < 1970:  # it named no year
        raise ValueError(text)
    return moment
