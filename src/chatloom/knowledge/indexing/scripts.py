"""Normalises spelling and stems words, by script. A change here changes the stored terms."""

import re
import unicodedata
from functools import cache, lru_cache
from typing import Any

import regex
import Stemmer  # type: ignore[import-not-found]

HAN = "\u3005\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003134f"
_KANA_AND_HANGUL = "\u3041-\u30fa\u30fc\uac00-\ud7a3"
_THAI_LAO_MYANMAR_KHMER = "\u0e01-\u0e4e\u0e81-\u0ecd\u1000-\u103f\u1780-\u17d3"
UNSPACED = HAN + _KANA_AND_HANGUL + _THAI_LAO_MYANMAR_KHMER
"""Scripts whose words are not separated by spaces, or take endings that no stemmer here knows."""

# Snowball's stemmer for a script's most used language, by the first word of its letters' Unicode names.
_STEMMERS = {
    "LATIN": "english",
    "CYRILLIC": "russian",
    "GREEK": "greek",
    "ARMENIAN": "armenian",
    "ARABIC": "arabic",
    "DEVANAGARI": "hindi",
    "TAMIL": "tamil",
}
_TAIWANESE = {"著": "着", "妳": "你"}  # OpenCC converts these only within known words
_HAN_CHARACTER = re.compile(f"[{HAN}]")
# Soft hyphens, joiners, marks of direction, Arabic's stretching stroke, and variation selectors.
_INVISIBLE = re.compile("[\u00ad\u0640\u200c-\u200f\u202a-\u202e\u2060\ufe00-\ufe0f\ufeff]")
_MIXED_NUMBER = re.compile(r"(?<=\d)(?=[¼-¾⅐-⅞])")
_OTHER_DIGIT = re.compile(r"(?![0-9])\d")
# Marks that people leave out: accents, the vowels of Hebrew and Arabic, and the nukta of Indian scripts.
_OPTIONAL_MARK = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0670\u093c\u09bc\u0a3c\u0abc\u0b3c]")
_ARABIC_ARTICLE = re.compile("^[وف]?(?:[بك]?ال|لل)(?=...)")
_HEBREW_AFFIXES = re.compile("^ו?ש?[בלמכ]?ה?(?=...)|(?<=...)(?:ים|ות)$")
# Indian scripts from Bengali to Sinhala, other than Tamil.
_TWO_SYLLABLES = regex.compile(
    r"(?=[\u0980-\u0b7f\u0c00-\u0dff])(?:\p{L}\p{M}*(?:(?<=\p{ccc=9})\p{L}\p{M}*)*)\p{L}"
)
_LETTERS = str.maketrans({"æ": "ae", "œ": "oe"} | dict(zip("øłđıىیکٱँ", "oldiييكاं", strict=True)))


def fold(text: str) -> str:
    """Full-width forms and other digits as ASCII, and traditional Chinese as simplified."""
    if text.isascii():
        return text
    text = unicodedata.normalize("NFKC", _MIXED_NUMBER.sub(" ", _INVISIBLE.sub("", text))).replace("⁄", "/")
    text = _OTHER_DIGIT.sub(lambda digit: str(int(digit[0])), text)
    # Convert one character at a time, so that a word folds the same in any context.
    return text.translate({ord(found): _simplified(found) for found in set(_HAN_CHARACTER.findall(text))})


def folded_word(word: str) -> str:
    """The word without letter case and optional marks."""
    if word.isascii():
        return word.lower()
    # Russian й is a letter of its own, on which endings depend.
    letters = unicodedata.normalize("NFD", word.casefold()).replace("и\u0306", "й")
    return unicodedata.normalize("NFC", _OPTIONAL_MARK.sub("", letters)).translate(_LETTERS)


def script_of(word: str) -> str:
    return unicodedata.name(word[-1:] or " ", "").partition(" ")[0]


def stem(word: str) -> str:
    """`word` must already be folded."""
    return word if any(map(str.isdigit, word)) else stems([word])[0] or word


def stems(words: list[str]) -> list[str]:
    """The stems of words that share one script."""
    if not (language := _STEMMERS.get(script_of(words[0]))):
        return words
    if language == "arabic":  # Snowball stems a word differently with its article and without
        words = [_ARABIC_ARTICLE.sub("", word) for word in words]
    return list(Stemmer.Stemmer(language, 0).stemWords(words))  # a stemmer is not thread-safe


def root(word: str) -> str:
    """A rough stem, for the scripts that Snowball has no stemmer for. Empty for the others."""
    if script_of(word) == "HEBREW":
        return _HEBREW_AFFIXES.sub("", word)
    syllables = _TWO_SYLLABLES.match(word)
    return syllables[0] if syllables else ""


def regional(text: str) -> list[str]:
    """Chinese text in mainland and in Taiwanese vocabulary, such as 软件 and 軟體."""
    if not _HAN_CHARACTER.search(text):
        return []
    return [_converter("tw2sp").convert(text), _converter("s2twp").convert(text)]


@lru_cache(maxsize=50_000)
def _simplified(character: str) -> str:
    simplified = _TAIWANESE.get(character) or str(_converter("t2s").convert(character))
    return simplified if len(simplified) == 1 else character


@cache
def _converter(name: str) -> Any:
    from opencc import OpenCC

    return OpenCC(name)
