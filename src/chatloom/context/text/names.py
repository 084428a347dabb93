"""Name the subject of a passage, and measure how fully a text mentions that name."""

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
    """The key that the passages of one document share."""
    return passage.title or name_of(passage) or passage.text


def name_of(passage: Passage) -> str:
    """The passage's title, or its first heading if the title is missing or is a file name."""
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


def _specificity(needle: str) -> float:
    """A model number identifies a subject best, and a pair of characters less than a word does."""
    return 1 if needle[0] != " " else 2 if needle.replace(" ", "").isalpha() else 5


@lru_cache(maxsize=4096)
def _naming_needles(title: str, heading: str) -> frozenset[str]:
    """If the file name is part of the heading, it is the real name: "Heron" in "Heron tunnel tent"."""
    in_name, in_title = needles_of(_name(title, heading)), needles_of(_FILE_TYPE.sub("", title))
    return in_title if in_title and in_title < in_name else in_name


class Names:
    """The names of several subjects. A word that they share counts for less."""

    def __init__(self, passages: Mapping[str, Passage]) -> None:
        """One passage for each subject."""
        self._needles = {
            subject: _naming_needles(p.title[:_LONGEST], _heading(p)) for subject, p in passages.items()
        }
        self._counts = Counter(needle for needles in self._needles.values() for needle in needles)

    def _weight(self, needles: frozenset[str]) -> float:
        return math.fsum([_specificity(needle) / self._counts[needle] for needle in needles])

    def named_in(self, folded: str) -> dict[str, float]:
        """For each subject that a text names at all, the share of its name that the text holds."""
        present = {needle for needle in self._counts if needle in folded}
        if not present:
            return {}
        matched = {
            subject: found for subject, needles in self._needles.items() if (found := needles & present)
        }
        return {
            subject: self._weight(found)
            / self._weight(self._needles[subject])
            * (_OVERSHADOWED if self._is_overshadowed(subject, matched, folded) else 1)
            for subject, found in matched.items()
        }

    def _is_overshadowed(self, subject: str, matched: Mapping[str, frozenset[str]], folded: str) -> bool:
        """Whether another name fits better: "A3 Pro" names neither the A3 nor the A3 Pro Max."""
        own = matched[subject]
        for rival, of_rival in matched.items():
            if own == of_rival and self._needles[rival] < self._needles[subject]:
                return True
            # "A3 or A3 Pro" does name both.
            if own < of_rival and max(map(folded.count, own)) <= min(map(folded.count, of_rival - own)):
                return True
        return False
