"""The interface that each sandbox back end implements, and how a back end finds its program."""

import os
import shutil
import socket
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from stopgo.sandbox.layout import Layout
from stopgo.sandbox.paths import trace, within
from stopgo.sandbox.process import Process, Stream, spawn
from stopgo.sandbox.selftest import SelfTest
from stopgo.sandbox.spec import Confinement, SandboxError


@dataclass
class Launch:
    """The state of one sandbox while a back end starts it."""

    confinement: Confinement
    argv: Sequence[str]
    layout: Layout
    selftest: SelfTest
    stdio: tuple[Stream, Stream, Stream]
    terminal: bool
    cleanup: ExitStack
    """Runs, last in first out, once the back end's program has ended."""
    meanwhile: Callable[[], object]
    """The caller's own work. The back end calls it once, while the sandbox comes up."""
    process: Process | None = None
    control: socket.socket | None = None
    """The socket that carries the self-test's results. The init process then waits on it for a zero byte."""

    def spawn(self, argv: Sequence[str], *, env: Mapping[str, str], pass_fds: Sequence[int] = ()) -> Process:
        stdin, stdout, stderr = self.stdio
        self.process = spawn(argv, stdin=stdin, stdout=stdout, stderr=stderr, env=env, pass_fds=pass_fds)
        return self.process


class Limitation(NamedTuple):
    """A feature that a back end does not have."""

    what: str
    """Completes the sentence "The back end cannot ..."."""
    needed_by: Callable[[Confinement], object]


class Backend(NamedTuple):
    """One way to build a sandbox, such as bubblewrap or gVisor."""

    name: str
    find: Callable[[Confinement], str]
    """The program's path. Raises SandboxError, which says how to get it."""
    run: Callable[[str, Launch], dict[str, bool]]
    """Starts the program, and returns the result of each check of the self-test."""
    cannot: Sequence[Limitation]
    optional: Mapping[str, str]
    """The checks that may fail without stopping the start, each with what that failure means for the user."""
    terminal: bool = True
    """Whether a pseudo-terminal can be the command's controlling terminal."""


OVERLAY = Limitation("stage writes on an overlay", lambda confinement: confinement.overlay)
OPEN_SOCKETS = (
    "A unix socket that a program outside opens in the workspace or a grant, after the start, can be reached."
)


def safe_path(confinement: Confinement) -> str:
    """PATH, without the folders where an earlier command could have left a program that poses as the sandbox."""
    return os.pathsep.join(folder for folder in os.get_exec_path() if _is_safe(folder, confinement))


def find_program(name: str, confinement: Confinement, fix: str) -> str:
    found = shutil.which(name, path=safe_path(confinement))
    if found and _is_safe(found, confinement):
        return found
    where = "lies where the command can write" if shutil.which(name) else "is not on PATH"
    raise SandboxError(f"The sandbox needs `{name}`, which {where}, so nothing was run. {fix}")


def _is_safe(path: str, confinement: Confinement) -> bool:
    real, links = trace(Path(path))
    writable = [trace(folder)[0] for folder in (confinement.workspace, *confinement.write)]
    return os.path.isabs(path) and not any(within(step, top) for step in (real, *links) for top in writable)
