"""Turns text into the terms that both databases index.

Indexed terms are stored, so they must not depend on the compiler's matching, which is free to change. Queries
are not stored, so they share the compiler's lists of function words.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache

import regex

from chatloom.context.internal import CJK_FUNCTION_WORDS, FUNCTION_WORDS
from chatloom.knowledge.indexing.scripts import HAN, UNSPACED, fold, folded_word, regional, root, stem

VERSION = "2"
"""Raise this whenever a text's terms change: a base of another version is indexed again."""

MAX_QUERY_TERMS = 128
_MAX_TERM = 64

_CODE = 1.5
_PART = 0.5
_CHARACTER = 0.5
_HALF_FUNCTION_WORD = 0.5
_REGIONAL = 0.5

_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{UNSPACED}]]"
# Signs that are part of a name: C++, C#, S24+ and A+.
_SIGN = rf"(?:\+\+\d*|(?<=(?<!{_LETTER})[A-Za-z])#|\+(?!{_LETTER}))"
_WORD = f"{_LETTER}++(?:[-_./\u2010-\u2013]{_LETTER}++)*+{_SIGN}?"
# A run without spaces; or a word, and the label that may follow it, as in "kettle B" and "KT 200".
_TOKEN = regex.compile(
    rf"([{UNSPACED}]+)|({_WORD})(?:(?<=[A-Za-z])(?= ((?=\d|[A-Za-z](?![A-Za-z'’])){_WORD})))?", regex.V1
)
_SYLLABLE = re.compile(f"[{HAN}\uac00-\ud7a3]")  # a character that may be a word by itself
_HIRAGANA = re.compile("[\u3041-\u309f]")
_SIGNED_LETTER = re.compile("[A-Za-z][+#]+")  # C++ and C# must not match C
_PARTS = regex.compile(r"\d+(?:\.\d+)*|[\p{L}\p{M}]+")
# Full-text engines split at ASCII punctuation, but not at these.
_STORED = str.maketrans(".+#", "·⁺♯")


def index_terms(text: str) -> list[str]:
    terms: list[str] = []
    for run, word, label in _tokens(text):
        if run:
            terms += _pairs(run)
            terms += _SYLLABLE.findall(run)
        else:
            terms += _word_terms(word)
            if label and label != "a":
                terms.append(_word_terms(f"{word}-{label}")[0])
    return terms


@dataclass(frozen=True, slots=True)
class Query:
    """Terms, each with its weight."""

    words: dict[str, float]
    guesses: dict[str, float]
    """Character pairs, and words joined to their labels. Most are not words, so only indexed ones count."""
    characters: list[str]
    typed: dict[str, str] = field(default_factory=dict)
    """The folded word behind each plain term, in case it was mistyped."""
    order: list[str] = field(default_factory=list)
    """The words and pairs, in the query's order."""

    @classmethod
    def parse(cls, text: str) -> "Query":
        tokens = _tokens(text)
        query = cls._of(tokens, keep_function_words=False)
        for run, _, _ in (token for wording in regional(text) for token in _tokens(wording)):
            for pair, content_pair in zip(_pairs(run), _pairs(_without_function_words(run)), strict=True):
                if pair == content_pair:
                    query.guesses.setdefault(pair, _REGIONAL)
        return query if query.words or query.guesses or query.characters else cls._of(tokens, True)

    @classmethod
    def _of(cls, tokens: list[tuple[str, str, str]], keep_function_words: bool) -> "Query":
        query = cls({}, {}, [])
        is_mixed = any(run for run, _, _ in tokens)  # among Chinese, "A" or "IT" is a name
        for run, word, label in tokens:
            if run:
                query._add_run(run, run if keep_function_words else _without_function_words(run))
            elif keep_function_words or is_mixed or _is_content_word(word):
                whole, *parts = _word_terms(word)
                query.words.update({part: query.words.get(part, _PART) for part in parts})
                query.words[whole] = _CODE if parts and not whole.isalpha() and not root(whole) else 1
                query.order.append(whole)
                if word.isalpha():
                    query.typed[whole] = folded_word(word)
                if label:
                    query.guesses[_word_terms(f"{word}-{label}")[0]] = 1
        return query

    def _add_run(self, run: str, content: str) -> None:
        for pair, content_pair in zip(_pairs(run), _pairs(content), strict=True):
            if content_pair.strip():
                self.guesses[pair] = _HALF_FUNCTION_WORD if " " in content_pair else 1
                self.order.append(pair)
        self.characters.extend(_SYLLABLE.findall(content))

    def weights(self, is_known: Callable[[str], bool]) -> dict[str, float]:
        """The index is the dictionary: a character counts alone only if it is in no known pair."""
        known = {term: weight for term, weight in self.guesses.items() if is_known(term)}
        covered = set("".join(term for term, weight in known.items() if weight == 1))
        alone = {character: _CHARACTER for character in self.characters if character not in covered}
        return alone | known | self.words


def _is_content_word(word: str) -> bool:
    return word.casefold() not in FUNCTION_WORDS or (len(word) > 1 and word.isupper())


def _without_function_words(run: str) -> str:
    blanked = CJK_FUNCTION_WORDS.sub(lambda match: " " * len(match[0]), run)
    # Beside kanji or katakana, hiragana are particles and endings.
    return _HIRAGANA.sub(" ", blanked) if _HIRAGANA.sub("", blanked).strip() else blanked


def _tokens(text: str) -> list[tuple[str, str, str]]:
    return _TOKEN.findall(fold(text))


def _pairs(run: str) -> Iterator[str]:
    return map(str.__add__, run, run[1:])


@lru_cache(maxsize=50_000)
def _word_terms(word: str) -> tuple[str, ...]:
    """The whole word, then any parts: `KT-200` and `KT200` are one term, and `KT-200X` is another."""
    body, sign, parsed = re.split(r"([+#]+|$)", word, maxsplit=1)
    parts = _PARTS.findall(folded_word(body)) or [body]
    whole = stem(re.sub(r"(?<=\d) (?=\d)", ".", " ".join(parts)).replace(" ", "")) + sign
    if parsed:  # C++17 is also C++
        terms = [whole + parsed, whole]
    elif len(parts) > 1 or (sign and not _SIGNED_LETTER.fullmatch(word)):
        terms = [whole, *map(stem, parts)]
        if _SIGNED_LETTER.fullmatch(parts[-1] + sign):  # as in C/C++
            terms[-1] += sign
    else:
        terms = [whole, *({root(whole)} - {"", whole})]
    return tuple(term.translate(_STORED)[:_MAX_TERM] for term in terms)
