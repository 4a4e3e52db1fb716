"""Gives an interactive command a pseudo-terminal of its own.

The command runs in a new session, which has no terminal: no /dev/tty, no Ctrl-C, no job control and no resize signal.
So it gets a new pseudo-terminal, and bytes are copied between that and the user's.
"""

import os
import select
import termios
import threading
import tty
from contextlib import ExitStack, suppress

from stopgo.sandbox.process import Stream

# Only the main thread could catch SIGWINCH, so the size is polled.
_RESIZE_SECONDS = 0.1


def in_foreground() -> bool:
    try:
        return os.tcgetpgrp(0) == os.tcgetpgrp(1) == os.getpgrp()
    except OSError:
        return False


def open_terminal(stderr: Stream, cleanup: ExitStack) -> tuple[Stream, Stream, Stream]:
    """Returns the command's three streams. The user's terminal is in raw mode until `cleanup` runs."""
    near, far = os.openpty()
    woken, wake = os.pipe()
    for descriptor in (near, far, woken, wake):
        cleanup.callback(os.close, descriptor)
    settings = termios.tcgetattr(0)
    termios.tcsetattr(far, termios.TCSANOW, settings)
    termios.tcsetwinsize(near, termios.tcgetwinsize(0))
    os.set_blocking(near, False)

    def restore() -> None:
        with suppress(termios.error):
            termios.tcsetattr(0, termios.TCSADRAIN, settings)

    cleanup.callback(restore)
    tty.setraw(0, termios.TCSANOW)
    copier = threading.Thread(target=_copy, args=(near, woken), name="terminal", daemon=True)
    copier.start()
    cleanup.callback(copier.join)
    cleanup.callback(os.write, wake, b".")
    return far, far, far if stderr is None and os.isatty(2) else stderr


def _copy(near: int, woken: int) -> None:
    typed = b""
    size = termios.tcgetwinsize(near)
    # An error means that the user's terminal is gone. SIGHUP deals with that.
    with suppress(OSError, termios.error):
        while True:
            # Keys wait while the command is not reading, and its output still flows.
            sources, sinks = ([near, woken], [near]) if typed else ([near, woken, 0], [])
            readable, writable, _ = select.select(sources, sinks, [], _RESIZE_SECONDS)
            if (now := termios.tcgetwinsize(0)) != size:
                size = now
                termios.tcsetwinsize(near, size)
            if woken in readable:
                while True:  # Drain the output. The read raises when none is left.
                    _show(os.read(near, 65536))
            with suppress(BlockingIOError):
                if near in readable:
                    _show(os.read(near, 65536))
                if writable:
                    typed = typed[os.write(near, typed) :]
                if 0 in readable and not (typed := os.read(0, 4096)):
                    return


def _show(data: bytes) -> None:
    if not data:
        raise BrokenPipeError
    while data:
        select.select([], [1], [])
        data = data[os.write(1, data) :]
