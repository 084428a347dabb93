"""A turn's two transactions, claim and finish, on SQLite or PostgreSQL. Nothing is held between them."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, fields
from functools import partial
from time import monotonic, time
from typing import Any, TypeVar

from sqlalchemy import Connection, Row, bindparam, delete, insert, literal, select, update

from chatloom.errors import FormClosedError, NoConversationError, NotFoundError, StoreError
from chatloom.offload import LONG, offload
from chatloom.store.database.connection import Database
from chatloom.store.database.dialects import upsert
from chatloom.store.database.notifications import Signals
from chatloom.store.database.prepared import execute, fetch
from chatloom.store.features import handoffs
from chatloom.store.features.end_users import record_user
from chatloom.store.journal.leases import Leases, fail_if_lapsed, grant, release
from chatloom.store.journal.ledger import read_turns, write_sources
from chatloom.store.journal.packing import Unpacker, ValuePacker
from chatloom.store.journal.pieces import Pieces
from chatloom.store.journal.records import Claim, OpenForm, Outcome, RunRecord
from chatloom.store.journal.repeats import without_repeats
from chatloom.store.journal.summary_leases import adopt_lapsed, keep_for_summary
from chatloom.store.journal.traces import add_summary, trace_row, write_trace
from chatloom.store.journal.variables import read_values, write_variable
from chatloom.store.journal.waiting import ConversationBusy, WaitingTurns
from chatloom.store.tables import conversations, files, forms, leases, pauses, run_files, runs, traces
from chatloom.values import Json

T = TypeVar("T")

OUTAGE_SECONDS = 20.0
"""How long a turn that has ended waits for a database that is down."""
_RETRY_SECONDS = 0.25
_NAME_LENGTH = 50
_RUN_FIELDS = tuple(field.name for field in fields(RunRecord))
RUN_COLUMNS = runs.c[_RUN_FIELDS]

_BY_ID = conversations.c.id == bindparam("conversation")
_LOCK_CONVERSATION = select(conversations).where(_BY_ID).with_for_update()
_UPDATE_CONVERSATION = update(conversations).where(_BY_ID)
_INSERT_CONVERSATION = insert(conversations)
_INSERT_RUN = insert(runs)
_UPDATE_RUN = update(runs).where(runs.c.id == bindparam("run"))


@dataclass(frozen=True, slots=True)
class _PackedRun:
    """A run's trace and pause, ready to be written."""

    trace: Json
    pause: Json | None
    pieces: Pieces


