"""Pick the parts of a very large JSON value that are worth scoring, as is done for a long document."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from chatloom.context.rank.matching import Matches
from chatloom.context.text.records import Path, dump_record
from chatloom.context.text.terms import Term, find_term, fold

_LEAST_ROOM = 100_000
_CHARACTERS_FOR_A_TOKEN = 32
_MOST_LARGE = 8
"""A member is large if it takes over an eighth of the room. At most eight large members are read."""


def room_for(allowance: int) -> int:
    """How many characters of a result are scored: several times what could be sent."""
    return max(_LEAST_ROOM, _CHARACTERS_FOR_A_TOKEN * allowance)


def sample(
    members: Sequence[Any], terms: Sequence[Term], pinned: Sequence[int], room: int, newest: int = 0
) -> dict[int, int | None]:
    """By position, the members to read, each with its own room if it must be sampled in turn.

    The first and the last come first, then those that hold the rarest terms, then those nearest `newest`.
    A pinned field counts as a term. `pinned` are the positions of the members that hold one.
    """
    texts = [dump_record(member) for member in members]
    order: Sequence[int] = range(len(texts))
    is_large = [len(text) > room // _MOST_LARGE for text in texts]
    small_size = sum(len(text) for text, large in zip(texts, is_large, strict=True) if not large)
    if small_size > room or sum(is_large) > _MOST_LARGE:
        folded = [fold(text.replace("\\n", " ")) for text in texts]
        scores = Matches(len(folded), partial(find_term, folded=folded)).scores(terms, shared=True)
        for at in pinned:
            scores[at] += 1 / len(pinned)
        scores[0] = scores[-1] = 2
        order = sorted(sorted(order, key=lambda at: abs(at - newest)), key=lambda at: -scores[at])
    large = [at for at in order if is_large[at]][:_MOST_LARGE]
    chosen: dict[int, int | None] = {at: room // len(large) for at in large}
    for at in order:
        if not is_large[at] and (room := room - len(texts[at])) >= 0:
            chosen[at] = None
    return dict(sorted(chosen.items()))


def holds_field(value: Any, path: Path, is_wanted: Callable[[Path], bool]) -> bool:
    if is_wanted(path):
        return True
    if isinstance(value, dict):
        return any(holds_field(item, (*path, key), is_wanted) for key, item in value.items())
    return isinstance(value, list) and any(holds_field(item, path, is_wanted) for item in value)


def count_fields(value: Any) -> int:
    if isinstance(value, dict | list) and value:
        return sum(map(count_fields, value.values() if isinstance(value, dict) else value))
    return 1
