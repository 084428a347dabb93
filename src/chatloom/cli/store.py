"""The store, for commands that run no app."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from chatloom.settings import default_database
from chatloom.store.database.connection import Database


@asynccontextmanager
async def open_store() -> AsyncIterator[Database]:
    database = Database(default_database())
    try:
        yield database
    finally:
        await database.close()
