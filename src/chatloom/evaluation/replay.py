"""Replays recorded turns through the engine under one variant. Nothing is stored, and no model is called."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any

from chatloom.app import App, require_runnable
from chatloom.call_record import CallRecord, as_record, as_records
from chatloom.config import NodeSettings
from chatloom.conversation import Conversation
from chatloom.engine.events import SUCCEEDED, NodeRun
from chatloom.errors import NodeError, SetupError
from chatloom.evaluation.recordings import RecordedTurn
from chatloom.evaluation.stand_ins import (
    ANSWERING_TYPES,
    NodeRunKey,
    Playback,
    RecordedModel,
    StandIns,
    current_playback,
)
from chatloom.evaluation.words import Phrase
from chatloom.knowledge.library import Library
from chatloom.models.base import Model, ModelInfo, Request
from chatloom.prompts.recording.bill import estimated_bill
from chatloom.runtime.run import Run
from chatloom.runtime.trace import with_files
from chatloom.runtime.turn_runner import TurnRunner
from chatloom.services import Services, SharedServices
from chatloom.settings import Budget
from chatloom.store.journal.records import Claim, PastTurn
from chatloom.turn import Turn
from chatloom.values import File, Json


@dataclass(frozen=True, slots=True)
class Variant:
    """One combination of app, budget and model to try."""

    name: str
    app: App
    budget: Budget | None
    model: str | None = None
    is_as_configured: bool = False
    """If true, `budget` only reports the config's. Otherwise None means no budget on any node."""


@dataclass(slots=True)
class ReplayedTurn:
    obstacle: Phrase | None = None
    """Why the turn could not be replayed."""
    gaps: list[str] = field(default_factory=list)
    answer_calls: dict[NodeRunKey, CallRecord] = field(default_factory=dict)
    """The last call of each run of an LLM node or an agent."""
    tokens: int = 0
    bill: float = 0.0
    """In full-price tokens."""
    prices: dict[str, float] = field(default_factory=dict)
    """By currency. A model with no price is under ""."""
    last_request: tuple[Model, Request] | None = None
    warnings: list[str] = field(default_factory=list)


class ReplayLibrary(Library):
    async def missing(self, segment_ids: Collection[str]) -> set[str]:
        """A passage that has since been deleted was still there when the turn ran."""
        return set()


class _ReplayServices(Services):
    def __init__(self, variant: Variant, shared: SharedServices, *, reads_files: bool) -> None:
        app = variant.app
        super().__init__(app.name, app.export, app.settings, shared)
        self._variant, self._reads_files = variant, reads_files

    @cached_property
    def environment(self) -> dict[str, Any]:
        try:
            return super().environment
        except SetupError:  # secrets are only for outside calls, and a replay makes none
            return {variable.name: variable.value for variable in self._export.environment}

    def budget(self, node: NodeSettings) -> Budget | None:
        variant = self._variant
        return (node.budget or variant.budget) if variant.budget or variant.is_as_configured else None

    def real_model(self, node: NodeSettings, provider: str, name: str) -> Model:
        spec = self._variant.model
        return self.models.from_spec(spec) if spec else super().model(node, provider, name)

    def model(self, node: NodeSettings, provider: str, name: str) -> Model:
        return RecordedModel(self.real_model(node, provider, name), links_files=self._reads_files)

    async def read_file(self, file: File) -> bytes:
        return await super().read_file(file) if file.id or self._reads_files else b""


class Replayer:
    def __init__(
        self,
        variant: Variant,
        recorded_with: App,
        shared: SharedServices,
        *,
        searches: bool,
        reads_files: bool,
    ) -> None:
        """Raises `SetupError` if a model is unknown. `reads_files` is for requests that are to be sent."""
        require_runnable(variant.app)
        self.variant = variant
        self.services = _ReplayServices(variant, shared, reads_files=reads_files)
        self.stand_ins = StandIns(variant.app, recorded_with, searches=searches)
        self.models = {
            node_id: self.services.real_model(p.settings, p.model.provider, p.model.name).info
            for node_id, plan in variant.app.plan.nodes.items()
            if (p := plan.prompt)
        }

    def replay(self, conversation_id: str) -> "ConversationReplay":
        return ConversationReplay(self, conversation_id)

    @property
    def priciest_model(self) -> ModelInfo:
        nodes = self.variant.app.export.nodes
        answering = (
            model for node_id, model in self.models.items() if nodes[node_id].type in ANSWERING_TYPES
        )
        return max(answering, key=lambda model: model.prompt_price)


