"""Match a query's terms against text.

A text is folded once into a short string of stems, and a term is a substring to look for in it. That
needs no word segmenter for Chinese or Japanese, and far less memory than a set of terms for each sentence.
"""

import re
import threading
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import pairwise
from typing import NamedTuple

import Stemmer  # type: ignore[import-not-found]

from chatloom.context.text.attributes import ATTRIBUTES, KEYS
from chatloom.context.text.language import ABOUT_THE_TALK, CJK_FUNCTION_WORDS, FUNCTION_WORDS, IRREGULAR_FORMS

_UNSPACED = "\u0e00-\u0e7f\u3005\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7af"
_LONGEST_WORD = 48
_SCRIPTS = re.compile(rf"([{_UNSPACED}]+)|([^\W_{_UNSPACED}]{{1,{_LONGEST_WORD}}})")
_RUN = re.compile(rf"[{_UNSPACED}]+")
_HIRAGANA = re.compile("[\u3041-\u309f]")
_ACCENT = re.compile("[\u0300-\u036f]")
_ASCII_BREAKS = bytes(code if chr(code).isalnum() else 32 for code in range(256))
_MODEL_NAME = re.compile(r"([a-z]+)(\d+)|(\d+)([a-z]+)")
_LONGEST_QUERY = 600
_STEMMER = Stemmer.Stemmer("english", 0)
_STEMMER_LOCK = threading.Lock()

_TALK = 0.2
_PAIR = 0.35
_PREFIX = 0.6
_BIGRAM = 0.7
_CHARACTER = 0.35
_ATTRIBUTE = 1.0


class Term(NamedTuple):
    needles: tuple[str, ...]
    """The term is present if any of these is."""
    weight: float
    is_key: bool = False
    """Its one needle is among the `keys` of any text that holds it."""
    shape: re.Pattern[str] | None = None
    """An attribute is also present if a value of this shape is."""

    @property
    def is_attribute(self) -> bool:
        return len(self.needles) > 1


@lru_cache(maxsize=50_000)
def _stem(word: str) -> str:
    if not word.isascii():
        word = _ACCENT.sub("", unicodedata.normalize("NFKD", word).casefold())
        word = unicodedata.normalize("NFC", word)
    if parts := _MODEL_NAME.fullmatch(word):  # K200 is also written K-200
        return " ".join(filter(None, parts.groups()))
    with _STEMMER_LOCK:
        return str(_STEMMER.stemWord(IRREGULAR_FORMS.get(word, word)))


def is_unspaced(token: str) -> bool:
    """Whether a token is in a script that puts no spaces between its words."""
    return _RUN.match(token) is not None


def fold(text: str) -> str:
    """The form in which a text is searched."""
    if text.isascii():  # the same result, several times sooner
        plain = text.lower().encode().translate(_ASCII_BREAKS).decode().split()
        if max(map(len, plain), default=0) <= _LONGEST_WORD:
            return f" {' '.join(map(_stem, plain))} "
    tokens = _SCRIPTS.findall(unicodedata.normalize("NFC", text).casefold())
    return f" {' '.join([run or _stem(word) for run, word in tokens])} "


def keys(folded: str) -> set[str]:
    """What a folded text is indexed under: its words, and its characters and their pairs."""
    found = set(_RUN.sub("", folded).split())
    for run in _RUN.findall(folded):
        found.update(run, map(str.__add__, run, run[1:]))
    return found


def words(text: str) -> list[str]:
    """The words of a query that say what it is about, as they were typed."""
    found: list[str] = []
    text = unicodedata.normalize("NFKC", clip(text))
    for position, (run, token) in enumerate(_SCRIPTS.findall(text)):
        if run:
            found += (part for part in CJK_FUNCTION_WORDS.split(run) if _HIRAGANA.sub("", part))
        elif token.casefold() not in FUNCTION_WORDS or _is_label(token, position, text):
            found.append(token)
    return found


def size(found: Sequence[str]) -> float:
    """How many words these are, at two characters a word where nothing parts them."""
    return sum(len(word) / 2 if is_unspaced(word) else 1 for word in found)


def _is_label(token: str, position: int, text: str) -> bool:
    """Whether what looks like a function word is a name: kettle A, the US."""
    return (
        token.isupper()
        and token != "I"
        and not (text.isupper() and text.isascii())
        and (position > 0 or not text.isascii())
    )


def clip(query: str) -> str:
    """The ends of a long query: the question stands before what was pasted, or after it."""
    half = _LONGEST_QUERY // 2
    return query if len(query) <= _LONGEST_QUERY else f"{query[: half - 1]}\n{query[-half:]}"


def terms(query: str) -> Sequence[Term]:
    return _terms(clip(query))


