import asyncio
import shutil
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import inspect, text

from chatloom.errors import StoreError
from chatloom.knowledge.storage import tables as knowledge
from chatloom.store import tables as store
from chatloom.store.database.connection import Database
from chatloom.store.migrate import revisions

OPEN_ON_CUE = """
import asyncio, sys
import alembic.command, alembic.config
from sqlalchemy import text
from chatloom.store.database.connection import Database

database = Database(sys.argv[1])
print("ready", flush=True)
sys.stdin.read()
print(asyncio.run(database.read(lambda c: c.scalars(text("SELECT * FROM chatloom_version")).all())))
"""


def is_declared(name, kind, _parents):
    """The version table is Alembic's, and each database has a full-text index of its own."""
    own = ("chatloom_version", "knowledge_search", "lexemes", "ix_knowledge_chunks_lexemes")
    return kind == "schema" or not (name or "").startswith(own)


async def open_once(location, statement="SELECT 1"):
    database = Database(location)
    try:
        await database.write(lambda connection: connection.execute(text(statement)).close())
    finally:
        await database.close()


async def test_the_migrations_build_exactly_the_declared_tables(database):
    declared = [store.metadata, knowledge.metadata]

    def differences(connection):
        context = MigrationContext.configure(connection, opts={"include_name": is_declared})
        keys = [  # which Alembic does not compare
            table.name
            for metadata in declared
            for table in metadata.sorted_tables
            if inspect(connection).get_pk_constraint(table.name)["constrained_columns"]
            != table.primary_key.columns.keys()
        ]
        return compare_metadata(context, declared) + keys

    assert await database.read(differences) == []
    await database.write(lambda connection: connection.execute(text("DROP INDEX runs_by_time")))
    assert [change for change, _ in await database.read(differences)] == ["add_index"]


def test_processes_may_migrate_at_once(database_location):
    command = [sys.executable, "-c", OPEN_ON_CUE, database_location]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with ExitStack() as stack:
        processes = [stack.enter_context(subprocess.Popen(command, **pipes)) for _ in range(3)]
        assert [process.stdout.readline() for process in processes] == ["ready\n"] * 3
        for process in processes:
            process.stdin.close()
        assert [process.stdout.read() for process in processes] == [f"{revisions()[-1:]}\n"] * 3


async def test_one_process_may_migrate_several_stores_at_once(tmp_path):
    paths = [tmp_path / f"{number % 3}.db" for number in range(9)]
    await asyncio.gather(*(open_once(path, "DELETE FROM runs") for path in paths))
    assert len(list(tmp_path.glob("*.db"))) == 3


async def test_a_newer_store_is_refused(database, database_location):
    version = text("SELECT * FROM chatloom_version")
    await database.write(lambda c: c.execute(text("UPDATE chatloom_version SET version_num = '9999'")))
    with pytest.raises(StoreError, match=r"newer chatloom \(schema 9999.*upgrade chatloom"):
        await open_once(database_location, "DELETE FROM chatloom_version")
    assert await database.read(lambda connection: connection.scalar(version)) == "9999"


@pytest.mark.parametrize("left", ["closed", "killed", "without a log"])
async def test_a_newer_file_is_left_byte_for_byte(tmp_path, home, left):
    await open_once(home / "newer.db")
    with closing(sqlite3.connect(home / "newer.db", isolation_level=None)) as newer:
        if left == "without a log":
            newer.execute("PRAGMA journal_mode = DELETE")
        newer.execute("UPDATE chatloom_version SET version_num = '9999'")
        if left == "killed":
            shutil.copytree(home, tmp_path, dirs_exist_ok=True)
    folder = tmp_path if left == "killed" else home

    def contents():  # -shm is shared memory, which holds no data
        return {path.name: path.read_bytes() for path in folder.iterdir() if path.suffix != ".db-shm"}

    before = contents()
    with pytest.raises(StoreError, match="newer chatloom"):
        await open_once(folder / "newer.db")
    assert contents() == before
