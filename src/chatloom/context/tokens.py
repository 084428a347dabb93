"""Count tokens, and cut text to a count."""

import re
import string
import sys
from collections.abc import Callable
from functools import cache, lru_cache

Counter = Callable[[str], int]

GAP = "…"
"""Marks the place where text was left out."""

_SURROGATE = re.compile("[\ud800-\udfff]")
_IN_WORDS = string.ascii_letters + string.digits
_SENTENCE = 500
_ANSWER = 4000
_SLICE = 50_000  # bpe-openai refuses very long input


def count_tokens(text: str) -> int:
    """Count o200k_base tokens. The vocabulary comes with the package, and loads on first use."""
    if len(text) <= _SENTENCE:
        return _count_sentence(text)
    if len(text) <= _ANSWER:
        return _count_answer(text)
    return sum(_count(text[start : start + _SLICE]) for start in range(0, len(text), _SLICE))


def _count(text: str) -> int:
    return _o200k()(text if text.isascii() else _SURROGATE.sub("\ufffd", text))


_count_sentence = lru_cache(maxsize=32_768)(_count)
_count_answer = lru_cache(maxsize=1024)(_count)  # each turn counts earlier answers again


@cache
def _o200k() -> Counter:
    if sys.version_info < (3, 14):
        from rs_bpe.bpe import openai  # type: ignore[import-not-found]

        count: Counter = openai.o200k_base().count
        return count
    else:  # noqa: RET505 (mypy skips only a branch)
        import bpe_openai  # type: ignore[import-not-found]

        encode = bpe_openai.get_encoding("o200k_base").encode_ordinary
        return lambda text: len(encode(text))


def rough_tokens(text: str) -> float:
    """An estimate for ranking and packing, much cheaper than counting."""
    return len(text if text.isascii() else text.encode(errors="replace")) / 4 + 1


def shorten(text: str, limit: int, counter: Counter = count_tokens) -> str:
    """Cut the middle out of a text until it fits `limit` tokens. Returns "" if nothing fits."""
    # Real text averages far fewer than 32 characters a token, so longer text need not be counted.
    longest = max(limit, 0) * 32
    if len(text) <= longest and counter(text) <= limit:
        return text

    def ends(length: int) -> str:
        end, start = length - length // 3, len(text) - length // 3
        head, tail = text[:end], text[start:]
        # Half of a word or number could be read as a different one.
        if text[end] in _IN_WORDS:
            head = head.rstrip(_IN_WORDS) or head
        if text[start - 1] in _IN_WORDS:
            tail = tail.lstrip(_IN_WORDS)
        return f"{head.rstrip()}{GAP}{tail.lstrip()}"

    fits, too_long = 0, min(len(text), longest)
    while too_long - fits > 1:
        middle = (fits + too_long) // 2
        fits, too_long = (middle, too_long) if counter(ends(middle)) <= limit else (fits, middle)
    return ends(fits) if fits else ""
