"""API keys. Only a hash is kept: keys are long and random, so a fast hash is enough."""

import hashlib
import secrets
from dataclasses import asdict, dataclass
from time import time
from typing import Literal

from sqlalchemy import Connection, bindparam, delete, insert, select

from chatloom.errors import InputError, NotFoundError
from chatloom.store.database.prepared import fetch
from chatloom.store.tables import api_keys

Kind = Literal["app", "dataset", "admin"]

SHORTEST_KEY = 20
_COLUMNS = select(*api_keys.c["id", "kind", "app", "ending", "created_at"])
_BY_HASH = _COLUMNS.where(api_keys.c.hash == bindparam("hash"))


@dataclass(frozen=True, slots=True)
class Key:
    id: str
    kind: Kind
    app: str
    ending: str
    created_at: float


def new_secret(kind: Kind) -> str:
    """Some clients check for Dify's prefixes, which are the kinds' names."""
    return f"{kind}-{secrets.token_hex(20)}"


def add_key(connection: Connection, secret: str, kind: Kind, app: str = "") -> Key:
    if len(secret) < SHORTEST_KEY or not (secret.isascii() and secret.isprintable()) or " " in secret:
        raise InputError(f"A key is one word of at least {SHORTEST_KEY} ASCII characters.")
    if known := find_key(connection, secret):
        raise InputError(f"That key is already in use, as {known.id}. Revoke it first.")
    key = Key(secrets.token_hex(4), kind, app, secret[-4:], time())
    connection.execute(insert(api_keys), asdict(key) | {"hash": _hash(secret)})
    return key


def find_key(connection: Connection, secret: str) -> Key | None:
    row = next(iter(fetch(connection, _BY_HASH, {"hash": _hash(secret)})), None)
    return Key(*row) if row else None


def list_keys(connection: Connection) -> list[Key]:
    return [Key(*row) for row in connection.execute(_COLUMNS.order_by(api_keys.c.created_at))]


def revoke_key(connection: Connection, id_or_secret: str) -> None:
    named = (api_keys.c.id == id_or_secret) | (api_keys.c.hash == _hash(id_or_secret))
    if not connection.execute(delete(api_keys).where(named)).rowcount:
        raise NotFoundError("There is no such key. Give the key, or its id from `chatloom keys list`.")


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
