"""CSV, with whichever separator it was saved."""

import csv
import re
from collections import Counter
from contextlib import suppress
from io import StringIO
from itertools import islice

from chatloom.documents import text
from chatloom.documents.limits import UnreadableError, check_length
from chatloom.documents.spreadsheets import sheets

# In a tie the comma loses, since it is also a decimal mark and a part of sentences.
_SEPARATORS = "\t;|,，"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t]*\n')
_ROWS_SAMPLED = 50


def read(data: bytes) -> str:
    content = text.read(data)
    check_length(len(content))
    if hint := _EXCEL_HINT.match(content):
        content = content[hint.end() :]
    separator = hint[1] if hint else max(_SEPARATORS, key=lambda candidate: _regularity(content, candidate))
    reader = csv.reader(StringIO(content + "\n\n"), delimiter=separator, skipinitialspace=True)
    rows, line = [], 1
    with suppress(csv.Error):
        for row in reader:
            rows.append(row)
            start, line = line, reader.line_num + 1
        if not rows[-1]:  # only an unclosed quote swallows the empty line that was appended
            return sheets.write(rows)
        line = start
    raise UnreadableError(f"line {line} is not valid CSV: is a quote left open?")


def _regularity(content: str, separator: str) -> tuple[int, bool]:
    """How many rows share a width. `csv.Sniffer` is misled by a title row and by decimal commas."""
    reader = csv.reader(
        StringIO(content[: csv.field_size_limit()]), delimiter=separator, skipinitialspace=True
    )
    rows = [row for row in islice(reader, _ROWS_SAMPLED) if any(row)]
    count = max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)
    is_single_column = count * 3 <= len(rows) and (not rows or len(rows[0]) == 1)
    return (0 if is_single_column else count), is_single_column and separator == "\t"
