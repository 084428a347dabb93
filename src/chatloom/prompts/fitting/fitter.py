"""Decides what one request holds: all that Dify would send, or what fits the budget or the model's window."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from chatloom.context.internal import CompactPlan, Kept, Selection, Source, fit, plan_compact
from chatloom.context.internal import Exchange as KeptExchange
from chatloom.conversation import HistoryTurn
from chatloom.engine.frame import Frame
from chatloom.errors import NodeError
from chatloom.models.base import Model
from chatloom.prompts.filling.evidence import placeholder_for
from chatloom.prompts.filling.filler import ElasticSources, PromptFiller
from chatloom.prompts.filling.history import PromptHistory, files_of
from chatloom.prompts.filling.layout import AgentRounds, PromptLayout, SourcedMessage, count_messages
from chatloom.prompts.fitting.allowance import allowance_for, warn_if_starved
from chatloom.prompts.fitting.appending import Appender, CannotAppend, options_for, setup_for
from chatloom.prompts.fitting.fitted import FittedPrompt
from chatloom.prompts.fitting.selector import ContextSelector
from chatloom.prompts.limits import MESSAGE_TOKENS
from chatloom.prompts.loading.origins import Leaf
from chatloom.prompts.loading.prompt import NodePrompt
from chatloom.settings import Budget
from chatloom.turn import Turn, TurnEvidence
from chatloom.values import File

UNKNOWN_WINDOW_HISTORY = 2000
"""The tokens of history to send when the model's window is not known."""
_FILE_TOKENS = {"low": 85, "high": 765}
_FILES_NAMED = 10
_BYTES_IN_A_TOKEN = 3


