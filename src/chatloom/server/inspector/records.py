"""Stored runs in the forms that the pages want: as messages, with a trace, or as a test file."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from sqlalchemy import Connection
from starlette.responses import Response

from chatloom.context.internal import count_tokens
from chatloom.server.state import Server
from chatloom.store.features.operators import visible_message
from chatloom.store.journal.forms import open_forms
from chatloom.store.journal.records import RunRecord
from chatloom.store.journal.traces import read_trace
from chatloom.store.queries.conversations import Owner
from chatloom.store.queries.inspection import prompt_sums
from chatloom.values import Json, redact


async def as_messages(server: Server, runs: Sequence[RunRecord]) -> list[Json]:
    def read(connection: Connection) -> list[Json]:
        sums = prompt_sums(connection, [run.id for run in runs])
        return [
            asdict(run)
            | dict(zip(("query", "files", "answer"), visible_message(run), strict=True))
            | {"handoff": run.outputs.get("handoff") if run.conversation_id else None}
            | sums.get(run.id, {})
            | {"forms": open_forms(connection, run.id) if run.status == "paused" else []}
            for run in runs
        ]

    messages = await server.database.read(read)
    return [
        await server.files.with_fresh_links(Owner.of(run), message)
        for run, message in zip(runs, messages, strict=True)
    ]


def with_origins(call: Json) -> Json:
    """Adds token counts by origin. The template gets the remainder, so that they sum to the total."""
    counts: Counter[str] = Counter()
    for message in call["messages"]:
        for span in message["spans"]:
            if span["origin"] != "template":
                counts[span["origin"]] += count_tokens(message["text"][span["start"] : span["end"]])
    return call | {"origins": dict(counts) | {"template": max(0, call["tokens"] - counts.total())}}


async def as_case(server: Server, app_name: str, runs: Sequence[RunRecord]) -> Response:
    from chatloom.cases import case_from_runs

    app, knowledge = server.apps.get(app_name).app, server.host.shared.overrides.knowledge
    if knowledge and Path(knowledge).is_dir():
        knowledge = Path(knowledge).resolve()
    traced = await server.database.scan(lambda c: [(run, read_trace(c, run.id)) for run in runs])
    text = await asyncio.to_thread(case_from_runs, app, traced, str(knowledge) if knowledge else None)
    return Response(redact(text, server.host.services(app).secrets), media_type="application/yaml")
