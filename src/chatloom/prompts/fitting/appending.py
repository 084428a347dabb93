"""Builds a node's request as an extension of its previous one, so that the prefix is cached."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial

from chatloom.context.internal import (
    BREAK,
    Arrangement,
    AutoSetup,
    Memory,
    Options,
    Part,
    Passage,
    PromptCache,
    Source,
    TurnPlan,
    arrange,
    count_tokens,
    escape_fences,
    fenced,
    is_behind,
    limit_for,
    plan_turn,
    unexpired_options,
    wording_for,
)
from chatloom.conversation import size_of, source_from_json, source_to_json
from chatloom.engine.frame import Frame
from chatloom.knowledge.records import is_local_segment
from chatloom.models.base import ModelInfo
from chatloom.models.providers import LOCAL
from chatloom.offload import offload
from chatloom.prompts.filling.filler import PromptFiller
from chatloom.prompts.filling.history import PromptHistory
from chatloom.prompts.filling.layout import AgentRounds, PromptLayout, SourcedMessage, count_messages
from chatloom.prompts.fitting.fitted import FittedPrompt
from chatloom.prompts.fitting.instructions import (
    LONGEST_MOVED_VALUE,
    StableInstructions,
    append_obstacle,
    replaced_variables,
)
from chatloom.prompts.fitting.selector import forget_deleted
from chatloom.prompts.limits import planning_limit
from chatloom.prompts.loading.origins import PromptVariable
from chatloom.prompts.loading.prompt import NodePrompt
from chatloom.turn import Turn
from chatloom.values import files_in


class CannotAppend(Exception):
    """Carries the reason why the request falls back to a compact prompt."""


def cache_of(model: ModelInfo) -> PromptCache:
    return PromptCache(
        discount=model.cache_discount,
        surcharge=model.cache_surcharge,
        minimum=model.cache_minimum,
        lifetime=model.cache_lifetime,
    )


def setup_for(
    prompt: NodePrompt, model: ModelInfo, room: int | None, rounds: AgentRounds | None, fixed: int
) -> AutoSetup:
    elastic = [leaf for leaf in prompt.leaves if prompt.is_elastic(leaf)]
    wires = [*(str(leaf.selector) for leaf in elastic), *([rounds.name] if rounds else [])]
    options = prompt.settings.context
    return AutoSetup(
        wires=tuple(dict.fromkeys(wires)),
        fixed=fixed,
        limit=limit_for(options, fixed, room),
        cache=cache_of(model),
        options=options if prompt.carries_evidence else replace(options, carry=False),
        window=prompt.memory.earlier_turns if prompt.memory else 0,
        node=prompt.node.id,
        own_history=prompt.settings.own_history,
        documents=frozenset(str(leaf.selector) for leaf in elastic if leaf.kind == "document"),
        is_rechecked=_is_rechecked,
    )


async def options_for(
    prompt: NodePrompt, turn: Turn, model: ModelInfo, rounds: AgentRounds | None
) -> Options:
    """Options for a selection outside the cache plan. Under `auto`, they exclude expired evidence."""
    if turn.services.budget(prompt.settings) != "auto":
        return prompt.settings.context
    setup = setup_for(prompt, model, None, rounds, 0)
    return await turn.compute(partial(unexpired_options, setup, now=turn.now))


def _is_rechecked(passage: Passage) -> bool:
    return passage.metadata.get("_source") == "knowledge" and is_local_segment(passage.id)


class Appender:
    def __init__(
        self,
        prompt: NodePrompt,
        frame: Frame,
        turn: Turn,
        model: ModelInfo,
        instruction: str,
        rounds: AgentRounds | None,
        filler: PromptFiller,
        history: PromptHistory,
    ) -> None:
        self._prompt, self._frame, self._turn, self._model = prompt, frame, turn, model
        self._instruction, self._rounds = instruction, rounds
        self._filler, self._history = filler, history
        self._wording = wording_for("\n".join(prompt.literal_texts))

    async def fit(self, faithful: FittedPrompt, sources: Sequence[Source], room: int | None) -> FittedPrompt:
        """Raises `CannotAppend`."""
        prompt, turn, model = self._prompt, self._turn, self._model
        if reason := append_obstacle(prompt):
            raise CannotAppend(reason)
        if not model.cache_discount:
            raise CannotAppend(f"{model.name} has no prompt cache that is known of")
        if model.provider == LOCAL and sources and not self._history.offered:
            raise CannotAppend("a small local model repeats fenced evidence until it has seen an answer")
        instructions = StableInstructions(
            prompt, self._filler, turn, [s.name for s in sources], self._wording
        )
        for variable in filter(self._has_files, replaced_variables(prompt)):
            raise CannotAppend(f"its prompt holds the files of {variable.selector}")
        stable = await instructions.stable_prompt()
        for name, text in instructions.moved.items():
            if count_tokens(text[:4000]) > LONGEST_MOVED_VALUE:
                raise CannotAppend(f"its instructions hold {name}, which is long and may change on any turn")

        opening = copy(stable)
        opening.tail = []
        head = [message for message in await self._layout(opening).messages({}) if message.text]
        setup = setup_for(prompt, model, room, self._rounds, await count_messages(head))
        limit, too_long = setup.limit, f"it would be over {setup.limit:,} tokens"
        too_long += ", or a source over its max_tokens" if setup.options.max_tokens else ""
        wording_tokens = count_tokens(self._wording.note + prompt.literal_texts[-1])
        setup = replace(setup, fixed=setup.fixed + wording_tokens, limit=planning_limit(limit))
        # Later turns read these from the store, with secrets masked, and must repeat the same text.
        sources = await offload(partial(_as_stored, sources, turn), size_of(sources))
        plan = await turn.compute(
            lambda memory: plan_turn(setup, memory, turn.query, sources, turn.now),
            sources,
            is_long=await turn.compute(partial(is_behind, setup)),
        )
        if plan is None and faithful.tokens < 2 * model.cache_minimum < limit:
            raise CannotAppend(f"{model.name} caches nothing shorter than {model.cache_minimum:,} tokens")
        if plan is None:
            raise CannotAppend(too_long)
        arranged = await self._arrange(plan, setup, sources)
        if instructions.is_conditional:
            stable = await instructions.stable_prompt(
                set(setup.wires) - {item.source for item in plan.needs.items}
            )

        layout = self._layout(stable)
        history = self._history.selected(arranged.selection)
        messages = await layout.messages({}, history)
        round_messages = self._rounds.messages({}) if self._rounds else []
        if await count_messages([*messages, *round_messages]) > limit:
            raise CannotAppend(too_long)
        moved = [fenced([Part(text, "data")], source=name) for name, text in instructions.moved.items()]
        transient = [*arranged.passing, *(part for block in moved for part in block)]
        messages = self._with_blocks(
            messages, round_messages, arranged, transient, plan, has_blocks=bool(setup.wires)
        )
        if (tokens := await count_messages(messages)) > limit:
            raise CannotAppend(too_long)
        return replace(
            faithful,
            messages=messages,
            tokens=tokens,
            mode="appended",
            selection=arranged.selection,
            notes=[_RESTARTS[plan.restart]] if plan.restart else [],
        )

    def _has_files(self, variable: PromptVariable) -> bool:
        return bool(files_in(self._frame.get(variable.selector)))

    def _layout(self, prompt: NodePrompt) -> PromptLayout:
        return PromptLayout(
            prompt, self._frame, PromptFiller(prompt, self._frame, self._turn), self._model, self._instruction
        )

    async def _arrange(self, plan: TurnPlan, setup: AutoSetup, sources: Sequence[Source]) -> Arrangement:
        turn = self._turn

        def work(memory: Memory) -> Arrangement:
            turn_sources = _as_stored(turn.evidence.sources, turn)
            return arrange(plan, setup, memory, sources, turn.now, self._wording, turn_sources)

        arranged = await turn.compute(work, sources)
        if await forget_deleted(arranged.selection, turn):
            return await turn.compute(work, sources)
        return arranged

    def _with_blocks(
        self,
        messages: list[SourcedMessage],
        round_messages: list[SourcedMessage],
        arranged: Arrangement,
        transient: list[Part],
        plan: TurnPlan,
        *,
        has_blocks: bool,
    ) -> list[SourcedMessage]:
        messages = _with_every_question(_with_files_in_question(messages, self._turn.query))
        if not messages or messages[-1].role != "user" or messages[-1].is_history:
            messages.append(SourcedMessage("user", []))
        question, is_fenced = messages[-1], has_blocks or bool(transient) or any(arranged.blocks.values())
        # History will hold the question without the blank lines that a template leaves after it.
        while question.parts and not question.parts[-1].text.strip():
            question.parts.pop()
        is_repeated = not transient and question.text == self._turn.query
        for message in (*messages, *round_messages) if is_fenced else ():
            text, message.parts = message.text, escape_fences(message.parts)
            message.repeats_turn = message.repeats_turn if message.text == text else None
        for message in messages:
            if message.is_history and message.role == "user":
                message.parts[:0] = arranged.blocks.get(message.parts[0].turn or 0, ())
        question.parts[:0] = [*arranged.blocks.get(arranged.turn, ()), *transient]
        if is_fenced:
            if messages[0].role != "system":
                messages.insert(0, SourcedMessage("system", []))
            messages[0].parts += [*[BREAK] * bool(messages[0].parts), Part(self._wording.note, "template")]
        messages = [message for message in messages if message.text or message.files] + round_messages

        marked = [messages[0]] if messages and messages[0].role == "system" else []
        if plan.expects_reuse:
            marked += [message for message in messages if message.is_history][-1:]
            marked += [question] if is_repeated or self._rounds else []
        for message in (*marked, *round_messages[-1:]):
            message.cache_mark = True
        return messages


_RESTARTS = {
    "cold": "The provider's cache had gone cold, so it starts again with only what this turn needs.",
    "ceiling": "It had reached the ceiling, so it starts again with only what this turn needs.",
    "cheaper": "It starts again with only what this turn needs, which is cheaper than carrying the rest.",
}


def _with_files_in_question(messages: list[SourcedMessage], query: str) -> list[SourcedMessage]:
    """Merge a trailing message of files into the question, which is where history will hold them."""
    if len(messages) > 1 and not messages[-1].parts:
        question, files = messages[-2:]
        if question.role == "user" and not question.is_history and query in question.text:
            return [*messages[:-2], replace(question, files=[*question.files, *files.files])]
    return messages


def _with_every_question(messages: Sequence[SourcedMessage]) -> list[SourcedMessage]:
    """Give each history answer a user message, which a turn of only files may lack, to hold its block."""
    filled: list[SourcedMessage] = []
    for message in messages:
        is_answer = message.is_history and message.role == "assistant"
        if is_answer and not (filled and filled[-1].is_history and filled[-1].role == "user"):
            filled.append(
                SourcedMessage("user", [Part("", "history", turn=message.parts[0].turn)], is_history=True)
            )
        filled.append(message)
    return filled


def _as_stored(sources: Sequence[Source], turn: Turn) -> list[Source]:
    secrets = turn.services.secrets
    return [
        source_from_json(source_to_json(source, secrets)) if secrets or source.data is not None else source
        for source in sources
    ]
