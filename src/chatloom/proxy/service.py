"""What the proxy does with a request before it is sent, and with its reply afterwards."""

import asyncio
import hmac
import json
import logging
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, field
from time import time
from uuid import uuid4

from chatloom.config import AppSettings
from chatloom.errors import StoreError
from chatloom.proxy.advice import Advice, RecentInstructions
from chatloom.proxy.chat import Chat, read_chat
from chatloom.proxy.compiled_call import CompiledCall, ProxiedRequest, compile_at
from chatloom.proxy.conversations import Caller, CallPosition, Conversations, new_position
from chatloom.proxy.library import compile_messages
from chatloom.proxy.messages import LeftUnchanged
from chatloom.proxy.settings import Catalogue, ProxySettings
from chatloom.settings import Budget
from chatloom.store.database.connection import Database
from chatloom.store.features.files import shared_key
from chatloom.values import Json, clean_text

log = logging.getLogger("chatloom.proxy")

_SHARED_USERS = ("", "DEFAULT-USER")
"""User names that identify nobody. Dify sends the second for every caller who names no user."""
_LEAST_SEARCHED_SECONDS = 3600
_STORE_SECONDS = 2
_LONGEST_NAME = 255


@dataclass(eq=False)
class InFlightRequest:
    """The state of one request, from its arrival until it is recorded."""

    body: bytes
    """The body to send to the upstream."""
    credentials: Sequence[str] = field(repr=False)
    conversation_header: str
    run_id: str = field(default_factory=lambda: str(uuid4()))
    at: float = field(default_factory=time)
    caller: Caller = field(default_factory=lambda: Caller("", "", False))
    position: CallPosition | None = None
    call: CompiledCall | None = None
    sets_marks: bool = False
    unchanged: str = ""
    advice: Advice | None = None


class Proxy:
    def __init__(
        self, upstream: str, budget: Budget, settings: ProxySettings, app: AppSettings, database: Database
    ) -> None:
        self.upstream = upstream
        self.budget = budget
        self.settings = settings
        self.app = app
        self.database = database
        self.conversations = Conversations(max(app.context.result_seconds, _LEAST_SEARCHED_SECONDS))
        self._catalogue = Catalogue(upstream, settings.provider, app)
        self._recent_instructions = RecentInstructions()
        self._salt = b""

    async def start(self) -> None:
        self._salt = await self.database.write(lambda connection: shared_key(connection, "proxy callers"))
        await asyncio.to_thread(self._warm_up)

    async def compile(self, incoming: InFlightRequest) -> None:
        """Never raises: a request that cannot be compiled keeps its body, and `unchanged` says why."""
        try:
            body, chat = await asyncio.to_thread(self._read, incoming)
            position = await self._find(incoming, chat)
            await asyncio.to_thread(self._compile, incoming, body, chat, position)
        except LeftUnchanged as reason:
            incoming.unchanged = str(reason)
        except Exception as error:
            log_error("A request could not be compiled", error)
            incoming.call, incoming.unchanged = None, "the proxy met an error, which is in its log"

    def _read(self, incoming: InFlightRequest) -> tuple[Json, Chat]:
        try:
            body = json.loads(incoming.body, parse_constant=_refuse)
        except (ValueError, RecursionError):
            raise LeftUnchanged("its body is not JSON") from None
        if not isinstance(body, dict):
            raise LeftUnchanged("its body is not a JSON object")
        named = body.get("user") or body.get("safety_identifier")
        user = str(named).strip() if isinstance(named, str | int) else ""
        user = "" if user in _SHARED_USERS else user
        identity = json.dumps(
            [self.upstream, incoming.credentials, user, incoming.conversation_header]
        ).encode()
        signed = hmac.digest(self._salt, identity, "sha256").hex()
        incoming.caller = Caller(signed, clean_text(user)[:_LONGEST_NAME], bool(incoming.conversation_header))
        return body, read_chat(body.get("messages"), self.settings.tags, self._recent_instructions)

    async def _find(self, incoming: InFlightRequest, chat: Chat) -> CallPosition:
        caller = incoming.caller
        if not caller.is_known:
            return new_position(chat, "the request names no user and no conversation")
        try:
            async with asyncio.timeout(_STORE_SECONDS):
                return await self.database.read(
                    lambda c: self.conversations.find(c, caller, chat, incoming.at)
                )
        except (StoreError, TimeoutError) as error:
            log.warning("No evidence was carried. %s", str(error) or "The database is slow.")
            return new_position(chat, "the database did not answer")

    def _compile(self, incoming: InFlightRequest, body: Json, chat: Chat, position: CallPosition) -> None:
        model = self._catalogue.model(clean_text(str(body.get("model")))[:_LONGEST_NAME])
        request = ProxiedRequest.of(chat, body, model.info, incoming.at)
        incoming.advice = self._recent_instructions.note(incoming.caller.digest, chat)
        incoming.sets_marks = model.needs_marks
        compiled_call = compile_at(
            request, position.tree, position.link, self.budget, self.app.context, sets_marks=model.needs_marks
        )
        if not (compiled_call.compiled.unchanged or self.settings.watch):
            sent = body | {"messages": [message.to_openai() for message in compiled_call.compiled.messages]}
            # A lone surrogate becomes its JSON escape again.
            text = json.dumps(sent, ensure_ascii=False, separators=(",", ":"), allow_nan=False)
            incoming.body = text.encode(errors="backslashreplace")
        incoming.position, incoming.call, incoming.unchanged = (
            position,
            compiled_call,
            compiled_call.compiled.unchanged,
        )

    def _warm_up(self) -> None:
        """Loads the vocabulary and the catalogue, which the first request would otherwise wait for."""
        self._catalogue.model("gpt-4o")
        system = {"role": "system", "content": "<context>\nA kettle boils water. 水壶烧水。\n</context>"}
        compile_messages([system, {"role": "user", "content": "What boils water?"}])


def log_error(what: str, error: Exception) -> None:
    """Logs the traceback but not the error's message, which may quote a customer."""
    where = "".join(traceback.format_tb(error.__traceback__))
    log.error("%s: %s", what, type(error).__name__, extra={"fields": {"traceback": where}})


def _refuse(constant: str) -> None:
    raise ValueError(constant)
