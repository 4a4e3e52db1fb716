"""What the back ends have in common."""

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
from stopgo.sandbox.selftest import Trial
from stopgo.sandbox.spec import Confinement, SandboxError


@dataclass
class Launch:
    """One start, on its way through a back end."""

    confinement: Confinement
    argv: Sequence[str]
    layout: Layout
    trial: Trial
    stdio: tuple[Stream, Stream, Stream]
    terminal: bool
    cleanup: ExitStack
    """Runs, last in first out, once the back end's program has ended."""
    meanwhile: Callable[[], object]
    """The caller's own work. The back end calls it once, while the sandbox comes up."""
    process: Process | None = None
    line: socket.socket | None = None
    """Brings the report. The first process inside then waits for a zero byte before it runs the command."""

    def spawn(self, argv: Sequence[str], *, env: Mapping[str, str], pass_fds: Sequence[int] = ()) -> Process:
        stdin, stdout, stderr = self.stdio
        self.process = spawn(argv, stdin=stdin, stdout=stdout, stderr=stderr, env=env, pass_fds=pass_fds)
        return self.process


class Lack(NamedTuple):
    what: str
    """Completes "It cannot"."""
    needed_by: Callable[[Confinement], object]


class Backend(NamedTuple):
    name: str
    find: Callable[[Confinement], str]
    """The program's path. Raises SandboxError, which says how to get it."""
    run: Callable[[str, Launch], dict[str, bool]]
    """Spawns the program, and returns the report from inside."""
    cannot: Sequence[Lack]
    optional: Mapping[str, str]
    """The layers that it may lack and still start, each with what follows from that."""
    terminal: bool = True
    """Whether a pseudo-terminal can be the command's controlling terminal."""


OVERLAY = Lack("stage writes on an overlay", lambda confinement: confinement.overlay)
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
