"""The settings of `auto` for one prompt, which stay the same from turn to turn."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice

from chatloom.context.auto.cache import PromptCache
from chatloom.context.memory.past import PastTurn
from chatloom.context.options import Options
from chatloom.context.sources import Passage
from chatloom.context.tokens import Counter, count_tokens

_CHARACTERS_IN_A_TOKEN = 32
"""An upper bound for real text."""


def limit_for(options: Options, fixed: int, room: int | None = None) -> int:
    """Long instructions raise the ceiling, to leave room for the rest. `room` is what the window allows."""
    ceiling = max(options.ceiling, fixed + options.ceiling // 2)
    return ceiling if room is None else min(ceiling, room)


@dataclass(frozen=True, kw_only=True)
class AutoSetup:
    wires: tuple[str, ...]
    """The names of the prompt's sources."""
    fixed: int
    """The tokens of the prompt's instructions."""
    limit: int
    """The most that a request should hold: see `limit_for`."""
    cache: PromptCache
    options: Options
    window: int | None = None
    """The number of latest turns that history includes."""
    node: str | None = None
    """The node that sends the prompt. Turns in which it did not answer get no plan."""
    own_history: bool = False
    documents: frozenset[str] = frozenset()
    """The sources that are the user's own files. These cannot change, and are never left out as useless."""
    is_rechecked: Callable[[Passage], bool] = field(default=lambda _: False, compare=False)
    """Whether the caller would learn that a passage was changed or deleted. If not, it expires."""
    is_fragment: Callable[[Passage], bool] = field(default=lambda _: False, compare=False)
    """Whether a passage may be a fragment of a longer one. If so, it is never left out as useless."""
    counter: Counter = field(default=count_tokens, compare=False)

    @property
    def history_node(self) -> str | None:
        return self.node if self.own_history else None

    def history(self, turns: Sequence[PastTurn]) -> list[PastTurn]:
        answered = (
            turn
            for turn in reversed(turns)
            if turn.query.strip()
            and turn.answer.strip()
            and (not self.own_history or self.node in turn.nodes)
        )
        return list(islice(answered, self.window))[::-1]

    def size(self, text: str) -> int:
        """Count a text's tokens, but stop far past the limit."""
        return self.counter(text[: max(self.limit, 1) * _CHARACTERS_IN_A_TOKEN])
