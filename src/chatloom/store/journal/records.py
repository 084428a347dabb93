"""What the runtime hands to a journal and gets back, as plain data."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from chatloom.values import Json

ARMS = CONTROL, TRIAL = "control", "trial"


@dataclass(slots=True)
class RunRecord:
    """A row of `runs`."""

    id: str
    app: str
    end_user: str
    conversation_id: str | None
    query: str
    inputs: Json
    files: list[Json]
    created_at: float
    turn: int | None = None
    status: str = "running"
    answer: str = ""
    outputs: Json = field(default_factory=dict)
    error: str | None = None
    usage: Json = field(default_factory=dict)
    citations: list[Json] = field(default_factory=list)
    steps: int = 0
    handled_failures: int = 0
    elapsed: float = 0.0
    called_by: str | None = None
    version: str | None = None
    """`App.version`. None for a turn that no app ran, and for runs of 0.1.0."""
    found_nothing: bool | None = None
    trial: str | None = None
    """The name of the live trial that its conversation is in."""
    arm: str | None = None


@dataclass(frozen=True, slots=True)
class PastTurn:
    number: int
    query: str
    answer: str
    files: Sequence[Json]
    sources: Sequence[Json]
    """The evidence of the turn: `{name, arguments, data, passages}` for each node."""
    model_nodes: Sequence[str]
    """The nodes that called a model."""
    at: float


@dataclass(frozen=True, slots=True)
class Claim:
    """A conversation as its next turn finds it."""

    turns: int = 0
    new_turns: Sequence[PastTurn] = ()
    """The turns after `known_turns`."""
    variables: Mapping[str, Any] = field(default_factory=dict)
    summary: str = ""
    summary_turn: int = 0
    is_handed_off: bool = False
    """A person has the conversation, so the app must not answer."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """All that a run leaves behind. It is stored whole or not at all."""

    run: RunRecord
    trace: Callable[[], Json]
    """Called off the event loop, and only by a journal that keeps traces."""
    variables: Mapping[str, Any] = field(default_factory=dict)
    sources: Sequence[Json] = ()
    model_nodes: Sequence[str] = ()
    made: Sequence[str] = ()
    """The ids of the files that its nodes made."""
    pause: Json | None = None
    forms: Sequence[Json] = ()
    summary_every: int | None = None
    """For a conversation that is summarised in the background: the turns between summaries."""
    size: int = 0
    """How much work its trace is to store, as `offload` measures it."""
    is_for_person: bool = False
    """The message came during a hand-off, and waits for the operator's reply."""
    handoff_reason: str | None = None
    """Set if the flow asks for a person."""

    @property
    def is_turn(self) -> bool:
        """Whether it takes the next place in its conversation's history."""
        return self.pause is None and not self.is_for_person

    def as_turn(self, number: int) -> PastTurn:
        run = self.run
        return PastTurn(
            number, run.query, run.answer, run.files, self.sources, self.model_nodes, run.created_at
        )


@dataclass(frozen=True, slots=True)
class OpenForm:
    form: Json
    run: RunRecord


class Journal(Protocol):
    """The two short transactions of a turn. The runtime sends one turn of a conversation at a time."""

    async def claim(
        self, run: RunRecord, *, new: bool, known_turns: int, file_ids: Sequence[str] = ()
    ) -> Claim:
        """Record the run and take its conversation, which `new` creates. Raises `NotFoundError`.

        `file_ids` are the files that came with the run. They are kept for as long as the run is.
        """
        ...

    async def finish(self, outcome: Outcome) -> bool:
        """True if a summary is now due, and the caller is to write it and then call `end_summary`."""
        ...

    def stop_waiting(self) -> None:
        """The process is ending, so `finish` no longer waits for a database that is down."""
        ...

    def abandon(self, run: RunRecord) -> None:
        """A claimed run will not be finished. Its conversation is freed as if its process had died."""
        ...

    async def arm_of(self, conversation_id: str) -> tuple[str | None, str | None]:
        """The trial and the arm in which the conversation began."""
        ...

    async def form(self, token: str) -> OpenForm:
        """Raises `NotFoundError`, or `FormClosedError` once it was answered."""
        ...

    async def resume(
        self, run: RunRecord, token: str, *, known_turns: int, file_ids: Sequence[str] = ()
    ) -> tuple[Claim, Json]:
        """Close the form and claim again for its paused run. Also returns the saved state."""
        ...

    async def save_summary(self, conversation_id: str, summary: str, through_turn: int) -> None: ...

    async def charge_summary(self, run: RunRecord, usage: Json) -> None:
        """Add a background summary's usage to the bill of the run that made it due."""
        ...

    async def end_summary(self, run: RunRecord) -> None:
        """The summary that this run made due was saved, or has failed."""
        ...

    async def adopt_summaries(self, apps: Collection[str]) -> Sequence[tuple[RunRecord, Claim]]:
        """Summaries that a dead process left: for each, the run that made it due and its conversation."""
        ...

    async def close(self) -> None: ...
