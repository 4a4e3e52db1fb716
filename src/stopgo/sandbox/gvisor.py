"""The gVisor back end, in which a kernel in user space answers the command's system calls."""

import json
import os
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from stopgo.sandbox import control_socket, seccomp
from stopgo.sandbox.backend import OPEN_SOCKETS, OVERLAY, Backend, Launch, Limitation, find_program
from stopgo.sandbox.layout import STOPGO_FOLDER
from stopgo.sandbox.selftest import CHECKS
from stopgo.sandbox.spec import Confinement, Limits, SandboxError

_FLAGS = "--rootless --network=none --ignore-cgroups --host-uds=open"


def _find(confinement: Confinement) -> str:
    if sys.platform != "linux":
        raise SandboxError('gVisor runs only on Linux. Set `backend = "sandbox-runtime"` under [sandbox].')
    return find_program("runsc", confinement, "Install gVisor: `apt install runsc`.")


def _run(program: str, launch: Launch) -> dict[str, bool]:
    bundle = launch.selftest.folder / "bundle"
    root = bundle / "root"
    root.mkdir(parents=True)
    for link, text in launch.layout.links.items():
        place = root / link.relative_to("/")
        place.parent.mkdir(parents=True, exist_ok=True)
        place.symlink_to(text)
    command = launch.selftest.write_instructions(
        launch.confinement,
        launch.layout,
        launch.argv,
        checks=CHECKS,
        optional=list(BACKEND.optional),
        unwritable=[],  # Its /proc is not the host's.
        links={str(link): text for link, text in launch.layout.links.items()},
        filter=seccomp.program(),
        report=str(STOPGO_FOLDER / "selftest" / control_socket.NAME),
    )
    nothing: dict[str, list[str]] = {kind: [] for kind in ("bounding", "effective", "inheritable", "permitted")}
    spec = {
        "ociVersion": "1.0.0",
        "hostname": "sandbox",
        "root": {"path": str(root), "readonly": True},
        # Rootless gVisor maps the user to 0.
        "process": {"args": command, "cwd": "/", "user": {"uid": 0, "gid": 0}, "capabilities": nothing},
        "mounts": list(_mounts(launch)),
        "linux": {"namespaces": [{"type": kind} for kind in ("pid", "network", "ipc", "uts", "mount")]},
    }
    (bundle / "config.json").write_text(json.dumps(spec))
    name = f"stopgo-{os.urandom(8).hex()}"
    argv = [program, *_FLAGS.split(), f"--root={bundle / 'state'}", "run", f"--bundle={bundle}", name]
    _pipe_files(launch)
    return control_socket.run(
        launch, argv, {}, "It needs user namespaces, ptrace, and a release from December 2022 on."
    )


def _pipe_files(launch: Launch) -> None:
    """gVisor writes to a regular file from its beginning, over what is there. So it gets a pipe instead."""
    streams = list(launch.stdio)
    pipes: dict[tuple[int, int], int] = {}
    for number in (1, 2):
        stream = streams[number]
        if stream is None:
            stream = number
        descriptor = stream if isinstance(stream, int) else stream.fileno()
        if descriptor < 0:
            continue
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            continue
        file = (status.st_dev, status.st_ino)
        if file not in pipes:
            reader, pipes[file] = os.pipe()
            copier = threading.Thread(target=_copy, args=(reader, os.dup(descriptor)), daemon=True)
            copier.start()
            launch.cleanup.callback(copier.join)
            launch.cleanup.callback(os.close, pipes[file])
        streams[number] = pipes[file]
    launch.stdio = (streams[0], streams[1], streams[2])


def _copy(reader: int, file: int) -> None:
    with suppress(OSError), open(reader, "rb", buffering=0) as source, open(file, "wb") as sink:
        while data := source.read(65536):
            sink.write(data)
            sink.flush()


def _mounts(launch: Launch) -> Iterator[dict[str, Any]]:
    def mount(kind: str, source: str | Path, target: str | Path, *options: str) -> dict[str, Any]:
        return {"type": kind, "source": str(source), "destination": str(target), "options": options}

    yield mount("proc", "proc", "/proc")
    for each in (*launch.layout.mounts, *launch.selftest.mounts(launch.confinement, launch.layout)):
        if each.kind == "empty":
            yield mount("tmpfs", "tmpfs", each.target)
        else:
            source = launch.selftest.blank(each.source) if each.kind == "hide" else each.source
            yield mount("bind", source, each.target, "rbind", "rw" if each.writable else "ro")


BACKEND = Backend(
    "gvisor",
    _find,
    _run,
    cannot=(
        OVERLAY,
        Limitation("limit memory", lambda confinement: confinement.limits.memory_mb != Limits.memory_mb),
        Limitation("limit processes", lambda confinement: confinement.limits.processes != Limits.processes),
    ),
    optional={"unix_sockets": OPEN_SOCKETS},
    terminal=False,
)
