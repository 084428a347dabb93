"""What programs and templates have in common."""

import re

from chatloom.errors import NodeError

_LONGEST_SOURCE = 1_000_000
_LONGEST_QUOTE = 200
_LINE_END = re.compile(r"\r\n|\r|\n")


class SourceCode:
    def __init__(self, source: str) -> None:
        if len(source) > _LONGEST_SOURCE:
            raise NodeError(f"The source has {len(source):,} characters; the limit is {_LONGEST_SOURCE:,}.")
        self.source = source
        self.compiled = b""
        """Compiled by the first call, before any of the source runs. Only a worker ever unmarshals it."""

    def at_line(self, line: int | None, message: str) -> str:
        """The message, with the number and text of the line that it is about."""
        lines = _LINE_END.split(self.source)
        if line is None or not 1 <= line <= len(lines):
            return message
        return f"Line {line}: {message}\n    {lines[line - 1].strip()[:_LONGEST_QUOTE]}".rstrip()
