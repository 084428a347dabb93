"""The state that a run's schedulers share, and the exceptions that end a run early."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from chatloom.engine.events import Event, Form, NodeRun
from chatloom.errors import ChatloomError


class Paused(Exception):
    """Raised by a node that waits for a person, and by each scheduler that then has no other work."""


class RunFailure(Exception):
    """A node failed and had no error strategy."""

    def __init__(self, message: str, cause: BaseException) -> None:
        super().__init__(message)
        self.cause = cause


class TooManySteps(ChatloomError):
    """No error strategy may handle this, or a runaway loop would continue."""


@dataclass(slots=True)
class Execution:
    turn: Any
    """Handed to every node, and never read by the engine."""
    apply: Callable[[Any], None]
    """Applies a node's changes to the turn."""
    emit: Callable[[Event], None]
    max_steps: int
    nodes: list[NodeRun] = field(default_factory=list)
    outputs: dict[str, Any] = field(default_factory=dict)
    written: set[str] = field(default_factory=set)
    """The conversation variables that were assigned."""
    forms: list[Form] = field(default_factory=list)
    handled_failures: int = 0
