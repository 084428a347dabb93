"""Find the statements in a user's message, as opposed to its questions."""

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
    """The clauses that are not questions, joined, or "" if they say too little.

    Without "I" they need three words, since fewer are more likely a terse question: "delivery time".
    """
    clauses = _CLAUSE.findall(message)
    statements = [
        clause
        for clause in clauses
        if not (
            ASKS.search(clause) or _QUESTION.search(clause) or (clause[-1] in "?？" and len(clauses) == 1)
        )
        and words(clause)
    ]
    joined = " ".join(clause.strip() for clause in statements)
    least = 1 if FIRST_PERSON.search(joined) else 3
    return joined if size(words(joined)) >= least else ""