class Fitter:
    def __init__(
        self,
        prompt: NodePrompt,
        frame: Frame,
        turn: Turn,
        model: Model,
        commit: Callable[[TurnEvidence], None],
        instruction: str = "",
        rounds: AgentRounds | None = None,
    ) -> None:
        """`commit` is given the prompt's sources before they are ranked, which fixes their numbers."""
        self._prompt, self._frame, self._turn, self._model = prompt, frame, turn, model
        self._commit = commit
        self.filler = PromptFiller(prompt, frame, turn)
        self._history = PromptHistory(prompt, turn.conversation)
        self._layout = PromptLayout(prompt, frame, self.filler, model.info, instruction, rounds)
        self._rounds, self._tool_sources = rounds, rounds.sources if rounds else ()
        self._instruction, self._options = instruction, prompt.settings.context

    async def fit(
        self, budget: Budget | None, room: int | None, *, may_call_models: bool = True
    ) -> FittedPrompt:
        """`room` is what the model's window leaves for the request, if that is known."""
        fitted = await self._faithful(room, lay_out=not budget)
        elastic = self.filler.sources() if budget or self._prompt.memory else {}
        self._commit_sources(elastic)
        if budget == "auto":
            fitted = await self._auto(fitted, elastic, room, may_call_models)
        elif budget:
            fitted = await self._compile(fitted, elastic, budget, room, may_call_models)
        if not fitted.messages:
            raise NodeError("the prompt is empty. Write a message in the node, or turn on its memory.")
        if room is not None and fitted.tokens + self._file_tokens(fitted.messages) > room:
            fitted = await self._fit_window(fitted, room, carry=bool(budget))
        for name, kind in self._layout.left_out.items():
            fitted.notes.append(f"{name} was left out: {self._model.info.name} takes no such {kind}.")
        return fitted

    async def _faithful(self, room: int | None, *, lay_out: bool) -> FittedPrompt:
        """Whole turns drop from the old end until the request fits. The last one always stays.

        Without `lay_out`, history is counted but left out of the messages, since a budget will replace it.
        """
        bare = await self._layout.messages({})
        tokens, offered = await count_messages(bare), self._history.offered
        left = UNKNOWN_WINDOW_HISTORY if room is None else room - tokens - self._file_tokens(bare)
        history: list[HistoryTurn] = []
        for exchange in reversed(offered):
            cost = await exchange.count() + 2 * MESSAGE_TOKENS
            left -= cost + sum(self._file_cost(file, is_old=True) for file in files_of(exchange))
            if left < 0 and history:
                break
            history.append(exchange)
            tokens += cost
        if not (lay_out and history):
            return FittedPrompt(bare, tokens, tokens, faithful_turns=len(history))
        earlier = [message for exchange in reversed(history) for message in self._history.whole(exchange)]
        dropped = len(offered) - len(history)
        notes = [f"The oldest {dropped} turns did not fit the model's window."] if dropped else []
        return FittedPrompt(await self._layout.messages({}, earlier), tokens, tokens, notes=notes)

    async def _auto(
        self, faithful: FittedPrompt, elastic: ElasticSources, room: int | None, may_call_models: bool
    ) -> FittedPrompt:
        prompt, turn = self._prompt, self._turn
        model = turn.services.with_cache_terms(
            self._model.info, prompt.settings, prompt.model.provider, prompt.model.name
        )
        appender = Appender(
            prompt, self._frame, turn, model, self._instruction, self._rounds, self.filler, self._history
        )
        try:
            return await appender.fit(faithful, [source for _, source in elastic.values()], room)
        except CannotAppend as reason:
            is_cuttable = elastic or self._tool_sources or self._history.offered
            faithful.notes += [f"It is a compact prompt, since {reason}."] if is_cuttable else []
        if not (elastic or self._rounds) and faithful.tokens <= self._options.ceiling:
            return await self._faithful(room, lay_out=True)
        return await self._compile(faithful, elastic, "auto", room, may_call_models)

    async def _compile(
        self,
        faithful: FittedPrompt,
        elastic: ElasticSources,
        budget: Budget,
        room: int | None,
        may_call_models: bool,
    ) -> FittedPrompt:
        prompt, turn, settings = self._prompt, self._turn, self._prompt.settings
        if not (elastic or self._tool_sources or self._history.offered):
            if budget != "auto" and faithful.tokens > budget and self._options.budget_covers == "prompt":
                turn.warn(f"The budget has no effect on node {prompt.node}: all of its prompt is fixed.")
            return faithful
        self.filler.new_documents = {
            name for name, (leaf, source) in elastic.items() if self._is_new_document(leaf, source)
        }
        sources = [
            Source(name) if name in self.filler.new_documents else source
            for name, (_, source) in elastic.items()
        ]
        bare, fixed = await self._fixed_parts(elastic)
        if budget == "auto":
            compact = await self._compact(sources, fixed, room)
            self._options, history = compact.options, compact.history
            sources += (
                source for source in compact.documents if source.name not in self.filler.new_documents
            )
            fixed, allowance = fixed + compact.history_tokens, compact.allowance - compact.history_tokens
        else:
            allowance, history = allowance_for(budget, fixed, settings), ()
        selector = self._selector(bare, sources, history, carry=True)
        if settings.scorer and may_call_models:
            await selector.score_by_meaning(allowance, settings.scorer)
        if settings.evidence_summary.enabled and may_call_models and sources:
            await selector.summarise_evidence(allowance, self._model)
        fitted = await self._pack(selector, replace(faithful, mode="compiled"), fixed, allowance)
        if budget != "auto":
            warn_if_starved(turn, prompt, budget, fixed, fitted)
        return fitted

    async def _compact(self, sources: Sequence[Source], fixed: int, room: int | None) -> CompactPlan:
        turn, sources = self._turn, [*self._tool_sources, *sources]
        setup = setup_for(self._prompt, self._model.info, room, self._rounds, fixed)
        setup = replace(setup, wires=tuple(dict.fromkeys([*setup.wires, *(s.name for s in sources)])))
        most_history = UNKNOWN_WINDOW_HISTORY if room is None else None
        return await turn.compute(
            lambda memory: plan_compact(setup, memory, turn.query, sources, turn.now, most_history), sources
        )

    async def _fit_window(self, fitted: FittedPrompt, room: int, *, carry: bool) -> FittedPrompt:
        # The budget still applies, unless the overflow forces a cut to a document or result that it exempts.
        is_budgeted = not self.filler.new_documents and all(
            self._prompt.is_elastic(leaf) == self._prompt.is_elastic(leaf, overflowing=True)
            for leaf in self._prompt.leaves
        )
        max_allowance = fitted.allowance if is_budgeted and fitted.allowance else room
        self.filler.new_documents.clear()
        elastic = self.filler.sources(overflowing=True)
        bare, fixed = await self._fixed_parts(elastic)
        files = self._file_tokens(bare)
        if fixed + files > room:
            raise NodeError(
                f"the prompt's fixed parts take about {fixed + files:,} tokens, "
                f"but {self._model.info.name} has room for {room:,}. "
                "Shorten the input, lower max_tokens, or use a model with a larger window."
            )
        self._turn.warn(f"The request of node {self._prompt.node} was cut to fit the model's window.")
        self._options = await options_for(self._prompt, self._turn, self._model.info, self._rounds)
        selector = self._selector(bare, [source for _, source in elastic.values()], carry=carry)
        allowance = min(room - fixed - files, max_allowance)
        return await self._pack(selector, replace(fitted, mode="overflow"), fixed, allowance)

    async def _pack(
        self, selector: ContextSelector, fitted: FittedPrompt, fixed: int, allowance: int
    ) -> FittedPrompt:
        files_left_out: list[str] = []

        async def layout(selection: Selection) -> list[SourcedMessage]:
            history = self._history.selected(selection)
            for message in history if fitted.mode == "overflow" else ():
                message.files = []
            files_left_out[:] = self._history.files_left_out(history, selection)[-_FILES_NAMED:]
            self.filler.fell_back = False
            return await self._layout.messages(selection.sources, history, selection.summary)

        def is_stuck() -> bool:
            """A template ignored the cut, so packing less would only drop all other evidence."""
            return self.filler.fell_back and fitted.mode != "overflow"

        reserve = 2 * MESSAGE_TOKENS * min(len(self._history.offered), 3)
        pack = await selector.packer(allowance - reserve)
        done = await fit(
            pack, layout, count_messages, fixed=fixed, allowance=allowance, reserve=reserve, is_stuck=is_stuck
        )
        if is_stuck():
            self._turn.warn(
                f"A template of node {self._prompt.node} fails on shorter values, so it was left whole."
            )
        fitted.notes += [f"{name}, of an earlier turn, was left out to save room." for name in files_left_out]
        return replace(
            fitted, messages=done.messages, tokens=done.tokens, allowance=allowance, selection=done.selection
        )

    async def _fixed_parts(self, elastic: ElasticSources) -> tuple[list[SourcedMessage], int]:
        """The messages with nothing in their elastic parts, and the tokens that selection cannot save.

        A template may give its instructions only when there is evidence, so it is also tried with some.
        """
        nothing = dict.fromkeys([*elastic, *(source.name for source in self._tool_sources)], Kept())
        bare = await self._layout.messages(nothing)
        tokens = await count_messages(bare)
        if placeholders := {name: placeholder_for(source) for name, (_, source) in elastic.items()}:
            self.filler.fell_back = False
            filled = await self._layout.messages(nothing | placeholders)
            with_evidence = await count_messages(filled) - len(placeholders)
            tokens = tokens if self.filler.fell_back else max(tokens, with_evidence)
        return bare, tokens

    def _selector(
        self,
        bare: Sequence[SourcedMessage],
        sources: Sequence[Source],
        history: Sequence[KeptExchange] = (),
        *,
        carry: bool,
    ) -> ContextSelector:
        prompt, options = self._prompt, self._options
        query, searched = self._turn.query, self.filler.search_query()
        if searched and (not query or query not in searched):  # the app translated the query, or split it
            query = f"{query}\n{searched}".lstrip()
        user_texts = (message.text for message in reversed(bare) if message.role == "user")
        query = query or next(user_texts, "")
        if not (carry and prompt.carries_evidence):
            options = replace(options, carry=False)
        if self._rounds:
            query = self._rounds.query
            options = replace(options, min_tokens={**options.min_tokens, **self._rounds.min_tokens})
        return ContextSelector(prompt, self._turn, query, [*self._tool_sources, *sources], options, history)

    def _commit_sources(self, elastic: ElasticSources) -> None:
        for leaf, source in elastic.values():
            # Values of one loop round are never carried, but retrieved passages need citation numbers.
            is_transient = leaf.kind != "retrieval" and self._prompt.origins.is_per_round(leaf.selector)
            is_worth_keeping = leaf.kind != "history" and (source.passages or source.data is not None)
            if is_worth_keeping and not is_transient and source not in self._turn.evidence.sources:
                self._commit(TurnEvidence([source]))

    def _is_new_document(self, leaf: Leaf, source: Source) -> bool:
        """A client may send the same file with every turn, as an input. It is new only the first time."""
        conversation = self._turn.conversation
        seen = conversation.passage_ids if conversation else set()
        attached = {file.id or file.url for file in self._turn.files}
        ids = (passage.id for passage in source.passages)
        return leaf.kind == "document" and any(not id_ or id_ in attached or id_ not in seen for id_ in ids)

    def _file_tokens(self, messages: Sequence[SourcedMessage]) -> int:
        return sum(
            self._file_cost(file, is_old=message.is_history) for message in messages for file in message.files
        )

    def _file_cost(self, file: File, *, is_old: bool) -> int:
        """Estimated tokens. They count against the model's window, but not against a budget.

        An earlier turn's text file counts in full, or a long one would fail every later turn.
        """
        if file.kind not in self._model.info.accepts:
            return 0
        if is_old and file.mime_type.startswith("text/") and file.size >= 0:
            return file.size // _BYTES_IN_A_TOKEN
        return _FILE_TOKENS.get(self._prompt.vision.configs.detail, _FILE_TOKENS["high"])
