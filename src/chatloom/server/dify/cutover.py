"""Imports an app's conversations from a running Dify through its API, keeping their ids."""

import ast
import json
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar
from urllib.parse import quote, urljoin

from pydantic import ValidationError

from chatloom.app import App
from chatloom.dsl.section import Section
from chatloom.dsl.types import canonical, fits
from chatloom.errors import ChatloomError, InputError, NodeError, SetupError
from chatloom.runtime.host import Host
from chatloom.runtime.retriever_resources import sources_from_resources
from chatloom.server.http.routing import MAX_PAGE
from chatloom.settings import describe
from chatloom.store.journal.records import RunRecord
from chatloom.store.journal.transcripts import ImportedTurn, adopt, message_ids
from chatloom.store.journal.variables import StoredVariable
from chatloom.store.queries.conversations import ConversationRecord, Owner
from chatloom.values import Json, clean, redact

_TICK = 0.001  # keeps messages in order, since Dify's times are whole seconds and may be equal


class _DifyItem(Section):
    id: str
    created_at: float = 0


class _DifyConversation(_DifyItem):
    name: str = ""
    inputs: Json = {}
    updated_at: float = 0


class _DifyFile(Section):
    url: str = ""
    filename: str = ""
    mime_type: str = ""
    belongs_to: str = "user"


class _DifyFeedback(Section):
    rating: str | None = None


class _DifyMessage(_DifyItem):
    query: str = ""
    answer: str = ""
    inputs: Json = {}
    status: str = "normal"
    error: str | None = None
    message_files: list[_DifyFile] = []
    feedback: _DifyFeedback = _DifyFeedback()
    retriever_resources: list[Json] = []


class _DifyVariable(_DifyItem):
    name: str
    value: Any = None
    updated_at: float = 0


T = TypeVar("T", bound=_DifyItem)


class _DifyPage(Section, Generic[T]):
    data: list[T]
    has_more: bool = False


@dataclass(slots=True)
class CutoverReport:
    conversations: int = 0
    messages: int = 0
    """Only those that had not been imported before."""
    warnings: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


