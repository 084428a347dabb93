"""Arranges a prompt's filled messages, history, summary and files in the order that is sent."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from chatloom.context.internal import Part, Source, count_tokens
from chatloom.engine.frame import Frame
from chatloom.errors import NodeError
from chatloom.models.base import ModelInfo, Role, ToolCall
from chatloom.offload import offload
from chatloom.prompts.filling.filler import KeptByName, PromptFiller
from chatloom.prompts.limits import MESSAGE_TOKENS
from chatloom.prompts.loading.prompt import HISTORY_SLOT, MemoryConfig, MessageTemplate, NodePrompt
from chatloom.values import UNKNOWN_TYPE, File, files_in

_COUNTED_FOR_ONE_ANALYSED = 4
_GAP = Part("\n\n", "template")
_SUMMARY_LABEL = Part("Summary of the conversation so far: ", "template")


@dataclass(slots=True)
class SourcedMessage:
    """A message whose parts each record their origin."""

    role: Role
    parts: list[Part]
    files: list[File] = field(default_factory=list)
    repeats_turn: int | None = None
    """The turn whose stored query or answer the last part repeats. Recorded only if that is the only part."""
    tool_calls: Sequence[ToolCall] = ()
    tool_call_id: str = ""
    is_history: bool = False
    cache_mark: bool = False

    @property
    def text(self) -> str:
        return "".join([part.text for part in self.parts])


async def count_messages(messages: Sequence[SourcedMessage]) -> int:
    """Long messages are counted off the event loop."""
    size = sum(len(part.text) for message in messages for part in message.parts)
    size += sum(len(call.arguments) for message in messages for call in message.tool_calls)
    return await offload(lambda: count_messages_now(messages), size // _COUNTED_FOR_ONE_ANALYSED)


def count_messages_now(messages: Sequence[SourcedMessage]) -> int:
    texts = [message.text for message in messages]
    texts += [call.name + call.arguments for message in messages for call in message.tool_calls]
    return sum(map(count_tokens, texts)) + MESSAGE_TOKENS * len(messages)


class AgentRounds(Protocol):
    """The tool calls and results that follow an agent's prompt. They share the prompt's allowance."""

    @property
    def name(self) -> str:
        """The source under which the conversation keeps the rounds' results."""
        ...

    @property
    def sources(self) -> Sequence[Source]: ...

    @property
    def min_tokens(self) -> Mapping[str, int]: ...

    @property
    def query(self) -> str:
        """The text that evidence is ranked against."""
        ...

    def earlier_results(self, kept: KeptByName) -> list[Part]:
        """Tool results of earlier turns, for the end of the system message."""
        ...

    def messages(self, kept: KeptByName) -> list[SourcedMessage]:
        """The rounds, which follow all other messages. A source with no entry in `kept` is sent whole."""
        ...


