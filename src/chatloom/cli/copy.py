"""`chatloom copy`."""

import asyncio
from pathlib import Path

import click
from sqlalchemy import Connection, select

from chatloom.cli import options, terminal
from chatloom.errors import SetupError
from chatloom.knowledge.search.vectors import prepare_pgvector
from chatloom.knowledge.storage import tables as knowledge
from chatloom.settings import home
from chatloom.store import tables as store
from chatloom.store.database.connection import Database
from chatloom.store.database.copying import check_source, copy_tables

_REPORTED = {
    "conversations": store.conversations,
    "runs": store.runs,
    "files": store.files,
    "API keys": store.api_keys,
    "knowledge documents": knowledge.documents,
}


@click.command("copy")
@click.argument("url", envvar="CHATLOOM_DATABASE_URL")
@click.option(
    "--from", "source", type=options.PATH, metavar="FILE", help="By default, the store in CHATLOOM_HOME."
)
def command(url: str, source: Path | None) -> None:
    """Copy the SQLite store into the empty PostgreSQL database at URL, in one transaction.

    By default, URL is CHATLOOM_DATABASE_URL. Stop the server first: later turns are not copied.
    """
    target = Database(url)
    if not target.is_postgres:
        raise SetupError("The target must be PostgreSQL. Write postgresql://USER:PASSWORD@HOST/NAME.")
    source = source or home() / "chatloom.db"
    check_source(source)
    counts = asyncio.run(_copy(source, target))
    copied = ", ".join(f"{name}: {counts[table.name]:,}" for name, table in _REPORTED.items())
    terminal.say(f"Copied {source} to {target.name} ({copied}).")
    terminal.note("Set CHATLOOM_DATABASE_URL to use it.")


async def _copy(source: Path, target: Database) -> dict[str, int]:
    def work(connection: Connection) -> dict[str, int]:
        tables = [*store.metadata.sorted_tables, *knowledge.metadata.sorted_tables]
        counts = copy_tables(source, connection, tables)
        for size in {len(probe) for probe in connection.scalars(select(knowledge.bases.c.probe)) if probe}:
            prepare_pgvector(connection, size)
        return counts

    try:
        return await target.write(work)
    finally:
        await target.close()
