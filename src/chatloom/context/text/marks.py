"""Mark where a text or a conversation was cut, briefly and in its own language."""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from chatloom.context.text.analysis import Analysis
from chatloom.context.tokens import GAP


class Marks(NamedTuple):
    rows: str
    items: str
    turns: str
    answer: str
    earlier: str


_ENGLISH = Marks(
    "({} of {} rows)", "({} of {} items)", "(turns omitted: {})", "(omitted)", "(earlier, replies omitted)"
)
_CHINESE = Marks(
    "（{1}行中的{0}行）", "（{1}项中的{0}项）", "（省略{}轮对话）", "（略）", "（此前所说，回复略）"
)
_JAPANESE = Marks(
    "（全{1}行中{0}行）",
    "（全{1}項目中{0}項目）",
    "（{}往復を省略）",
    "（省略）",
    "（以前の発言、回答は省略）",
)
_KANA = re.compile("[\u3041-\u30fa]")
_HAN = re.compile("[\u3400-\u9fff]")
_WORD = re.compile("[A-Za-z]+")
_SAMPLE = 400


def marks_for(text: str) -> Marks:
    sample = text[:_SAMPLE]
    return _ENGLISH if sample.isascii() else _marks_by_script(sample)


@lru_cache(maxsize=2048)
def _marks_by_script(sample: str) -> Marks:
    if len(_HAN.findall(sample)) < len(_WORD.findall(sample)):
        return _ENGLISH
    return _JAPANESE if _KANA.search(sample) else _CHINESE if _HAN.search(sample) else _ENGLISH


def excerpt(analysis: Analysis, kept: Iterable[int], elsewhere: Collection[int] = ()) -> str:
    """The kept units in their order. A cut table or list ends in a count, and `…` stands for any other cut.

    Units that the prompt shows `elsewhere` are not missing, and get no mark.
    """
    text, units, shown = analysis.text, analysis.units, sorted(kept)
    if len(shown) == len(units):
        return text
    counts = _counts(analysis, shown, elsewhere)
    counted = {units[index].group for index in counts}

    def is_missing(gap: range) -> bool:
        """Whether a gap holds anything that is neither shown elsewhere nor a whole entry in a count."""
        is_lines = _starts_line(analysis, gap.start) and _starts_line(analysis, gap.stop)
        return any(not (at in elsewhere or (is_lines and units[at].group in counted)) for at in gap)

    parts: list[str] = []
    last = -1
    for index in [*shown, len(units)] if shown else ():
        mark = GAP if is_missing(range(last + 1, index)) else ""
        if last < 0:
            parts.append(mark and mark + _space(analysis, index - 1))
        elif index == len(units):
            parts.append(mark and _space(analysis, last) + mark)
        elif index == last + 1:
            parts.append(text[units[last].end : units[index].start])
        else:
            before, after = _space(analysis, last), _space(analysis, index - 1)
            parts.append(f"{before}{mark}{after}" if mark else min(before, after))
        if index < len(units):
            parts.append(analysis.unit_text(index) + counts.get(index, ""))
        last = index
    return "".join(parts)


def _space(analysis: Analysis, index: int) -> str:
    """The separator after a unit: a line break or a space."""
    units = analysis.units
    return "\n" if "\n" in analysis.text[units[index].end : units[index + 1].start] else " "


def _starts_line(analysis: Analysis, index: int) -> bool:
    return not index or index == len(analysis.units) or _space(analysis, index - 1) == "\n"


def _counts(analysis: Analysis, shown: list[int], elsewhere: Collection[int]) -> dict[int, str]:
    """For the last kept unit of each table or list that lost entries, the line that says so."""
    units, counts = analysis.units, {}
    for group, indices in groupby(shown, lambda index: units[index].group):
        kept = list(indices)
        kind = units[kept[-1]].kind
        if kind not in ("row", "item", "step") or analysis.unit_text(group).lstrip().startswith("```"):
            continue
        end = kept[-1] + 1
        while end < len(units) and units[end].group == group:
            end += 1
        entries = {index for index in range(group + (kind == "row"), end) if _starts_line(analysis, index)}
        present = len(entries & {*kept, *elsewhere})
        if present < len(entries):
            marks = marks_for(analysis.text[units[group].start : units[group].start + _SAMPLE])
            counts[kept[-1]] = "\n" + (marks.rows if kind == "row" else marks.items).format(
                present, len(entries)
            )
    return counts
