"""What a host runs for each hook: python -I -S client.py HOST POLICY STATE NAME PRINCIPAL TIMEOUT IDLE

It hands the event to a warm process, starting one if need be. Python compiles it before every tool call, so it
imports only what is built in, and what is seldom needed lies in the files beside it.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import posix
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_BYTES = 16 * 1024 * 1024
PASSED_ON = (b"STOPGO_RUN", b"STOPGO_PRINCIPAL", b"STOPGO_TASK", b"HOME")


def main(host: str, policy: str, state: str, name: str, principal: str, timeout: str, idle: str, *_: str) -> None:
    payload = b""
    try:
        _signal.signal(_signal.SIGALRM, _give_up)
        _signal.setitimer(_signal.ITIMER_REAL, float(timeout) * 0.8)
        payload = sys.stdin.buffer.read(MAX_BYTES + 1)
        if state.startswith("~/"):
            state = posix.environ[b"HOME"].decode(errors="surrogateescape") + state[1:]
        if confined := posix.environ.get(b"STOPGO_SOCKET"):
            connection = _socket.socket(_socket.AF_UNIX)
            connection.connect(confined)
        else:
            connection = _connect(state, name) or _beside("starting")["start"](policy, state, name, idle, _connect)
        fields = [
            host.encode(),
            principal.encode(),
            timeout.encode(),
            *(posix.environ.get(key, b"") for key in PASSED_ON),
        ]
        connection.sendall(b"\0".join([*fields, payload]))
        connection.shutdown(_socket.SHUT_WR)
        answer = b""
        while chunk := connection.recv(65536):
            answer += chunk
        if not (answer.startswith(b"{") and answer.endswith(b"}\n")):
            raise OSError("stopgo's background process ended before it answered")
        _signal.setitimer(_signal.ITIMER_REAL, 0)
    except BaseException as error:
        _signal.setitimer(_signal.ITIMER_REAL, 0)
        answer = _beside("answers")["on_failure"](host, payload, f"{error} (see {state}/hooks/{name}.log).")
    sys.stdout.buffer.write(answer)
    sys.stdout.buffer.flush()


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
    main(*sys.argv[1:])
    posix._exit(0)
