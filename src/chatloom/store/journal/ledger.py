"""A conversation's turns and evidence as rows. Each passage or tool result is stored once, by its hash."""

import hashlib
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, bindparam, select

from chatloom.store.database.dialects import upsert
from chatloom.store.database.prepared import execute, fetch
from chatloom.store.journal.records import PastTurn
from chatloom.store.tables import evidence, runs
from chatloom.values import Json, dumps

_HASHES_PER_QUERY = 500
_LAST_TURN = 2**31 - 1
_TURNS = (
    select(*runs.c["turn", "query", "answer", "files", "sources", "speakers", "created_at"])
    .where(runs.c.conversation_id == bindparam("conversation"), runs.c.turn > bindparam("after"))
    .where(runs.c.turn <= bindparam("through"))
    .order_by(runs.c.turn)
)
_BODIES = select(evidence.c.hash, evidence.c.body).where(
    evidence.c.conversation_id == bindparam("conversation"), evidence.c.hash.in_(bindparam("hashes"))
)


def write_sources(connection: Connection, conversation_id: str, sources: Sequence[Json]) -> list[Json]:
    """Add to the ledger what it lacks. Returns the sources with a hash in place of each body."""
    bodies: dict[str, Any] = {}

    def keep(body: Any, identity: Any) -> str:
        digest = hashlib.blake2b(dumps(identity).encode(), digest_size=12).hexdigest()
        bodies[digest] = body
        return digest

    hashed = [
        source
        | {
            # A passage's metadata holds its score, which differs from one retrieval to the next.
            "passages": [keep(p, [p["id"], p["title"], p["text"]]) for p in source["passages"]],
            "data": None if source["data"] is None else keep(source["data"], {"data": source["data"]}),
        }
        for source in sources
    ]
    if bodies:
        rows = [
            {"conversation_id": conversation_id, "hash": key, "body": body} for key, body in bodies.items()
        ]
        execute(connection, upsert(connection.dialect.name, evidence), *rows)
    return hashed


def read_turns(
    connection: Connection, conversation_id: str, after: int = 0, through: int | None = None
) -> list[PastTurn]:
    span = {"after": after, "through": _LAST_TURN if through is None else through}
    rows = fetch(connection, _TURNS, {"conversation": conversation_id} | span)
    hashes = list({key for row in rows for s in row.sources for key in (*s["passages"], s["data"]) if key})
    bodies: dict[str | None, Any] = {None: None}
    for start in range(0, len(hashes), _HASHES_PER_QUERY):
        batch = {"conversation": conversation_id, "hashes": hashes[start : start + _HASHES_PER_QUERY]}
        bodies |= {row.hash: row.body for row in connection.execute(_BODIES, batch)}

    def with_bodies(source: Json) -> Json:
        return source | {
            "passages": [bodies[key] for key in source["passages"]],
            "data": bodies[source["data"]],
        }

    return [
        PastTurn(
            row.turn,
            row.query,
            row.answer,
            row.files,
            list(map(with_bodies, row.sources)),
            row.speakers,
            row.created_at,
        )
        for row in rows
    ]
