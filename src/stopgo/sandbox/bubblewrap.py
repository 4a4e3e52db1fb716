"""The default back end: namespaces through bubblewrap, a system call filter, and Landlock for unix sockets."""

import fcntl
import os
import re
import socket
import sys
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, suppress

from stopgo.sandbox import bubblewrap_build, seccomp
from stopgo.sandbox.backend import OPEN_SOCKETS, Backend, Launch, find_program
from stopgo.sandbox.paths import SCRATCH
from stopgo.sandbox.pidfd import pidfd_open, pidfd_send_signal
from stopgo.sandbox.selftest import CHECKS
from stopgo.sandbox.spec import Confinement, SandboxError
from stopgo.sandbox.waiting import end_namespace, read_report, read_until

_ISOLATION = """--unshare-all --unshare-user --disable-userns --cap-drop ALL --new-session --die-with-parent
    --as-pid-1 --hostname sandbox --chdir /"""


def _find(confinement: Confinement) -> str:
    if sys.platform != "linux":
        raise SandboxError('bubblewrap runs only on Linux. Set `backend = "sandbox-runtime"` under [sandbox].')
    program = find_program("bwrap", confinement, bubblewrap_build.INSTALL)
    bubblewrap_build.check(program, overlay=confinement.overlay is not None)
    return program


def _run(program: str, launch: Launch) -> dict[str, bool]:
    with ExitStack() as ours:
        with ExitStack() as theirs:  # Our copies of the child's descriptors, closed once it has started.

            def for_child(descriptor: int) -> int:
                # Moved above 2, so that it cannot take the place of a standard stream that is closed here.
                moved = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, 3)
                os.close(descriptor)
                theirs.callback(os.close, moved)
                return moved

            def pipe() -> tuple[int, int]:
                reader, writer = os.pipe()
                ours.callback(os.close, reader)
                return reader, for_child(writer)

            def data(content: bytes) -> int:
                with tempfile.TemporaryFile(dir=SCRATCH) as file:  # Some builds of Python have no os.memfd_create.
                    file.write(content)
                    file.seek(0)
                    return for_child(os.dup(file.fileno()))

            control, far = socket.socketpair()
            launch.control = launch.cleanup.enter_context(control)
            report_end = for_child(far.detach())
            info, info_end = pipe()
            rules = data(seccomp.program())
            options = [*_ISOLATION.split(), "--seccomp", str(rules), "--info-fd", str(info_end), *_mounts(launch)]
            # The options go through a descriptor, because other users can read a command line.
            packed = data(b"".join(os.fsencode(option) + b"\0" for option in options))
            passed = (report_end, info_end, rules, packed)
            command = launch.selftest.write_instructions(
                launch.confinement,
                launch.layout,
                launch.argv,
                checks=CHECKS,
                optional=list(BACKEND.optional),
                landlock=True,
                report=report_end,
                terminal=launch.terminal,
                last_descriptor=max(passed),
            )
            # --clearenv would leave the environment readable in the first process.
            process = launch.spawn([program, "--args", str(packed), *command], env={}, pass_fds=passed)
        if first := re.search(r'"child-pid": *(\d+)', read_until(info, "}")):
            with suppress(ProcessLookupError):
                handle = pidfd_open(int(first[1]))
                # Added last, so it runs first: nothing is cleaned up while a process is still alive inside.
                launch.cleanup.callback(end_namespace, handle)
                weakref.finalize(process, os.close, handle).atexit = False
                process.deliver = lambda number: pidfd_send_signal(handle, number)
    launch.meanwhile()
    layers = read_report(control.fileno())
    if layers is None:
        raise SandboxError(
            f"bubblewrap could not set up the sandbox, so nothing was run. {bubblewrap_build.NAMESPACES}"
        )
    return layers


def _mounts(launch: Launch) -> Iterator[str]:
    confinement = launch.confinement
    layout = launch.layout
    selftest = launch.selftest
    size = str(confinement.limits.memory_mb << 20)
    yield from ("--proc", "/proc", "--dev", "/dev", "--size", size, "--tmpfs", "/dev/shm")
    for mount in (*layout.mounts, *selftest.mounts(confinement, layout)):
        source, target = str(mount.source), str(mount.target)
        if mount.kind == "empty":
            yield from ("--size", size, "--tmpfs", target)
        elif mount.kind == "hide":
            yield from ("--ro-bind", str(selftest.blank(mount.source)), target)
        elif mount.kind == "overlay" and (overlay := confinement.overlay):
            upper, work = os.path.realpath(overlay.upper), os.path.realpath(overlay.work)
            yield from ("--overlay-src", source, "--overlay", upper, work, target)
        else:
            yield from ("--bind" if mount.kind == "write" else "--ro-bind", source, target)
    for link, text in layout.links.items():
        yield from ("--symlink", text, str(link))
    # Without this, a write to a path that was not granted would seem to work.
    yield from ("--remount-ro", "/proc", "--remount-ro", "/dev", "--remount-ro", "/")


BACKEND = Backend(
    "bubblewrap",
    _find,
    _run,
    cannot=(),
    optional={
        "unix_sockets": f"{OPEN_SOCKETS} A kernel with Landlock ABI 9 closes that.",
        "staging": f"This bubblewrap has no overlays, so it cannot stage writes. {bubblewrap_build.UPGRADE}",
    },
)
