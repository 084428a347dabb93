"""A user's conversations and their variables."""

import asyncio
from collections.abc import Iterable
from time import time
from typing import Any, Literal

from pydantic import Field
from sqlalchemy import Connection
from typing_extensions import TypedDict

from chatloom.dsl.export import Variable
from chatloom.dsl.inputs import with_inputs
from chatloom.dsl.types import fits, type_name
from chatloom.errors import InputError, NotFoundError
from chatloom.runtime.run import Run
from chatloom.server.dify.shapes import derived_id
from chatloom.server.features.suggestions import conversation_name
from chatloom.server.http.access import AppCall, app_key
from chatloom.server.http.errors import ApiError
from chatloom.server.http.routing import CursorPageShape, Id, Limit, Params, Router, User, UserParams
from chatloom.server.runs.attachments import files_of
from chatloom.server.runs.start import require
from chatloom.store.journal import removal
from chatloom.store.journal.sql import link_files
from chatloom.store.journal.variables import StoredVariable, read_variables, write_variable
from chatloom.store.queries import conversations
from chatloom.store.queries.conversations import ConversationRecord, Owner
from chatloom.values import Json, files_in, to_json

route = Router("Conversations", app_key)


class ListConversationsParams(UserParams):
    last_id: Id = ""
    limit: Limit = 20
    sort_by: Literal["created_at", "-created_at", "updated_at", "-updated_at"] = "-updated_at"


class UserConversationParams(UserParams):
    conversation_id: Id


class EraseUserParams(Params):
    user: User


class RenameConversationParams(UserConversationParams):
    name: str = Field("", max_length=255)
    auto_generate: bool = False


class ListVariablesParams(UserConversationParams):
    last_id: Id = ""
    limit: Limit = 20
    variable_name: str = ""


class SetVariableParams(UserConversationParams):
    variable_id: Id
    value: Any


class ConversationShape(TypedDict):
    id: str
    name: str
    inputs: Json
    status: Literal["normal"]
    introduction: str
    created_at: int
    updated_at: int


class VariableShape(TypedDict):
    id: str
    name: str
    value_type: str
    value: str
    description: str
    created_at: int
    updated_at: int


class ErasedShape(TypedDict):
    conversations: int
    runs: int
    files: int


@route("GET /v1/conversations")
async def list_conversations(
    call: AppCall, params: ListConversationsParams
) -> CursorPageShape[ConversationShape]:
    """A user's conversations."""
    require(call, "chat")
    owner, limit = call.owner(params.user), params.limit
    found = await call.server.database.read(
        lambda c: conversations.list_conversations(c, owner, params.sort_by, params.last_id, limit + 1)
    )
    data = await call.server.files.with_fresh_links(owner, [_conversation(call, c) for c in found[:limit]])
    return {"limit": limit, "has_more": len(found) > limit, "data": data}


@route("POST /v1/conversations/{conversation_id}/name")
async def rename_conversation(call: AppCall, params: RenameConversationParams) -> ConversationShape:
    """Give a conversation a name, or have one made from its first query."""
    owner, database, name = call.owner(params.user), call.server.database, params.name.strip()
    conversation_id = (await _find(call, params)).id
    if params.auto_generate:
        first = await database.read(lambda connection: conversations.first_run(connection, conversation_id))
        name = await conversation_name(call.server, call.app, first.query)
    elif not name:
        raise InputError("Give a `name`, or set `auto_generate` to true.")
    await database.write(
        lambda connection: conversations.rename_conversation(connection, owner, conversation_id, name)
    )
    return await call.server.files.with_fresh_links(owner, _conversation(call, await _find(call, params)))


@route("DELETE /v1/conversations/{conversation_id}", status=204)
async def delete_conversation(call: AppCall, params: UserConversationParams) -> None:
    """Delete a conversation with its messages, variables, evidence, traces and files.

    The id may also be one that was given to `/v1/context/compile`, with the key of any kind of app.
    """
    server, owner = call.server, call.owner(params.user)
    ledger_id = derived_id("compiled", *owner, params.conversation_id)
    try:
        conversation = await server.database.read(
            lambda c: conversations.get_conversation(c, owner, ledger_id)
        )
    except NotFoundError:
        conversation = await _find(call, params)
    await _stop(run for run in server.host.runs.values() if run.record.conversation_id == conversation.id)
    await server.database.write(lambda c: removal.delete_conversation(c, owner, conversation.id))
    server.forget([conversation.id])


