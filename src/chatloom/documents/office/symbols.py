"""The fonts Symbol and Wingdings, which draw signs in place of letters: in Symbol, "mg" reads μg."""

from chatloom.documents.omissions import leave_out

_PRIVATE = 0xF000  # Office stores such a font's characters in this private-use range
_FONTS = {
    "symbol": str.maketrans(
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ@£¥«¬®¯°±³´·¸¹º»ÆÒÓÔÖ×Þå",
        "αβχδεφγηιϕκλμνοπθρστυϖωξψζΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ≅≤∞↔←→↓°±≥×•÷≠≡≈∅®©™√⋅⇒∑",
    ),
    "wingdings": str.maketrans("üûþýxo¨qlnu§«ßàèJL(*", "✓✗☑☒☒☐☐☐●■◆▪★←→→☺☹☎✉"),
    "wingdings 2": str.maketrans("POR£STQ", "✓✗☑☐☒☒☒"),
}


def symbol(text: str, font: str) -> str:
    """The text as this font shows it."""
    if (signs := _FONTS.get(font.lower())) is None:
        return text
    shown = []
    for code in map(ord, text):
        code -= _PRIVATE if _PRIVATE <= code < _PRIVATE + 256 else 0
        is_plain = code == 32 or code > 255 or (font.lower() == "symbol" and code < 127)
        if code in signs or is_plain:
            shown.append(chr(signs.get(code, code)))
        else:
            leave_out("signs in a symbol font")
    return "".join(shown)
