"""Find what a user's message tells, as against what it asks."""

import re

from chatloom.context.text.language import ASKS, FIRST_PERSON
from chatloom.context.text.terms import size, words

_CLAUSE = re.compile(r".+?(?:[,;!?，；。！？\n]+|\.\s|(?<=[\u3040-\u9fff])\s(?=[\u3040-\u9fff])|$)", re.S)
_QUESTION = re.compile(
    r"^\W*(?:can|could|do|does|did|is|are|was|will|would|should|may|tell|show|list|wh(?:at|ere)s|hows)\b"
    r"|[呢吧么不没]\W*$|几|咋|请|帮我|给我|告诉我",
    re.I,
)


def statement(message: str) -> str:
    """The clauses that ask nothing, if they speak of the user or stand beside a question.

    A message that is one such clause, with no "I" in it, is more likely a terse question: "delivery time".
    """
    clauses = _CLAUSE.findall(message)
    telling = [
        clause
        for clause in clauses
        if not (
            ASKS.search(clause) or _QUESTION.search(clause) or (clause[-1] in "?？" and len(clauses) == 1)
        )
        and words(clause)
    ]
    told = " ".join(clause.strip() for clause in telling)
    least = 1 if FIRST_PERSON.search(told) else 3
    return told if size(words(told)) >= least else ""
