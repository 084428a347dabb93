"""Finds the parameters of a node that make no difference to the request that is sent."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from chatloom.models.base import Message, Request

# JSON mode is asked for only where a prompt mentions JSON.
_PROMPT = (Message("system", "Reply in JSON."), Message("user", "Hello"))


def unsent(parameters: Mapping[str, Any], encode: Callable[[Request], object]) -> Iterator[str]:
    """Encodes the request with each parameter removed and changed, so it cannot disagree with the
    protocols."""
    whole = encode(Request(_PROMPT, parameters))
    for name, value in parameters.items():
        if not value or value == "text":  # the value asks for nothing
            continue
        without = {key: each for key, each in parameters.items() if key != name}
        variants = [without, *(without | {name: other} for other in _others(value))]
        if all(encode(Request(_PROMPT, variant)) == whole for variant in variants):
            yield name


def _others(value: Any) -> list[Any]:
    """Other values to try. Removing a parameter that equals its default would change nothing."""
    if isinstance(value, bool):
        return [not value]
    return [value / 2] if isinstance(value, int | float) else ["low", "high"] if str(value).isalpha() else []
