"""Java properties, as `key: value` lines with their escapes undone."""

import re

from chatloom.documents import text

_ENTRY = re.compile(r"((?:\\.|[^\\=:\s])*+)\s*+[=:]?\s*+(.*)")
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|(.))")


def read(data: bytes) -> str:
    lines = []
    for line in map(str.strip, re.sub(r"(?<!\\)\\\n[ \t]*", "", text.read(data)).split("\n")):
        entry = _ENTRY.fullmatch(line) if line and line[0] not in "#!" else None
        lines.append(f"{_unescape(entry[1])}: {_unescape(entry[2])}" if entry else line)
    return "\n".join(lines).strip()


def _unescape(escaped: str) -> str:
    def character(match: re.Match[str]) -> str:
        return chr(int(match[1], 16)) if match[1] else {"n": "\n", "t": "\t"}.get(match[2], match[2])

    # A \u escape holds only half of a surrogate pair.
    return _ESCAPE.sub(character, escaped).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
