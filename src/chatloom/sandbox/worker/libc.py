"""The Linux system calls that Python has no function for."""

import ctypes
import os

_CLOSE_RANGE = 436
_PR_SET_PDEATHSIG = 1
_PR_SET_NO_NEW_PRIVS = 38
_CAPABILITY_VERSION = 0x20080522
_CAP_DAC_READ_SEARCH = 1 << 2

# Windows has no libc to load, and nothing here is called there.
_libc = ctypes.CDLL(None, use_errno=True) if os.name == "posix" else None


def call(function: str, *arguments: object) -> int:
    result: int = getattr(_libc, function)(
        *[ctypes.c_long(a) if isinstance(a, int) else a for a in arguments]
    )
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def close_from(lowest: int) -> None:
    """`os.closerange` may try a million descriptors one by one."""
    call("syscall", _CLOSE_RANGE, lowest, 2**31 - 1, 0)


def signal_on_parent_death(signal: int) -> None:
    call("prctl", _PR_SET_PDEATHSIG, signal, 0, 0, 0)


def drop_privileges() -> None:
    """Give up root's capabilities except reading any file, since Python may be in a user's home."""
    call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0)
    held = (ctypes.c_uint32 * 6)()
    call("capget", header, held)
    kept = held[0] & _CAP_DAC_READ_SEARCH
    call("capset", header, (ctypes.c_uint32 * 6)(kept, kept))
