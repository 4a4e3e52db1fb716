"""The gateway on standard input and output."""

import logging
import os
import queue
import select
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.gate.engine import Engine
from stopgo.gate.request import RunContext
from stopgo.hosts.mcp import wire
from stopgo.hosts.mcp.connection import PendingRequest
from stopgo.hosts.mcp.servers import Servers
from stopgo.hosts.mcp.session import Session, check_named_tools

QUIET_SECONDS = 2.0
"""If no message has come by then, someone is trying the command by hand, so check the policy and report errors."""
_EXIT_SECONDS = 2.0
"""How long the outcomes of running calls may take to be recorded, once the gateway is told to stop."""
log = logging.getLogger("stopgo")


def private_stdio() -> tuple[IO[bytes], IO[bytes]]:
    """Move the agent's pipes to new descriptors, where a `print` or `input` in a policy cannot reach them."""
    source = os.fdopen(os.dup(0), "rb")
    sink = os.fdopen(os.dup(1), "wb")
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return source, sink


def serve(
    engine: Engine, run_context: RunContext, servers: Callable[[], Servers], source: IO[bytes], sink: IO[bytes]
) -> None:
    """Relay until the agent hangs up. Raises StopgoError if the servers or the policy do not start."""
    ended: queue.SimpleQueue[StopgoError | None] = queue.SimpleQueue()
    writing = threading.Lock()

    def send(message: wire.Json, pending: PendingRequest | None) -> None:
        line = jsonio.dumps(message) + b"\n"
        with writing, suppress(OSError):
            sink.write(line)
            sink.flush()

    def read() -> None:
        try:
            if not select.select([source], [], [], QUIET_SECONDS)[0] or not source.peek(1):  # type: ignore[attr-defined]
                _check_alone(engine, run_context, spare)
            for line in wire.read_lines(source):
                session.receive(line)
            session.drain()
        except StopgoError as error:
            ended.put(error)
        except Exception:
            log.exception("The gateway failed.")
            ended.put(StopgoError("The gateway has stopped."))
        finally:
            ended.put(None)

    upstreams = servers()
    spare = servers()
    session = Session(engine, run_context, upstreams, send, ended.put, answers_first=True)
    engine.policy.on_change = session.tools_changed
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_: ended.put(None))
    threading.Thread(target=read, daemon=True).start()
    error = ended.get() or session.failure
    upstreams.close()
    session.abort(_EXIT_SECONDS)
    spare.close()
    if error:
        raise error


def _check_alone(engine: Engine, run_context: RunContext, servers: Servers) -> None:
    servers.on_tools = engine.policy.offer
    servers.survey(need_all=False)
    check_named_tools(engine.policy.current(), run_context, servers)
