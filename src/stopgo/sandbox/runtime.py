"""The back end for Anthropic's sandbox-runtime: Seatbelt on macOS, bubblewrap on Linux. It was never run on macOS."""

import json
import os
import re
import socket
import struct
import sys
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

from stopgo.sandbox import bubblewrap, control_socket, seccomp
from stopgo.sandbox.backend import OPEN_SOCKETS, OVERLAY, Backend, Launch, Limitation, find_program, safe_path
from stopgo.sandbox.pidfd import pidfd_open
from stopgo.sandbox.selftest import CHECKS
from stopgo.sandbox.spec import GATE_VARIABLE, Confinement, Limits, SandboxError
from stopgo.sandbox.waiting import end_namespace

_LINUX = sys.platform == "linux"
_INSTALL = "Install it outside the workspace: `npm install -g @anthropic-ai/sandbox-runtime`."
_MAC_SYSTEM = """/System /Library/Apple /Library/Developer /Library/Frameworks /opt/homebrew /dev /private/var/select
    /private/var/db/dyld /private/var/db/timezone /private/etc/hosts"""
_MAC_CHECKS = ("files", "read_only", "hidden", "network", "unix_sockets", "environment", "processes")
# sandbox-runtime makes these writable by default, and they are shared with other programs.
_SRT_SHARED = ("/tmp/claude", "/private/tmp/claude")
# On Linux, /tmp and /dev are private. Its other tmpfs mounts, and /proc, are writable until Landlock closes them.
_SCRATCH = ("/tmp", "/dev", "/proc/self/fd/1", "/proc/self/fd/2")


def _find(confinement: Confinement) -> str:
    program = find_program("srt", confinement, _INSTALL)
    find_program("node", confinement, "Install Node.js 20 or later.")
    if _LINUX:
        bubblewrap.BACKEND.find(confinement)
        for name in ("socat", "rg"):
            find_program(name, confinement, "sandbox-runtime uses it: `apt install socat ripgrep`.")
    return program


def _run(program: str, launch: Launch) -> dict[str, bool]:
    def paths(*kinds: str) -> list[str]:
        return [str(mount.source) for mount in launch.layout.mounts if mount.kind in kinds]

    confinement = launch.confinement
    selftest = launch.selftest
    # Seatbelt cannot mount, so the private folders lie in the scratch folder.
    home, temporary, srt_home = (selftest.folder / name for name in ("home", "tmp", "srt"))
    for folder in (home, temporary, srt_home):
        folder.mkdir()
    gate = [os.path.realpath(confinement.gate)] if confinement.gate else []
    env = {"TMPDIR": str(temporary), **confinement.env} | ({GATE_VARIABLE: gate[0]} if gate else {})
    links = {str(link): text for link, text in launch.layout.links.items()}
    control = str(selftest.shared / control_socket.NAME)
    command = selftest.write_instructions(
        replace(confinement, env=env, gate=None),
        replace(launch.layout, home=home),
        launch.argv,
        selftest.shared,
        checks=CHECKS if _LINUX else _MAC_CHECKS,
        optional=list(BACKEND.optional),
        # On Linux its filter forbids all unix sockets or none, and the gate needs one. So we load our own filter.
        filter=seccomp.program() if _LINUX else None,
        landlock=_LINUX,
        links=links if _LINUX else {},
        covers=paths("hide") if _LINUX else [],
        writable=[*paths("write"), *_SCRATCH] if _LINUX else [],
        sockets=[control, *gate],
        report=control,
        terminal=launch.terminal,
    )

    hidden = [*paths("hide"), str(selftest.shared / "hidden")]
    system = [] if _LINUX else [*_MAC_SYSTEM.split(), *links]
    files = {
        "denyRead": ["/", "/sys", *hidden],
        "allowRead": [*paths("read", "write"), *system, *gate, *map(str, (selftest.shared, home, temporary))],
        "allowWrite": [*paths("write"), str(home), str(temporary)],
        "denyWrite": [*map(str, launch.layout.protected), *hidden, *_SRT_SHARED],
    }
    for path in chain.from_iterable(files.values()):
        if re.search(r"[*?\[\]]", path):
            raise SandboxError(f"sandbox-runtime would take {path} for a pattern. Rename it, or use bubblewrap.")
    sockets = {"allowAllUnixSockets": True} if _LINUX else {"allowUnixSockets": [control, *gate]}
    settings = selftest.folder / "settings.json"
    network = {"allowedDomains": [], "deniedDomains": [], **sockets}
    settings.write_text(json.dumps({"network": network, "filesystem": files, "allowPty": launch.terminal}))
    outer = {"PATH": safe_path(confinement), "HOME": str(srt_home), "TMPDIR": str(srt_home)}
    argv = [program, "--settings", str(settings), "--", *command]
    return control_socket.run(
        launch, argv, outer, "It was tested with version 0.0.78.", _wait_for_namespace if _LINUX else None
    )


def _wait_for_namespace(launch: Launch, control: socket.socket) -> None:
    """Makes the cleanup wait for the PID namespace, since `srt` exits a moment before the last process inside does."""
    pid = struct.unpack("3i", control.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
    with suppress(FileNotFoundError, ProcessLookupError):
        ours = os.readlink("/proc/self/ns/pid")
        while os.readlink(f"/proc/{pid}/ns/pid") != ours:
            status = dict(row.split(":", 1) for row in Path(f"/proc/{pid}/status").read_text().splitlines())
            if status["NSpid"].split()[-1] == "1":
                first = pidfd_open(pid)
                launch.cleanup.callback(os.close, first)
                launch.cleanup.callback(end_namespace, first)
                return
            pid = int(status["PPid"])


BACKEND = Backend(
    "sandbox-runtime",
    _find,
    _run,
    cannot=(
        OVERLAY,
        Limitation("show the workspace at another path (`mount_at`)", lambda confinement: confinement.mount_at),
        Limitation("reach the broker", lambda confinement: confinement.broker),
        Limitation("open `ports`", lambda confinement: confinement.ports),
        Limitation("take the credentials out of git's config", lambda confinement: confinement.disguise),
        Limitation("limit memory on macOS", lambda each: not _LINUX and each.limits.memory_mb != Limits.memory_mb),
    ),
    optional={"unix_sockets": OPEN_SOCKETS} if _LINUX else {},
)