class ConversationReplay:
    """One conversation. Its history holds the recorded answers, whatever the variant."""

    def __init__(self, replayer: Replayer, conversation_id: str) -> None:
        self._replayer, self._app = replayer, replayer.stand_ins.app
        cites = self._app.settings.citations_in_answer
        self._conversation = Conversation(conversation_id, cites_in_answers=cites)
        self._variables: dict[str, Any] = {}
        self._last_calls: dict[str, tuple[Mapping[str, Any], float]] = {}

    async def next(self, recorded: RecordedTurn) -> ReplayedTurn:
        run, trace = recorded.run, recorded.trace
        number = len(self._conversation) + 1
        past = PastTurn(
            number, run.query, run.answer, run.files, recorded.sources, recorded.model_nodes, run.created_at
        )
        if run.status not in SUCCEEDED:
            replayed = ReplayedTurn(Phrase("failed" if run.status == "failed" else "stopped"))
        elif run.conversation_id and "handoff" in run.outputs:
            replayed = ReplayedTurn(Phrase("by_a_person"))
        elif trace and not trace["nodes"]:
            replayed = ReplayedTurn()  # an annotation or moderation answered it
        else:
            replayed, past = await self._run_turn(recorded, past)
        self._variables |= trace["variable_changes"] if trace else {}
        self._conversation.add(past)
        return replayed

    async def _run_turn(self, recorded: RecordedTurn, past: PastTurn) -> tuple[ReplayedTurn, PastTurn]:
        current_playback.set(playback := Playback(recorded))
        run = Run(replace(recorded.run, answer="", citations=[]))
        claim = Claim(len(self._conversation), variables=self._variables)
        outcome = await TurnRunner(self._app, run, self._turn(playback), claim).outcome(None)
        result = run.result
        answering = [node for node in result.nodes if node.node_type in ANSWERING_TYPES and node.calls]
        # What goes wrong after the answer was written, such as in logging it, changes no prompt.
        has_answered = playback.last_request and any(self._gave_answer(node, recorded) for node in answering)
        failure = None if result.status in SUCCEEDED else Phrase("error", {"subject": result.error})
        if failure and playback.gaps:  # the node most likely failed on the empty result
            failure = Phrase("no_result", {"subject": playback.gaps[0]})
        if (obstacle := playback.obstacle or failure) and not has_answered:
            return ReplayedTurn(obstacle), past
        replayed = ReplayedTurn(
            gaps=playback.gaps, last_request=playback.last_request, warnings=result.warnings
        )
        replayed.answer_calls = {(node.node_id, node.rounds): as_record(node.calls[-1]) for node in answering}
        for node in result.nodes:
            for call in as_records(node.calls) if node.node_id in self._replayer.models else ():
                self._add_cost(replayed, node.node_id, call, past.at)
        self._variables |= outcome.variables
        return replayed, replace(past, sources=outcome.sources, model_nodes=outcome.model_nodes)

    @staticmethod
    def _gave_answer(node: NodeRun, recorded: RecordedTurn) -> bool:
        reply = as_record(node.calls[-1]).get("reply")
        return bool(reply and node.status == "succeeded" and reply.strip() == recorded.run.answer.strip())

    def _turn(self, playback: Playback) -> Turn:
        services, run = self._replayer.services, playback.recorded.run
        if self._app.settings.summary.enabled:
            for call in (
                call for node_run in playback.node_runs.values() for call in as_records(node_run["calls"])
            ):
                self._conversation.set_summary(*call.get("summary", ("", 0)))
        absent = {field.variable: field.default for field in self._app.export.inputs}
        return Turn(
            services,
            services.environment,
            run.end_user,
            run.query,
            _no_sub_apps,
            absent | with_files(run.inputs),
            with_files(run.files),
            now=run.created_at,
            conversation=self._conversation if self._app.export.is_chat else None,
            may_call_models=False,
        )

    def _add_cost(self, replayed: ReplayedTurn, node_id: str, call: CallRecord, now: float) -> None:
        model = self._replayer.models[node_id]
        previous, then = self._last_calls.get(node_id, (None, now))
        if previous is None or now - then > (model.cache_lifetime or float("inf")):
            previous = _instructions_of(call)
        self._last_calls[node_id] = call, now
        bill = _full_price_tokens(call, model, previous)
        replayed.tokens += call["tokens"] + call["tool_tokens"]
        replayed.bill += bill
        currency = model.currency if model.prompt_price else ""
        replayed.prices[currency] = replayed.prices.get(currency, 0) + bill * float(model.prompt_price) / 1e6


def _full_price_tokens(call: CallRecord, model: ModelInfo, previous: Mapping[str, Any]) -> float:
    unit_priced = replace(model, prompt_price=Decimal(1_000_000))
    bill = estimated_bill({**call, "budget": None, "faithful_start": None}, unit_priced, previous)
    return (bill["price"] or 0.0) if bill else 0.0


def _instructions_of(call: CallRecord) -> Json:
    """The prefix of a request that is assumed to be always cached, since every conversation sends it."""
    first = call["messages"][0]
    end = next((span["start"] for span in first["spans"] if span["origin"] != "template"), None)
    return {"messages": [{"role": first["role"], "text": first["text"][:end]}]}


async def _no_sub_apps(path: Path, inputs: Mapping[str, Any]) -> dict[str, Any]:
    raise NodeError("no other app runs in a replay.")
