"""Saves finished work to a file, so that an interrupted evaluation can resume."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from chatloom.errors import SetupError
from chatloom.settings import home


def _folder() -> Path:
    return home() / "evaluations"


def discard_checkpoints() -> None:
    """Checkpoints quote conversations, so they must be deleted when a user is erased."""
    for path in _folder().glob("*.jsonl"):
        path.unlink(missing_ok=True)


class Checkpoint:
    def __init__(self, identity: Iterable[bytes]) -> None:
        """Work is reused only by an evaluation with the same `identity`."""
        digest = hashlib.sha256(b"\0".join(identity)).hexdigest()[:32]
        self.path = _folder() / f"{digest}.jsonl"
        self._done: dict[str, Any] = {}
        with suppress(OSError), self.path.open("rb") as lines:
            for line in lines:
                with suppress(ValueError):  # the process may have died in the middle of a line
                    key, value = json.loads(line)
                    self._done[key] = value

    def __bool__(self) -> bool:
        return bool(self._done)

    def get(self, key: str) -> Any:
        return self._done.get(key)

    def save(self, key: str, value: Any) -> None:
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self.path.open("a", encoding="ascii") as file:
                file.write(f"\n{json.dumps([key, value])}")
        except OSError as error:
            raise SetupError(f"{self.path} cannot be written ({error.strerror}).") from error

    def discard(self) -> None:
        self._done.clear()
        self.path.unlink(missing_ok=True)
