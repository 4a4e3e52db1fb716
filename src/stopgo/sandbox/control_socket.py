"""For back ends that pass no descriptor in: a socket that carries the report out and signals in.

When it closes, as it does if stopgo dies, the first process inside ends the sandbox.
"""

import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from stopgo.sandbox.backend import Launch
from stopgo.sandbox.spec import SandboxError
from stopgo.sandbox.waiting import START_SECONDS, read_report, ready

NAME = "tether"
_GRACE_SECONDS = 3.0


def run(
    launch: Launch,
    argv: Sequence[str],
    env: Mapping[str, str],
    fix: str,
    connected: Callable[[Launch, socket.socket], None] | None = None,
) -> dict[str, bool]:
    """`connected` is called while the first process inside waits."""
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(launch.trial.shared / NAME))
        listener.listen(1)
        process = launch.spawn(argv, env=env)
        launch.meanwhile()
        failure = SandboxError(f"{argv[0]} could not set up the sandbox, so nothing was run. {fix}")
        deadline = time.monotonic() + START_SECONDS
        while not ready(listener.fileno(), 0.05):
            if process.returncode is not None or time.monotonic() > deadline:
                raise failure
        launch.line = tether = launch.cleanup.enter_context(listener.accept()[0])

    def force() -> None:
        if process.returncode is None:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)

    def deliver(number: int) -> None:
        with suppress(OSError):
            tether.send(bytes([number]), socket.MSG_DONTWAIT)
        if number == signal.SIGKILL:
            # The command may have stopped the process that would obey.
            timer = threading.Timer(_GRACE_SECONDS, force)
            timer.daemon = True
            timer.start()

    if connected:
        connected(launch, tether)
    process.deliver = deliver
    tether.send(b".")
    if (layers := read_report(tether.fileno())) is None:
        raise failure
    return layers
