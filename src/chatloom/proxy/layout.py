"""Puts what the compiler kept back into a request's own messages."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from chatloom.context.internal import (
    GAP,
    Arrangement,
    FenceWording,
    Kept,
    MemoryIndex,
    Options,
    Part,
    Selection,
    age_in_words,
    deny_fields,
    fenced,
    reference_note,
    spaced,
)
from chatloom.context.internal import Exchange as KeptExchange
from chatloom.proxy.chat import TOOLS, Chat, ChatTurn, Slot, ToolMessage
from chatloom.proxy.messages import RequestMessage
from chatloom.proxy.tags import without_tags


class RequestLayout:
    def __init__(
        self, chat: Chat, past: MemoryIndex, wording: FenceWording, options: Options, now: float | None
    ) -> None:
        self._chat, self._past, self._wording, self._options, self._now = chat, past, wording, options, now
        self._turn = len(past.turns) + 1
        answered = [turn.number for turn in past.turns if turn.answer.strip()]
        numbers = answered[len(answered) - len(chat.history) :]
        self._history = dict(zip(numbers, chat.history, strict=True))
        self._labelled = {chat.question: chat.messages[chat.question].with_origin("query")}
        for turn, exchange in self._history.items():
            self._labelled |= {at: chat.messages[at].with_origin("history", turn) for at in exchange[:2]}
        for result in self._results():
            self._labelled[result.position] = chat.messages[result.position].with_origin("data")

    def original(self) -> list[RequestMessage]:
        return list(self._filled({}).values())

    def without_denied(self) -> list[RequestMessage]:
        messages = self._filled({slot.name: self._without_denied(slot) for slot in self._chat.slots})
        self._update_results(messages)
        return list(messages.values())

    def instructions(self) -> list[RequestMessage]:
        return [message for message in self._chat.filled(self._references()) if message.is_system]

    def appended(self, arranged: Arrangement, *, sets_marks: bool, is_reused: bool) -> list[RequestMessage]:
        """Instructions that never change, and each turn's evidence before its question."""
        chat = self._chat
        messages = self._filled(self._references())
        self._keep_history(messages, arranged.selection.history)
        self._update_results(messages)
        transient = [
            part
            for slot in self._once_slots()
            for part in fenced(self._without_denied(slot), source=slot.name)
        ]
        transient += [*arranged.passing, *self._age_of_passages(arranged.selection)]
        blocks = {e.first: arranged.blocks.get(turn, ()) for turn, e in self._history.items()}
        blocks[chat.question] = [*arranged.blocks.get(arranged.turn, ()), *transient]
        laid_out = self._with_blocks(messages, blocks, is_fenced=bool(chat.slots) or any(blocks.values()))
        if sets_marks:
            ends = [at for at, message in enumerate(laid_out[:1]) if message.is_system]
            ends += [at for at, message in enumerate(laid_out) if message.turn and is_reused][-1:]
            ends += [len(laid_out) - 1] * bool(chat.results)
            laid_out = [replace(m, cache_mark=True) if at in ends else m for at, m in enumerate(laid_out)]
        return laid_out

    def cut(self, selection: Selection) -> list[RequestMessage]:
        """Every part stays where it was, and holds only what was kept of it."""
        chat, kept = self._chat, selection.sources
        values = {slot.name: self._with_ages(kept.get(slot.name, Kept()).parts) for slot in chat.slots}
        messages = self._filled(
            values | {slot.name: self._without_denied(slot) for slot in self._once_slots()}
        )
        self._keep_history(messages, selection.history)
        for exchange in chat.history:  # Earlier tool results come from the ranking instead.
            for index in range(exchange.first + 1, exchange.last):
                messages.pop(index, None)
        results = kept.get(TOOLS, Kept()).data
        new = {data.arguments: data.text for data in results if not data.carried}
        for result in chat.results:
            text = new.get(deny_fields(result.request, self._options.deny_fields), GAP)
            messages[result.position] = messages[result.position].with_text(Part(text, "data"))
        earlier = [
            [Part(f"({data.arguments}, {self._ago(data.turn)}) {data.text}", "data", None, data.turn)]
            for data in results
            if data.carried
        ]
        blocks = {chat.question: fenced(spaced(earlier), source=TOOLS) if earlier else []}
        return self._with_blocks(messages, blocks, is_fenced=bool(earlier))

    def _filled(self, values: Mapping[str, Sequence[Part]]) -> dict[int, RequestMessage]:
        return dict(enumerate(self._chat.filled(values))) | self._labelled

    def _once_slots(self) -> list[Slot]:
        return [slot for slot in self._chat.slots if slot.kind == "once"]

    def _without_denied(self, slot: Slot) -> list[Part]:
        return [Part(deny_fields(slot.text, self._options.deny_fields), "data")]

    def _references(self) -> dict[str, list[Part]]:
        return {s.name: [Part(reference_note(self._wording, [s.name]), "template")] for s in self._chat.slots}

    def _results(self) -> list[ToolMessage]:
        return [
            *(result for exchange in self._chat.history for result in exchange.results),
            *self._chat.results,
        ]

    def _keep_history(self, messages: dict[int, RequestMessage], kept: Sequence[KeptExchange]) -> None:
        by_turn = {exchange.turn: exchange for exchange in kept}
        for turn, exchange in self._history.items():
            is_pinned = self._is_pinned(exchange)
            if turn not in by_turn:
                for index in () if is_pinned else range(exchange.first, exchange.last + 1):
                    del messages[index]
                continue
            for index, text in ((exchange.first, by_turn[turn].query), (exchange.last, by_turn[turn].answer)):
                if text != messages[index].text and not is_pinned:
                    messages[index] = messages[index].with_text(Part(text, "history", None, turn))
        sent = [turn for turn, exchange in self._history.items() if exchange.first in messages]
        for turn, preface in _prefaces(kept, sent):
            first = self._history[turn].first
            messages[first] = messages[first].preceded_by(preface)

    def _is_pinned(self, exchange: ChatTurn) -> bool:
        """A turn with an attachment always stays, since nothing here can tell whether it is still needed."""
        return any(self._chat.messages[index].attachments for index in exchange[:2])

    def _update_results(self, messages: dict[int, RequestMessage]) -> None:
        latest = {result.request: result.text for result in self._results()}
        for result in self._results():
            if result.position in messages:
                is_current = latest[result.request] == result.text
                text = deny_fields(result.text, self._options.deny_fields)
                if (text := text if is_current else self._wording.replaced) != result.text:
                    messages[result.position] = messages[result.position].with_text(Part(text, "data"))

    def _with_blocks(
        self, messages: Mapping[int, RequestMessage], blocks: Mapping[int, Sequence[Part]], *, is_fenced: bool
    ) -> list[RequestMessage]:
        if not is_fenced:
            return list(messages.values())
        laid_out = [message.defused().preceded_by(blocks.get(at, ())) for at, message in messages.items()]
        if not laid_out[0].is_system:
            laid_out.insert(0, RequestMessage.read({"role": "system"}))
        laid_out[0] = laid_out[0].followed_by(Part(self._wording.note, "template"))
        return laid_out

    def _age_of_passages(self, selection: Selection) -> list[Part]:
        turns = [e.turn for kept in selection.sources.values() for e in kept.excerpts if e.carried]
        if not turns:
            return []
        return fenced([Part(self._wording.earlier_passages.format(self._ago(min(turns))), "template")])

    def _with_ages(self, parts: Sequence[Part]) -> list[Part]:
        """Label each run of carried passages with its age, and this turn's text after them as new."""
        labelled, last = [], self._turn
        for part in parts:
            if part.origin in ("carried", "evidence") and part.turn and part.turn != last:
                age = self._ago(part.turn) if part.origin == "carried" else self._wording.just_now
                labelled.append(Part(f"({age})\n", "template"))
                last = part.turn
            labelled.append(replace(part, text=without_tags(part.text, self._chat.tags)))
        return labelled

    def _ago(self, turn: int) -> str:
        at = self._past.turns[turn - 1].at
        seconds = None if self._now is None or at is None else max(self._now - at, 0)
        return self._wording.ago.format(age_in_words(self._wording, seconds, self._turn - turn))


def _prefaces(kept: Sequence[KeptExchange], sent: Sequence[int]) -> Iterator[tuple[int, list[Part]]]:
    """Each question without its answer goes before the next turn that is sent, which may be a pinned one."""
    for heading, *questions, ending in (exchange.preface for exchange in kept if exchange.preface):
        for previous, turn in pairwise([0, *sent]):
            if between := [part for part in questions if previous < (part.turn or 0) < turn]:
                first, last = between[0].turn, between[-1].turn
                yield turn, [replace(heading, turn=first), *between, replace(ending, turn=last)]
