"""Erases deleted words from SQLite's full-text index, which keeps them until its segments are merged.

FTS5's `secure-delete` option is not used: once it has been, no SQLite before 3.42 can read the index.
"""

from functools import partial

from sqlalchemy import Connection

from chatloom.store.database.connection import Database

_PAGES_PER_STEP = 200
# Older SQLite, such as 3.40, adds two levels to the index at each full merge, and calls the index corrupt
# at 2,000 levels. The structure record takes two bytes for each level.
_MAX_STRUCTURE_BYTES = 3000
_EMPTY_LEVEL = b"\0\0"


async def purge_deleted(database: Database) -> None:
    """Merge the whole index, in short transactions so that other writers get their turns."""
    if database.is_postgres:
        return
    pages = -_PAGES_PER_STEP  # a negative count starts a merge of every segment
    while await database.write(partial(_merge_step, pages)):
        pages = _PAGES_PER_STEP
    await database.empty_log()


def _merge_step(pages: int, connection: Connection) -> bool:
    """Returns whether there may be more to merge."""
    run = connection.exec_driver_sql
    before = run("SELECT total_changes()").scalar_one()
    run("INSERT INTO knowledge_search (knowledge_search, rank) VALUES ('merge', ?)", (pages,))
    if run("SELECT total_changes()").scalar_one() - before > 1:
        return True
    # Only a merge into the last level drops deleted words, and a small index may merge into a lower level.
    structure = run("SELECT block FROM knowledge_search_data WHERE id = 10").scalar_one()
    if structure.endswith(_EMPTY_LEVEL) or len(structure) > _MAX_STRUCTURE_BYTES:
        run("INSERT INTO knowledge_search (knowledge_search) VALUES ('rebuild')")
    return False
