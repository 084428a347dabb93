"""`chatloom backup`."""

import asyncio
from pathlib import Path

import click
from sqlalchemy import Connection, text

from chatloom.cli import options, terminal
from chatloom.knowledge.storage import tables as knowledge
from chatloom.settings import default_database
from chatloom.store import tables as store
from chatloom.store.database.backup import back_up
from chatloom.store.database.connection import Database


@click.command("backup")
@click.argument("file", type=options.PATH)
def command(file: Path) -> None:
    """Write the whole store, as of one moment, to a new SQLite FILE. Servers may be running.

    To restore it, use it as the store, or give it to `chatloom copy --from`.
    """
    source = Database(default_database())
    tables = [*store.metadata.sorted_tables, *knowledge.metadata.sorted_tables]
    asyncio.run(back_up(source, file, tables, _index_knowledge))
    terminal.say(f"Backed {source.name} up to {file} ({file.stat().st_size / 1e6:,.1f} MB).")


def _index_knowledge(connection: Connection) -> None:
    connection.execute(text("INSERT INTO knowledge_search (knowledge_search) VALUES ('rebuild')"))
