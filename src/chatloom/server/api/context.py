"""The context compiler, for flows that stay on Dify and call it from an HTTP node."""

from collections.abc import Mapping
from time import time
from typing import Annotated, Any, cast
from uuid import uuid4

from pydantic import AliasChoices, BeforeValidator, ConfigDict, Field, field_validator
from typing_extensions import TypedDict

from chatloom.context.internal import (
    BudgetError,
    Excerpt,
    Passage,
    PromptCache,
    compile_prompt,
    default_source,
)
from chatloom.conversation import source_to_json
from chatloom.errors import InputError
from chatloom.offload import LONG, offload
from chatloom.server.dify.shapes import derived_id
from chatloom.server.http.access import AppCall, app_key
from chatloom.server.http.bodies import parse_object
from chatloom.server.http.routing import Params, RequestedBudget, Router, User
from chatloom.store.journal.records import RunRecord
from chatloom.store.journal.transcripts import ImportedTurn, append_turns

MAX_PASSAGES = 1000

route = Router("Context", app_key)


class PassageParams(Params):
    """An item of a retrieval node's `result`."""

    content: str = Field(validation_alias=AliasChoices("content", "text"))
    title: str = ""
    id: str = ""
    metadata: dict[str, Any] = {}

    def passage(self) -> Passage:
        return Passage(
            self.id or self.metadata.get("segment_id", ""), self.title, self.content, self.metadata
        )


def _as_item(given: Any) -> Any:
    return {"content": given} if isinstance(given, str) else given


PassageOrText = Annotated[
    PassageParams, BeforeValidator(_as_item, json_schema_input_type=PassageParams | str)
]


class CompileParams(Params):
    model_config = ConfigDict(extra="allow")

    conversation_id: str = Field(min_length=1, max_length=255)
    user: User
    query: str
    budget: RequestedBudget
    system: str = ""
    passages: list[PassageOrText] = Field([], max_length=MAX_PASSAGES)
    data: Any = None
    previous_answer: str = ""
    cache_discount: float = Field(0.9, ge=0, le=1)
    """This and the next three fields describe the provider's prompt cache, for the `auto` budget."""
    cache_surcharge: float = Field(0, ge=0)
    cache_minimum: int = Field(0, ge=0)
    cache_lifetime: float | None = Field(None, gt=0)

    @field_validator("passages", mode="before")
    @classmethod
    def _as_list(cls, given: Any) -> Any:
        """An HTTP node that puts the variable in quotes sends the list as text."""
        if not isinstance(given, str):
            return given
        try:
            parsed = parse_object(f'{{"list": {given}}}', "passages")["list"]
        except InputError:
            parsed = None
        return parsed if isinstance(parsed, list) else [given] * bool(given.strip())


class PromptMessageShape(TypedDict):
    role: str
    content: str


class KeptPassageShape(TypedDict):
    number: int | None
    id: str
    title: str
    content: str
    carried: bool
    turn: int
    metadata: Mapping[str, Any]


class CompiledShape(TypedDict):
    messages: list[PromptMessageShape]
    context: str
    tokens: int
    sources: list[KeptPassageShape]
    evidence_found: bool
    unknown_fields: list[str]


@route("POST /v1/context/compile")
async def compile_context(call: AppCall, params: CompileParams) -> CompiledShape:
    """Fit this turn's evidence, and earlier turns', to a budget. The turn is stored for later calls."""
    owner, now = call.owner(params.user), time()
    conversation_id = derived_id("compiled", *owner, params.conversation_id)
    passages = [item.passage() for item in params.passages]
    data = None if params.data == "" else params.data
    cache = PromptCache(
        discount=params.cache_discount,
        surcharge=params.cache_surcharge,
        minimum=params.cache_minimum,
        lifetime=params.cache_lifetime,
    )
    async with call.server.ledgers.turn(conversation_id, params.previous_answer) as ledger:
        try:
            prompt = await offload(
                lambda: compile_prompt(
                    query=params.query,
                    budget=params.budget,
                    system=params.system,
                    passages=passages,
                    data=data,
                    memory=ledger.memory,
                    options=call.app.settings.context,
                    now=now,
                    cache=cache,
                ),
                ledger.size + int(call.request.headers.get("content-length", LONG)),
            )
        except BudgetError as error:
            raise InputError(str(error)) from None
        run = RunRecord(str(uuid4()), *owner, conversation_id, params.query, {}, [], now, status="succeeded")
        turn = ImportedTurn(run, [source_to_json(default_source(passages, data))])
        await call.server.database.write(lambda connection: append_turns(connection, [turn]))
    return {
        "messages": cast(list[PromptMessageShape], prompt.messages),
        "context": prompt.context,
        "tokens": prompt.tokens,
        "sources": [_source(excerpt) for excerpt in prompt.sources],
        "evidence_found": prompt.evidence_found,
        "unknown_fields": sorted(params.model_extra or ()),
    }


def _source(excerpt: Excerpt) -> KeptPassageShape:
    passage = excerpt.passage
    return {
        "number": excerpt.number,
        "id": passage.id,
        "title": passage.title,
        "content": excerpt.text,
        "carried": excerpt.carried,
        "turn": excerpt.turn,
        "metadata": passage.metadata,
    }
