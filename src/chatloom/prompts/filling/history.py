"""The earlier turns that a prompt may hold, as messages with their files."""

from collections.abc import Collection, Sequence

from chatloom.context.internal import Part, Selection
from chatloom.conversation import Conversation, HistoryTurn
from chatloom.prompts.filling.layout import SourcedMessage
from chatloom.prompts.loading.prompt import NodePrompt
from chatloom.values import File


class PromptHistory:
    def __init__(self, prompt: NodePrompt, conversation: Conversation | None) -> None:
        self._exchanges = exchanges = conversation.exchanges if conversation else []
        if prompt.settings.own_history:
            exchanges = [exchange for exchange in exchanges if prompt.node.id in exchange.past.model_nodes]
        window = prompt.memory.earlier_turns if prompt.memory else 0
        self.offered: Sequence[HistoryTurn] = exchanges[-window:] if window else ()
        """The turns within the node's memory window."""

    def whole(self, exchange: HistoryTurn) -> list[SourcedMessage]:
        return self._messages(exchange, exchange.past.query, exchange.answer, files_of(exchange))

    def selected(self, selection: Selection) -> list[SourcedMessage]:
        """The selected turns as messages. A file whose extracted text is among the sources is not attached.

        Other files reach the model only as attachments, so the latest stay even when their turn is dropped.
        """
        messages, sources = [], selection.sources
        for kept in selection.history:
            exchange = self._exchanges[kept.turn - 1]
            turns = dict.fromkeys([*(part.turn for part in kept.preface if part.turn), kept.turn])
            files = [file for n in turns for file in _unextracted_files(self._exchanges[n - 1], sources)]
            question, answer = self._messages(exchange, kept.query, kept.answer, files)
            question.parts[:0] = kept.preface
            messages += [question, answer]
        with_files = (e for e in reversed(self.offered) if e.past.files and _unextracted_files(e, sources))
        if latest := next(with_files, None):
            since = (message for message in messages if (message.parts[-1].turn or 0) >= latest.past.number)
            if first := next(since, None):
                first.files += [f for f in _unextracted_files(latest, sources) if f not in first.files]
        return messages

    def files_left_out(self, sent: Sequence[SourcedMessage], selection: Selection) -> list[str]:
        kept = {file for message in sent for file in message.files}
        earlier = (
            file for e in self.offered if e.past.files for file in _unextracted_files(e, selection.sources)
        )
        return [file.name for file in earlier if file not in kept]

    def _messages(
        self, exchange: HistoryTurn, query: str, answer: str, files: list[File]
    ) -> list[SourcedMessage]:
        past, number = exchange.past, exchange.past.number
        query = query if past.query.strip() else past.query
        asked, answered = Part(query, "history", turn=number), Part(answer, "history", turn=number)
        return [
            SourcedMessage("user", [asked], files, number if query == past.query else None, is_history=True),
            SourcedMessage(
                "assistant", [answered], [], number if answer == past.answer else None, is_history=True
            ),
        ]


def files_of(exchange: HistoryTurn) -> list[File]:
    return [File.from_json(file) for file in exchange.past.files]


def _unextracted_files(exchange: HistoryTurn, sources: Collection[str]) -> list[File]:
    extracted = {p["id"] for s in exchange.past.sources if s["name"] in sources for p in s["passages"]}
    return [file for file in files_of(exchange) if (file.id or file.url) not in extracted]
