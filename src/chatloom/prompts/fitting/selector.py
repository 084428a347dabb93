"""Asks the compiler what to keep, and does its I/O: embeddings, summaries and checks for deletions."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from chatloom.context.internal import (
    Exchange,
    Memory,
    Options,
    Ranking,
    Selection,
    Source,
    candidate_texts,
    rank,
)
from chatloom.errors import ChatloomError, ModelError
from chatloom.models.base import Model
from chatloom.prompts.loading.prompt import NodePrompt
from chatloom.prompts.summarise import EVIDENCE_PROMPT, summarise
from chatloom.turn import Turn

T = TypeVar("T")

_SUMMARY_INPUT_TOKENS = 3000


class ContextSelector:
    def __init__(
        self,
        prompt: NodePrompt,
        turn: Turn,
        query: str,
        sources: Sequence[Source],
        options: Options,
        history: Sequence[Exchange] = (),
        *,
        with_history: bool = True,
    ) -> None:
        """If `history` is given, it is sent whole, and only evidence is chosen."""
        self._prompt, self._turn, self._query, self._options = prompt, turn, query, options
        self._sources = list(sources)
        self._similarity: Mapping[str, float] | None = None
        self._window = prompt.memory.earlier_turns if prompt.memory and with_history and not history else 0
        self._history = history
        self._node = prompt.node.id if prompt.settings.own_history else None

    async def packer(self, allowance: int) -> Callable[[int], Awaitable[Selection]]:
        """Rank once for up to `allowance` tokens, and return a function that packs the ranking."""
        turn = self._turn

        def ranked(memory: Memory) -> Ranking:
            # Even a node with no memory numbers its citations by the conversation's ledger.
            return rank(
                self._query, self._sources, memory, allowance, self._options, None, turn.now,
                self._similarity, window=self._window, node=self._node, turn_sources=turn.evidence.sources,
            )  # fmt: skip

        ranking = await self._compute(ranked)

        async def pack(tokens: int) -> Selection:
            nonlocal ranking
            selection = await self._compute(lambda _: ranking.pack(tokens))
            # Only a deleted passage makes it necessary to rank again.
            while turn.conversation and await forget_deleted(selection, turn):
                ranking = await self._compute(ranked)
                selection = await self._compute(lambda _: ranking.pack(tokens))  # noqa: B023
            return replace(selection, history=self._history) if self._history else selection

        return pack

    async def score_by_meaning(self, allowance: int, spec: str) -> None:
        texts = await self._compute(
            lambda memory: candidate_texts(
                self._query,
                self._sources,
                memory,
                allowance,
                self._options,
                window=self._window,
                node=self._node,
            )
        )
        if not texts:
            return
        embedder = self._turn.services.models.embedder(spec)
        try:
            (query_vector,) = await embedder.embed([self._query], query=True)
            vectors = await embedder.embed(texts)
        except ModelError as error:
            self._turn.warn(f"The evidence for node {self._prompt.node} was chosen by words alone: {error}")
            return
        cosines = (sum(a * b for a, b in zip(query_vector, vector, strict=True)) for vector in vectors)
        self._similarity = dict(zip(texts, cosines, strict=True))

    async def summarise_evidence(self, allowance: int, model: Model) -> None:
        """Put a summary ahead of evidence that does not fit. If that fails, selection goes on without it."""
        settings = self._prompt.settings.evidence_summary
        pack = await self.packer(_SUMMARY_INPUT_TOKENS)
        wide = await pack(_SUMMARY_INPUT_TOKENS)
        material = "\n\n".join(filter(None, (kept.text for kept in wide.sources.values())))
        if not material or wide.tokens <= allowance:
            return
        try:
            text = f"{material}\n\nQuestion: {self._query}"
            summary, usage = await summarise(self._turn.services, settings, model, EVIDENCE_PROMPT, text)
        except ChatloomError as error:
            self._turn.warn(f"The evidence for node {self._prompt.node} was not summarised: {error}")
            return
        self._turn.summaries.append(usage)
        if not summary:
            self._turn.warn(
                f"The evidence for node {self._prompt.node} was not summarised: its model wrote nothing."
            )
            return
        index = next((i for i, source in enumerate(self._sources) if wide.sources[source.name].text), 0)
        self._sources[index] = replace(self._sources[index], summary=summary)

    async def _compute(self, work: Callable[[Memory], T]) -> T:
        return await self._turn.compute(work, self._sources)


async def forget_deleted(selection: Selection, turn: Turn) -> bool:
    """Drop deleted passages from memory. True if the selection held one, and must be made again."""
    if deleted := await _deleted_passages(selection, turn):
        await turn.compute(lambda memory: memory.forget(deleted))
    return bool(deleted)


async def _deleted_passages(selection: Selection, turn: Turn) -> set[str]:
    """The carried passages whose document has since been changed or removed."""
    excerpts = [excerpt for kept in selection.sources.values() for excerpt in kept.excerpts]
    ids = [e.passage.id for e in excerpts if e.carried and e.passage.metadata.get("_source") == "knowledge"]
    return await turn.services.shared.library.missing(ids) if ids else set()
