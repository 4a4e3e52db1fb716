"""Lets the user reach a server inside the sandbox, from the machine's loopback.

The init process keeps one connection waiting on a unix socket. For each visitor we send it a port's number, and it
connects that to the port inside. So connections start only from outside.
"""

import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from stopgo.sandbox.spec import SandboxError

MAX_CONNECTIONS = 128
_CHUNK = 1 << 16
_WAIT_SECONDS = 10


@contextmanager
def forwarded(ports: Sequence[int], path: Path) -> Iterator[dict[int, int]]:
    """Listens at `path`. Gives the port outside for each port inside, which is the same one unless that is taken."""
    with ExitStack() as stack:
        try:
            inside = stack.enter_context(socket.socket(socket.AF_UNIX))
            inside.bind(str(path))
            inside.listen()
            listeners = {port: stack.enter_context(_listen(port)) for port in dict.fromkeys(ports)}
        except OSError as error:
            raise SandboxError(f"`ports` cannot be opened, so nothing was run: {error}.") from None
        inside.settimeout(_WAIT_SECONDS)
        free_slots = threading.BoundedSemaphore(MAX_CONNECTIONS)
        for port, listener in listeners.items():
            stack.callback(_shut, listener, socket.SHUT_RDWR)  # Closing alone would not end a waiting accept.
            _in_thread(_accept, listener, inside, port, free_slots)
        yield {port: listener.getsockname()[1] for port, listener in listeners.items()}


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError:
        return socket.create_server(("127.0.0.1", 0))


def _accept(listener: socket.socket, inside: socket.socket, port: int, free_slots: threading.Semaphore) -> None:
    def serve(visitor: socket.socket) -> None:
        with visitor, suppress(OSError), inside.accept()[0] as server:
            server.sendall(port.to_bytes(2, "big"))
            visitor.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            upward = _in_thread(_copy, visitor, server)
            _copy(server, visitor)
            upward.join()
        free_slots.release()

    with suppress(OSError):
        while True:
            visitor = listener.accept()[0]
            free_slots.acquire()
            _in_thread(serve, visitor)


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(_CHUNK):
            sink.sendall(data)
    _shut(sink, socket.SHUT_WR)


def _shut(connection: socket.socket, how: int) -> None:
    with suppress(OSError):
        connection.shutdown(how)


def _in_thread(function: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=function, args=arguments, name="stopgo-ports", daemon=True)
    thread.start()
    return thread
