"""A process for one call, with no isolation, on systems that cannot give any."""

import os
import sys
import threading
from pathlib import Path

from . import call, wire


def main(language: str, folder: str, packages: list[str], private: list[str]) -> None:
    sys.path += dict.fromkeys(str(Path(path).parent) for path in packages)
    os.environ.update(HOME=folder, USERPROFILE=folder, TMPDIR=folder)
    channel = _WatchedChannel(os.dup(0), os.dup(1))
    nowhere = os.open(os.devnull, os.O_RDWR)
    for standard in (0, 1, 2):
        os.dup2(nowhere, standard)
    call.serve(channel, call.load(language), 0)


class _WatchedChannel(wire.Channel):
    """Ends the process when the host is gone."""

    def receive(self) -> bytes:
        request = super().receive()
        threading.Thread(target=self._watch, daemon=True).start()
        return request

    def _watch(self) -> None:
        os.read(self.reading, 1)
        os._exit(1)
