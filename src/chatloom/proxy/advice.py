"""Detects text in the system prompt that changes on every turn, and so defeats the provider's cache."""

import threading
from collections import OrderedDict, deque
from os.path import commonprefix
from typing import NamedTuple

from chatloom.proxy.call_tree import digest
from chatloom.proxy.chat import Chat

_TURNS = 3
_KEPT_FOR_A_CALLER, _MOST_CALLERS, _MOST_KNOWN = 12, 512, 1024
_LEAST_SHARED = 10
"""Two texts that share this many characters at either end are assumed to come from one template."""
_LONGEST = 50_000


class Advice(NamedTuple):
    line: int
    sample: str

    def __str__(self) -> str:
        return (
            f"The system prompt changes on every turn, from line {self.line}. Put that stretch in <context>"
            ' tags, or in <context kind="once"> if it is a clock, so that the rest can be cached.'
        )


class RecentInstructions:
    """The system prompts of this process's latest requests. Thread-safe."""

    def __init__(self) -> None:
        self._recent: OrderedDict[str, deque[tuple[str, str]]] = OrderedDict()
        self._known: OrderedDict[str, None] = OrderedDict()
        self._lock = threading.Lock()

    def __contains__(self, instructions: object) -> bool:
        return digest(str(instructions)) in self._known

    def note(self, caller: str, chat: Chat) -> Advice | None:
        text, turn = chat.instructions[:_LONGEST], digest(f"{len(chat.history)} {chat.query}")
        with self._lock:
            earlier = list(recent := self._recent.pop(caller, None) or deque(maxlen=_KEPT_FOR_A_CALLER))
            recent.append((turn, text))
            self._recent[caller] = recent
            self._known[digest(chat.instructions)] = None
            for kept, most in ((self._recent, _MOST_CALLERS), (self._known, _MOST_KNOWN)):
                if len(kept) > most:
                    kept.popitem(last=False)
        alike = [(other_turn, other) for other_turn, other in earlier if _are_alike(text, other)]
        if text in (other for _, other in alike):
            return None
        last = [*alike[1 - _TURNS :], (turn, text)]
        if min(len({other_turn for other_turn, _ in last}), len({other for _, other in last})) < _TURNS:
            return None
        start = len(commonprefix([other for _, other in last]))  # noqa: RUF071 (text)
        return Advice(
            text.count("\n", 0, start) + 1, text[text.rfind("\n", 0, start) + 1 :][:80].split("\n")[0]
        )


def _are_alike(one: str, other: str) -> bool:
    return one[:_LEAST_SHARED] == other[:_LEAST_SHARED] or one[-_LEAST_SHARED:] == other[-_LEAST_SHARED:]
