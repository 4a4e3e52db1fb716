"""Waiting for a sandbox to report, and to end."""

import os
import select
import signal
from contextlib import suppress

from stopgo.sandbox.pidfd import pidfd_send_signal

START_SECONDS = 30.0


def ready(descriptor: int, seconds: float | None) -> bool:
    waiting = select.poll()
    waiting.register(descriptor, select.POLLIN)
    return bool(waiting.poll(seconds and seconds * 1000))


def read_until(descriptor: int, end: str) -> str:
    text = ""
    while end not in text and ready(descriptor, START_SECONDS) and (more := os.read(descriptor, 4096)):
        text += more.decode(errors="replace")
    return text


def read_report(descriptor: int) -> dict[str, bool] | None:
    text = read_until(descriptor, "end\n")
    if not text.endswith("end\n"):
        return None
    return {line[:-2]: line.endswith("=1") for line in text.splitlines()[:-1]}


def end_namespace(first: int) -> None:
    """Kills a PID namespace by the pidfd of its first process, and waits.

    That process ends only after all the others.
    """
    with suppress(ProcessLookupError):
        pidfd_send_signal(first, signal.SIGKILL)
    ready(first, None)
