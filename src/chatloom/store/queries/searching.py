"""The inspector's search. Every word must occur, in any letter case, though not in the same place."""

import re
from collections.abc import Iterable
from typing import Any

from sqlalchemy import ColumnElement, or_

from chatloom.store.tables import runs, traces

_MAX_WORDS = 8
_SHORTEST_ID = 8
_EXCERPT_CONTEXT = 50


def words_of(search: str) -> list[str]:
    """Quotation marks keep a phrase together."""
    found = (phrase or word for phrase, word in re.findall(r'["“]([^"“”]+)["”]|(\S+)', search))
    return list(dict.fromkeys(found))[:_MAX_WORDS]


def contains_word(word: str, *texts: ColumnElement[Any]) -> ColumnElement[bool]:
    if all(letter.isascii() or letter.lower() == letter.upper() for letter in word):
        return or_(*(text.icontains(word, autoescape=True) for text in texts))
    # SQLite knows the case of ASCII letters only, and so does PostgreSQL in the C locale.
    pattern = "".join(map(_any_case, word))
    return or_(*(text.regexp_match(pattern) for text in texts))


def run_mentions(word: str, *more: ColumnElement[Any]) -> ColumnElement[bool]:
    """A condition for a query that joins runs to their traces."""
    by_id = [runs.c.id.startswith(word, autoescape=True)] if len(word) >= _SHORTEST_ID else []
    return or_(*by_id, contains_word(word, runs.c.query, runs.c.answer, runs.c.error, traces.c.errors, *more))


def excerpt(words: Iterable[str], texts: Iterable[str | None]) -> list[str] | None:
    """The first match: the text before it, the match, and the text after it."""
    pattern = re.compile("|".join(map(re.escape, words)), re.IGNORECASE)
    for text in filter(None, texts):
        if found := pattern.search(text):
            start, end = max(found.start() - _EXCERPT_CONTEXT // 2, 0), found.end() + _EXCERPT_CONTEXT
            before, after = text[start : found.start()], text[found.end() : end]
            return ["…" * (start > 0) + before, found[0], after + "…" * (end < len(text))]
    return None


def _any_case(letter: str) -> str:
    forms = {form for form in (letter, letter.lower(), letter.upper()) if len(form) == 1}
    return f"(?:{'|'.join(sorted(forms))})" if len(forms) > 1 else re.escape(letter)
