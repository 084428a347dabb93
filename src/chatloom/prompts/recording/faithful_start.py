"""Measures how much of the prefix of Dify's prompt a provider would have cached, for the bill."""

from os.path import commonprefix

from chatloom.call_record import CallRecord, FaithfulStart
from chatloom.context.internal import Part, count_tokens
from chatloom.conversation import HistoryTurn
from chatloom.engine.frame import Frame
from chatloom.prompts.filling.filler import PromptFiller
from chatloom.prompts.filling.layout import SourcedMessage, count_messages
from chatloom.prompts.fitting.fitted import FittedPrompt
from chatloom.prompts.limits import MESSAGE_TOKENS
from chatloom.prompts.loading.origins import Leaf, PromptVariable, Rendered, leaves
from chatloom.prompts.loading.prompt import HISTORY_SLOT, NodePrompt
from chatloom.turn import Turn
from chatloom.values import Json, as_text, to_json

_SEARCHED_CHARACTERS = 200


async def faithful_start(
    prompt: NodePrompt, frame: Frame, turn: Turn, filler: PromptFiller, fitted: FittedPrompt, instruction: str
) -> FaithfulStart:
    exchanges = turn.conversation.exchanges if turn.conversation else []
    last = next((e for e in reversed(exchanges) if prompt.node.id in e.past.model_nodes), None)
    if prompt.settings.own_history:
        exchanges = [exchange for exchange in exchanges if prompt.node.id in exchange.past.model_nodes]
    start = _SharedPrefix(prompt, frame, filler, instruction, has_history=fitted.faithful_turns > 0)
    steady, _ = await start.tokens(None)
    if last is None:
        return {"steady": steady, "repeated": 0, "last_turn": None, "idle_seconds": None}
    repeated, reaches_history = await start.tokens(last)
    if reaches_history and fitted.faithful_turns == len(
        exchanges
    ):  # the memory window has not dropped a turn yet
        earlier = (exchange for exchange in exchanges if exchange.past.number < last.past.number)
        repeated += sum(exchange.tokens + 2 * MESSAGE_TOKENS for exchange in earlier)
        repeated += count_tokens(last.past.query) + MESSAGE_TOKENS
    idle = round(max(turn.now - last.past.at, 0), 3)
    return {"steady": steady, "repeated": repeated, "last_turn": last.past.number, "idle_seconds": idle}


def after_round(start: FaithfulStart, record: CallRecord, last: CallRecord) -> FaithfulStart:
    """The start, given that the node has just made the call `last`, as in an agent's previous round."""
    if "reply" not in last or (last["tools"], last["instruction"]) != (
        record["tools"],
        record["instruction"],
    ):
        return start
    return {**start, "repeated": min(last["faithful_tokens"], record["faithful_tokens"]), "idle_seconds": 0}


class _SharedPrefix:
    def __init__(
        self, prompt: NodePrompt, frame: Frame, filler: PromptFiller, instruction: str, *, has_history: bool
    ):
        self._prompt, self._frame, self._filler = prompt, frame, filler
        self._instruction, self._has_history = instruction, has_history
        self._sources = {name: source for name, (_, source) in filler.sources().items()}
        self._texts: dict[int, str] = {}

    async def tokens(self, last: HistoryTurn | None) -> tuple[int, bool]:
        """Tokens before the first value that changed since `last`, and whether they reach the history."""
        templates = self._prompt.head if self._has_history else [*self._prompt.head, *self._prompt.tail]
        messages: list[SourcedMessage] = []
        for template in templates:
            parts = [Part("" if messages else self._instruction, "template")]
            messages.append(SourcedMessage(template.role, parts))
            for part in template.parts:
                if part is HISTORY_SLOT:
                    return await count_messages(messages), True
                text, is_whole = (part, True) if isinstance(part, str) else await self._unchanged(part, last)
                parts.append(Part(text, "template"))
                if not is_whole:
                    return await count_messages(messages), False
        return await count_messages(messages), self._has_history

    async def _unchanged(self, variable: PromptVariable, last: HistoryTurn | None) -> tuple[str, bool]:
        if id(variable) not in self._texts:
            self._texts[id(variable)] = await self._filler.text(variable, {})
        text = self._texts[id(variable)]
        changes = [
            change for leaf in leaves(variable) if (change := self._first_change(leaf, last)) is not None
        ]
        if not changes:
            return text, True
        positions = [
            position
            for change in changes
            if change and (position := text.find(change[:_SEARCHED_CHARACTERS])) >= 0
        ]
        source = variable.template.source if isinstance(variable, Rendered) else ""
        literal = commonprefix([source, text])  # noqa: RUF071 (text, not paths)
        return text[: max(len(literal), min(positions, default=0))], False

    def _first_change(self, leaf: Leaf, last: HistoryTurn | None) -> str | None:
        """The first text in the value that differs from turn `last`. None if the value is unchanged."""
        if (current := self._sources.get(name := str(leaf.selector))) is None:
            value = self._frame.get(leaf.selector)
            is_stable = self._prompt.origins.is_stable(leaf.selector)
            return None if is_stable else as_text(value) if isinstance(value, str | int | float) else ""
        stored = (source for source in (last.past.sources if last else ()) if source["name"] == name)
        previous: Json = next(stored, {"passages": [], "data": None})
        texts, old = [passage.text for passage in current.passages], [p["text"] for p in previous["passages"]]
        data = to_json(current.data)
        if last and leaf.kind != "history" and (texts, data) == (old, previous["data"]):
            return None
        changed = (text for at, text in enumerate(texts) if old[at : at + 1] != [text])
        return next(changed, texts[-1] if texts else as_text(data or ""))
