"""What the nodes of one run share: the user's request, the services, and the evidence so far."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from time import time
from typing import Any, TypeVar

from chatloom.context.internal import Memory, Source
from chatloom.conversation import Conversation, size_of
from chatloom.models.base import Usage
from chatloom.offload import LONG, offload
from chatloom.services import Services
from chatloom.values import File, Json

T = TypeVar("T")

TIMEOUT_ACTION = "__timeout"


@dataclass(frozen=True, slots=True)
class FormReply:
    """A person's answer to a form."""

    token: str
    action: str
    inputs: dict[str, Any]


@dataclass(frozen=True, slots=True)
class TurnEvidence:
    """What a turn's models and its user were shown. A node returns its part, and the engine adds it."""

    sources: Sequence[Source] = ()
    """These go into the conversation's ledger, in this order."""
    citations: Sequence[Json] = ()
    model_nodes: Sequence[str] = ()
    """The ids of the nodes that called a model."""
    shown_files: Sequence[File] = ()
    lists_carried_last: bool = False
    """Once added, citations of this turn's passages go before those of earlier turns."""

    def plus(self, added: "TurnEvidence") -> "TurnEvidence":
        citations = self.citations
        if added.citations:
            citations = [*citations, *self.uncited(added.citations)]
        if added.lists_carried_last:
            citations = sorted(citations, key=lambda entry: entry["carried"])
        return TurnEvidence(
            [*self.sources, *added.sources] if added.sources else self.sources,
            citations,
            list(dict.fromkeys([*self.model_nodes, *added.model_nodes])),
            [*self.shown_files, *added.shown_files] if added.shown_files else self.shown_files,
        )

    def uncited(self, citations: Iterable[Json]) -> list[Json]:
        """Several nodes may be shown one passage. It is cited once."""
        known = {_passage_key(entry) for entry in self.citations}
        return list({key: entry for entry in citations if (key := _passage_key(entry)) not in known}.values())


def _passage_key(citation: Json) -> tuple[str, str]:
    return citation["document_name"], citation["segment_id"] or citation["content"]


@dataclass(slots=True)
class Turn:
    services: Services
    environment: dict[str, Any]
    user: str
    query: str
    run_app: Callable[[Path, Mapping[str, Any]], Awaitable[dict[str, Any]]]
    """Runs another export and gives its outputs."""
    inputs: dict[str, Any]
    files: list[File] = field(default_factory=list)
    now: float = field(default_factory=time)
    depth: int = 0
    """How many workflows deep this run was called."""
    reply: FormReply | None = None
    """Set when the run resumes after a pause."""
    conversation: Conversation | None = None
    may_call_models: bool = True
    """Whether fitting a prompt may use a scorer or write a summary. A replay does neither."""

    evidence: TurnEvidence = field(default_factory=TurnEvidence)
    """The evidence of the nodes that have run so far. Only the engine changes it."""
    saved_files: list[File] = field(default_factory=list)
    summaries: list[Usage] = field(default_factory=list)
    """The usage of each summary call, of evidence or of the conversation. No node's usage includes these."""
    warnings: list[str] = field(default_factory=list)

    def add_evidence(self, added: TurnEvidence) -> None:
        """For the engine, which calls it with each node's changes."""
        self.evidence = self.evidence.plus(added)

    async def compute(
        self, work: Callable[[Memory], T], sources: Sequence[Source] = (), *, is_long: bool = False
    ) -> T:
        """Call `work` with the conversation's memory, on a thread if that or `sources` is large."""
        size = len(self.query) + size_of(sources) + LONG * is_long
        if self.conversation is None:
            return await offload(lambda: work(Memory()), size)
        return await self.conversation.compute(work, size)

    async def save_file(self, name: str, data: bytes, mime_type: str) -> File:
        """Store a file that a node made. It is deleted with the run."""
        file = await self.services.shared.files.save(self.services.app_name, self.user, name, data, mime_type)
        self.saved_files.append(file)
        return file

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
