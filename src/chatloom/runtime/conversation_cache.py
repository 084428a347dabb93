"""An LRU cache of conversations between their turns. A miss costs only a database read."""

from collections import OrderedDict
from time import monotonic
from typing import Generic, TypeVar

T = TypeVar("T")

MOST_BYTES = 128_000_000
_MOST_CONVERSATIONS = 2000
_IDLE_SECONDS = 600


class ConversationCache(Generic[T]):
    def __init__(self) -> None:
        self._entries: OrderedDict[str, tuple[T, int, float]] = OrderedDict()
        """By id: the conversation, its size in bytes, and when it was last used."""
        self._bytes = 0

    def get(self, conversation_id: str) -> T | None:
        return self._entries[conversation_id][0] if conversation_id in self._entries else None

    def keep(self, conversation_id: str, conversation: T, size: int) -> None:
        """Call this again when the conversation has grown. The latest entry stays, however large it is."""
        self.forget(conversation_id)
        self._entries[conversation_id] = (conversation, size, monotonic())
        self._bytes += size
        while len(self._entries) > 1 and (
            self._bytes > MOST_BYTES or len(self._entries) > _MOST_CONVERSATIONS
        ):
            self.forget(next(iter(self._entries)))

    def forget(self, conversation_id: str) -> None:
        self._bytes -= self._entries.pop(conversation_id, (None, 0, 0))[1]

    def forget_idle(self) -> None:
        """This is also how a conversation that another process deleted leaves this one's memory."""
        for key in [key for key, (*_, used) in self._entries.items() if used < monotonic() - _IDLE_SECONDS]:
            self.forget(key)
