"""Word's automatic numbers, as ECMA-376 part 1, section 17.9 defines them."""

import re
from collections import defaultdict
from collections.abc import Mapping
from xml.etree.ElementTree import Element

from chatloom.documents.archive import is_on, number, value
from chatloom.documents.office.numerals import numeral

_LEVELS = 9
_LARGEST = 10**6
_LONGEST_LABEL = 200


class Numbering:
    """Counts paragraphs in the order in which their labels are asked for."""

    def __init__(self, root: Element, styles: Mapping[str, Element]) -> None:
        definitions = {found.get("abstractNumId"): found for found in root.iter("abstractNum")}
        lists = {found.get("numId", ""): found for found in root.iter("num")}
        self._lists: dict[str, tuple[Element, dict[int, Element]]] = {}
        self._restarts: dict[str, dict[int, int]] = {}
        for key, own in lists.items():
            definition = definitions.get(value(own, "abstractNumId"))
            if (
                definition is not None
                and (style := styles.get(value(definition, "numStyleLink"))) is not None
            ):
                definition = definitions.get(
                    value(lists.get(value(style, "pPr/numPr/numId"), own), "abstractNumId")
                )
            if definition is not None:
                levels = {_depth(level): level for level in [*definition.iter("lvl"), *own.iter("lvl")]}
                self._lists[key] = (definition, levels)
                self._restarts[key] = {
                    _depth(override): number(start, 1, _LARGEST)
                    for override in own.iter("lvlOverride")
                    if (start := value(override, "startOverride"))
                }
        # Lists that share a definition share its counters, unless a list sets its own start.
        self._counts: defaultdict[Element, dict[int, int]] = defaultdict(dict)

    def depth_of(self, key: str, style: str) -> int:
        """The level that a list ties to a style."""
        levels = self._lists[key][1] if key in self._lists else {}
        return next((depth for depth, level in levels.items() if value(level, "pStyle") == style), 0)

    def label(self, key: str, depth: int) -> str:
        """Such as "1.2", "(a)" or "第三条", or "-" for any bullet. Empty if there is no such list."""
        if key not in self._lists:
            return ""
        definition, levels = self._lists[key]
        if (level := levels.get(depth)) is None:
            return "-"
        counts, restarts = self._counts[definition], self._restarts[key]

        def start(at: int) -> int:
            return restarts.pop(at, number(value(levels.get(at, level), "start"), 0, _LARGEST))

        for above in range(depth):
            if above not in counts:
                counts[above] = start(above)
        counts[depth] = counts[depth] + 1 if depth in counts and depth not in restarts else start(depth)
        for below in [at for at in counts if at > depth]:
            if depth < number(value(levels.get(below, level), "lvlRestart"), below, _LEVELS):
                del counts[below]
        if _style(level) == "bullet":
            return "-"

        def counted(match: re.Match[str]) -> str:
            at = int(match[1]) - 1
            style = _style(levels.get(at, level))
            is_legal = is_on(level.find("isLgl")) and style != "decimalZero"
            return numeral(counts[at], "decimal" if is_legal else style) if at in counts else ""

        return re.sub(r"%([1-9])", counted, value(level, "lvlText")[:_LONGEST_LABEL]).strip()


def _depth(level: Element) -> int:
    return number(level.get("ilvl"), 0, _LEVELS - 1)


def _style(level: Element) -> str:
    return value(level, "numFmt") or value(level, "*/Fallback/numFmt", "decimal")
