"""Spelling corrections for a word that no document holds. The index is the dictionary."""

from chatloom.knowledge.indexing.scripts import script_of, stems

_ALPHABETS = {
    "LATIN": "abcdefghijklmnopqrstuvwxyz",
    "CYRILLIC": "абвгдежзийклмнопрстуфхцчшщъыьэюя",
    "GREEK": "αβγδεζηθικλμνξοπρστυφχψω",
}
_SHORTEST, _LONGEST = 5, 20  # a shorter word is too often one letter from another
_PLURALS = ("es", "en", "er")  # of the other European languages, which are stemmed as English


def near_terms(word: str) -> list[str]:
    """The terms of the words one edit away from a folded word. People seldom mistype the first letter."""
    alphabet = _ALPHABETS.get(script_of(word))
    if not alphabet or not word.isalpha() or not _SHORTEST <= len(word) <= _LONGEST:
        return []
    words = (
        [word] + [word + ending for ending in _PLURALS] + [word.removesuffix(ending) for ending in _PLURALS]
    )
    for at in range(1, len(word) + 1):
        start, rest = word[:at], word[at:]
        words += (start + letter + rest for letter in alphabet)
        words.append(start + rest[1:2] + rest[:1] + rest[2:])
        if len(word) > _SHORTEST:
            words += (start + letter + rest[1:] for letter in ("", *alphabet))
    return [term for term in dict.fromkeys(stems(words)) if len(term) >= _SHORTEST - 1]
