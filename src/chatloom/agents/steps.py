"""The tools that an agent is offered, and the steps that it has taken."""

import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from chatloom.context.internal import Passage, count_tokens, lazy
from chatloom.models.base import ToolCall, ToolSpec
from chatloom.values import File

_SHORT_TOKENS = 40
_NOT_IN_NAMES = re.compile(r"[^A-Za-z0-9_-]+")
_LONGEST_NAME = 60


@dataclass(frozen=True, slots=True)
class Observation:
    """The result of a tool call."""

    text: str
    passages: Sequence[Passage] = ()
    """A search's passages. `text` is then their texts, joined."""
    json: Sequence[Any] = ()
    files: Sequence[File] = ()
    failed: bool = False


@dataclass(frozen=True, slots=True)
class OfferedTool:
    spec: ToolSpec
    run: Callable[[dict[str, Any]], Awaitable[Observation]]


@dataclass(frozen=True)
class AgentStep:
    """A call and its result, which are shown or left out together."""

    name: str
    """The result's name as a source for the compiler."""
    call: ToolCall
    observation: Observation

    @property
    def label(self) -> str:
        return f"{self.call.name} {self.call.arguments}"

    @lazy
    def is_short(self) -> bool:
        """A short result, such as a date or an error, is always sent, whatever the question's words."""
        text = self.observation.text
        return not self.observation.passages and len(text) < 1000 and count_tokens(text) <= _SHORT_TOKENS


@dataclass(slots=True)
class Round:
    thought: str
    steps: list[AgentStep] = field(default_factory=list)


def by_name(offers: Iterable[OfferedTool]) -> dict[str, OfferedTool]:
    """The tools under unique names that every provider accepts."""
    named: dict[str, OfferedTool] = {}
    for offer in offers:
        stem = name = _NOT_IN_NAMES.sub("_", offer.spec.name).strip("_")[:_LONGEST_NAME] or "tool"
        number = 1
        while name in named:
            number += 1
            name = f"{stem}_{number}"
        # A Chinese name is lost, yet may be all that says what the tool does, so it joins the description.
        lost = "" if offer.spec.name.isascii() else f"{offer.spec.name}: "
        named[name] = replace(
            offer, spec=replace(offer.spec, name=name, description=lost + offer.spec.description)
        )
    return named
