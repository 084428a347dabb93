"""Rule out most texts before searching them for a word: a Bloom filter with one hash function.

A match is always confirmed in the text, so results do not depend on how strings hash.
"""

from collections.abc import Sequence
from functools import lru_cache

from chatloom.context.text.terms import Term, fold

_BITS = [1 << position for position in range(2048)]
UNFILTERED = -1
"""All bits set. It is also the signature of a text that is searched too seldom to repay hashing."""
_PREFIX = 4
"""Only so many letters are hashed, so that a search for the start of a word is filtered too."""
_LONGEST = 20_000
"""Characters. A longer text would set most of the bits."""
_LONGEST_TITLE = 400


Searchable = tuple[str, int]
"""A folded text and its signature."""


def searchable(folded: str) -> Searchable:
    if len(folded) > _LONGEST:
        return folded, UNFILTERED
    positions = {hash(word[:_PREFIX]) % len(_BITS) for word in folded.split()}
    return folded, sum(map(_BITS.__getitem__, positions))


def titled(title: str, text: Searchable) -> Searchable:
    """The text with a title before it. The title is not yet folded."""
    folded, signature = _short_title(title) if len(title) <= _LONGEST_TITLE else searchable(fold(title))
    return folded + text[0], signature | text[1]


@lru_cache(maxsize=4096)
def _short_title(title: str) -> Searchable:
    return searchable(fold(title))


def mask_of(needle: str) -> int:
    """A folded text can hold the needle only if its signature shares a bit with this."""
    if needle[0] != " ":
        return UNFILTERED
    return _BITS[hash(needle[1 : 1 + _PREFIX].partition(" ")[0]) % len(_BITS)]


def search(term: Term, texts: Sequence[Searchable]) -> list[int]:
    """The positions of the texts that hold any of a term's needles."""
    found: list[int] = []
    for needle in term.needles:
        mask = mask_of(needle)
        found += [at for at, (folded, signature) in enumerate(texts) if signature & mask and needle in folded]
    return sorted(set(found)) if term.is_attribute else found
