"""Fills a store as a year of use would, in seconds."""

from time import time
from uuid import uuid4

from sqlalchemy import text

_NUMBERS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < :count)"
_ID, _USER = ":batch || i", ":batch || (i / 10)"
_ROWS = {
    "conversations (id, app, end_user, name, inputs, turns, summary, summary_turn, created_at, updated_at)": (
        f"{_ID}, :app, {_USER}, '', '{{}}', 1, '', 0, :at, :at FROM n WHERE i % 2 = 0"
    ),
    (
        "runs (id, app, end_user, conversation_id, turn, status, query, inputs, files, answer, outputs, "
        "usage, citations, steps, handled_failures, created_at, elapsed, sources, speakers)"
    ): (
        f"{_ID}, :app, {_USER}, CASE WHEN i % 2 = 0 THEN {_ID} END, 1, 'succeeded', 'How heavy is it?', "
        """'{"topic": "kettles"}', '[]', 'It weighs 900 g.', '{"text": "It weighs 900 g."}', """
        "'{}', '[]', 3, 0, :at, 1, '[]', '[]' FROM n"
    ),
    "forms (token, run_id, body, expires_at, open)": (
        f"{_ID}, {_ID}, '{{}}', :at, false FROM n WHERE i % 5 = 0"
    ),
    "end_users (id, app, end_user, created_at, updated_at)": (
        f"{_ID}, :app, {_USER}, :at, :at FROM n WHERE i % 10 = 0"
    ),
    "files (id, app, end_user, name, mime_type, size, created_at, data)": (
        f"{_ID}, :app, {_USER}, 'a.txt', 'text/plain', 0, :at, '' FROM n WHERE i % 10 = 0"
    ),
}


def add_old_runs(connection, count, app):
    """Of an hour ago. Half are in conversations, and some have forms, files and users."""
    values = {"count": count, "app": app, "batch": f"{uuid4().hex[:8]}-", "at": time() - 3600}
    for table, row in _ROWS.items() if count else ():
        connection.execute(text(f"INSERT INTO {table} {_NUMBERS} SELECT {row}"), values)
    if connection.dialect.name == "postgresql":
        connection.execute(text("ANALYZE"))  # as its autovacuum would
