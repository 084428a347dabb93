"""Which files a call may open, enforced by Linux's Landlock."""

import os
import stat
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

from . import libc

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_PATH_BENEATH = 1

_WRITE_FILE, _READ_FILE, _READ_DIR, _REMOVE_DIR, _REMOVE_FILE = (1 << bit for bit in range(1, 6))
_MAKE_DIR, _MAKE_FILE, _REFER, _TRUNCATE = 1 << 7, 1 << 8, 1 << 13, 1 << 14
_READ = _READ_FILE | _READ_DIR
_WRITE = _WRITE_FILE | _REMOVE_DIR | _REMOVE_FILE | _MAKE_DIR | _MAKE_FILE | _REFER | _TRUNCATE
_OF_FILES = _READ_FILE | _WRITE_FILE | _TRUNCATE

# Public data that the standard library and common packages expect to read.
_SYSTEM_DATA = """
    /dev/urandom /etc/ld.so.cache /usr/share/zoneinfo /usr/share/fonts /usr/local/share/fonts
    /etc/mime.types /etc/httpd/mime.types /etc/httpd/conf/mime.types /etc/apache2/mime.types
    /etc/ssl/certs /etc/ssl/cert.pem /usr/share/ca-certificates /etc/ca-certificates/extracted
    /etc/pki/tls/certs /etc/pki/ca-trust/extracted
"""

Rule = tuple[Path, int]


def version() -> int:
    """The kernel's Landlock version; 0 if it has none."""
    try:
        return libc.call("syscall", _CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


def shared_rules(granted: list[str], private: list[str]) -> list[Rule]:
    """What every call may read: the standard library, system libraries and `granted`, except `private`."""
    mapped = {Path(line.split(maxsplit=5)[-1]) for line in Path("/proc/self/maps").read_text().splitlines()}
    libraries = {path.parent for path in mapped if ".so" in path.suffixes and path.is_absolute()}
    hidden = {Path(path).resolve() for path in [*private, f"{Path(os.__file__).parent}/site-packages"]}
    folders = {path.resolve() for path in [*map(Path, sys.path), *libraries]}
    return [
        *{rule for folder in folders for rule in _without(folder, hidden)},
        *((Path(path), _READ) for path in [*granted, *_SYSTEM_DATA.split()]),
        (Path(os.devnull), _OF_FILES),
    ]


def _without(path: Path, hidden: set[Path]) -> Iterator[Rule]:
    """Landlock has no deny rules, so a folder that holds a hidden path is granted entry by entry."""
    if path in hidden:
        return
    if not path.is_dir() or not any(inner.is_relative_to(path) for inner in hidden):
        yield path, _READ
        return
    yield path, _READ_DIR
    for entry in path.iterdir():
        if not (entry.is_symlink() and entry.is_dir()):
            yield from _without(entry, hidden)


def ruleset(shared: list[Rule], scratch: Path) -> int:
    """A descriptor for `enforce`, which any number of processes can use."""
    handled = (1 << {1: 13, 2: 14, 3: 15, 4: 15}.get(version(), 16)) - 1
    descriptor = libc.call("syscall", _CREATE_RULESET, struct.pack("Q", handled), 8, 0)
    for path, rights in [*shared, (scratch, _READ | _WRITE)]:
        try:
            target = os.open(path, os.O_PATH)
        except OSError:
            continue  # Not on this system.
        possible = handled if stat.S_ISDIR(os.fstat(target).st_mode) else handled & _OF_FILES
        rule = struct.pack("=Qi", rights & possible, target)
        libc.call("syscall", _ADD_RULE, descriptor, _PATH_BENEATH, rule, 0)
        os.close(target)
    return descriptor


def enforce(descriptor: int) -> None:
    libc.call("syscall", _RESTRICT_SELF, descriptor, 0)
