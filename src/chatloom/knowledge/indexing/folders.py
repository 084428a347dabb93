"""Bases that mirror a folder."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from chatloom.errors import SetupError
from chatloom.knowledge.indexing import files
from chatloom.knowledge.records import digest_of
from chatloom.settings import expand_home
from chatloom.values import clean_text

RESCAN_SECONDS = 1.0
SCAN_SHARE = 0.02  # the largest share of time spent scanning a folder


class FolderMirror:
    """Rescans a folder when it is searched, unless the last scan is recent."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder = expand_home(folder).resolve()
        self.title = clean_text(folder.name)[:100]
        self.name = f"{self.title}-{digest_of(clean_text(str(folder)))[:8]}"
        self._seen: files.Listing | None = None
        self._due = 0.0
        self._lock = asyncio.Lock()

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    async def refresh(self, apply: Callable[[files.Listing, files.Listing | None], Awaitable[None]]) -> None:
        """`apply` receives the folder's new listing, and the previous one."""
        async with self._lock:
            if not self.is_due:
                return
            listing, cost = await asyncio.to_thread(self._scan)
            await apply(listing, self._seen)
            self._seen = listing
            self._due = time.monotonic() + max(RESCAN_SECONDS, cost / SCAN_SHARE)

    def _scan(self) -> tuple[files.Listing, float]:
        started = time.thread_time()
        if not self._folder.is_dir():
            raise SetupError(no_such_folder(self._folder))
        return files.scan([self._folder]), time.thread_time() - started


def no_such_folder(folder: Path) -> str:
    return f"The knowledge folder {folder} does not exist."
