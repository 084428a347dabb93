"""What a passage is about, by name, and how plainly a text names it."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from itertools import pairwise

from chatloom.context.sources import Passage
from chatloom.context.text.language import FUNCTION_WORDS
from chatloom.context.text.terms import fold, is_unspaced

_FILE_TYPE = re.compile(r"\.[a-z]{2,4}$", re.I)
_HEADING = re.compile(r"\s*#{1,6} +(.{1,80})")
_NOTE = re.compile("[(（]")
_LONGEST = 80
_OVERSHADOWED = 0.1


def is_file_name(title: str) -> bool:
    return _FILE_TYPE.search(title) is not None


def subject_of(passage: Passage) -> str:
    """What the passages of one document share."""
    return passage.title or name_of(passage) or passage.text


def name_of(passage: Passage) -> str:
    """Its title, or its first heading if that says more than a file's name does."""
    return _name(passage.title[:_LONGEST], _heading(passage))


def _heading(passage: Passage) -> str:
    is_titled = passage.title and not is_file_name(passage.title)
    heading = None if is_titled else _HEADING.match(passage.text)
    return heading[1] if heading else ""


@lru_cache(maxsize=4096)
def _name(title: str, heading: str) -> str:
    return _NOTE.split(heading or _FILE_TYPE.sub("", title))[0].strip()


def names_title(folded: str, title: str) -> bool:
    """Whether a folded text holds a title, leaving aside a file type or a note in brackets."""
    needle = _title_needle(title[:200])
    return needle is not None and needle in folded


@lru_cache(maxsize=4096)
def _title_needle(title: str) -> str | None:
    name = fold(_NOTE.split(_FILE_TYPE.sub("", title))[0])
    return name[is_unspaced(name[1]) : len(name) - is_unspaced(name[-2])] if len(name) >= 4 else None


@lru_cache(maxsize=4096)
def needles_of(name: str) -> frozenset[str]:
    """A name's words and pairs of characters. A lone letter or number counts only beside its neighbour."""
    tokens = fold(name).split()
    found: set[str] = set()
    for token in tokens:
        if is_unspaced(token):
            found.update(map(str.__add__, token, token[1:]) if token[1:] else [token])
        elif len(token) > 1 and token not in FUNCTION_WORDS:
            found.add(f" {token} ")
    for pair in pairwise(tokens):
        if min(map(len, pair)) == 1 and not any(map(is_unspaced, pair)):
            found.add(f" {' '.join(pair)} ")
    return frozenset(found)


def _plainness(needle: str) -> float:
    """A model's number names it best, and a pair of characters is less than a word."""
    return 1 if needle[0] != " " else 2 if needle.replace(" ", "").isalpha() else 5


@lru_cache(maxsize=4096)
def _naming_needles(title: str, heading: str) -> frozenset[str]:
    """A file's name that is part of its heading is what the thing is called: "Heron", a tunnel tent."""
    in_name, in_title = needles_of(_name(title, heading)), needles_of(_FILE_TYPE.sub("", title))
    return in_title if in_title and in_title < in_name else in_name


class Names:
    """The names of some subjects. A word that several of them share says little of which is meant."""

    def __init__(self, passages: Mapping[str, Passage]) -> None:
        """One passage for each subject."""
        self._needles = {
            subject: _naming_needles(p.title[:_LONGEST], _heading(p)) for subject, p in passages.items()
        }
        self._counts = Counter(needle for needles in self._needles.values() for needle in needles)

    def _weight(self, needles: frozenset[str]) -> float:
        return math.fsum([_plainness(needle) / self._counts[needle] for needle in needles])

    def named_in(self, folded: str) -> dict[str, float]:
        """For each subject that a text names at all, the share of its name that the text holds."""
        present = {needle for needle in self._counts if needle in folded}
        if not present:
            return {}
        held = {subject: found for subject, needles in self._needles.items() if (found := needles & present)}
        return {
            subject: self._weight(found)
            / self._weight(self._needles[subject])
            * (_OVERSHADOWED if self._is_overshadowed(subject, held, folded) else 1)
            for subject, found in held.items()
        }

    def _is_overshadowed(self, subject: str, held: Mapping[str, frozenset[str]], folded: str) -> bool:
        """Whether another name fits better: "A3 Pro" names neither the A3 nor the A3 Pro Max."""
        own = held[subject]
        for rival, theirs in held.items():
            if own == theirs and self._needles[rival] < self._needles[subject]:
                return True
            # "A3 or A3 Pro" does name both.
            if own < theirs and max(map(folded.count, own)) <= min(map(folded.count, theirs - own)):
                return True
        return False
