"""The one socket from inside the sandbox to the gate. It takes hook events and MCP, and nothing that approves.

The run, the principal, the task and the scope are those of `stopgo run`, whatever comes through.
"""

import logging
import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError

if TYPE_CHECKING:
    from stopgo.gate.engine import Engine
    from stopgo.gate.request import RunContext

MCP = b"mcp\0"
MAX_CONNECTIONS = 64
log = logging.getLogger("stopgo")


@contextmanager
def gate_socket(
    gate: "Callable[[], tuple[Engine, RunContext]]", folder: Path, news: Callable[[], str] = str
) -> Iterator[Path]:
    """Listen in `folder` for as long as the context lasts. Gives the socket's path.

    `news` gives what the agent should be told after a tool call.
    """
    path = folder / "gate.sock"
    free_slots = threading.BoundedSemaphore(MAX_CONNECTIONS)
    closers: list[Callable[[], None]] = []

    def answer(connection: socket.socket) -> None:
        try:
            with connection, connection.makefile("rb") as stream, suppress(OSError, ValueError):
                if (start := stream.read(len(MCP))) == MCP:
                    _relay(*gate(), stream, connection, closers)
                else:
                    connection.sendall(_hook(*gate(), start + stream.read(jsonio.MAX_BYTES + 1_000_000), news))
        except StopgoError as error:
            log.error("%s", error)
        finally:
            free_slots.release()

    def accept() -> None:
        with suppress(OSError):
            while free_slots.acquire():
                threading.Thread(target=answer, args=(listener.accept()[0],), daemon=True).start()

    with socket.socket(socket.AF_UNIX) as listener:
        with open_folder(folder) as short:  # A socket's path is limited to about 100 bytes.
            listener.bind(f"{short}/{path.name}")
        listener.listen(MAX_CONNECTIONS)
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield path
        finally:
            for close in list(closers):
                close()


@contextmanager
def open_folder(folder: Path) -> Iterator[str]:
    """A short path to the folder, through /proc where there is one."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{descriptor}" if os.path.isdir("/proc/self/fd") else str(folder)
    finally:
        os.close(descriptor)


def pass_through(path: str, source: IO[bytes], sink: IO[bytes]) -> None:
    """Inside the sandbox, `stopgo gateway` is only a pipe to the gateway outside."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(path)
        connection.sendall(MCP)

        def upward() -> None:
            with suppress(OSError):
                while data := os.read(source.fileno(), 65536):
                    connection.sendall(data)
                connection.shutdown(socket.SHUT_WR)

        threading.Thread(target=upward, daemon=True).start()
        while data := connection.recv(65536):
            sink.write(data)
            sink.flush()


def _hook(engine: "Engine", run_context: "RunContext", request: bytes, news: Callable[[], str]) -> bytes:
    from stopgo.hosts.hooks.handler import Hooks, Operator
    from stopgo.hosts.hooks.relay import PASSED_ON
    from stopgo.hosts.hooks.settings import HOSTS

    host, _, timeout, installed_scope, _, _, _, scope, *_, payload = request.split(b"\0", 4 + len(PASSED_ON))
    if host.decode() not in HOSTS or not 0 < float(timeout) < 3600:
        return b""
    operator = Operator(
        run_context.principal,
        run_context.run,
        home=run_context.home,
        host_timeout=float(timeout),
        confined=True,
        # The run has started, so a scope that it lacks is an error, and is never dropped in silence.
        scope=tuple(os.fsdecode(installed_scope).splitlines()),
        scope_variable=os.fsdecode(scope),
    )
    answer = Hooks.over(engine, run_context.lookups).handle(host.decode(), payload, operator)
    return _with_news(answer, payload, news)


def _with_news(answer: bytes, payload: bytes, news: Callable[[], str]) -> bytes:
    """Adds the news to a tool's result, unless the hook has something to say about that result itself."""
    from stopgo.hosts.hooks.events import AFTER_EVENTS

    with suppress(jsonio.BadJson):
        if jsonio.loads(answer) == {} and isinstance(event := jsonio.loads(payload), dict):
            name = event.get("hook_event_name")
            if name in AFTER_EVENTS and (text := news()):
                output = {"hookEventName": name, "additionalContext": text}
                return jsonio.dumps_ascii({"hookSpecificOutput": output}).encode() + b"\n"
    return answer


def _relay(
    engine: "Engine",
    run_context: "RunContext",
    stream: IO[bytes],
    connection: socket.socket,
    closers: list[Callable[[], None]],
) -> None:
    from stopgo.hosts.mcp import wire
    from stopgo.hosts.mcp.servers import Servers
    from stopgo.hosts.mcp.session import Session

    writing = threading.Lock()

    def send(message: wire.Json, _: object) -> None:
        with writing, suppress(OSError):
            connection.sendall(jsonio.dumps(message) + b"\n")

    def fail(error: StopgoError) -> None:
        log.error("%s", error)
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)

    source = engine.policy.source
    servers = Servers.of(source.config, source.folder.path, state=engine.ledger.db.folder)
    closers.append(servers.close)
    try:
        session = Session(engine, run_context, servers, send, fail)
        for line in wire.read_lines(stream):
            session.receive(line)
        session.drain()
    finally:
        servers.close()
        closers.remove(servers.close)
