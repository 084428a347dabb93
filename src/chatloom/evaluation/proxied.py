"""Replays the calls that `chatloom proxy` stored. They have no export: each request is compiled again."""

import asyncio
from collections.abc import Iterator
from pathlib import Path

from chatloom.app import App
from chatloom.call_record import CallRecord, as_record
from chatloom.config import Config, NodeSettings
from chatloom.dsl.read import read_export
from chatloom.engine.events import SUCCEEDED
from chatloom.evaluation.evaluation import Evaluation
from chatloom.evaluation.recordings import RecordedTurn
from chatloom.evaluation.replay import ConversationReplay, ReplayedTurn, Replayer, Variant
from chatloom.evaluation.stand_ins import node_run_key
from chatloom.evaluation.words import Phrase
from chatloom.models.base import Message, Model, ModelInfo, Request, ToolCall
from chatloom.nodes.plan import build_plan
from chatloom.proxy.call_tree import CallTree
from chatloom.proxy.replay import read_tree, recompile
from chatloom.proxy.settings import APP

_REPLAYED_PARAMETERS = ("temperature", "top_p", "max_tokens")
_NO_FLOW = {
    "app": {"name": APP, "mode": "advanced-chat"},
    "workflow": {"graph": {"nodes": [{"id": "start", "data": {"type": "start"}}], "edges": []}},
}


def names_the_proxy(path: Path) -> bool:
    return str(path) == APP and not path.is_file()


def proxy_app(config_file: Path | None) -> App:
    """An app with no flow, which stands for the proxy's name and settings."""
    config, export = Config.load(config_file, beside=Path.cwd()), read_export(_NO_FLOW)
    settings = config.for_app(APP)
    return App(Path(APP), export, config, settings, build_plan(export, settings))


class ProxyEvaluation(Evaluation):
    def cautions(self) -> Iterator[Phrase]:
        return iter(())

    def replayer(self, variant: Variant, *, reads_files: bool) -> Replayer:
        return _ProxyReplayer(variant, self.app, self._shared, searches=False, reads_files=reads_files)


class _ProxyReplayer(Replayer):
    def replay(self, conversation_id: str) -> ConversationReplay:
        return _ProxyReplay(self, conversation_id)

    @property
    def priciest_model(self) -> ModelInfo:
        return _answering_model(self).info


class _ProxyReplay(ConversationReplay):
    _tree: CallTree | None = None

    async def next(self, recorded: RecordedTurn) -> ReplayedTurn:
        run, services, variant = recorded.run, self._replayer.services, self._replayer.variant
        if run.status not in SUCCEEDED:
            return ReplayedTurn(Phrase("failed" if run.status == "failed" else "stopped"))
        if not (recorded.trace and recorded.trace["nodes"]):
            return ReplayedTurn(Phrase("unread_request"))
        if self._tree is None:
            self._tree = await services.shared.database.read(
                lambda c: read_tree(c, run.conversation_id or "")
            )
        (node,) = recorded.trace["nodes"]
        budget = variant.budget or ("auto" if variant.is_as_configured else None)
        compiled_call = await asyncio.to_thread(
            recompile, self._tree, run, node, budget, variant.app.settings
        )
        call = as_record(compiled_call.record())
        replayed = ReplayedTurn(answer_calls={node_run_key(node["node_id"], ()): call})
        if services.shared.overrides.model:
            replayed.last_request = _answering_model(self._replayer), _request(call)
        self._replayer.models[node["node_id"]] = compiled_call.request.model
        self._add_cost(replayed, node["node_id"], call, run.created_at)
        return replayed


def _answering_model(replayer: Replayer) -> Model:
    """The model of --model. The proxy keeps no key with which to call its upstream."""
    return replayer.services.real_model(NodeSettings(), "", "")


def _request(call: CallRecord) -> Request:
    messages = [
        Message(
            message["role"],
            message["text"],
            tool_calls=[ToolCall(**tool_call) for tool_call in message.get("tool_calls", ())],
            tool_call_id=message.get("tool_call_id", ""),
        )
        for message in call["messages"]
    ]
    return Request(
        messages,
        {name: call["parameters"][name] for name in _REPLAYED_PARAMETERS if name in call["parameters"]},
    )
