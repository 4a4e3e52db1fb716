"""A socket that carries the self-test's results out and signals in, for back ends that cannot pass a descriptor.

When it closes, as it does if stopgo dies, the init process ends the sandbox.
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

NAME = "control"
_GRACE_SECONDS = 3.0


def run(
    launch: Launch,
    argv: Sequence[str],
    env: Mapping[str, str],
    fix: str,
    connected: Callable[[Launch, socket.socket], None] | None = None,
) -> dict[str, bool]:
    """Starts the back end's program, and returns the self-test's results.

    `connected` runs while the init process waits.
    """
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(launch.selftest.shared / NAME))
        listener.listen(1)
        process = launch.spawn(argv, env=env)
        launch.meanwhile()
        failure = SandboxError(f"{argv[0]} could not set up the sandbox, so nothing was run. {fix}")
        deadline = time.monotonic() + START_SECONDS
        while not ready(listener.fileno(), 0.05):
            if process.returncode is not None or time.monotonic() > deadline:
                raise failure
        launch.control = control = launch.cleanup.enter_context(listener.accept()[0])

    def force() -> None:
        if process.returncode is None:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)

    def deliver(number: int) -> None:
        with suppress(OSError):
            control.send(bytes([number]), socket.MSG_DONTWAIT)
        if number == signal.SIGKILL:
            # The command may have suspended the init process, which then cannot pass the signal on.
            timer = threading.Timer(_GRACE_SECONDS, force)
            timer.daemon = True
            timer.start()

    if connected:
        connected(launch, control)
    process.deliver = deliver
    control.send(b".")
    if (layers := read_report(control.fileno())) is None:
        raise failure
    return layers
