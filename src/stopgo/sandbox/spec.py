"""The description of a sandbox. A confined command has nothing that is not named here."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from stopgo.core.errors import StopgoError

GATE_VARIABLE = "STOPGO_SOCKET"
"""Inside, names the socket that leads to the gate."""
PROXY_VARIABLE = "STOPGO_BROKER"
"""Inside, holds the broker's URL on the sandbox's own loopback. The usual proxy variables hold it too."""


class SandboxError(StopgoError):
    """The sandbox cannot be set up, so the command has not run. The message says how to get what is missing."""


@dataclass(frozen=True)
class Limits:
    """The resource limits of a confined command."""

    memory_mb: int = 8192
    file_mb: int = 4096
    open_files: int = 4096
    processes: int = 2048
    cpu_seconds: int | None = None


class Overlay(NamedTuple):
    """The folders of an overlay mount. Writes to the workspace land in `upper`, and the workspace stays as it is."""

    upper: Path
    work: Path


@dataclass(frozen=True)
class Confinement:
    """Everything that one sandbox grants and denies."""

    workspace: Path
    backend: str = "bubblewrap"
    mount_at: str | None = None
    """Where the workspace appears inside, if not at its own path."""
    cwd: str | None = None
    """The working directory inside the sandbox. The default is the workspace."""
    read: tuple[Path, ...] = ()
    write: tuple[Path, ...] = ()
    protect: tuple[Path, ...] = ()
    """Can be read, and not changed, moved or replaced, whatever else is granted."""
    hide: tuple[Path, ...] = ()
    """Can be neither read nor written, whatever else is granted."""
    placeholders: Mapping[Path, bytes] = field(default_factory=dict)
    """For a protected path that does not exist, the file that stands there meanwhile, in place of an empty folder."""
    disguise: Mapping[Path, bytes] = field(default_factory=dict)
    """Files that show this content inside, and are read-only."""
    env: Mapping[str, str] = field(default_factory=dict)
    """Added to a minimal PATH, HOME, TMPDIR, LANG and TERM. `{broker}` in a value stands for the broker's URL."""
    env_files: Mapping[str, bytes] = field(default_factory=dict)
    """Variables that each name a read-only file with this content, unless `env` sets them."""
    limits: Limits = Limits()
    overlay: Overlay | None = None
    gate: Path | None = None
    """A unix socket outside, to be reachable inside."""
    broker: Path | None = None
    """A unix socket outside that speaks HTTP, to be reachable inside as a TCP port."""
    ports: Path | None = None
    """A unix socket outside that hands over connections to ports inside."""
