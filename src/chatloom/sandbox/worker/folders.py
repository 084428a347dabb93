"""Deletes what code left behind. `shutil.rmtree` fails on a deep tree, and on an unreadable folder."""

import contextlib
import os
from pathlib import Path


def remove(folder: Path) -> None:
    """Delete a tree of any depth and permissions, by moving each inner folder to the top in turn."""
    pending = [folder]
    with contextlib.suppress(OSError):
        while pending:
            current = pending.pop()
            for entry in list(current.iterdir()):
                if entry.is_dir() and not entry.is_symlink():
                    entry.chmod(0o700)
                    pending.append(entry.rename(folder / os.urandom(8).hex()))
                else:
                    entry.unlink()
            if current != folder:
                current.rmdir()
        folder.rmdir()