class SqlJournal:
    def __init__(self, database: Database, stop: Callable[[str], object]) -> None:
        """`stop` is called with the id of a local run that another process wants stopped."""
        self._database = database
        self.signals = Signals(database)
        self.leases = Leases(database, self.signals, stop)
        self._waiting = WaitingTurns(self.signals)
        self._waits_out_outages = True

    async def claim(
        self, run: RunRecord, *, new: bool, known_turns: int, file_ids: Sequence[str] = ()
    ) -> Claim:
        def work(connection: Connection) -> Claim:
            if new:
                execute(connection, _INSERT_CONVERSATION, conversation_row(run) | {"active_run": run.id})
            claim = Claim() if new else _claim_conversation(connection, run, known_turns)
            execute(connection, _INSERT_RUN, run_row(run))
            _begin(connection, run, file_ids)
            return claim

        return await self._when_free(run, work)

    async def resume(
        self, run: RunRecord, token: str, *, known_turns: int, file_ids: Sequence[str] = ()
    ) -> tuple[Claim, Json]:
        def work(connection: Connection) -> tuple[Claim, Json]:
            claim = _claim_conversation(connection, run, known_turns)
            closed = connection.execute(
                update(forms).where(forms.c.token == token, forms.c.open).values(open=False)
            )
            if not closed.rowcount:
                raise FormClosedError
            state = connection.scalar(
                delete(pauses).where(pauses.c.run_id == run.id).returning(pauses.c.state)
            )
            if state is None:  # the run was resumed by another of its forms, and may yet pause again
                fail_if_lapsed(connection, run.id)
                status = connection.scalar(select(runs.c.status).where(runs.c.id == run.id))
                raise ConversationBusy if status in ("running", "paused") else FormClosedError
            execute(connection, _UPDATE_RUN, {"run": run.id, "status": "running"})
            _begin(connection, run, file_ids)
            if "values" in state:  # a pause of version 1 has none
                state["nodes"] = Unpacker(connection, state.pop("values")).nodes(state["nodes"])
            return claim, state

        return await self._when_free(run, work)

    async def finish(self, outcome: Outcome) -> bool:
        try:
            is_summary_due = await self._store_with_retries(outcome)
        finally:
            self.leases.drop(outcome.run.id)
        if is_summary_due:
            self.leases.hold(outcome.run.id)
        await self._waiting.freed(outcome.run)
        return is_summary_due

    def stop_waiting(self) -> None:
        self._waits_out_outages = False

    def abandon(self, run: RunRecord) -> None:
        self.leases.drop(run.id)

    async def arm_of(self, conversation_id: str) -> tuple[str | None, str | None]:
        own = select(*runs.c["trial", "arm"]).where(runs.c.conversation_id == conversation_id)
        first = own.order_by(runs.c.turn.nulls_last()).limit(1)
        row = await self._database.read(lambda connection: connection.execute(first).first())
        return (row.trial, row.arm) if row else (None, None)

    async def form(self, token: str) -> OpenForm:
        query = select(forms.c.body, forms.c.open, *RUN_COLUMNS).join(runs).where(forms.c.token == token)
        row = await self._database.read(lambda connection: connection.execute(query).first())
        if row is None:
            raise NotFoundError("There is no such form.")
        if not row.open or row.status not in ("paused", "running"):
            raise FormClosedError
        return OpenForm(row.body, run_record(row))

    async def save_summary(self, conversation_id: str, summary: str, through_turn: int) -> None:
        newer = _UPDATE_CONVERSATION.where(conversations.c.summary_turn < through_turn)
        values = {"conversation": conversation_id, "summary": summary, "summary_turn": through_turn}
        await self._database.write(lambda connection: connection.execute(newer, values))

    async def charge_summary(self, run: RunRecord, usage: Json) -> None:
        await self._database.write(lambda connection: add_summary(connection, run.id, usage))

    async def end_summary(self, run: RunRecord) -> None:
        self.leases.drop(run.id)
        await self._database.write(lambda connection: release(connection, run.id))

    async def adopt_summaries(self, apps: Collection[str]) -> Sequence[tuple[RunRecord, Claim]]:
        adopted = await self._database.write(lambda connection: _adopt_summaries(connection, apps))
        for run, _ in adopted:
            self.leases.hold(run.id)
        return adopted

    async def close(self) -> None:
        await self.leases.close()
        await self.signals.close()

    async def _store_with_retries(self, outcome: Outcome) -> bool:
        """The answer has been sent and paid for, so it is worth waiting for the database to come back."""
        deadline, is_retry = monotonic() + OUTAGE_SECONDS, False
        while True:
            try:
                return await self._store(outcome, is_retry)
            except StoreError as error:
                if not (error.is_outage and self._waits_out_outages) or monotonic() > deadline:
                    raise
            is_retry = True
            await asyncio.sleep(_RETRY_SECONDS)

    async def _store(self, outcome: Outcome, is_retry: bool) -> bool:
        packed = None
        if outcome.size >= LONG:  # packed ahead, so that no other writer waits for it
            trace = await self._database.read(partial(_trace_of, outcome=outcome))
            packed = await offload(partial(_pack, outcome, trace), outcome.size)

        def work(connection: Connection) -> bool:
            if is_retry and _was_stored(connection, outcome.run):
                return False  # a summary that it made due is adopted when its lease lapses
            return _finish(connection, outcome, packed or _pack(outcome, _trace_of(connection, outcome)))

        return await self._database.write(work)

    async def _when_free(self, run: RunRecord, claim: Callable[[Connection], T]) -> T:
        self.signals.listen()
        claimed = await self._waiting.until_claimed(run, lambda: self._database.write(claim))
        self.leases.hold(run.id)
        return claimed


def run_record(row: Row[*tuple[Any, ...]]) -> RunRecord:
    return RunRecord(**{name: getattr(row, name) for name in _RUN_FIELDS})


def run_row(run: RunRecord) -> Json:
    return {name: getattr(run, name) for name in _RUN_FIELDS} | {"sources": [], "speakers": []}


def name_from(query: str) -> str:
    """A conversation is named after its first query, until someone renames it."""
    line = " ".join(query[:1000].split())
    return line if len(line) <= _NAME_LENGTH else f"{line[: _NAME_LENGTH - 1].rstrip()}…"


def conversation_row(first: RunRecord) -> Json:
    return {
        "id": first.conversation_id,
        "app": first.app,
        "end_user": first.end_user,
        "name": name_from(first.query),
        "inputs": first.inputs,
        "turns": 0,
        "summary": "",
        "summary_turn": 0,
        "created_at": first.created_at,
        "updated_at": first.created_at,
    }


def link_files(connection: Connection, run_id: str, file_ids: Collection[str]) -> None:
    """A file is kept while some run is linked to it, and is deleted with the last."""
    if file_ids:
        used = select(literal(run_id), files.c.id).where(files.c.id.in_(file_ids))
        link = upsert(connection.dialect.name, run_files).from_select(["run_id", "file_id"], used)
        connection.execute(link)


def _begin(connection: Connection, run: RunRecord, file_ids: Collection[str]) -> None:
    grant(connection, run.id)
    link_files(connection, run.id, file_ids)
    record_user(connection, run.app, run.end_user)


