"""Starts a command inside a fence, or not at all."""

import os
import subprocess
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from importlib import import_module
from importlib.util import find_spec
from typing import NamedTuple

from stopgo.core.errors import did_you_mean
from stopgo.sandbox import terminal
from stopgo.sandbox.backend import Backend, Launch
from stopgo.sandbox.layout import lay_out
from stopgo.sandbox.placeholders import reserve
from stopgo.sandbox.process import Process, Stream
from stopgo.sandbox.selftest import Trial
from stopgo.sandbox.spec import Confinement, SandboxError

BACKENDS = {"bubblewrap": "bubblewrap", "gvisor": "gvisor", "sandbox-runtime": "runtime"}


class Confined(NamedTuple):
    process: subprocess.Popen[bytes]
    """Its status is the command's, or 128 plus the signal that ended it. Its signals go to the command.

    When `wait` returns, every process inside has ended and the overlay is unmounted.
    """
    layers: dict[str, bool]
    """What the check from inside found."""

    def kill(self) -> None:
        """Ends every process inside, and waits for that."""
        self.process.kill()
        self.process.wait()


def backend_named(name: str) -> Backend:
    if name not in BACKENDS:
        raise SandboxError(f"There is no sandbox back end `{name}`.{did_you_mean(name, BACKENDS)}")
    backend: Backend = import_module(f"stopgo.sandbox.{BACKENDS[name]}").BACKEND
    return backend


def start(
    confinement: Confinement,
    argv: Sequence[str],
    *,
    stdin: Stream = None,
    stdout: Stream = None,
    stderr: Stream = None,
    meanwhile: Callable[[], object] = lambda: None,
    record: Callable[[dict[str, bool]], object] = lambda layers: None,
) -> Confined:
    """Raises SandboxError, and the command has not run, unless the fence held when it was tried from inside.

    `meanwhile` is called while the sandbox comes up, and `record` once it has held. The command waits for both,
    and does not run if either raises.
    """
    backend = backend_named(confinement.backend)
    _check_request(backend, confinement, argv)
    with ExitStack() as cleanup:
        launch = None
        try:
            program = backend.find(confinement)
            layout = lay_out(confinement, lambda path: reserve(path, cleanup))
            interactive = backend.terminal and stdin is None and stdout is None and terminal.in_foreground()
            stdio = terminal.lend(stderr, cleanup) if interactive else (stdin, stdout, stderr)
            launch = Launch(confinement, argv, layout, Trial(cleanup), stdio, interactive, cleanup, meanwhile)
            layers = backend.run(program, launch)
            if failed := [name for name, held in layers.items() if not held and name not in backend.optional]:
                raise SandboxError(
                    f"The sandbox did not hold when it was tried ({', '.join(failed)}), so nothing was run. "
                    "`stopgo doctor` says more."
                )
            launch.trial.finish()
            record(layers)
            assert launch.line
            launch.line.sendall(b"\0")
        except BaseException as error:
            said = _abandon(launch.process, cleanup) if launch and launch.process else ""
            if isinstance(error, OSError):
                raise SandboxError(f"The sandbox could not be set up, so nothing was run: {error}") from None
            if isinstance(error, SandboxError) and said:
                raise SandboxError(f"{error}\n{said}") from None
            raise
        assert launch.process
        launch.process.adopt(cleanup)
        return Confined(launch.process, layers)


def _check_request(backend: Backend, confinement: Confinement, argv: Sequence[str]) -> None:
    if not argv or not argv[0] or any("\0" in word for word in argv):
        raise SandboxError("There is no command to run, or it holds a NUL character.")
    if not find_spec("_ctypes"):
        raise SandboxError("This Python was built without ctypes, which the sandbox needs. Use another Python.")
    for lack in backend.cannot:
        if lack.needed_by(confinement):
            raise SandboxError(f"The {backend.name} back end cannot {lack.what}. Use bubblewrap, or do without.")
    for path in (confinement.gate, confinement.broker):
        if path and not path.is_socket():
            raise SandboxError(f"{path} is not a socket, so the command could not reach it.")


def _abandon(process: Process, cleanup: ExitStack) -> str:
    """Ends a start that failed, and returns what it wrote to pipes that the caller will never get."""
    process.adopt(cleanup)
    process.kill()
    process.wait()
    said = b""
    for stream in (process.stdout, process.stderr):
        if stream:
            os.set_blocking(stream.fileno(), False)
            with stream, suppress(BlockingIOError):
                said += os.read(stream.fileno(), 2000)
    if process.stdin:
        process.stdin.close()
    return said.decode(errors="replace").strip()
