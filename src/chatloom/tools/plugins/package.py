"""Copies a plugin out of a folder or a `.difypkg`, which is an untrusted zip archive."""

import os
import shutil
import stat
import zipfile
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path, PureWindowsPath

from chatloom.errors import InputError

MAX_FILES = 20_000
MAX_BYTES = 500_000_000
_IGNORED = {".git", ".env", ".venv", "venv", "__pycache__", "__MACOSX"}


def unpack(source: Path, target: Path) -> Path:
    """Returns the folder in `target` that holds the manifest. Raises `InputError`."""
    try:
        if source.is_dir():
            _root(source)
            _copy(source, target)
        else:
            _extract(source, target)
    except (zipfile.BadZipFile, zlib.error, NotImplementedError, RuntimeError, EOFError, ValueError) as error:
        raise InputError("it is not a folder or a sound, unencrypted .difypkg archive.") from error
    except OSError as error:
        raise InputError(f"it cannot be copied ({error.strerror}).") from error
    return _root(target)


def _root(folder: Path) -> Path:
    """Zipping a plugin's folder puts it one level down."""
    inside = [path for path in folder.glob("*") if path.name not in _IGNORED and path.is_dir()]
    for candidate in (folder, *(inside if len(inside) == 1 else ())):
        if (candidate / "manifest.yaml").is_file():
            return candidate
    raise InputError("it has no manifest.yaml, so it is not a Dify plugin.")


def _check_size(files: int, size: int) -> None:
    if files > MAX_FILES or size > MAX_BYTES:
        raise InputError(
            f"it is over the limit of {MAX_FILES:,} files or {MAX_BYTES // 1_000_000} MB unpacked."
        )


def _check_kind(name: object, mode: int) -> None:
    if stat.S_IFMT(mode) not in (0, stat.S_IFREG, stat.S_IFDIR):
        raise InputError(f"{name} is a link or a device; a plugin may hold only files and folders.")


def _extract(source: Path, target: Path) -> None:
    with zipfile.ZipFile(source) as archive:
        entries = archive.infolist()
        # zipfile reads no more of an entry than its declared size.
        _check_size(len(entries), sum(entry.file_size for entry in entries))
        for entry in entries:
            path = PureWindowsPath(entry.filename)  # splits at both kinds of slash
            if path.anchor or ".." in path.parts:
                raise InputError(f"{entry.filename} would be written outside the plugin's folder.")
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise InputError(
                    f"{entry.filename} is not compressed with deflate, as a .difypkg's files are."
                )
            _check_kind(entry.filename, entry.external_attr >> 16)
        for entry in entries:
            path = PureWindowsPath(entry.filename)
            if _IGNORED.isdisjoint(path.parts):
                entry.filename = path.as_posix() + "/" * entry.filename.endswith(("/", "\\"))
                written = Path(archive.extract(entry, target))
                if entry.external_attr >> 16 & stat.S_IXUSR:
                    written.chmod(0o755)


def _copy(source: Path, target: Path) -> None:
    size = 0
    for count, path in enumerate(list(islice(_walk(source), MAX_FILES + 1)), 1):
        status, relative = path.lstat(), path.relative_to(source)
        _check_kind(relative, status.st_mode)
        _check_size(count, size := size + status.st_size)
        (target / relative).parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir():
            (target / relative).mkdir()
        else:
            shutil.copy(path, target / relative)


def _walk(source: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(source):
        folders[:] = [name for name in folders if name not in _IGNORED]
        yield from (Path(parent, name) for name in (*folders, *files) if name not in _IGNORED)
