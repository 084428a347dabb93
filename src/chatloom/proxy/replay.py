"""Saves a request as it arrived, and compiles it again under other settings. No model is called."""

from decimal import Decimal

from sqlalchemy import Connection

from chatloom.call_record import as_record
from chatloom.config import AppSettings
from chatloom.errors import NotFoundError
from chatloom.models.base import ModelInfo
from chatloom.proxy.call_tree import CallTree
from chatloom.proxy.chat import read_chat
from chatloom.proxy.compiled_call import CompiledCall, ProxiedRequest, compile_at
from chatloom.proxy.messages import RequestMessage
from chatloom.proxy.settings import with_config
from chatloom.settings import Budget
from chatloom.store.journal.proxied import read_calls
from chatloom.store.journal.records import RunRecord
from chatloom.values import Json

NODE_TYPE = "proxy"


def saved_request(compiled_call: CompiledCall, tags: tuple[str, ...], *, sets_marks: bool) -> Json:
    """History that is already stored is saved as its turn number, so that storage grows linearly."""

    def saved(message: RequestMessage) -> Json:
        turn = compiled_call.repeated_turn(message)
        if turn and message.given == {"role": message.role, "content": message.text}:
            return {"role": message.role, "repeats_turn": turn}
        given = dict(message.given)
        if attachments := message.attachments:
            given["content"] = [{"type": i.get("type")} if i in attachments else i for i in given["content"]]
        return given

    model = compiled_call.request.model
    prices = {name: str(getattr(model, name)) for name in ("prompt_price", "completion_price")}
    return {
        "messages": [saved(message) for message in compiled_call.compiled.original],
        "tags": tags,
        "sets_marks": sets_marks,
        "model": prices | {"currency": model.currency, "token_ratio": model.token_ratio},
    }


def read_tree(connection: Connection, conversation_id: str) -> CallTree:
    tree = CallTree(conversation_id)
    tree.extend(read_calls(connection, conversation_id))
    return tree


def is_proxied(node: Json) -> bool:
    return bool(node["node_type"] == NODE_TYPE)


def recompile(
    tree: CallTree, run: RunRecord, node: Json, budget: Budget | None, settings: AppSettings
) -> CompiledCall:
    """`node` is from the run's trace. With no budget, the request is left unchanged."""
    if not (is_proxied(node) and run.turn in tree.calls):
        raise NotFoundError(f"The proxy could not read the request of run {run.id}.")
    saved, call = node["inputs"], as_record(node["calls"][0])
    messages = [_restored(message, tree) for message in saved["messages"]]
    chat = read_chat(messages, tuple(saved["tags"]))
    prices = {name: Decimal(value) for name, value in saved["model"].items() if name.endswith("_price")}
    model = with_config(
        ModelInfo(**call["model"], **call["cache"], **saved["model"] | prices), settings.models
    )
    offered = call["parameters"], call["stop"], call["tools"], call["tool_tokens"]
    request = ProxiedRequest(chat, model, *offered, run.created_at)
    link = tree.calls[run.turn].link
    compiled_call = compile_at(
        request, tree, link, budget or 10**9, settings.context, sets_marks=saved["sets_marks"]
    )
    return compiled_call if budget else compiled_call.uncompiled()


def _restored(message: Json, tree: CallTree) -> Json:
    if message.keys() != {"role", "repeats_turn"} or message["repeats_turn"] not in tree.calls:
        return message
    turn = tree.calls[message["repeats_turn"]].turn
    return {"role": message["role"], "content": turn.query if message["role"] == "user" else turn.answer}
