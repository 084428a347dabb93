"""The ways in which lists and headings are numbered."""

_ROMAN = "M 1000 CM 900 D 500 CD 400 C 100 XC 90 L 50 XL 40 X 10 IX 9 V 5 IV 4 I 1".split()  # noqa: SIM905
_LARGEST = 9999
_LETTERS = "abcdefghijklmnopqrstuvwxyz"
# Keyed by Word's style names. Past the end of a sequence, numbers are decimal.
_SEQUENCES = {
    "decimalEnclosedCircle": "①②③④⑤⑥⑦⑧⑨⑩⑪⑫⑬⑭⑮⑯⑰⑱⑲⑳",
    "decimalEnclosedCircleChinese": "①②③④⑤⑥⑦⑧⑨⑩",
    "decimalEnclosedParen": "⑴⑵⑶⑷⑸⑹⑺⑻⑼⑽⑾⑿⒀⒁⒂⒃⒄⒅⒆⒇",
    "decimalEnclosedFullstop": "⒈⒉⒊⒋⒌⒍⒎⒏⒐⒑⒒⒓⒔⒕⒖⒗⒘⒙⒚⒛",
    "ideographEnclosedCircle": "㈠㈡㈢㈣㈤㈥㈦㈧㈨㈩",
    "ideographTraditional": "甲乙丙丁戊己庚辛壬癸",
    "ideographZodiac": "子丑寅卯辰巳午未申酉戌亥",
    "aiueoFullWidth": "アイウエオカキクケコサシスセソタチツテトナニヌネノ",
    "irohaFullWidth": "イロハニホヘトチリヌルヲワカヨタレソツネナラム",
    "ganada": "가나다라마바사아자차카타파하",
    "chosung": "ㄱㄴㄷㄹㅁㅂㅅㅇㅈㅊㅋㅌㅍㅎ",
    "russianLower": "абвгдежзиклмнопрстуфхцчшщыэюя",
    "russianUpper": "АБВГДЕЖЗИКЛМНОПРСТУФХЦЧШЩЫЭЮЯ",
    "cardinalText": "One Two Three Four Five Six Seven Eight Nine Ten Eleven Twelve".split(),  # noqa: SIM905
    "ordinalText": "First Second Third Fourth Fifth Sixth Seventh Eighth Ninth Tenth".split(),  # noqa: SIM905
}
BY_EXAMPLE = {
    "a": "lowerLetter",
    "A": "upperLetter",
    "i": "lowerRoman",
    "I": "upperRoman",
    "": "none",
    "一": "chineseCounting",
    "壹": "chineseLegal",
    "①": "decimalEnclosedCircle",
    "甲": "ideographTraditional",
    "子": "ideographZodiac",
}
"""HTML and OpenDocument name a style by its first numeral."""


def numeral(number: int, style: str) -> str:
    """`style` is one of Word's names, from ECMA-376 part 1, section 17.18.59."""
    if style == "none":
        return ""
    if style == "decimalZero":
        return f"{number:02}"
    if not 0 < number <= _LARGEST:
        return str(number)
    if style in ("lowerLetter", "upperLetter", "lowerRoman", "upperRoman"):
        laps, letter = divmod(number - 1, len(_LETTERS))
        text = _roman(number) if style.endswith("Roman") else _LETTERS[letter] * (laps + 1)
        return text.lower() if style.startswith("lower") else text.upper()
    if style == "ordinal":
        ending = "th" if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
        return f"{number}{ending}"
    if style.startswith(("chinese", "taiwaneseCounting", "japaneseCounting", "ideographLegal")):
        return chinese(number, is_formal="Legal" in style)
    if style in ("ideographDigital", "taiwaneseDigital"):
        return "".join("〇一二三四五六七八九"[int(digit)] for digit in str(number))
    sequence = _SEQUENCES.get(style, "")
    return sequence[number - 1] if number <= len(sequence) else str(number)


def chinese(number: int, is_formal: bool = False) -> str:
    digits, units = ("零壹贰叁肆伍陆柒捌玖", "拾佰仟") if is_formal else ("零一二三四五六七八九", "十百千")

    def spelled(rest: int) -> str:
        for size, unit in zip((10**8, 10**4, 1000, 100, 10), "亿万" + units[::-1], strict=True):
            if rest >= size:
                high, low = divmod(rest, size)
                gap = digits[0] if low < size // 10 else ""
                return spelled(high) + unit + (gap + spelled(low) if low else "")
        return digits[rest]

    text = spelled(number)
    return text[1:] if text.startswith("一十") else text


def _roman(number: int) -> str:
    text = ""
    for letters, worth in zip(_ROMAN[::2], map(int, _ROMAN[1::2]), strict=True):
        times, number = divmod(number, worth)
        text += letters * times
    return text
