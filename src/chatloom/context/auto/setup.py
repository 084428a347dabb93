"""What stays the same from turn to turn for one prompt."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice

from chatloom.context.auto.cache import PromptCache
from chatloom.context.memory.past import PastTurn
from chatloom.context.options import Options
from chatloom.context.sources import Passage
from chatloom.context.tokens import Counter, count_tokens

_CHARACTERS_IN_A_TOKEN = 32
"""No token is nearly so long in real text."""


def limit_for(options: Options, fixed: int, room: int | None = None) -> int:
    """Long instructions raise the ceiling, to leave room for the rest. `room` is what the window allows."""
    ceiling = max(options.ceiling, fixed + options.ceiling // 2)
    return ceiling if room is None else min(ceiling, room)


@dataclass(frozen=True, kw_only=True)
class Setup:
    wires: tuple[str, ...]
    """The names of the prompt's sources."""
    fixed: int
    """The tokens of its instructions."""
    limit: int
    """The most that a request should hold: see `limit_for`."""
    cache: PromptCache
    options: Options
    window: int | None = None
    """History is the last so many turns."""
    node: str | None = None
    """The node that sends the prompt. It sent nothing in turns where it did not speak."""
    own_history: bool = False
    documents: frozenset[str] = frozenset()
    """The sources that are the customer's own files. These cannot change, and are never useless."""
    is_rechecked: Callable[[Passage], bool] = field(default=lambda _: False, compare=False)
    """Whether the caller would learn that a passage was changed or deleted. If not, it expires."""
    is_fragment: Callable[[Passage], bool] = field(default=lambda _: False, compare=False)
    """Whether a passage may be only part of one. It is then never useless beside the others of its turn."""
    counter: Counter = field(default=count_tokens, compare=False)

    @property
    def history_node(self) -> str | None:
        return self.node if self.own_history else None

    def history(self, turns: Sequence[PastTurn]) -> list[PastTurn]:
        spoken = (
            turn
            for turn in reversed(turns)
            if turn.query.strip()
            and turn.answer.strip()
            and (not self.own_history or self.node in turn.nodes)
        )
        return list(islice(spoken, self.window))[::-1]

    def size(self, text: str) -> int:
        """A text's tokens. One that is far past the limit is only counted that far."""
        return self.counter(text[: max(self.limit, 1) * _CHARACTERS_IN_A_TOKEN])
