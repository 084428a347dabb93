"""Tell apart the questions in one message."""

import re
from collections.abc import Iterator
from itertools import pairwise

from chatloom.context.text.language import ASKS, CONTINUES
from chatloom.context.text.terms import size, words

_SENTENCE = re.compile(r"[^?？;；。\n]+[?？;；。\n]*")
_JOINTS = (
    re.compile(r".*?(?:[a-z]{2}\. |\s[/|]\s|\s\(?[\db-d][)）])"),
    re.compile(r".*\s(?=(?:and|or|versus|vs|also|plus)\b)", re.I),
    re.compile(r".*?(?:[，、]|(?<=[\u3040-\u9fff])[\s,](?=\W*[\u3040-\u9fff])|(?=以及|还有|另外))"),
    re.compile(r".*?和"),
)
"""Each matches up to a place where one question may end and the next begin. The surest is first."""


def questions(query: str) -> list[str]:
    """The query's questions, at least one. A remark joins the next question, or else the last."""
    found: list[str] = []
    waiting = ""
    is_terse = not _asks(query)
    for clause in _clauses(query):
        waiting += clause
        if (is_terse or _asks(clause) or (found and CONTINUES.search(clause))) and size(words(waiting)) > 1:
            found.append(waiting)
            waiting = ""
    return [*found[:-1], "".join(found[-1:]) + waiting]


def _asks(text: str) -> bool:
    return ASKS.search(text) is not None or "?" in text or "？" in text


def _clauses(query: str) -> Iterator[str]:
    """Sentences, each split wherever a separator stands between two question words."""
    for sentence in _SENTENCE.findall(query):
        start = 0
        for first, second in pairwise(ASKS.finditer(sentence)):
            joints = (joint.match(sentence, first.end(), second.end()) for joint in _JOINTS)
            if joint := next(filter(None, joints), None):
                yield sentence[start : joint.end()]
                start = joint.end()
        yield sentence[start:]
