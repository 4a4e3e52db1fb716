"""What the back ends have in common."""

import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from stopgo.sandbox.layout import Layout
from stopgo.sandbox.process import Process, Stream, spawn
from stopgo.sandbox.spec import Confinement, SandboxError
from stopgo.sandbox.trial import Trial

START_SECONDS = 30.0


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
    """Runs once every process inside has ended."""
    process: Process | None = None

    def spawn(self, argv: Sequence[str], *, env: Mapping[str, str], pass_fds: Sequence[int] = ()) -> Process:
        stdin, stdout, stderr = self.stdio
        self.process = spawn(argv, stdin=stdin, stdout=stdout, stderr=stderr, env=env, pass_fds=pass_fds)
        return self.process


@dataclass(frozen=True)
class Backend:
    name: str
    find: Callable[[], str]
    """The program's path. Raises SandboxError, which says how to get it."""
    run: Callable[[str, Launch], dict[str, bool]]
    """Spawns the program, and returns the report from inside."""
    cannot: Mapping[str, str]
    """The fields of a Confinement that it refuses, each with what is lacking."""
    optional: Mapping[str, str]
    """The layers that it may lack and still start, each with what follows from that."""


def find_program(name: str, fix: str) -> str:
    # A relative folder on PATH would let a file in the workspace pose as the sandbox.
    folders = [folder for folder in os.get_exec_path() if os.path.isabs(folder)]
    if found := shutil.which(name, path=os.pathsep.join(folders)):
        return found
    raise SandboxError(f"The sandbox needs `{name}`, which is not on PATH, so nothing was run. {fix}")
