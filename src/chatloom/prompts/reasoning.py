"""Separates a model's reasoning from its answer, while both stream."""

from collections.abc import Callable

_OPEN, _CLOSE = "<think>", "</think>"

Write = Callable[[str], None]


class ReasoningTagger:
    """Leaves reasoning in the text. Reasoning that a provider sends separately is put in `<think>` tags."""

    def __init__(self, answer: Write) -> None:
        self._answer = answer
        self._thinking = False

    def text(self, text: str) -> None:
        if self._thinking:
            self.close()
        self._answer(text)

    def reasoning(self, text: str) -> None:
        self._answer(text if self._thinking else f"{_OPEN}\n{text}")
        self._thinking = True

    def close(self) -> None:
        if self._thinking:
            self._thinking = False
            self._answer(f"\n{_CLOSE}")


class ReasoningSeparator:
    """Takes `<think>` blocks and leading whitespace out of the answer. A tag may span chunks."""

    def __init__(self, answer: Write, reasoning: Write) -> None:
        self._answer = answer
        self.reasoning = reasoning
        self._thinking = False
        self._started = False
        self._undecided = ""  # may be the start of a tag

    def text(self, text: str) -> None:
        rest = self._undecided + text
        while True:
            tag = _CLOSE if self._thinking else _OPEN
            before, found, rest = rest.partition(tag)
            if not found:
                break
            self._write(before)
            self._thinking = not self._thinking
        cut = before.rfind("<")
        if cut < 0 or not tag.startswith(before[cut:]):
            cut = len(before)
        self._write(before[:cut])
        self._undecided = before[cut:]

    def close(self) -> None:
        self._write(self._undecided)
        self._undecided = ""

    def _write(self, text: str) -> None:
        if self._thinking:
            if text:
                self.reasoning(text)
            return
        if shown := text if self._started else text.lstrip():
            self._started = True
            self._answer(shown)
