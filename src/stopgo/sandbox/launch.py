"""Starts a command in a sandbox. If the sandbox fails its self-test, the command does not run."""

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
from stopgo.sandbox.selftest import SelfTest
from stopgo.sandbox.spec import Confinement, SandboxError

BACKENDS = {"bubblewrap": "bubblewrap", "gvisor": "gvisor", "sandbox-runtime": "runtime"}


class Confined(NamedTuple):
    """A command that is running in a sandbox."""

    process: subprocess.Popen[bytes]
    """Its status is the command's, or 128 plus the signal that ended it. Its signals go to the command.

    When `wait` returns, every process inside has ended and the overlay is unmounted.
    """
    layers: dict[str, bool]
    """Whether each check of the self-test passed."""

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
    """Starts the command, or raises SandboxError without running it if the sandbox fails its self-test.

    `meanwhile` is called while the sandbox comes up, and `record` once it has passed. The command waits for both, and
    does not run if either raises.
    """
    backend = backend_named(confinement.backend)
    _check_request(backend, confinement, argv)
    with ExitStack() as cleanup:
        launch = None
        try:
            program = backend.find(confinement)
            layout = lay_out(confinement, lambda path: reserve(path, cleanup, confinement.placeholders.get(path)))
            interactive = backend.terminal and stdin is None and stdout is None and terminal.in_foreground()
            stdio = terminal.open_terminal(stderr, cleanup) if interactive else (stdin, stdout, stderr)
            launch = Launch(confinement, argv, layout, SelfTest(cleanup), stdio, interactive, cleanup, meanwhile)
            layers = backend.run(program, launch)
            if failed := [name for name, passed in layers.items() if not passed and name not in backend.optional]:
                raise SandboxError(
                    f"The sandbox failed its self-test ({', '.join(failed)}), so nothing was run. "
                    "`stopgo doctor` says more."
                )
            launch.selftest.finish()
            record(layers)
            assert launch.control
            launch.control.sendall(b"\0")
        except BaseException as error:
            output = _abandon(launch.process, cleanup) if launch and launch.process else ""
            if isinstance(error, OSError):
                raise SandboxError(f"The sandbox could not be set up, so nothing was run: {error}") from None
            if isinstance(error, SandboxError) and output:
                raise SandboxError(f"{error}\n{output}") from None
            raise
        assert launch.process
        launch.process.adopt(cleanup)
        return Confined(launch.process, layers)


def _check_request(backend: Backend, confinement: Confinement, argv: Sequence[str]) -> None:
    if not argv or not argv[0] or any("\0" in word for word in argv):
        raise SandboxError("There is no command to run, or it holds a NUL character.")
    if not find_spec("_ctypes"):
        raise SandboxError("This Python was built without ctypes, which the sandbox needs. Use another Python.")
    for limitation in backend.cannot:
        if limitation.needed_by(confinement):
            raise SandboxError(f"The {backend.name} back end cannot {limitation.what}. Use bubblewrap, or do without.")
    for path in (confinement.gate, confinement.broker, confinement.ports):
        if path and not path.is_socket():
            raise SandboxError(f"{path} is not a socket, so the command could not reach it.")


def _abandon(process: Process, cleanup: ExitStack) -> str:
    """Kills a sandbox that failed to start, and returns its output, since the caller will never get its pipes."""
    process.adopt(cleanup)
    process.kill()
    process.wait()
    output = b""
    for stream in (process.stdout, process.stderr):
        if stream:
            os.set_blocking(stream.fileno(), False)
            with stream, suppress(BlockingIOError):
                output += os.read(stream.fileno(), 2000)
    if process.stdin:
        process.stdin.close()
    return output.decode(errors="replace").strip()