class Cutover:
    def __init__(self, host: Host, app: App, url: str, key: str) -> None:
        if not app.export.is_chat:
            raise InputError(f"{app.name} is a {app.mode} app, which has no conversations.")
        self._app, self._shared, self._outbound = app, host.shared, host.services(app).outbound
        self._root, self._key = url.rstrip("/").removesuffix("/v1"), key
        self.report = CutoverReport()

    async def import_user(self, user: str) -> None:
        """Each conversation is stored in one transaction, and a failure does not stop the rest."""
        async for remote in self._items(_DifyConversation, "/conversations", user=user, sort_by="created_at"):
            try:
                await self._import_conversation(Owner(self._app.name, user), remote)
            except SetupError:
                raise
            except ChatloomError as error:
                self.report.failures.append(f"Conversation {remote.id}: {error}")

    async def _import_conversation(self, owner: Owner, remote: _DifyConversation) -> None:
        known = await self._shared.database.read(lambda connection: message_ids(connection, remote.id))
        latest_first = self._items(_DifyMessage, "/messages", user=owner.user, conversation_id=remote.id)
        messages = [message async for message in latest_first][::-1]
        values = await self._variables(owner, remote.id)
        turns, at = [], 0.0
        for message in messages:
            at = max(message.created_at, at + _TICK)
            if message.id not in known:
                turns.append(await self._turn(owner, remote.id, message, at))
        times = (remote.created_at, remote.updated_at or remote.created_at)
        record = ConversationRecord(remote.id, remote.name, remote.inputs, *times)
        await self._shared.database.write(lambda connection: adopt(connection, owner, record, turns, values))
        self.report.conversations += 1
        self.report.messages += len(turns)

    async def _turn(
        self, owner: Owner, conversation_id: str, message: _DifyMessage, at: float
    ) -> ImportedTurn:
        files: dict[bool, list[Json]] = {True: [], False: []}
        for file in message.message_files:
            try:
                files[file.belongs_to == "user"].append(await self._copy_file(owner, file))
            except (NodeError, InputError, SetupError) as error:
                self.report.warnings.append(f"Message {message.id}: a file was left behind. {error}")
        run = RunRecord(message.id, *owner, conversation_id, message.query, message.inputs, files[True], at)
        run.status, run.error = "failed" if message.status == "error" else "succeeded", message.error
        run.answer, run.outputs = message.answer, {"answer": message.answer, "files": files[False]}
        run.citations = message.retriever_resources
        model_nodes = self._app.plan.model_nodes
        return ImportedTurn(
            run,
            sources_from_resources(self._app, message.retriever_resources),
            model_nodes,
            message.feedback.rating,
        )

    async def _copy_file(self, owner: Owner, file: _DifyFile) -> Json:
        url = urljoin(f"{self._root}/", file.url)
        response = await self._outbound.request("GET", url, trusted=url.startswith(urljoin(self._root, "/")))
        if response.status != 200:
            raise NodeError(f"Its link answered with status {response.status}.")
        name, mime_type = file.filename or response.filename, file.mime_type or response.mime_type
        return (await self._shared.files.save(*owner, name, response.body, mime_type)).to_json()

    async def _variables(self, owner: Owner, conversation_id: str) -> dict[str, StoredVariable]:
        declared = {v.name: v.value_type for v in self._app.export.conversation_variables}
        values = {}
        if declared:
            path = f"/conversations/{quote(conversation_id, safe='')}/variables"
            async for remote in self._items(_DifyVariable, path, user=owner.user):
                value = _parse_value(remote.value, kind := declared.get(remote.name, ""))
                if kind and fits(value, kind):
                    values[remote.name] = StoredVariable(clean(value), remote.updated_at)
                else:
                    reason = (
                        f"its value cannot be read as {kind}" if kind else "the export does not declare it"
                    )
                    self.report.warnings.append(
                        f"Conversation {conversation_id}: `{remote.name}` was left behind: {reason}."
                    )
        return values

    async def _items(self, kind: type[T], path: str, **query: str) -> AsyncIterator[T]:
        """Every item of a paged list. Messages come latest first, however this Dify orders a page."""
        cursor, seen = "first_id" if kind is _DifyMessage else "last_id", set()
        while True:
            page = await self._page(kind, path, query)
            items = [item for item in page.data if item.id not in seen]
            if kind is _DifyMessage and items and items[0].created_at <= items[-1].created_at:
                items.reverse()
            for item in items:
                seen.add(item.id)
                yield item
            if not page.has_more:
                return
            if not items:
                raise NodeError(f"Dify repeats a page of {path}, so the rest cannot be read.")
            query[cursor] = items[-1].id

    async def _page(self, kind: type[T], path: str, query: dict[str, str]) -> _DifyPage[T]:
        response = await self._outbound.request(
            "GET",
            f"{self._root}/v1{path}",
            params=query | {"limit": str(MAX_PAGE)},
            headers={"Authorization": f"Bearer {self._key}"},
            trusted=True,
        )
        if response.status in (401, 403):
            raise SetupError(
                "Dify refused the key. Set DIFY_API_KEY to a key of this app, from its API page."
            )
        if response.status != 200:
            body = redact(response.text, [self._key])[:200]
            raise NodeError(f"Dify answered {response.status} for /v1{path}: {body}")
        try:
            return _DifyPage[kind].model_validate(clean(json.loads(response.body)))  # type: ignore[valid-type]
        except ValidationError as error:
            raise NodeError(f"Dify's reply for /v1{path} is not as expected: {describe(error)}.") from None
        except (ValueError, RecursionError):
            raise NodeError(
                f"{self._root} did not answer with JSON. Give the address of Dify's API."
            ) from None


def _parse_value(value: Any, declared: str) -> Any:
    """Dify gives a variable's value as text, the way Python prints it or as JSON."""
    if isinstance(value, str) and canonical(declared) != "string":
        for read in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return json.loads(json.dumps(read(value)))
    return value