def _lock(connection: Connection, conversation_id: str | None) -> Any:
    """The conversation's row, or None if it does not exist."""
    return next(iter(fetch(connection, _LOCK_CONVERSATION, {"conversation": conversation_id})), None)


def _claim_conversation(connection: Connection, run: RunRecord, known_turns: int) -> Claim:
    if run.conversation_id is None:
        return Claim()
    key = {"conversation": run.conversation_id}
    row = _lock(connection, run.conversation_id)
    if row is None or (row.app, row.end_user) != (run.app, run.end_user):
        raise NoConversationError(run.conversation_id)
    if row.active_run and not fail_if_lapsed(connection, row.active_run):
        raise ConversationBusy
    if not run.steps:
        # A new turn dates from when it could begin, so that a conversation's times follow its order.
        run.created_at = max(run.created_at, row.updated_at)
    execute(connection, _UPDATE_CONVERSATION, key | {"active_run": run.id})
    new_turns = read_turns(connection, run.conversation_id, known_turns) if row.turns > known_turns else ()
    values = read_values(connection, run.conversation_id)
    return Claim(row.turns, new_turns, values, row.summary, row.summary_turn, bool(row.handoff_id))


def _adopt_summaries(connection: Connection, apps: Collection[str]) -> list[tuple[RunRecord, Claim]]:
    if not (run_ids := adopt_lapsed(connection, apps)):
        return []
    summaries = conversations.c["summary", "summary_turn"]
    rows = connection.execute(
        select(*RUN_COLUMNS, *summaries).join(conversations).where(runs.c.id.in_(run_ids))
    )
    adopted = []
    for row in rows.all():
        turns = read_turns(connection, row.conversation_id)
        adopted.append((run_record(row), Claim(len(turns), turns, {}, row.summary, row.summary_turn)))
    return adopted


def _trace_of(connection: Connection, outcome: Outcome) -> Json:
    trace = outcome.trace()
    return trace | {"nodes": without_repeats(connection, outcome.run.conversation_id, trace["nodes"])}


def _pack(outcome: Outcome, trace: Json) -> _PackedRun:
    pieces, pause = Pieces(outcome.run.id, outcome.run.conversation_id), outcome.pause
    if pause is not None:
        packer = ValuePacker(pieces)
        pause = pause | {"nodes": packer.nodes(pause["nodes"]), "values": packer.values}
    return _PackedRun(trace_row(trace, pieces), pause, pieces)


def _was_stored(connection: Connection, run: RunRecord) -> bool:
    """Whether an attempt whose connection broke did commit. Waits for its locks, in `_finish`'s order."""
    _lock(connection, run.conversation_id)
    connection.execute(select(leases.c.run_id).where(leases.c.run_id == run.id).with_for_update())
    # Only a finish sets the time that a run took, and each stretch between pauses sets a later one.
    stored = select(runs.c.id).join(traces).where(runs.c.id == run.id, runs.c.elapsed >= run.elapsed)
    return connection.scalar(stored) is not None


def _finish(connection: Connection, outcome: Outcome, packed: _PackedRun) -> bool:
    run, dialect = outcome.run, connection.dialect.name
    key = {"conversation": run.conversation_id}
    conversation = _lock(connection, run.conversation_id) if run.conversation_id else None
    if not release(connection, run.id):
        raise StoreError("The turn was not saved: its conversation was deleted, or its claim had lapsed.")
    row = run_row(run)
    if conversation:
        change: Json = {"active_run": None, "updated_at": max(time(), run.created_at + 0.001)}
        if outcome.is_turn:
            row["turn"] = change["turns"] = conversation.turns + 1
            row["sources"] = write_sources(connection, conversation.id, outcome.sources)
            row["speakers"] = outcome.model_nodes
        elif outcome.is_for_person:
            change["name"] = conversation.name or name_from(run.query)
            handoffs.forward_message(connection, conversation, run)
        execute(connection, _UPDATE_CONVERSATION, key | change)
        if outcome.handoff_reason is not None:
            handoffs.begin(connection, conversation, "flow", outcome.handoff_reason)
        for name, value in outcome.variables.items():
            write_variable(connection, conversation.id, name, value)
    for name in ("id", "conversation_id", "app", "created_at"):  # setting them would rewrite their indexes
        del row[name]
    execute(connection, _UPDATE_RUN, row | {"run": run.id})
    packed.pieces.write(connection)
    write_trace(connection, run.id, packed.trace)
    link_files(connection, run.id, outcome.made)
    if outcome.pause is not None:
        connection.execute(insert(pauses), {"run_id": run.id, "state": packed.pause})
    for form in outcome.forms:
        waiting = {"token": form["token"], "run_id": run.id, "body": form, "expires_at": form["expires_at"]}
        connection.execute(upsert(dialect, forms), waiting | {"open": True})
    if not (conversation and outcome.summary_every and outcome.is_turn):
        return False
    is_due = row["turn"] - conversation.summary_turn >= outcome.summary_every
    return is_due and keep_for_summary(connection, conversation.id, run.id)
