"""Chooses when to run Python's full garbage collections, which stop every thread for as long as they take.

Python would run one whenever the heap has grown by a quarter, so one large run sets off several, and
they find nothing: reference counts free nearly all of a run when it ends.
"""

import gc
import sys
from time import monotonic

_OBJECTS_BETWEEN_COLLECTIONS = 10_000  # more than a turn makes, so most are freed before a collection
_NEVER = 2**31 - 1
_GROWTH = 1.25
_IDLE_SECONDS = 5
_LONGEST_DELAY_SECONDS = 60


class GarbageCollector:
    def __init__(self) -> None:
        self._smallest_heap = sys.maxsize
        """The fewest allocated blocks seen since the last full collection."""
        self._due_since: float | None = None

    def take_over(self) -> None:
        """Leave only the young generations to Python. What is loaded by now stays, and is never scanned."""
        gc.freeze()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, 1, _NEVER)
        self._smallest_heap = sys.getallocatedblocks()

    def collect_if_due(self, idle_seconds: float) -> None:
        """Collect a heap that has grown and stayed so: once the server is idle, or else after a delay."""
        heap = sys.getallocatedblocks()
        self._smallest_heap = min(self._smallest_heap, heap)
        if heap <= self._smallest_heap * _GROWTH:
            self._due_since = None
            return
        self._due_since = self._due_since or monotonic()
        if idle_seconds >= _IDLE_SECONDS or monotonic() - self._due_since >= _LONGEST_DELAY_SECONDS:
            gc.collect()
            self._smallest_heap, self._due_since = sys.getallocatedblocks(), None
