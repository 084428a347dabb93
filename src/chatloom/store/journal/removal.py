"""Deletes conversations and runs with all that they hold: messages, variables, evidence, traces, files."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from sqlalchemy import ColumnElement, Connection, Table, delete, exists, func, select, union, union_all

from chatloom.store.database.connection import Database
from chatloom.store.features.end_users import end_user_id
from chatloom.store.queries.conversations import Owner, get_conversation
from chatloom.store.tables import conversations, end_users, files, forms, leases, run_files, runs

_AT_ONCE = 50
_UNUSED = ~exists().where(run_files.c.file_id == files.c.id)


@dataclass(slots=True)
class ErasedData:
    conversation_ids: list[str] = field(default_factory=list)
    runs: int = 0
    files: int = 0


async def erase_user(database: Database, user: str, app: str | None = None) -> ErasedData:
    """Erase all of a user's data, in one app or in all. A run under way can no longer be saved.

    It goes a batch at a time, so that others can write meanwhile. If it is interrupted, do it again.
    """
    erased = ErasedData()
    for name in [app] if app else await database.scan(partial(_apps_of, user=user)):
        while (batch := await database.write(partial(_erase_batch, owner=Owner(name, user)))) != ErasedData():
            erased.conversation_ids += batch.conversation_ids
            erased.runs += batch.runs
            erased.files += batch.files
    await database.empty_log()
    return erased


def delete_conversation(connection: Connection, owner: Owner, conversation_id: str) -> None:
    get_conversation(connection, owner, conversation_id)
    _delete_conversations(connection, [conversation_id])


def delete_expired(connection: Connection, before: float) -> tuple[list[str], bool]:
    """Delete a batch of what was last used before a time.

    Returns the deleted conversations, and whether anything was deleted. A run under way stays, and
    a paused one is last used when its form expires, even if no server has its app any more.
    """
    awaited = exists().where(forms.c.run_id == runs.c.id, forms.c.expires_at >= before)
    unfinished = exists().where(leases.c.run_id == runs.c.id) | ((runs.c.status == "paused") & awaited)
    busy = exists().where(runs.c.conversation_id == conversations.c.id, unfinished)
    idle = select(conversations.c.id).where(conversations.c.updated_at < before, ~busy)
    gone = list(connection.scalars(idle.limit(_AT_ONCE).with_for_update(skip_locked=True)))
    _delete_conversations(connection, gone)
    is_alone = func.coalesce(runs.c.conversation_id, "") == ""  # for IS NULL, SQLite reads all such runs
    old = select(runs.c.id).where(is_alone, runs.c.created_at < before, ~unfinished)
    old_runs = connection.scalars(old.limit(_AT_ONCE)).all()
    _delete_runs(connection, runs.c.id.in_(old_runs))
    never_used = select(files.c.id).where(files.c.created_at < before, _UNUSED).limit(_AT_ONCE)
    old_files = connection.execute(delete(files).where(files.c.id.in_(never_used))).rowcount
    connection.execute(delete(end_users).where(end_users.c.updated_at < before))
    return gone, bool(gone or old_runs or old_files)


def _apps_of(connection: Connection, user: str) -> Sequence[str]:
    uses = [
        select(table.c.app).where(table.c.end_user == user) for table in (conversations, files, end_users)
    ]
    alone = select(runs.c.app).where(runs.c.end_user == user, runs.c.conversation_id.is_(None))
    return connection.scalars(union(*uses, alone)).all()


def _erase_batch(connection: Connection, owner: Owner) -> ErasedData:
    def batch_of(table: Table, *which: ColumnElement[bool]) -> list[str]:
        return list(connection.scalars(select(table.c.id).where(owner.owns(table), *which).limit(_AT_ONCE)))

    if ids := batch_of(conversations):
        return ErasedData(ids, *_delete_conversations(connection, ids))
    if ids := batch_of(runs, runs.c.conversation_id.is_(None)):
        return ErasedData([], *_delete_runs(connection, runs.c.id.in_(ids)))
    if ids := batch_of(files):
        return ErasedData(files=connection.execute(delete(files).where(files.c.id.in_(ids))).rowcount)
    connection.execute(delete(end_users).where(end_users.c.id == end_user_id(*owner)))
    return ErasedData()


def _delete_conversations(connection: Connection, ids: list[str]) -> tuple[int, int]:
    chosen = conversations.c.id.in_(ids)
    # Locked first, as a finishing turn does, so that its files are either seen here or never linked.
    connection.execute(select(conversations.c.id).where(chosen).with_for_update())
    counts = _delete_runs(connection, runs.c.conversation_id.in_(ids))
    connection.execute(delete(conversations).where(chosen))
    return counts


def _delete_runs(connection: Connection, which: ColumnElement[bool]) -> tuple[int, int]:
    """Also the workflows that they called, and the files that no other run uses. Counts runs and files."""
    chosen = select(runs.c.id).where(which).correlate(None)
    called = select(runs.c.id).where(runs.c.called_by.in_(chosen)).correlate(None)
    deleted = union_all(chosen, called)
    callees = connection.execute(
        called.with_only_columns(*runs.c["app", "end_user", "conversation_id"])
    ).all()
    their_files = select(run_files.c.file_id).where(run_files.c.run_id.in_(deleted))
    shared = exists().where(run_files.c.file_id == files.c.id, run_files.c.run_id.not_in(deleted))
    file_count = connection.execute(delete(files).where(files.c.id.in_(their_files), ~shared)).rowcount
    run_count = connection.execute(delete(runs).where(runs.c.id.in_(deleted))).rowcount
    for app, user, conversation_id in set(callees):
        if conversation_id:  # a chat app that was called as a tool
            connection.execute(delete(conversations).where(conversations.c.id == conversation_id))
        _delete_user_if_unused(connection, Owner(app, user))
    return run_count, file_count


def _delete_user_if_unused(connection: Connection, owner: Owner) -> None:
    """A workflow that is called as a tool records its caller's user under its own app."""
    left = (
        exists().where(owner.owns(conversations))
        | exists().where(owner.owns(runs), runs.c.conversation_id.is_(None))
        | exists().where(owner.owns(files))
    )
    connection.execute(delete(end_users).where(end_users.c.id == end_user_id(*owner), ~left))
