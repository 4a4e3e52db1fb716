"""Descriptors that stand for a process, and so never name another one that later gets its id.

A Python built for an old C library, as conda-forge's and some of uv's are, has no `os.pidfd_open` and no
`signal.pidfd_send_signal`. So we ask the kernel directly.
"""

import os

_SEND_SIGNAL, _OPEN = 424, 434  # The same on x86-64 and arm64.


def pidfd_open(pid: int) -> int:
    return _system_call(_OPEN, pid, 0)


def pidfd_send_signal(descriptor: int, number: int) -> None:
    _system_call(_SEND_SIGNAL, descriptor, number, 0, 0)


def _system_call(*arguments: int) -> int:
    import ctypes  # Late, so that it loads while the sandbox comes up.

    result = int(ctypes.CDLL(None, use_errno=True).syscall(*map(ctypes.c_long, arguments)))
    if result < 0:
        error = ctypes.get_errno()
        raise OSError(error, os.strerror(error))
    return result
