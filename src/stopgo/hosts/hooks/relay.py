"""Hands a hook's event to the background process, starting one if need be. client.py runs this as its own code.

It is loaded before every tool call, so it imports only what is built in. What is seldom needed lies beside it.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import posix
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_BYTES = 16 * 1024 * 1024
PASSED_ON = (b"STOPGO_RUN", b"STOPGO_PRINCIPAL", b"STOPGO_TASK", b"STOPGO_SCOPE", b"STOPGO_PARENT_RUN", b"HOME")
RESTART = b"restart\n"
"""The answer of a background process whose code was replaced. It has judged nothing, and is about to exit."""
BLOCKS = 3
"""The exit status for a block, which the installed command turns into 2. Python exits 2 if client.py is gone."""
ANY_EVENT = "any-event"
"""Says that the installed command handles BLOCKS on every event. An older one does so only before a call."""


def main(host: str, policy: str, state: str, name: str, principal: str, timeout: str, idle: str, *more: str) -> int:
    payload = b""
    try:
        _signal.signal(_signal.SIGALRM, _give_up)
        _signal.setitimer(_signal.ITIMER_REAL, float(timeout) * 0.8)
        payload = sys.stdin.buffer.read(MAX_BYTES + 1)
        if state.startswith("~/"):
            state = posix.environ[b"HOME"].decode(errors="surrogateescape") + state[1:]
        scope = "\n".join(more[1:]).encode()
        fields = [host.encode(), principal.encode(), timeout.encode(), scope, *map(_variable, PASSED_ON), payload]
        answer = RESTART
        while answer == RESTART:
            if confined := _variable(b"STOPGO_SOCKET"):
                connection = _socket.socket(_socket.AF_UNIX)
                connection.connect(confined)
            else:
                _retire_if_older(f"{state}/hooks/{name}.sock")
                connection = _connect(state, name) or _beside("starting")["start"](policy, state, name, idle, _connect)
            answer = _exchange(connection, b"\0".join(fields))
        if not (answer.startswith(b"{") and answer.endswith(b"}\n")):
            raise OSError("stopgo's background process ended before it answered")
        _signal.setitimer(_signal.ITIMER_REAL, 0)
    except BaseException as error:
        _signal.setitimer(_signal.ITIMER_REAL, 0)
        answer = _beside("answers")["on_failure"](host, payload, f"{error} (see {state}/hooks/{name}.log).")
    sys.stdout.buffer.write(answer)
    sys.stdout.buffer.flush()
    return _status(answer, may_block=ANY_EVENT in more or b'"BeforeTool"' in payload)


def _variable(key: bytes) -> bytes:
    """On GitHub Actions, Gemini lets through only the variables that have its own prefix."""
    return posix.environ.get(key) or posix.environ.get(b"GEMINI_CLI_" + key, b"")


def _exchange(connection: "_socket.socket", request: bytes) -> bytes:
    connection.sendall(request)
    connection.shutdown(_socket.SHUT_WR)
    answer = b""
    while chunk := connection.recv(65536):
        answer += chunk
    connection.close()
    return answer


def _status(answer: bytes, *, may_block: bool) -> int:
    """The exit status. A host cannot read the JSON if its shell printed a line first, so a block also uses stderr."""
    # Quotes inside a JSON string are escaped, so no reason can pass for one of these keys.
    text = answer.decode()
    denies = text.startswith('{"hookSpecificOutput":{"hookEventName":"Pre') and '"permissionDecision":"deny"' in text
    if not (denies or (may_block and text.startswith('{"decision":'))):
        return 0
    from _json import scanstring  # The json package takes as long to load as all the rest of a call.

    reason = scanstring(text.partition('eason":"')[2], 0)[0]
    posix.write(2, reason.encode(errors="replace") + b"\n")
    return BLOCKS


def _retire_if_older(address: str) -> None:
    """A process of an earlier release does not notice an upgrade. Removing its socket makes it exit."""
    try:
        if posix.stat(address).st_ctime_ns < posix.stat(__file__).st_ctime_ns:
            posix.unlink(address)
    except FileNotFoundError:
        return


def _give_up(*_: object) -> None:
    raise RuntimeError("stopgo did not answer in time")


def _connect(state: str, name: str) -> "_socket.socket | None":
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        posix.chdir(f"{state}/hooks")  # A socket's path is limited to about 100 bytes.
        connection.connect(f"{name}.sock")
    except (FileNotFoundError, ConnectionRefusedError):
        connection.close()
        return None
    return connection


def _beside(name: str) -> "dict[str, Any]":
    from runpy import run_path

    return run_path(f"{__file__.rpartition('/')[0]}/{name}.py")


if __name__ == "__main__":
    posix._exit(main(*sys.argv[1:]))