def word_terms(text: str) -> dict[tuple[str, ...], Term]:
    """The terms of a text's own words, by their needles."""
    return {term.needles: term for word in words(text) for term in _word_terms(word)}


@lru_cache(maxsize=1024)
def _terms(query: str) -> Sequence[Term]:
    talk = word_terms(" ".join(ABOUT_THE_TALK.findall(query)))
    found = {needles: term._replace(weight=term.weight * _TALK) for needles, term in talk.items()}
    found |= word_terms(ABOUT_THE_TALK.sub(" ", query))
    content = {needles[0] for needles in found}
    folded = fold(query)
    for left, right in pairwise(folded.split()):
        left = left[-1] if is_unspaced(left) else f" {left} "
        right = right[0] if is_unspaced(right) else f" {right} "
        both = (left in content) + (right in content)
        # A single letter may name a model, though it looks like an article.
        if " " in left + right and (both == 2 or (left in content and len(right) == 3)):
            pair = (f"{left.rstrip()} {right.lstrip()}",)
            found[pair] = Term(pair, _PAIR)
    # The longest wording wins: "多少钱" asks for a price, and not for a number of things.
    wordings = set(_attribute_wordings().findall(folded))
    found |= {term.needles: term for asking, term in _attributes() if not asking.isdisjoint(wordings)}
    return tuple(found.values())


def _word_terms(word: str) -> Iterator[Term]:
    if not is_unspaced(word):
        for stem in _stem(word.casefold()).split():
            yield Term((f" {stem} ",), 1, is_key=True)
            if len(stem) >= 5 and stem.isalpha():  # for typing slips, and kin that the stemmer keeps apart
                yield Term((f" {stem[:-1][:5]}",), _PREFIX)
        return
    for character in word:
        if not "\u3041" <= character <= "\u30ff":
            yield Term((character,), _CHARACTER, is_key=True)
    for pair in map(str.__add__, word, word[1:]):
        if not _HIRAGANA.search(pair):
            yield Term((pair,), _BIGRAM, is_key=True)


def _needles(listed: str) -> tuple[str, ...]:
    return tuple(name if is_unspaced(name) else fold(name) for name in listed.split(", ") if name)


@cache
def _any_of(needles: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(needles, key=len, reverse=True))))


@cache
def _attributes() -> list[tuple[frozenset[str], Term]]:
    """For each attribute, what asks for it in a folded query, and its term."""
    return [
        (
            frozenset(_needles(f"{names}, {asked_as}")),
            Term(_needles(names), _ATTRIBUTE, shape=re.compile(shape, re.I) if shape else None),
        )
        for names, asked_as, shape in ATTRIBUTES
    ]


@cache
def _any_attribute() -> re.Pattern[str]:
    return _any_of(_needles(", ".join(f"{names}, {asked_as}" for names, asked_as, _ in ATTRIBUTES)))


@cache
def _attribute_wordings() -> re.Pattern[str]:
    """As `_any_attribute`, but matches may overlap, as words do by the space between them."""
    return re.compile(f"(?=({_any_attribute().pattern}))")


@cache
def _keys() -> list[tuple[re.Pattern[str], Term]]:
    return [
        (_any_of(_needles(f"{names}, {asked_as}")), Term(_needles(names), _ATTRIBUTE))
        for names, asked_as, _ in KEYS
    ]


def key_terms(query: str) -> list[Term]:
    """The common keys of records that a query asks for, in any of their names."""
    folded = fold(clip(query))
    return [term for asking, term in _keys() if asking.search(folded)]


def attribute_keys(asked: Sequence[Term]) -> list[Term]:
    """The names of the attributes asked for, as terms that an index can look up."""
    names = [needle for term in asked if term.is_attribute for needle in term.needles]
    return [Term((name,), 1, is_key=True) for name in names if len(name) == 2 or name.count(" ") == 2]


def subject_words(query: str) -> list[str]:
    """A query's words without those for attributes: "kettle A" from "the price of kettle A"."""
    found: list[str] = []
    for word in words(query):
        if is_unspaced(word):
            found += (part for part in _any_attribute().split(word) if len(_HIRAGANA.sub("", part)) > 1)
        elif not _any_attribute().fullmatch(fold(word)):
            found.append(word)
    return found


def holders(term: Term, folded: Sequence[str], texts: Sequence[str] = ()) -> list[int]:
    """Which of some folded texts hold a term. Shapes are looked for in the `texts` that they came from."""
    if not term.is_attribute:
        needle = term.needles[0]
        return [index for index, text in enumerate(folded) if needle in text]
    names = _any_of(term.needles).search
    found = {index for index, text in enumerate(folded) if names(text)}
    if term.shape:
        shaped = term.shape.search
        found |= {index for index, text in enumerate(texts) if index not in found and shaped(text)}
    return sorted(found)