@route("DELETE /v1/user-data")
async def erase_user(call: AppCall, params: EraseUserParams) -> ErasedShape:
    """Delete a user's conversations, runs and files in this app. The reply counts each."""
    server, owner = call.server, call.owner(params.user)
    await _stop(run for run in server.host.runs.values() if Owner.of(run.record) == owner)
    erased = await removal.erase_user(server.database, owner.user, owner.app)
    server.forget(erased.conversation_ids)
    return {"conversations": len(erased.conversation_ids), "runs": erased.runs, "files": erased.files}


@route("GET /v1/conversations/{conversation_id}/variables")
async def list_variables(call: AppCall, params: ListVariablesParams) -> CursorPageShape[VariableShape]:
    """A conversation's variables. As on Dify, each value is given as text."""
    conversation = await _find(call, params)
    stored = await call.server.database.read(lambda c: read_variables(c, conversation.id))
    data = [
        _variable(call, conversation, variable, stored.get(variable.name))
        for variable in call.app.export.conversation_variables
        if params.variable_name.casefold() in variable.name.casefold()
    ]
    if params.last_id:
        ids = [variable["id"] for variable in data]
        if params.last_id not in ids:
            raise NotFoundError(f"This conversation has no variable {params.last_id}.")
        data = data[ids.index(params.last_id) + 1 :]
    page = await call.server.files.with_fresh_links(call.owner(params.user), data[: params.limit])
    return {"limit": params.limit, "has_more": len(data) > params.limit, "data": page}


@route("PUT /v1/conversations/{conversation_id}/variables/{variable_id}")
async def set_variable(call: AppCall, params: SetVariableParams) -> VariableShape:
    """Set a variable to a JSON value of its type."""
    conversation, value = await _find(call, params), params.value
    declared = {_variable_id(call, v): v for v in call.app.export.conversation_variables}
    if not (variable := declared.get(params.variable_id)):
        raise NotFoundError(f"This conversation has no variable {params.variable_id}.")
    if "file" in variable.value_type:
        value = await files_of(call, params.user, variable.name, value)
    if not fits(value, variable.value_type):
        raise ApiError(
            400, "bad_request", f"`{variable.name}` is {variable.value_type}, not {type_name(value)}."
        )

    def write(connection: Connection) -> None:
        conversations.get_conversation(connection, call.owner(params.user), conversation.id)
        write_variable(connection, conversation.id, variable.name, to_json(value))
        if file_ids := [file.id for file in files_in(value)]:
            link_files(connection, conversations.first_run(connection, conversation.id).id, file_ids)

    await call.server.database.write(write)
    return _variable(call, conversation, variable, StoredVariable(to_json(value), time()))


async def _stop(runs: Iterable[Run]) -> None:
    """Waits for the runs to end, which records the files that they made, so those get deleted too."""
    active = list(runs)
    for run in active:
        run.stop()
    await asyncio.gather(*(run.finished() for run in active), return_exceptions=True)


async def _find(call: AppCall, params: UserConversationParams) -> ConversationRecord:
    require(call, "chat")
    owner = call.owner(params.user)
    return await call.server.database.read(
        lambda c: conversations.get_conversation(c, owner, params.conversation_id)
    )


def _conversation(call: AppCall, conversation: ConversationRecord) -> ConversationShape:
    inputs = conversation.inputs
    opening = with_inputs(call.features.opening_statement, inputs)
    return {
        "id": conversation.id,
        "name": conversation.name,
        "inputs": inputs,
        "status": "normal",
        "introduction": opening,
        "created_at": int(conversation.created_at),
        "updated_at": int(conversation.updated_at),
    }


def _variable_id(call: AppCall, variable: Variable) -> str:
    return derived_id("variable", call.app.name, variable.name)


def _variable(
    call: AppCall, conversation: ConversationRecord, variable: Variable, stored: StoredVariable | None
) -> VariableShape:
    value, updated_at = stored or (variable.value, conversation.created_at)
    return {
        "id": _variable_id(call, variable),
        "name": variable.name,
        "value_type": variable.value_type,
        "value": str(value),
        "description": variable.description,
        "created_at": int(conversation.created_at),
        "updated_at": int(updated_at),
    }