class PromptLayout:
    def __init__(
        self,
        prompt: NodePrompt,
        frame: Frame,
        filler: PromptFiller,
        model: ModelInfo,
        instruction: str,
        rounds: AgentRounds | None = None,
    ) -> None:
        """`instruction` goes at the head of the system message."""
        self._prompt, self._frame, self._filler = prompt, frame, filler
        self._model, self._instruction, self._rounds = model, instruction, rounds
        self.left_out: dict[str, str] = {}
        """The name and kind of each file that the model cannot take."""

    async def messages(
        self, kept: KeptByName, history: Sequence[SourcedMessage] = (), summary: str = ""
    ) -> list[SourcedMessage]:
        prompt, inline = self._prompt, []
        summarised = [_SUMMARY_LABEL, Part(summary, "summary")] if summary else []
        if prompt.has_history_slot:
            inline, history, summarised = self._as_lines(summarised, history), (), []
        templates = [*prompt.head, *prompt.tail]
        moves_evidence = prompt.settings.context.evidence_last and kept and templates[-1].role == "user"
        moved: list[Part] = []
        groups: list[Sequence[SourcedMessage]] = []
        for template in templates:
            is_last = template is templates[-1]
            parts = await self._fill(
                template, kept, inline, moved if moves_evidence and not is_last else None
            )
            groups.append(
                [
                    SourcedMessage(template.role, [*moved, *parts] if is_last else parts),
                    *self._files_named_in(template),
                ]
            )
        groups.insert(len(prompt.head), history)
        messages = [message for group in groups for message in group]
        if prompt.lone_message_is_users and not messages[-1].text:
            messages = [SourcedMessage("user", messages[0].parts)]
        if summarised:
            self._system(messages).parts += [_GAP, *summarised]
        if self._rounds and (earlier_results := self._rounds.earlier_results(kept)):
            self._system(messages).parts += [_GAP, *earlier_results]
        if self._instruction:
            self._system(messages).parts.insert(0, Part(self._instruction, "template"))
        messages = self._sendable(self._with_vision(messages))
        return messages + self._rounds.messages(kept) if self._rounds else messages

    async def _fill(
        self, template: MessageTemplate, kept: KeptByName, history: list[Part], moved: list[Part] | None
    ) -> list[Part]:
        parts: list[Part] = []
        for part in template.parts:
            if isinstance(part, str):
                parts.append(Part(part, "template"))
            elif part is HISTORY_SLOT:
                parts += history
            elif moved is not None and part.selector and self._filler.is_fitted(part, kept):
                filled = await self._filler.parts(part, kept)
                moved += [*filled, _GAP] if filled else []
            else:
                parts += await self._filler.parts(part, kept)
        return parts

    def _as_lines(self, summary: list[Part], history: Sequence[SourcedMessage]) -> list[Part]:
        prefixes = (self._prompt.memory or MemoryConfig()).role_prefix
        lines = [summary] if summary else []
        for message in history:
            prefix = (
                (prefixes.user or "Human") if message.role == "user" else (prefixes.assistant or "Assistant")
            )
            lines += [[Part(f"{prefix}: ", "template"), *message.parts]] if message.text else []
        return [part for line in lines for part in (Part("\n", "template"), *line)][1:]

    def _system(self, messages: list[SourcedMessage]) -> SourcedMessage:
        """Some models take only one system message, and only at the start."""
        if self._prompt.model.mode != "completion" and (not messages or messages[0].role != "system"):
            messages.insert(0, SourcedMessage("system", []))
        return messages[0]

    def _files_named_in(self, template: MessageTemplate) -> list[SourcedMessage]:
        variables = [
            part
            for part in template.parts
            if not isinstance(part, str) and part is not self._prompt.context_variable
        ]
        files = [file for variable in variables for file in files_in(self._frame.get(variable.selector))]
        return [SourcedMessage(template.role, [], files)] if files else []

    def _with_vision(self, messages: list[SourcedMessage]) -> list[SourcedMessage]:
        vision = self._prompt.vision
        files = files_in(self._frame.get(vision.configs.variable_selector)) if vision.enabled else []
        if files and messages and messages[-1].role == "user":
            messages[-1].files[:0] = [file for file in files if file not in messages[-1].files]
        elif files:
            messages.append(SourcedMessage("user", [], files))
        return messages

    def _sendable(self, messages: list[SourcedMessage]) -> list[SourcedMessage]:
        for message in messages:
            if message.files:
                message.files = [
                    file for file in message.files if self._accepts(file, is_new=not message.is_history)
                ]
        return [message for message in messages if message.files or any(part.text for part in message.parts)]

    def _accepts(self, file: File, *, is_new: bool) -> bool:
        if is_new and file.mime_type == UNKNOWN_TYPE and "." not in file.name:
            raise NodeError(
                f"the file {file.name} has no extension or type. Upload it under a name such as a.png."
            )
        if file.kind in self._model.accepts and file.mime_type != UNKNOWN_TYPE:
            return True
        self.left_out[file.name] = file.kind
        return False
