"""The compiler's memory of conversations that run elsewhere. It is only a cache of the stored rows."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from sqlalchemy import Connection

from chatloom.context.internal import Memory
from chatloom.conversation import add_to_memory, bytes_for, size_of_turn
from chatloom.offload import offload
from chatloom.runtime.conversation_cache import ConversationCache
from chatloom.runtime.turn_order import TurnOrder
from chatloom.store.database.connection import Database
from chatloom.store.journal.records import PastTurn
from chatloom.store.journal.transcripts import complete_last_turn, turns_since


@dataclass(slots=True)
class CachedLedger:
    created_at: float | None = None
    memory: Memory = field(default_factory=Memory)
    size: int = 0
    """In characters."""


class Ledgers:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._order = TurnOrder()
        self.cached = ConversationCache[CachedLedger]()

    @asynccontextmanager
    async def turn(self, conversation_id: str, previous_answer: str) -> AsyncIterator[CachedLedger]:
        """The conversation's memory, for one caller at a time."""
        async with self._order.turn(conversation_id):
            cached = self.cached.get(conversation_id) or CachedLedger()
            self.cached.forget(conversation_id)

            def read(connection: Connection) -> tuple[float | None, list[PastTurn]]:
                if previous_answer:
                    complete_last_turn(connection, conversation_id, previous_answer)
                # The last turn that we know is read again, as it may have had no answer then.
                return turns_since(
                    connection, conversation_id, cached.created_at, max(cached.memory.turn_count - 1, 0)
                )

            created_at, turns = await self._database.write(read)
            ledger = cached if created_at == cached.created_at else CachedLedger(created_at)
            sizes = [size_of_turn(turn) for turn in turns if turn.number > ledger.memory.turn_count]
            ledger.size += sum(sizes)
            await offload(lambda: _catch_up(ledger.memory, turns), sum(sizes))
            self.cached.keep(conversation_id, ledger, bytes_for(ledger.size, analysed=ledger.size))
            yield ledger


def _catch_up(memory: Memory, turns: list[PastTurn]) -> None:
    for turn in turns:
        if turn.number == memory.turn_count:
            memory.set_answer(turn.answer)
        else:
            add_to_memory(memory, turn, turn.answer)
