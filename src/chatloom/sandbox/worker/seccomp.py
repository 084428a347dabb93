"""Turns the list of allowed system calls into a seccomp filter. Any other call fails with EPERM."""

import ctypes
import errno
import struct

from . import libc
from .syscalls import MACHINES, NUMBERS

_PR_SET_SECCOMP, _MODE_FILTER = 22, 2
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_ALLOW, _KILL, _ERRNO = 0x7FFF0000, 0x80000000, 0x00050000
_ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}

_ALL_BITS = 0xFFFFFFFF
_CLONE_THREAD, _CLONE_NAMESPACES = 0x10000, 0x7E020000
_MSG_FASTOPEN = 0x20000000
_O_TRUNC = 0o1000
_OPEN_MODES = (0, 1, 2, _O_TRUNC | 1, _O_TRUNC | 2)

# Each condition is an argument's position, a mask, and the values that the masked argument may have.
_CONDITIONS: dict[str, list[tuple[int, int, tuple[int, ...]]]] = {
    "clone": [(0, _CLONE_THREAD | _CLONE_NAMESPACES, (_CLONE_THREAD,))],
    "prlimit64": [(0, _ALL_BITS, (0,))],
    # Before Linux 6.2, Landlock lets a file be truncated by opening it without write access.
    "open": [(1, _O_TRUNC | 3, _OPEN_MODES)],
    "openat": [(2, _O_TRUNC | 3, _OPEN_MODES)],
    # Duplicates, flags and locks; not F_SETOWN, which would signal another process.
    "fcntl": [(1, _ALL_BITS, (0, 1, 2, 3, 4, 5, 6, 7, 1030))],
    # TCGETS, FIONREAD, FIONBIO, FIONCLEX and FIOCLEX.
    "ioctl": [(1, _ALL_BITS, (0x5401, 0x541B, 0x5421, 0x5450, 0x5451))],
    # TCP over IPv4 or IPv6, and the connected pair that asyncio wakes itself with.
    "socket": [(0, _ALL_BITS, (2, 10)), (1, 0xF, (1,)), (2, _ALL_BITS, (0, 6))],
    "socketpair": [(0, _ALL_BITS, (1,)), (1, 0xF, (1,))],
    # SOL_SOCKET and IPPROTO_TCP.
    "setsockopt": [(1, _ALL_BITS, (1, 6))],
    "getsockopt": [(1, _ALL_BITS, (1, 6))],
    # Fast Open would connect without `connect`.
    "sendto": [(3, _MSG_FASTOPEN, (0,))],
    "sendmsg": [(2, _MSG_FASTOPEN, (0,))],
}

Instruction = tuple[int, int, int, int]
"""An operation, how many instructions to skip if true and if false, and an operand."""

_REFUSE: Instruction = (_RETURN, 0, 0, _ERRNO | errno.EPERM)


def _verdict(name: str) -> list[Instruction]:
    if name == "clone3":  # A filter cannot read its flags. ENOSYS makes libc use `clone`.
        return [(_RETURN, 0, 0, _ERRNO | errno.ENOSYS)]
    code: list[Instruction] = []
    for position, mask, values in _CONDITIONS.get(name, []):
        code += [(_LOAD, 0, 0, 16 + 8 * position), (_AND, 0, 0, mask)]
        code += [(_IF_EQUAL, len(values) - index, 0, value) for index, value in enumerate(values)]
        code.append(_REFUSE)
    return [*code, (_RETURN, 0, 0, _ALLOW)]


def _search(ranges: list[tuple[int, list[Instruction]]]) -> list[Instruction]:
    """A binary search: installing a filter makes the kernel run it for every system call number."""
    if len(ranges) == 1:
        return ranges[0][1]
    middle = len(ranges) // 2
    below = _search(ranges[:middle])
    return [(_IF_AT_LEAST, len(below), 0, ranges[middle][0]), *below, *_search(ranges[middle:])]


def assemble(machine: str) -> bytes:
    column = MACHINES.index(machine)
    verdicts = {n: _verdict(name) for name, row in NUMBERS.items() if (n := row[column]) is not None}
    ranges: list[tuple[int, list[Instruction]]] = []
    for number in range(max(verdicts) + 2):
        verdict = verdicts.get(number, [_REFUSE])
        if not ranges or ranges[-1][1] != verdict:
            ranges.append((number, verdict))
    code = [
        (_LOAD, 0, 0, 4),
        (_IF_EQUAL, 1, 0, _ARCHITECTURES[machine]),
        (_RETURN, 0, 0, _KILL),
        (_LOAD, 0, 0, 0),
        *_search(ranges),
    ]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in code)


class SeccompFilter:
    def __init__(self, machine: str) -> None:
        code = assemble(machine)
        self._code = ctypes.create_string_buffer(code)
        self._program = struct.pack("HP", len(code) // 8, ctypes.addressof(self._code))

    def enforce(self) -> None:
        libc.call("prctl", _PR_SET_SECCOMP, _MODE_FILTER, self._program, 0, 0)
